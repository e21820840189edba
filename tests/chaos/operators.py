"""An operator, who works through the same API as `surecall ledger`."""

import asyncio
import time
from contextlib import suppress

from surecall.api.errors import DatabaseUnavailable, LedgerError, Unavailable
from tests.chaos import governed
from tests.chaos.fleet import PATIENCE_SECONDS, within
from tests.chaos.users import TENANT

LATE_PAYMENT = "succeeded_after_failure"


async def listed(records):
    """The keys that need an operator, each with its incidents."""
    found, cursor = {}, None
    while True:
        page = await records.writes(tenant=TENANT, cursor=cursor)
        found |= {write.key: write.incidents for write in page.items}
        if not (cursor := page.next):
            return found


async def look_up(run, key):
    return await insist(lambda: run.world.client.records.write(key, tenant=TENANT))


async def comes_to(run, key, state, seconds):
    deadline = time.monotonic() + seconds
    while (await look_up(run, key)).state != state:
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.2)
    return True


async def give_verdict(run, key, *, succeeded, receipt=None):
    """Whether the write now stands as the operator says. An outage may have hidden that it was accepted."""
    verdict = {"succeeded": succeeded, "receipt": receipt, "by": "op1", "reason": "The gateway says so."}
    try:
        await insist(lambda: run.world.client.records.resolve(key, tenant=TENANT, **verdict))
    except LedgerError as error:
        run.world.note(f"the operator is refused: {error}")
        write = await look_up(run, key)
        return write.state == ("succeeded" if succeeded else "failed") and bool(write.resolved_by)
    run.diary.counts["resolved by the operator"] += 1
    run.world.note(f"the operator resolves {key}: {succeeded}")
    return True


async def settle_some(run):
    """Deal with about half of the list, racing workers and users. Only faults give a verdict of failure."""
    records = run.world.client.records
    while not await within(4, lambda: run.is_over):
        with suppress(DatabaseUnavailable, LedgerError):
            for key, incidents in (await listed(records)).items():
                if int(key[-1], 16) % 2 == 0:
                    continue
                if incidents == [LATE_PAYMENT]:
                    run.diary.incidents_seen.add(key)
                    await records.acknowledge(key, tenant=TENANT, by="op1", reason="Paid after all.")
                elif not incidents and any(_is_final(run, it) for it in run.world.bank.payments(key=key)):
                    await give_verdict(run, key, succeeded=True)


def _is_final(run, payment):
    return run.world.bank.tools.get(payment.order_id) != governed.PAYOUT


async def insist(request):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            with suppress(Unavailable):
                return await request()
            await asyncio.sleep(0.3)
