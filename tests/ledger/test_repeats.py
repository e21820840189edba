"""What counts as the same write, and what a repeat is told."""

import asyncio

from surecall import NotApplied, Rejected
from surecall.testing import call
from tests.ledger.desk import OTHER_TENANT, OTHER_USER, refused, states
from tests.ledger.world import Gate, asking, loses_the_reply, raises, returns


async def test_a_repeat_in_one_turn_is_replayed_and_a_new_message_is_a_new_write(desk, world, order):
    chat, pay = desk.chat(), call("pay", order=order, amount=5)
    turn, told = await desk.ask(pay, call("pay", amount=5.0, order=order), chat=chat)
    first, repeat = desk.answers()
    assert (told, states(turn), world.paid[order]) == (["OK", "REPLAYED"], ["succeeded"], [5])
    assert repeat["data"] == first["data"]

    assert (await desk.ask(pay, chat=chat))[1] == ["OK"]
    assert (world.paid[order], len(set(world.keys[order]))) == ([5, 5], 2)


async def test_identical_siblings_run_once_and_others_run_in_the_models_order(desk, world, order):
    _, told = await desk.ask([call("pay", order=order, amount=amount) for amount in (3, 3, 1, 2)])
    assert (told, world.paid[order]) == (["OK", "REPLAYED", "OK", "OK"], [3, 1, 2])


async def test_identical_siblings_get_one_card_and_a_repeat_after_the_commit_gets_none(desk, world, order):
    chat, refund = desk.chat(), call("prepare_refund", order=order)
    (card,) = (await chat.send(asking([refund, refund], refund))).confirmations
    assert (await chat.confirm(card.id)).status == "answered"
    assert (desk.told(), world.paid[order]) == (["OK", "REPLAYED", "REPLAYED"], [5])


async def test_a_business_key_holds_across_conversations_and_refuses_other_arguments(desk, world, order):
    pay = call("pay_invoice", order=order)
    first, _ = await desk.ask(pay)
    again, told = await desk.ask(pay, call("pay_invoice", order=order, amount=6))
    assert (told, again.writes) == (["REPLAYED", "IDEMPOTENCY_CONFLICT"], first.writes)
    assert world.paid[order] == [5]

    assert (await desk.ask(pay, chat=desk.chat(principal=OTHER_TENANT)))[1] == ["OK"]


async def test_another_user_learns_that_a_business_key_is_used_and_not_its_result(desk, world, order):
    pay = call("pay_invoice", order=order)
    await desk.ask(pay)
    turn, told = await desk.ask(pay, chat=desk.chat(principal=OTHER_USER))
    assert (told, world.paid[order]) == (["REPLAYED"], [5])
    assert "account-of-u1" not in f"{turn} {desk.rig.gemini.requests[-1].body}"

    world.denied.add(("u2", order))
    for probe in (pay, call("pay_invoice", order=order, amount=6)):
        turn, told = await desk.ask(probe, chat=desk.chat(principal=OTHER_USER))
        assert (told, turn.writes) == (["NOT_AUTHORIZED"], [])


async def test_late_news_of_a_shared_business_key_holds_no_other_users_receipt(desk, world, order):
    gate, other = world.cue(order, Gate()), desk.chat(principal=OTHER_USER)
    paying = asyncio.create_task(desk.ask(call("pay_invoice", order=order)))
    await gate.reached.wait()
    (key,) = world.keys[order]
    await desk.lapse(key)
    assert (await desk.ask(call("pay_invoice", order=order), chat=other))[1] == ["OUTCOME_UNKNOWN"]
    gate.opened.set()
    assert states((await paying)[0]) == ["succeeded"]

    assert (await other.send("Any news?")).notices == ["Done: pay_invoice."]
    assert "account-of-u1" not in str(desk.rig.gemini.requests[-1].body)


async def test_a_business_key_gets_a_new_generation_only_after_a_proven_failure(desk, world, order):
    pay = call("pay_invoice", order=order)
    world.cue(order, *[raises(NotApplied())] * 3, raises(Rejected("NO_FUNDS", "No funds.")), loses_the_reply)
    told = [(await desk.ask(pay))[1] for _ in range(4)]
    assert told == [["TOOL_FAILED"], ["NO_FUNDS"], ["OUTCOME_UNKNOWN"], ["OUTCOME_UNKNOWN"]]
    *before, after = world.keys[order]
    assert (len(before), len(set(before)), after in before, world.paid[order]) == (4, 1, False, [5])


async def test_a_write_that_lands_after_being_declared_failed_stops_its_successor(desk, world, order):
    gate = world.cue(order, Gate())
    chat, card = await desk.card(order, "prepare_refund_once")
    confirming = asyncio.create_task(chat.confirm(card.id))
    await gate.reached.wait()
    (key,) = world.keys[order]
    await desk.lapse(key)
    await desk.declare_failed(key)
    later, successor = await desk.card(order, "prepare_refund_once")
    gate.opened.set()
    assert states(await confirming) == ["succeeded"]

    assert (await refused(later.confirm(successor.id))).reason == "stale"
    assert (await desk.ask(call("prepare_refund_once", order=order)))[1] == ["REPLAYED"]
    assert world.paid[order] == [5]


async def test_two_cards_for_one_business_key_pay_once(desk, world, order):
    shown = [await desk.card(order, "prepare_refund_once") for _ in range(2)]
    turns = await asyncio.gather(*(chat.confirm(card.id) for chat, card in shown))
    assert ([states(turn) for turn in turns], world.paid[order]) == ([["succeeded"]] * 2, [5])


async def test_a_result_that_breaks_its_type_is_still_a_success(desk, world, order):
    world.cue(order, returns({"amount": "many"}))
    turn, told = await desk.ask(call("pay", order=order))
    assert (told, states(turn), world.paid[order]) == (["OK"], ["succeeded"], [5])
    assert desk.answers()[0]["data"] is None
