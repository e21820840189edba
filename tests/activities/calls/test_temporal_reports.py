"""Faults that users of other systems on Temporal have reported, each test named after its public report.

One cannot apply: temporalio/sdk-python#1881 (and #1578) mixes up the results of local activities on replay,
and Surecall runs none. `replays` checks that this stays so.
"""

import asyncio
import subprocess
import sys
from datetime import timedelta

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.common import RetryPolicy
from temporalio.worker import Replayer

from surecall import Agent, Budget, Retry, anyone
from surecall.api.errors import StillWorking
from surecall.testing import call, faults
from surecall.workflows import Conversation
from surecall.workflows.payloads import CONVERSATION
from tests.activities.calls.provider import Gate, asking, returns
from tests.helpers.histories import activities_in
from tests.helpers.outcomes import states
from tests.helpers.waiting import until

on_one_database = pytest.mark.parametrize("payments", ["sqlite"], indirect=True)


async def replays(payments, chat):
    history = await payments.handle(chat).fetch_history()
    assert not {it.name for it in activities_in(history) if it.is_local} & {
        "surecall.write",
        "surecall.commit",
    }
    converter = payments.surecall.client.temporal.data_converter
    await Replayer(workflows=[Conversation], data_converter=converter).replay_workflow(history)
    return history


@on_one_database
async def test_agentarea_320_a_model_error_does_not_make_a_workflow_retry_pay_again(
    payments, provider, order
):
    chat = payments.chat()
    first = await payments.surecall.client.temporal.start_workflow(
        CONVERSATION,
        chat.address,
        id=chat.workflow_id,
        task_queue=payments.surecall.settings.task_queue,
        retry_policy=RetryPolicy(),
    )
    _, card = await payments.card(order, chat=chat)
    payments.surecall.gemini.script(faults.http(400), faults.http(400))  # With signatures, and without.
    turn = await chat.confirm(card.id)
    assert (turn.status, states(turn), provider.paid[order]) == ("stopped", ["succeeded"], [5])
    assert "Done: Refund 5." in turn.text
    assert (await payments.handle(chat).describe()).run_id == first.result_run_id


@on_one_database
async def test_sdk_python_1890_the_transcript_stays_out_of_history(payments, order):
    chat, musing = payments.chat(), "Let me think. " * 5_000
    payments.surecall.gemini.script(
        *([musing, call("pay", order=order, amount=it)] for it in range(4)), "Paid."
    )
    assert (await chat.send("Pay four times")).text == "Paid."
    history = sum(event.ByteSize() for event in (await payments.handle(chat).fetch_history()).events)
    assert history < len(musing) < payments.surecall.gemini.requests[-1].size / 4


@on_one_database
async def test_pydantic_ai_7157_a_result_over_temporals_limit_runs_once(payments, provider, order):
    provider.cue(order, returns([{"text": "word " * 500_000}]))
    assert ((await payments.ask(call("export", order=order)))[1], provider.paid[order]) == (["OK"], [0])


async def test_pydantic_ai_6913_a_usage_limit_ends_the_turn_and_later_messages_work(idle_payments):
    agent = Agent("payments", instructions="Help.", authorize=anyone, budget=Budget(rounds=3))

    @agent.read
    async def count(number: int) -> int:
        """Count on."""
        return number + 1

    async with idle_payments.worker(agent):
        chat = idle_payments.chat()
        turn = await chat.send(asking(*(call("count", number=it) for it in range(9))))
        assert (turn.status, turn.reason) == ("stopped", "rounds_budget")
        assert (await chat.send("Hello")).status == "answered"


async def test_posthog_48777_a_restarted_worker_replays_twenty_waiting_workflows(idle_payments):
    payments, orders = idle_payments, [f"order-{number}" for number in range(20)]
    async with payments.worker():
        shown = await asyncio.gather(*map(payments.card, orders))
    async with payments.worker():
        await asyncio.gather(*(chat.confirm(card.id) for chat, card in shown))
    assert [payments.provider.paid[order] for order in orders] == [[5]] * 20


@on_one_database
async def test_sdk_python_673_updates_that_race_a_signals_activity_replay_alike(payments, provider, order):
    chat, card = await payments.card(order)
    gate = provider.cue(order, Gate())
    confirming = asyncio.create_task(chat.confirm(card.id))
    await gate.reached.wait()
    racing = [asyncio.create_task(chat.notify(f"Notice {number}")) for number in range(3)]
    gate.opened.set()
    await asyncio.gather(confirming, *racing)
    await replays(payments, chat)
    assert provider.paid[order] == [5]


@on_one_database
async def test_pydantic_ai_3702_a_result_may_hold_bytes_that_are_not_text(payments, provider, order):
    provider.cue(order, returns([{"scan": b"\xff\xfe\x00"}]))
    turn, told = await payments.ask(call("export", order=order))
    assert (told, states(turn), provider.paid[order]) == (["OK"], ["succeeded"], [0])


def test_pydantic_ai_4259_workflow_code_loads_no_sdk_and_no_settings():
    script = "import sys, surecall.workflows; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"google.genai", "sqlalchemy", "surecall.settings"}.intersection(loaded.stdout.split())


@on_one_database
async def test_pydantic_ai_6883_giving_up_on_a_slow_turn_does_not_spin_the_workflow(
    payments, provider, order
):
    chat, gate = payments.chat(), provider.cue(order, Gate(), on="prepare")
    text = asking(call("prepare_refund", order=order))
    sending = asyncio.create_task(chat.send(text, message_id="m1"))
    await gate.reached.wait()
    with pytest.raises(StillWorking):
        await chat.send(text, message_id="m1", timeout=timedelta(milliseconds=50))
    assert (await chat.cancel()).reason == (await sending).reason == "cancelled"
    assert (await chat.send("Hello")).status == "answered"
    events = (await replays(payments, chat)).events
    assert EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED not in {event.event_type for event in events}


@pytest.mark.parametrize("attempts", [1, 3])
async def test_dust_31045_a_write_that_outlives_its_timeout_is_neither_lost_nor_doubled(
    idle_payments, attempts
):
    payments, gate, charges = idle_payments, Gate(), []
    agent = Agent("payments", instructions="Help.", authorize=anyone)

    @agent.write(timeout=timedelta(seconds=1), retry=Retry(attempts=attempts))
    async def charge() -> None:
        """Charge one credit."""
        await gate(lambda: charges.append(1))

    async with payments.worker(agent):
        turn, _ = await payments.ask(call("charge"))
        gate.opened.set()
        await payments.reaches(turn.writes[0].key, "succeeded")
    assert (states(turn), charges) == (["unknown"], [1])


async def test_dust_31045_temporal_retries_an_attempt_that_is_still_running(payments, provider, order):
    chat, card = await payments.card(order)
    gate = provider.cue(order, Gate())
    confirming = asyncio.create_task(chat.confirm(card.id))
    await gate.reached.wait()
    running = payments.surecall.client.temporal.get_async_activity_handle(
        workflow_id=chat.workflow_id, run_id=None, activity_id=provider.keys[order][0]
    )
    await running.fail(TimeoutError())

    async def has_second_attempt():
        pending = (await payments.handle(chat).describe()).raw_description.pending_activities
        return any(it.attempt > 1 and it.HasField("last_started_time") for it in pending)

    await until(has_second_attempt)
    gate.opened.set()
    assert (states(await confirming), payments.told(), len(provider.keys[order])) == (
        ["succeeded"],
        ["OK"],
        1,
    )
