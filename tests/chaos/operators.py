"""An operator, who works through the same API as `surecall ledger`."""

from contextlib import suppress

from surecall.core.errors import DatabaseUnavailable, LedgerError
from tests.chaos.fleet import within
from tests.chaos.users import TENANT


async def unknown_keys(records):
    keys, cursor = set(), None
    while True:
        page = await records.writes(tenant=TENANT, cursor=cursor)
        keys |= {write.key for write in page.items}
        if not (cursor := page.next):
            return keys


async def settle_some(run):
    """Resolve about half of the listed writes that the gateway has paid, racing workers and users.

    None is ever called failed: a stopped worker may yet pay it.
    """
    records = run.world.client.records
    while not await within(4, lambda: run.is_over):
        with suppress(DatabaseUnavailable, LedgerError):
            for key in await unknown_keys(records):
                if int(key[-1], 16) % 2 and run.world.bank.payments(key=key):
                    await records.resolve(key, tenant=TENANT, succeeded=True, by="op1", reason="It is paid.")
                    run.diary.counts["resolved by the operator"] += 1
                    run.world.note(f"the operator resolves {key}")
