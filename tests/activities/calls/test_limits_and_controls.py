"""Limits, pauses and shadows, end to end."""

import asyncio
from decimal import Decimal

import pytest

from surecall.api.errors import LedgerError
from tests.activities.calls.provider import asking
from tests.activities.calls.treasury import DAY, Bank, Treasury
from tests.helpers.database import events, everything_in, on_each_database


def states(turns):
    return sorted(write.state for turn in turns for write in turn.writes)


async def test_a_limit_is_exact_across_conversations_and_users(treasury):
    t = treasury
    chats = [t.chat(t.person(f"u{n}")) for n in range(8)]
    turns = await asyncio.gather(
        *(t.ask("tip", it, order=f"{t.order}{n}", amount=3.3) for n, it in enumerate(chats))
    )
    assert states(turns) == ["succeeded"] * 3

    await t.ask("tip", amount=0.11)
    assert t.error()["code"] == "LIMIT_EXCEEDED"
    assert "At most 0.1 more of amount is allowed now. There is room for it from 20" in t.error()["message"]
    await t.ask("tip", amount=11)
    assert "Waiting will not make room" in t.error()["message"]
    for missing in ({"amount": -5}, {}):
        await t.ask("tip", **missing)
        assert t.error()["code"] == "LIMIT_NEEDS_VALUE"
    await t.ask("tip", amount=0.1)
    assert t.paid == [Decimal("0.1")]


async def test_an_unknown_write_counts_and_a_proven_failure_gives_its_share_back(treasury):
    t, other = treasury, treasury.order + "b"
    t.bank.unreachable.add(t.order)
    assert states([await t.ask("tip", amount=8)]) == ["failed"]
    t.bank.unreachable.remove(t.order)
    t.bank.silent.add(t.order)
    (unknown,) = (await t.ask("tip", amount=8)).writes
    assert states([await t.ask("tip", order=other, amount=8)]) == []
    await t.records.resolve(unknown.key, succeeded=False, **t.operator)
    assert states([await t.ask("tip", order=other, amount=8)]) == ["succeeded"]


async def test_a_shared_limit_is_checked_before_the_card_and_again_at_the_claim(treasury):
    t, chat = treasury, treasury.chat()
    (card,) = (await t.ask("prepare_refund_once", chat, order=t.order + "b", amount=300)).confirmations
    await t.approve(await t.request(1_800), t.ann, t.bob)
    assert (await t.ask("prepare_refund", amount=300)).confirmations == []
    assert t.error()["code"] == "LIMIT_EXCEEDED"
    with pytest.raises(Exception, match="could not start"):
        await chat.confirm(card.id)
    assert t.bank.paid[t.order + "b"] == []


async def test_calls_without_cards_keep_their_order_and_escalate_past_the_limit(treasury):
    t = treasury
    calls = [t.call("prepare_credit", order=f"{t.order}{n}", amount=19) for n in range(7)]
    turn = await t.chat().send(asking(calls))
    assert [write.state for write in turn.writes] == ["succeeded"] * 5 + ["awaiting_approval"] * 2
    finance = t.person("f1", "finance")
    first = await t.approvals.list(principal=finance, limit=1)
    second = await t.approvals.list(principal=finance, limit=1, cursor=first.next)
    assert [it.write.key for it in (*first.items, *second.items)] == [it.key for it in turn.writes[5:]]
    assert (second.next, first.items[0].over_limits) == (None, ["credit amount per user <= 100"])
    assert (await t.approve(first.items[0], finance)).write.state == "succeeded"


@on_each_database
async def test_the_window_rolls_and_an_erasure_resets_nothing(surecall, skip_time):
    t = Treasury(surecall, Bank())
    async with surecall.worker(t.bank.agent()):
        await t.ask("tip", amount=6.54321)
        skip_time(DAY / 2)
        await t.ask("tip", amount=3)
        await t.records.erase_user("u1", tenant=t.tenant)
        assert "'u1'" not in everything_in(surecall.database)
        assert states([await t.ask("tip", amount=1)]) == []
        skip_time(DAY / 2)
        assert states([await t.ask("tip", amount=7.01), await t.ask("tip", amount=7)]) == ["succeeded"]
    assert t.paid == [Decimal("6.54321"), 3, 7]


async def test_an_approved_write_is_not_held_for_ever(surecall, skip_time):
    t = Treasury(surecall, Bank())
    async with surecall.worker(t.bank.agent()):
        request = await t.request()
        await t.controls.pause(**t.operator)
        await t.approve(request, t.ann, t.bob)
        skip_time(3 * DAY)
        await t.controls.resume(**t.operator)
        await t.reaches(request.write.key, "failed")
    assert ((await t.approvals.get(request.id, principal=t.user)).write.code, t.paid) == ("HELD_TOO_LONG", [])


async def test_a_pause_stops_calls_cards_and_approvals_until_it_is_lifted(treasury):
    t, chat = treasury, treasury.chat()
    request = await t.approve(await t.request(), t.ann)
    (card,) = (await t.ask("prepare_refund", chat, amount=30)).confirmations
    with pytest.raises(LedgerError, match="would stop nothing"):
        await t.controls.pause("refnud", **t.operator)
    assert [(it.mode, it.tool) for it in await t.controls.pause("refund", **t.operator)] == [
        ("pause", "refund")
    ]

    with pytest.raises(Exception, match="could not start"):
        await chat.confirm(card.id)
    for amount in (5, 30):
        assert (await t.ask("prepare_refund", amount=amount)).confirmations == []
        assert t.error()["code"] == "PAUSED"
    held = await t.approve(request, t.bob)
    assert (held.state, held.write.state, t.paid) == ("approved", "awaiting_approval", [])
    elsewhere = Treasury(t.surecall, t.bank)
    assert states([await elsewhere.ask("prepare_refund", amount=5)]) == ["succeeded"]
    assert states([await t.ask("tip", order=t.order + "b", amount=1)]) == ["succeeded"]

    await t.controls.pause(**t.operator)
    with pytest.raises(LedgerError, match="the pause is on all tools"):
        await t.controls.resume("tip", **t.operator)
    await t.controls.resume(**t.operator)
    assert await t.controls.resume("prepare_refund", **t.operator) == []
    await t.reaches(request.write.key, "succeeded")
    assert t.paid == [900]
    audit = await events(t.records, t.tenant, events=["control"])
    assert [(it.outcome, it.tool) for it in audit] == [
        ("pause", "refund"), ("pause", None), ("resume", None), ("resume", "refund"),
    ]  # fmt: skip


async def test_a_shadow_uses_up_no_business_key_and_no_limit(treasury):
    t, chat = treasury, treasury.chat()
    await t.controls.shadow(**t.operator)
    turn = await t.ask("prepare_refund_once", amount=15)
    assert turn.text.endswith("This was only a trial, so nothing was done: Refund 15.")
    assert states([turn, await t.ask("tip", amount=9), await t.ask("tip", amount=11)]) == ["simulated"] * 2
    await t.approve(await t.request(chat=chat), t.ann, t.bob)
    assert [it.state for it in await t.news(chat, 1)] == ["simulated"]
    assert t.paid == []
    left_over = await t.request(800)

    await t.controls.pause(**t.operator)
    with pytest.raises(LedgerError, match="which of them"):
        await t.controls.resume(**t.operator)
    await t.controls.resume(mode="pause", **t.operator)
    await t.controls.resume(**t.operator)
    assert (
        states([await t.ask("prepare_refund_once", amount=15), await t.ask("tip", amount=9)])
        == ["succeeded"] * 2
    )
    assert (left_over.is_trial, (await t.approve(left_over, t.ann, t.bob)).write.state) == (True, "simulated")
    assert t.paid == [15, 9]
