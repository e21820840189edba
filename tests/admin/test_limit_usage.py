"""Where the limits stand, as operators read it."""

from datetime import timedelta
from decimal import Decimal

import pytest

from surecall.api.errors import InvalidMessage
from surecall.store.database import Tx
from tests.activities.calls.treasury import DAY, Bank, Treasury
from tests.helpers.database import everything_in, on_each_database


@on_each_database
async def test_totals_roll_with_their_window_and_lose_their_subject_with_erasure(surecall, monkeypatch):
    real, skipped = Tx.now, [timedelta()]
    monkeypatch.setattr(Tx, "now", lambda tx: real(tx) + skipped[-1])
    t = Treasury(surecall, Bank())

    async def usage(**filters):
        found, cursor = [], None
        while cursor or not found:
            page = await t.controls.limits(tenant=t.tenant, limit=1, cursor=cursor, **filters)
            found, cursor = found + page.items, page.next
        return [(it.name, it.subject, it.used, it.maximum, it.refuses_past) for it in found]

    tips, credit = "tip amount per tenant in 1d", "credit amount per user"
    async with surecall.worker(t.bank.agent(), sweep_seconds=10**9):
        await t.ask("tip", amount=6.5)
        skipped.append(DAY / 2)
        await t.ask("tip", amount=0.1)
        await t.ask("prepare_credit", amount=7)
    assert await usage() == [(credit, "u1", 7, 100, None), (tips, t.tenant, Decimal("6.6"), 10, 10)]
    assert await usage(subject="u1") == [(credit, "u1", 7, 100, None)]
    for filters in (
        {"subject": "u2"},
        {"subject": "u1", "name": tips},
        {"subject": "u1", "agents": ["other"]},
    ):
        assert (await t.controls.limits(tenant=t.tenant, **filters)).items == []
    with pytest.raises(InvalidMessage, match="Give the tenant"):
        await t.controls.limits(tenant=None, subject="u1")
    assert (await t.controls.limits(tenant="other", subject="u1")).items == []
    assert (await t.controls.limits(tenant="other")).items == []
    assert (await t.controls.limits(tenant=None, agents=["other"])).items == []
    assert await t.controls.limit_names(tenant=t.tenant, agents=["treasury"]) == [credit, tips]
    assert await t.controls.limit_names(tenant=t.tenant, agents=["other"]) == []
    assert await t.controls.limit_names(tenant="other") == []

    skipped.append(DAY)
    before = everything_in(surecall.database)
    assert await usage(name=tips) == [(tips, t.tenant, Decimal("0.1"), 10, 10)]
    assert everything_in(surecall.database) == before
    await t.records.erase_user("u1", tenant=t.tenant)
    assert await usage() == [(credit, None, 7, None, None), (tips, None, Decimal("0.1"), None, None)]
    assert (await t.controls.limits(tenant=t.tenant, subject="u1")).items == []
    skipped.append(2 * DAY)
    assert [used for _, _, used, _, _ in await usage()] == [7, 0]
    with pytest.raises(InvalidMessage, match="cursor"):
        await t.controls.limits(tenant=t.tenant, cursor="é")
