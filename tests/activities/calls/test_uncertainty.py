"""A timeout is not a failure."""

import asyncio
import threading

import pytest

from surecall import NotApplied, Rejected
from surecall.testing import call, held
from tests.activities.calls.payments import OTHER_TENANT, refused, states
from tests.activities.calls.provider import Gate, loses_the_reply, raises, returns
from tests.helpers.waiting import until

NO_FUNDS = Rejected("NO_FUNDS", "No funds.")


async def test_an_attempt_that_never_left_is_tried_again_under_the_same_key(desk, world, order):
    world.cue(order, raises(NotApplied()), raises(NotApplied()))
    chat, card = await desk.card(order)
    assert states(await chat.confirm(card.id)) == ["succeeded"]
    assert (world.paid[order], len(world.keys[order]), len(set(world.keys[order]))) == ([5], 3, 1)
    assert await desk.audited(chat, "card_closed") == ["approved"]


async def test_a_write_that_never_leaves_fails_and_blocks_nothing(desk, world, order):
    world.cue(order, *[raises(NotApplied())] * 3)
    turn, told = await desk.ask(call("pay", order=order), call("pay", order=order, amount=6))
    assert (told, states(turn), world.paid[order]) == (["TOOL_FAILED", "OK"], ["failed", "succeeded"], [6])


async def test_a_retry_after_no_effect_checks_the_plan_again(desk, world, order):
    async def card_is_replaced(_):
        world.card[order] = "card-2"
        raise NotApplied

    world.cue(order, card_is_replaced)
    chat, card = await desk.card(order)
    assert (states(await chat.confirm(card.id)), desk.told(), world.paid[order]) == (
        ["failed"],
        ["STALE"],
        [],
    )


async def test_an_unclassified_error_is_never_retried_and_the_user_is_told_the_truth(desk, world, order):
    world.cue(order, loses_the_reply)
    turn, told = await desk.ask(call("pay", order=order), call("pay", order=order))
    assert (told, states(turn), world.paid[order]) == (["OUTCOME_UNKNOWN"], ["unknown"], [5])
    assert "Not known yet whether this went through" in turn.text


async def test_a_success_after_the_timeout_is_recorded_and_told_once(desk, world, order):
    gate, chat = world.cue(order, Gate()), desk.chat()
    turn, told = await desk.ask(call("pay_in_a_hurry", order=order), chat=chat)
    assert (told, world.paid[order]) == (["OUTCOME_UNKNOWN"], [])
    gate.opened.set()
    await desk.reaches(turn.writes[0].key, "succeeded")

    assert (await chat.send("Any news?")).notices == ["Done: Pay in a hurry."]
    assert "account-of-u1" in str(desk.rig.gemini.requests[-1].turn)
    assert ((await chat.send("And now?")).notices, world.paid[order]) == ([], [5])


async def test_a_success_after_a_verdict_of_failure_is_recorded_and_told(desk, world, order):
    gate, chat = world.cue(order, Gate()), desk.chat()
    (write,) = (await desk.ask(call("pay_in_a_hurry", order=order), chat=chat))[0].writes
    await desk.declare_failed(write.key)
    assert (await chat.send("Any news?")).notices == ["Not done: Pay in a hurry."]
    gate.opened.set()
    await desk.reaches(write.key, "succeeded")
    assert (await chat.send("And now?")).notices == ["Done: Pay in a hurry."]


@pytest.mark.parametrize("tool", ["pay", "prepare_refund"])
async def test_trying_again_is_refused_when_the_first_write_lands_while_the_model_thinks(
    desk, world, order, tool
):
    gate, chat, gemini = world.cue(order, Gate()), desk.chat(), desk.rig.gemini
    (write,) = (await desk.ask(call("pay_in_a_hurry", order=order), chat=chat))[0].writes
    thought, asked = threading.Event(), gemini.request_count
    gemini.script(held(thought, call(tool, order=order)))
    again = asyncio.create_task(chat.send("Try again"))
    await until(lambda: gemini.request_count > asked)
    gate.opened.set()
    await desk.reaches(write.key, "succeeded")
    thought.set()
    assert ((await again).confirmations, desk.told(), world.paid[order]) == ([], ["ALREADY_DONE"], [5])
    assert (await desk.ask(call("pay", order=order), chat=chat))[1] == ["OK"]


async def test_a_retry_safe_write_is_retried_under_the_same_key(desk, world, order):
    world.cue(order, loses_the_reply, loses_the_reply)
    _, told = await desk.ask(call("pay_by_key", order=order))
    assert (told, world.paid[order], len(world.keys[order])) == (["OK"], [5], 3)


async def test_no_retry_could_end_after_the_provider_has_forgotten_the_key(desk, world, order):
    world.cue(order, loses_the_reply)
    _, told = await desk.ask(call("pay_by_brief_key", order=order))
    assert (told, len(world.keys[order])) == (["OUTCOME_UNKNOWN"], 1)


async def test_uncertainty_sticks_whatever_the_retries_say(desk, world, order):
    world.cue(order, loses_the_reply, raises(NO_FUNDS), raises(NotApplied()))
    turn, told = await desk.ask(call("pay_by_key", order=order))
    assert (told, states(turn), len(world.keys[order])) == (["OUTCOME_UNKNOWN"], ["unknown"], 3)


async def test_an_unresolved_write_blocks_its_resource_under_any_key_until_resolved(desk, world, order):
    waiting, card = await desk.card(order)
    world.cue(order, raises(TimeoutError()))
    (unknown,) = (await desk.ask(call("pay", order=order)))[0].writes

    for again in (
        call("pay", order=order),
        call("pay_by_key", order=order),
        call("prepare_refund", order=order),
    ):
        turn, told = await desk.ask(again)
        assert (told, turn.confirmations, turn.writes) == (["RESOURCE_BLOCKED"], [], [])
    assert (await refused(waiting.confirm(card.id))).reason == "blocked"
    assert world.keys[order] == [unknown.key]
    assert (await desk.ask(call("pay", order=order), chat=desk.chat(principal=OTHER_TENANT)))[1] == ["OK"]

    await desk.declare_failed(unknown.key)
    assert (await desk.ask(call("pay", order=order)))[1] == ["OK"]


async def test_without_a_resource_the_tool_and_its_arguments_are_blocked(desk, world, order):
    world.cue(order, loses_the_reply)
    told = [(await desk.ask(call("pay_anywhere", order=order, amount=amount)))[1] for amount in (5, 5, 6)]
    assert (told, world.paid[order]) == ([["OUTCOME_UNKNOWN"], ["RESOURCE_BLOCKED"], ["OK"]], [5, 6])


@pytest.mark.parametrize(
    ("payment", "finding", "outcome", "state"),
    [
        pytest.param(loses_the_reply, None, "OK", "succeeded", id="found"),
        pytest.param(raises(TimeoutError()), None, "OUTCOME_UNKNOWN", "unknown", id="not found"),
        pytest.param(raises(TimeoutError()), returns([]), "OUTCOME_UNKNOWN", "unknown", id="empty search"),
        pytest.param(raises(TimeoutError()), raises(NotApplied()), "WRITE_FAILED", "failed", id="proof"),
        pytest.param(loses_the_reply, raises(OSError()), "OUTCOME_UNKNOWN", "unknown", id="raises"),
        pytest.param(loses_the_reply, raises(NO_FUNDS), "OUTCOME_UNKNOWN", "unknown", id="rejects"),
    ],
)
async def test_a_reconciler_settles_only_what_it_proves(desk, world, order, payment, finding, outcome, state):
    world.cue(order, payment)
    if finding:
        world.cue(order, *[finding] * 3, on="reconcile")
    turn, told = await desk.ask(call("pay_and_check", order=order))
    assert (told, states(turn), len(world.keys[order])) == ([outcome], [state], 1)
