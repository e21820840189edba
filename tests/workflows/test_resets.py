"""A reset brings every later signal and update back in one workflow task. Its run must still replay."""

import asyncio
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from temporalio.client import WorkflowUpdateFailedError
from temporalio.worker import Replayer

from surecall import ConfirmationRefused, SurecallPlugin
from surecall.api.messages import Decision, Message
from surecall.testing import call
from surecall.testing.harness import USER
from surecall.workflows.inbox import Inbox
from tests.helpers.bank import Bank
from tests.helpers.histories import handle_of, reset


def respond(request):
    if request.user_text == "Refund" and not request.results:
        return call("prepare_refund", order_id="A", amount=1)
    return "Fine."


def tasks_of(history):
    return [it.event_id for it in history.events if it.HasField("workflow_task_completed_event_attributes")]


async def card_of(chat):
    (card,) = (await chat.send("Refund")).confirmations
    return card


async def approving(chat, handle):
    await chat.confirm((await card_of(chat)).id)


async def typing_and_then_approving(chat, handle):
    card = await card_of(chat)
    await chat.send("Wait")
    with suppress(ConfirmationRefused):
        await chat.confirm(card.id)


async def asking_before_signalling(chat, handle):
    decision = Decision(
        principal=USER, confirmation_id=(await card_of(chat)).id, approve=True, decision_id="d"
    )
    assert await handle.execute_update("verdict", decision) == {"status": "working"}
    await handle.signal("decide", decision)
    await handle.execute_update("verdict", decision)


async def cancelling_among_raw_signals(chat, handle):
    card = await card_of(chat)
    await chat.cancel()
    await handle.signal("decide", "malformed")
    await handle.signal("decide", Decision(principal=USER, confirmation_id=card.id, approve=True))


STORIES = {
    approving: 1,
    typing_and_then_approving: 0,
    asking_before_signalling: 1,
    cancelling_among_raw_signals: 0,
}


async def test_a_reset_to_any_task_leaves_a_run_that_answers_and_replays(surecall):
    surecall.gemini.responder, bank = respond, Bank()
    replayer = Replayer(workflows=[], plugins=[SurecallPlugin(bank.agent())])

    async def runs_of(story):
        chat = surecall.chat("support")
        handle = handle_of(surecall, chat)
        await story(chat, handle)
        original, runs = await handle.fetch_history(), []
        for event_id in tasks_of(original):
            await reset(surecall, original.workflow_id, event_id, original.run_id)
            assert (await chat.send("Hello")).text == "Fine."
            runs.append((f"{story.__name__} at event {event_id}", await handle.fetch_history()))
        return runs

    async with surecall.worker(bank.agent()):
        runs = [run for found in await asyncio.gather(*map(runs_of, STORIES)) for run in found]

    async def histories():
        for _, history in runs:
            yield history

    async with replayer.workflow_replay_iterator(histories()) as results:
        failures = [result.replay_failure async for result in results]
    assert {name: failure for (name, _), failure in zip(runs, failures, strict=True) if failure} == {}
    assert len(runs) > 5 * len(STORIES)
    assert len(bank.paid) == sum(STORIES.values())


async def test_a_conversation_survives_a_reset_and_a_restart(surecall):
    surecall.gemini.responder, bank, chat = respond, Bank(), surecall.chat("support")
    handle = handle_of(surecall, chat)
    async with surecall.worker(bank.agent()):
        await approving(chat, handle)
        original = await handle.fetch_history()
        await reset(surecall, original.workflow_id, tasks_of(original)[0], original.run_id)
        await chat.send("Hello")
    async with surecall.worker(bank.agent()):
        assert (await chat.send("Hello again")).text == "Fine."
        with pytest.raises(WorkflowUpdateFailedError) as refused:
            await handle.execute_update(
                "verdict", Decision(principal=USER, confirmation_id="c", approve=True)
            )
    assert refused.value.cause.type == "still_working"
    assert len(bank.paid) == 1


@given(st.lists(st.lists(st.sampled_from(["message", "decision", "malformed"]), max_size=5), max_size=4))
def test_the_inbox_ends_as_it_would_with_each_tasks_signals_first(tasks):
    def after(arrange):
        inbox = Inbox(USER.tenant)
        for task, kinds in enumerate(tasks):
            for name, kind in arrange([(f"{task}-{number}", kind) for number, kind in enumerate(kinds)]):
                if kind == "message":
                    inbox.accept(Message(principal=USER, message_id=name, text="Hi"), task)
                elif kind == "decision":
                    inbox.receive(Decision(principal=USER, confirmation_id=name, approve=True), task)
                else:
                    inbox.receive(None, task, name)
        return inbox.carried(idle_seconds=1)

    carried = after(list)

    assert carried == after(lambda arrived: sorted(arrived, key=lambda it: it[1] == "message"))
    arrivals = sorted(it.arrival for it in (*carried.messages, *carried.decisions))
    assert arrivals == list(range(1, carried.arrivals + 1))
