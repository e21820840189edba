"""A timeout is not a failure."""

import asyncio
import threading

import pytest

from surecall import NotApplied, Rejected
from surecall.testing import call, held
from tests.activities.calls.provider import Gate, loses_the_reply, raises, returns
from tests.helpers.outcomes import refused, states
from tests.helpers.users import OTHER_TENANT
from tests.helpers.waiting import until

NO_FUNDS = Rejected("NO_FUNDS", "No funds.")


async def test_an_attempt_that_never_left_is_tried_again_under_the_same_key(payments, provider, order):
    provider.cue(order, raises(NotApplied()), raises(NotApplied()))
    chat, card = await payments.card(order)
    assert states(await chat.confirm(card.id)) == ["succeeded"]
    assert (provider.paid[order], len(provider.keys[order]), len(set(provider.keys[order]))) == ([5], 3, 1)
    assert await payments.audited(chat, "card_closed") == ["approved"]


async def test_a_write_that_never_leaves_fails_and_blocks_nothing(payments, provider, order):
    provider.cue(order, *[raises(NotApplied())] * 3)
    turn, told = await payments.ask(call("pay", order=order), call("pay", order=order, amount=6))
    assert (told, states(turn), provider.paid[order]) == (["TOOL_FAILED", "OK"], ["failed", "succeeded"], [6])


async def test_a_retry_after_no_effect_checks_the_plan_again(payments, provider, order):
    async def card_is_replaced(_):
        provider.card[order] = "card-2"
        raise NotApplied

    provider.cue(order, card_is_replaced)
    chat, card = await payments.card(order)
    assert (states(await chat.confirm(card.id)), payments.told(), provider.paid[order]) == (
        ["failed"],
        ["STALE"],
        [],
    )


async def test_an_unclassified_error_is_never_retried_and_the_user_is_told_the_truth(
    payments, provider, order
):
    provider.cue(order, loses_the_reply)
    turn, told = await payments.ask(call("pay", order=order), call("pay", order=order))
    assert (told, states(turn), provider.paid[order]) == (["OUTCOME_UNKNOWN"], ["unknown"], [5])
    assert "Not known yet whether this went through" in turn.text


async def test_a_success_after_the_timeout_is_recorded_and_told_once(payments, provider, order):
    gate, chat = provider.cue(order, Gate()), payments.chat()
    turn, told = await payments.ask(call("pay_in_a_hurry", order=order), chat=chat)
    assert (told, provider.paid[order]) == (["OUTCOME_UNKNOWN"], [])
    gate.opened.set()
    await payments.reaches(turn.writes[0].key, "succeeded")

    assert (await chat.send("Any news?")).notices == ["Done: Pay in a hurry."]
    assert "account-of-u1" in str(payments.surecall.gemini.requests[-1].turn)
    assert ((await chat.send("And now?")).notices, provider.paid[order]) == ([], [5])


async def test_a_success_after_a_verdict_of_failure_is_recorded_and_told(payments, provider, order):
    gate, chat = provider.cue(order, Gate()), payments.chat()
    (write,) = (await payments.ask(call("pay_in_a_hurry", order=order), chat=chat))[0].writes
    await payments.declare_failed(write.key)
    assert (await chat.send("Any news?")).notices == ["Not done: Pay in a hurry."]
    gate.opened.set()
    await payments.reaches(write.key, "succeeded")
    assert (await chat.send("And now?")).notices == ["Done: Pay in a hurry."]


@pytest.mark.parametrize("tool", ["pay", "prepare_refund"])
async def test_trying_again_is_refused_when_the_first_write_lands_while_the_model_thinks(
    payments, provider, order, tool
):
    gate, chat, gemini = provider.cue(order, Gate()), payments.chat(), payments.surecall.gemini
    (write,) = (await payments.ask(call("pay_in_a_hurry", order=order), chat=chat))[0].writes
    thought, asked = threading.Event(), gemini.request_count
    gemini.script(held(thought, call(tool, order=order)))
    again = asyncio.create_task(chat.send("Try again"))
    await until(lambda: gemini.request_count > asked)
    gate.opened.set()
    await payments.reaches(write.key, "succeeded")
    thought.set()
    assert ((await again).confirmations, payments.told(), provider.paid[order]) == ([], ["ALREADY_DONE"], [5])
    assert (await payments.ask(call("pay", order=order), chat=chat))[1] == ["OK"]


async def test_a_retry_safe_write_is_retried_under_the_same_key(payments, provider, order):
    provider.cue(order, loses_the_reply, loses_the_reply)
    _, told = await payments.ask(call("pay_by_key", order=order))
    assert (told, provider.paid[order], len(provider.keys[order])) == (["OK"], [5], 3)


async def test_no_retry_could_end_after_the_provider_has_forgotten_the_key(payments, provider, order):
    provider.cue(order, loses_the_reply)
    _, told = await payments.ask(call("pay_by_brief_key", order=order))
    assert (told, len(provider.keys[order])) == (["OUTCOME_UNKNOWN"], 1)


async def test_uncertainty_sticks_whatever_the_retries_say(payments, provider, order):
    provider.cue(order, loses_the_reply, raises(NO_FUNDS), raises(NotApplied()))
    turn, told = await payments.ask(call("pay_by_key", order=order))
    assert (told, states(turn), len(provider.keys[order])) == (["OUTCOME_UNKNOWN"], ["unknown"], 3)


async def test_an_unresolved_write_blocks_its_resource_under_any_key_until_resolved(
    payments, provider, order
):
    waiting, card = await payments.card(order)
    provider.cue(order, raises(TimeoutError()))
    (unknown,) = (await payments.ask(call("pay", order=order)))[0].writes

    for again in (
        call("pay", order=order),
        call("pay_by_key", order=order),
        call("prepare_refund", order=order),
    ):
        turn, told = await payments.ask(again)
        assert (told, turn.confirmations, turn.writes) == (["RESOURCE_BLOCKED"], [], [])
    assert (await refused(waiting.confirm(card.id))).reason == "blocked"
    assert provider.keys[order] == [unknown.key]
    assert (await payments.ask(call("pay", order=order), chat=payments.chat(principal=OTHER_TENANT)))[1] == [
        "OK"
    ]

    await payments.declare_failed(unknown.key)
    assert (await payments.ask(call("pay", order=order)))[1] == ["OK"]


async def test_without_a_resource_the_tool_and_its_arguments_are_blocked(payments, provider, order):
    provider.cue(order, loses_the_reply)
    told = [(await payments.ask(call("pay_anywhere", order=order, amount=amount)))[1] for amount in (5, 5, 6)]
    assert (told, provider.paid[order]) == ([["OUTCOME_UNKNOWN"], ["RESOURCE_BLOCKED"], ["OK"]], [5, 6])


@pytest.mark.parametrize("landed", [False, True])
async def test_without_a_resource_a_reworded_try_again_waits_for_the_verdict(
    payments, provider, order, landed
):
    chat, reworded = payments.chat(), call("pay_anywhere", order=order, amount=6)
    key = await payments.left_unknown(order, "pay_anywhere", chat, amount=5)
    assert ((await payments.ask(reworded, chat=chat))[1], provider.paid[order]) == (["RESOURCE_BLOCKED"], [5])
    assert (await payments.ask(call("pay", order=f"{order}2"), chat=chat))[1] == ["OK"]

    await payments.resolve(key, succeeded=landed)
    assert (await payments.ask(reworded, chat=chat))[1] == ["OK"]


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
async def test_a_reconciler_settles_only_what_it_proves(
    payments, provider, order, payment, finding, outcome, state
):
    provider.cue(order, payment)
    if finding:
        provider.cue(order, *[finding] * 3, on="reconcile")
    turn, told = await payments.ask(call("pay_and_check", order=order))
    assert (told, states(turn), len(provider.keys[order])) == ([outcome], [state], 1)
