"""What counts as the same write, and what a repeat is told."""

import asyncio
import re

import pytest

from surecall import NotApplied, Rejected
from surecall.store import tables
from surecall.store.repeats import RECENTLY
from surecall.testing import call
from tests.activities.calls.provider import Gate, asking, loses_the_reply, raises, returns
from tests.helpers.outcomes import refused, states
from tests.helpers.users import OTHER_TENANT, OTHER_USER


async def test_a_repeat_in_one_turn_is_replayed_and_a_new_message_is_a_new_write(payments, provider, order):
    chat, pay = payments.chat(), call("pay", order=order, amount=5)
    turn, told = await payments.ask(pay, call("pay", amount=5.0, order=order), chat=chat)
    first, repeat = payments.answers()
    assert (told, states(turn), provider.paid[order]) == (["OK", "REPLAYED"], ["succeeded"], [5])
    assert repeat["data"] == first["data"]

    assert (await payments.ask(pay, chat=chat))[1] == ["OK"]
    assert (provider.paid[order], len(set(provider.keys[order]))) == ([5, 5], 2)


async def test_identical_siblings_run_once_and_others_run_in_the_models_order(payments, provider, order):
    _, told = await payments.ask([call("pay", order=order, amount=amount) for amount in (3, 3, 1, 2)])
    assert (told, provider.paid[order]) == (["OK", "REPLAYED", "OK", "OK"], [3, 1, 2])


async def test_identical_siblings_get_one_card_and_a_repeat_after_the_commit_gets_none(
    payments, provider, order
):
    chat, refund = payments.chat(), call("prepare_refund", order=order)
    (card,) = (await chat.send(asking([refund, refund], refund))).confirmations
    assert (await chat.confirm(card.id)).status == "answered"
    assert (payments.told(), provider.paid[order]) == (["OK", "REPLAYED", "REPLAYED"], [5])


async def test_a_business_key_holds_across_conversations_and_refuses_other_arguments(
    payments, provider, order
):
    pay = call("pay_invoice", order=order)
    first, _ = await payments.ask(pay)
    again, told = await payments.ask(pay, call("pay_invoice", order=order, amount=6))
    assert (told, again.writes) == (["REPLAYED", "IDEMPOTENCY_CONFLICT"], first.writes)
    assert provider.paid[order] == [5]

    assert (await payments.ask(pay, chat=payments.chat(principal=OTHER_TENANT)))[1] == ["OK"]


async def test_another_user_learns_that_a_business_key_is_used_and_not_its_result(payments, provider, order):
    pay = call("pay_invoice", order=order)
    await payments.ask(pay)
    turn, told = await payments.ask(pay, chat=payments.chat(principal=OTHER_USER))
    assert (told, provider.paid[order]) == (["REPLAYED"], [5])
    assert "account-of-u1" not in f"{turn} {payments.surecall.gemini.requests[-1].body}"

    provider.denied.add(("u2", order))
    for probe in (pay, call("pay_invoice", order=order, amount=6)):
        turn, told = await payments.ask(probe, chat=payments.chat(principal=OTHER_USER))
        assert (told, turn.writes) == (["NOT_AUTHORIZED"], [])


async def test_late_news_of_a_shared_business_key_holds_no_other_users_receipt(payments, provider, order):
    gate, other = provider.cue(order, Gate()), payments.chat(principal=OTHER_USER)
    paying = asyncio.create_task(payments.ask(call("pay_invoice", order=order)))
    await gate.reached.wait()
    (key,) = provider.keys[order]
    await payments.lapse(key)
    assert (await payments.ask(call("pay_invoice", order=order), chat=other))[1] == ["OUTCOME_UNKNOWN"]
    gate.opened.set()
    assert states((await paying)[0]) == ["succeeded"]

    assert (await other.send("Any news?")).notices == ["Done: pay_invoice."]
    assert "account-of-u1" not in str(payments.surecall.gemini.requests[-1].body)


async def test_a_business_key_gets_a_new_generation_only_after_a_proven_failure(payments, provider, order):
    pay = call("pay_invoice", order=order)
    provider.cue(
        order, *[raises(NotApplied())] * 3, raises(Rejected("NO_FUNDS", "No funds.")), loses_the_reply
    )
    told = [(await payments.ask(pay))[1] for _ in range(4)]
    assert told == [["TOOL_FAILED"], ["NO_FUNDS"], ["OUTCOME_UNKNOWN"], ["OUTCOME_UNKNOWN"]]
    *before, after = provider.keys[order]
    assert (len(before), len(set(before)), after in before, provider.paid[order]) == (4, 1, False, [5])


async def test_a_write_that_lands_after_being_declared_failed_stops_its_successor(payments, provider, order):
    gate = provider.cue(order, Gate())
    chat, card = await payments.card(order, "prepare_refund_once")
    confirming = asyncio.create_task(chat.confirm(card.id))
    await gate.reached.wait()
    (key,) = provider.keys[order]
    await payments.lapse(key)
    await payments.declare_failed(key)
    later, successor = await payments.card(order, "prepare_refund_once")
    gate.opened.set()
    assert states(await confirming) == ["succeeded"]

    assert (await refused(later.confirm(successor.id))).reason == "stale"
    assert (await payments.ask(call("prepare_refund_once", order=order)))[1] == ["REPLAYED"]
    assert provider.paid[order] == [5]


async def test_two_cards_for_one_business_key_pay_once(payments, provider, order):
    shown = [await payments.card(order, "prepare_refund_once") for _ in range(2)]
    turns = await asyncio.gather(*(chat.confirm(card.id) for chat, card in shown))
    assert ([states(turn) for turn in turns], provider.paid[order]) == ([["succeeded"]] * 2, [5])


async def test_a_result_that_breaks_its_type_is_still_a_success(payments, provider, order):
    provider.cue(order, returns({"amount": "many"}))
    turn, told = await payments.ask(call("pay", order=order))
    assert (told, states(turn), provider.paid[order]) == (["OK"], ["succeeded"], [5])
    assert payments.answers()[0]["data"] is None


@pytest.mark.parametrize("tool", ["pay", "pay_anywhere"])
@pytest.mark.parametrize("together", [False, True], ids=["in three rounds", "in one response"])
async def test_a_repeat_after_another_change_is_neither_replayed_nor_run(
    payments, provider, order, tool, together
):
    calls = [call(tool, order=order, amount=amount) for amount in (1, 2, 1)]
    _, told = await payments.ask(*([calls] if together else calls))
    assert (told, provider.paid[order]) == (["OK", "OK", "CHANGED_SINCE"], [1, 2])


@pytest.mark.parametrize("together", [False, True], ids=["in rounds", "in one response"])
async def test_a_change_that_failed_or_was_to_something_else_leaves_a_repeat_current(
    payments, provider, order, together
):
    provider.cue(order, returns(None), raises(Rejected("NO_FUNDS", "No funds.")))
    pay = call("pay", order=order)
    calls = [pay, call("pay", order=order, amount=2), call("pay", order=order * 2), pay]
    assert (await payments.ask(*([calls] if together else calls)))[1] == ["OK", "NO_FUNDS", "OK", "REPLAYED"]


async def test_a_business_key_is_not_replayed_once_its_resource_has_changed(payments, provider, order):
    told = [
        (await payments.ask(call(tool, order=order)))[1] for tool in ("pay_invoice", "pay", "pay_invoice")
    ]
    assert (told, provider.paid[order]) == ([["OK"], ["OK"], ["CHANGED_SINCE"]], [5, 5])


async def test_an_action_repeated_after_another_change_gets_no_stale_receipt(payments, provider, order):
    chat, refund = payments.chat(), call("prepare_refund", order=order)
    (card,) = (await chat.send(asking(refund, call("pay", order=order), refund))).confirmations
    await chat.confirm(card.id)
    assert (payments.told(), provider.paid[order]) == (["OK", "OK", "CHANGED_SINCE"], [5, 5])


async def test_the_model_is_told_that_identical_siblings_ran_once(payments, order):
    await payments.ask([call("pay", order=order)] * 2)
    assert "done only once" in payments.answers()[1]["summary"]


async def test_a_card_for_what_was_just_done_says_so_in_any_conversation(payments, order):
    chat, first = await payments.card(order)
    await chat.confirm(first.id)
    _, other_amount = await payments.card(order, amount=6)
    _, other_tenant = await payments.card(order, chat=payments.chat(principal=OTHER_TENANT))
    assert first.warnings == other_amount.warnings == other_tenant.warnings == []

    for asker in (chat, payments.chat(), payments.chat(principal=OTHER_USER)):
        (warning,) = (await payments.card(order, chat=asker, amount=5))[1].warnings
        assert re.fullmatch(
            r"The same thing was already done .* at \d\d:\d\d UTC on .* does it again\.", warning
        )
    stored = await payments.surecall.client.records.transcript(
        "payments", asker.address.conversation_id, tenant="acme"
    )
    assert stored.confirmations[0].warnings == (await asker.state()).confirmations[0].warnings == [warning]


async def test_a_payment_that_failed_or_is_a_day_old_is_no_reason_to_warn(payments, provider, order):
    provider.cue(order, raises(Rejected("NO_FUNDS", "No funds.")))
    for state in ("failed", "succeeded"):
        chat, card = await payments.card(order)
        (write,) = (await chat.confirm(card.id)).writes
        assert (card.warnings, write.state) == ([], state)
    aged = tables.ledger.update().where(tables.ledger.c.key == write.key)
    # It counts from when the success became known, however long that took.
    for column, warnings in (("claimed_at", 1), ("updated_at", 0)):
        with payments.surecall.database.transaction() as tx:
            tx.execute(aged, {column: tx.now() - RECENTLY})
        assert len((await payments.card(order))[1].warnings) == warnings


async def test_a_card_asked_for_while_the_same_is_being_paid_waits_and_then_warns(payments, provider, order):
    gate = provider.cue(order, Gate())
    chat, card = await payments.card(order)
    confirming = asyncio.create_task(chat.confirm(card.id))
    await gate.reached.wait()
    second = asyncio.create_task(payments.card(order))
    await asyncio.wait([second], timeout=0.5)
    gate.opened.set()
    await confirming
    assert len((await second)[1].warnings) == 1


async def test_of_two_cards_with_one_plan_one_says_so(payments, order):
    twins = [call("prepare_refund", order=order, note=note) for note in ("Late", "It came late")]
    cards = (
        await payments.chat().send(asking([*twins, call("prepare_refund", order=order, amount=6)]))
    ).confirmations
    assert (sorted(len(card.warnings) for card in cards[:2]), cards[2].warnings) == ([0, 1], [])


async def test_an_erased_change_still_makes_a_repeat_stale(payments, order):
    await payments.ask(call("pay_invoice", order=order))
    await payments.ask(call("pay", order=order), chat=payments.chat(order))
    await payments.surecall.client.records.erase_conversation("payments", order, tenant="acme")
    assert (await payments.ask(call("pay_invoice", order=order)))[1] == ["CHANGED_SINCE"]
