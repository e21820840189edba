"""Writes that a provider settles later, end to end."""

from datetime import UTC, datetime, timedelta

import pytest

from surecall import Outcome
from surecall.api.errors import InvalidMessage, LedgerError
from surecall.rules.sentences import ENGLISH
from surecall.store import ledger
from tests.activities.calls.provider import asking
from tests.activities.calls.treasury import Receipt
from tests.helpers.waiting import until

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)


async def settle(t, succeeded, **more):
    return await t.records.settle(f"po-{t.order}", tenant=t.tenant, succeeded=succeeded, **more)


async def heard(t, count):
    await until(lambda: len(t.bank.heard[t.order]) >= count)
    return t.bank.heard[t.order]


async def test_a_payout_settles_and_then_comes_back(treasury):
    t, chat = treasury, treasury.chat()
    turn = await t.ask("pay_out", chat)
    assert turn.text.endswith("On its way, and not complete yet: Pay out.")
    write = await t.write(turn.writes[0].key)
    assert (write.state, write.reference, write.needs_operator) == ("pending", f"po-{t.order}", False)
    await t.ask("tip", amount=1)
    assert t.error()["code"] == "RESOURCE_BLOCKED"
    await t.ask("pay_out", order="other")
    assert t.error()["code"] == "LIMIT_EXCEEDED"
    assert await t.records.settle(f"po-{t.order}", tenant="other", succeeded=False) is None
    with pytest.raises(InvalidMessage, match="timezone"):
        await settle(t, True, at=NOON.replace(tzinfo=None))

    for _ in range(2):
        assert (await settle(t, True, result={"payment": "p1"})).state == "succeeded"
    assert await heard(t, 1) == [Outcome("succeeded", Receipt(payment="p1"), None, "provider")]

    async def is_passed_on():  # Until that is recorded, a reversal tells the success a second time.
        return (await t.surecall.database.read(ledger.peek, write.key)).follow_up_at is None

    await until(is_passed_on)
    for succeeded in (False, False, True):
        assert (await settle(t, succeeded, reason="Account closed.")).state == "reversed"
    assert (await heard(t, 2))[1:] == [Outcome("reversed", None, "Account closed.", "provider")]
    news = await t.news(chat, 2)
    assert [(it.state, it.receipt) for it in news] == [("succeeded", {"payment": "p1"}), ("reversed", None)]
    assert (await t.ask("pay_out", order=t.order + "b")).writes[0].state == "pending"


async def test_words_that_come_early_and_out_of_order_are_put_in_order(treasury):
    t = treasury
    assert await settle(t, False, at=NOON + timedelta(hours=1)) is None
    assert await settle(t, True, at=NOON) is None
    (write,) = (await t.ask("pay_out")).writes
    assert (await t.reaches(write.key, "failed")).incidents == []
    assert [it.state for it in await heard(t, 1)] == ["failed"]
    assert (await settle(t, True)).incidents == ["conflicting_words"]
    assert (await settle(t, True, at=NOON + timedelta(hours=2))).state == "succeeded"


async def test_on_settled_hears_of_a_success_that_is_reversed_at_once(treasury):
    t = treasury
    await settle(t, True)
    await settle(t, False)
    await t.ask("pay_out")
    assert [it.state for it in await heard(t, 2)] == ["succeeded", "reversed"]


async def test_the_reconciler_is_asked_and_past_the_deadline_it_is_unknown(treasury):
    t, chat = treasury, treasury.chat()
    await t.ask("pay_out", chat, seconds=0.5)
    assert [it.state for it in await t.news(chat, 1)] == ["unknown"]
    assert (await t.records.writes(tenant=t.tenant)).items[0].needs_operator
    assert (await settle(t, True)).state == "succeeded"

    order, chat = t.order + "b", t.chat(t.person("u2"))
    await t.ask("pay_out", chat, order=order, seconds=10)
    t.bank.found[order] = Receipt(payment="p2")
    assert [it.receipt for it in await t.news(chat, 1)] == [{"payment": "p2"}]
    await until(lambda: t.bank.heard[order])
    assert (t.paid, t.bank.paid[order]) == ([1], [1])


async def test_a_notice_says_only_where_a_write_stands_now(treasury):
    t, chat = treasury, treasury.chat()
    await t.ask("pay_out", chat, blocks=False)
    await settle(t, True, at=NOON)
    await heard(t, 1)
    await settle(t, False, at=NOON + timedelta(hours=1))
    await heard(t, 2)
    turn = await t.ask("prepare_refund", chat, order=t.order + "b", amount=30)
    assert turn.notices == [ENGLISH.of_write("reversed", "Pay out")]
    await settle(t, True, at=NOON + timedelta(hours=2))
    await heard(t, 3)
    assert (await chat.confirm(turn.confirmations[0].id)).notices == ["Done: Pay out."]


async def test_a_turn_tells_of_its_own_payment_that_came_back_while_its_card_was_open(treasury):
    t, chat = treasury, treasury.chat()
    turn = await chat.send(
        asking(t.call("tip", amount=5), t.call("prepare_refund", order=t.order + "b", amount=30))
    )
    (tip,) = (await t.records.writes(tenant=t.tenant, states=["succeeded"])).items
    await t.records.settle(tip.key, tenant=t.tenant, succeeded=False)
    await t.news(chat, 1)
    turn = await chat.confirm(turn.confirmations[0].id)
    assert turn.notices == [ENGLISH.of_write("reversed", "Tip")]


async def test_one_that_blocks_nothing_is_news_while_a_card_is_open(treasury):
    t, chat = treasury, treasury.chat()
    await t.ask("pay_out", chat, blocks=False)
    (card,) = (await t.ask("prepare_refund", chat, amount=30)).confirmations
    await settle(t, False)
    assert [it.state for it in await t.news(chat, 1)] == ["failed"]
    turn = await chat.confirm(card.id)
    assert (turn.notices, t.paid) == (["Not done: Pay out."], [1, 30])
    assert "Not done: Pay out." in t.surecall.gemini.requests[-1].turn_results[-1][1]["next"]
    assert (await chat.send("Thanks")).notices == []


async def test_only_the_providers_times_can_put_its_conflicting_words_in_order(treasury):
    t, chat = treasury, treasury.chat()
    (write,) = (await t.ask("pay_out", chat)).writes
    await settle(t, False)
    assert (await settle(t, True)).incidents == ["conflicting_words"]
    with pytest.raises(LedgerError, match="each with its time"):
        await t.records.resolve(write.key, succeeded=True, **t.operator)
    await settle(t, False, at=NOON, by="ops1")
    assert (await settle(t, True, at=NOON - timedelta(hours=1), by="ops1")).state == "failed"
    ordered = await settle(t, True, at=NOON + timedelta(hours=1), by="ops1")
    assert (ordered.state, ordered.incidents) == ("succeeded", ["succeeded_after_failure"])
    assert [it.state for it in await t.news(chat, 2)] == ["failed", "succeeded"]
    await t.ask("pay_out", order="other")
    assert t.error()["code"] == "LIMIT_EXCEEDED"


@pytest.mark.parametrize("finder", ["reconciler", "operator"])
@pytest.mark.parametrize("is_early", [False, True])
async def test_a_return_finds_a_write_whose_reply_was_lost(treasury, finder, is_early):
    t, receipt = treasury, Receipt(payment=f"po-{treasury.order}")
    t.bank.silent.add(t.order)
    if is_early:
        assert await settle(t, False) is None
    if finder == "reconciler":
        t.bank.found[t.order] = receipt
    (write,) = (await t.ask("pay_out")).writes
    if finder == "operator":
        await t.records.resolve(write.key, succeeded=True, receipt=dict(receipt), **t.operator)
    if not is_early:
        assert (await settle(t, False)).key == write.key
    assert (await t.reaches(write.key, "reversed")).incidents == []


@pytest.mark.parametrize("is_looked_up", [False, True])
async def test_a_success_without_its_reference_is_an_incident(treasury, is_looked_up):
    t = treasury
    t.bank.silent.add(t.order)
    (write,) = (await t.ask("pay_out")).writes
    resolved = await t.records.resolve(write.key, succeeded=True, **t.operator)
    assert (resolved.state, resolved.incidents) == ("succeeded", ["reference_unknown"])
    name = f"po-{t.order}" if is_looked_up else write.key
    if is_looked_up:
        verdict = {"succeeded": True, "reference": name} | t.operator
        assert (await t.records.resolve(write.key, **verdict)).incidents == []
        with pytest.raises(LedgerError, match="already succeeded"):
            await t.records.resolve(write.key, **verdict)
        del verdict["tenant"]
        assert (await t.write(write.key)).was_resolved(receipt=None, **verdict)
    returned = await t.records.settle(name, tenant=t.tenant, succeeded=False)
    assert (returned.state, returned.incidents) == ("reversed", [])
