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
from tests.activities.calls.payments import states
from tests.activities.calls.provider import Gate, asking, returns
from tests.helpers.waiting import until

on_one_database = pytest.mark.parametrize("desk", ["sqlite"], indirect=True)


async def replays(desk, chat):
    history = await desk.handle(chat).fetch_history()
    assert not any(
        "local_activity" in it.marker_recorded_event_attributes.marker_name for it in history.events
    )
    converter = desk.rig.client.temporal.data_converter
    await Replayer(workflows=[Conversation], data_converter=converter).replay_workflow(history)
    return history


@on_one_database
async def test_agentarea_320_a_model_error_does_not_make_a_workflow_retry_pay_again(desk, world, order):
    chat = desk.chat()
    first = await desk.rig.client.temporal.start_workflow(
        CONVERSATION,
        chat.address,
        id=chat.workflow_id,
        task_queue=desk.rig.settings.task_queue,
        retry_policy=RetryPolicy(),
    )
    _, card = await desk.card(order, chat=chat)
    desk.rig.gemini.script(faults.http(400))
    turn = await chat.confirm(card.id)
    assert (turn.status, states(turn), world.paid[order]) == ("stopped", ["succeeded"], [5])
    assert "Done: Refund 5." in turn.text
    assert (await desk.handle(chat).describe()).run_id == first.result_run_id


@on_one_database
async def test_sdk_python_1890_the_transcript_stays_out_of_history(desk, order):
    chat, musing = desk.chat(), "Let me think. " * 5_000
    desk.rig.gemini.script(*([musing, call("pay", order=order, amount=it)] for it in range(4)), "Paid.")
    assert (await chat.send("Pay four times")).text == "Paid."
    history = sum(event.ByteSize() for event in (await desk.handle(chat).fetch_history()).events)
    assert history < len(musing) < desk.rig.gemini.requests[-1].size / 4


@on_one_database
async def test_pydantic_ai_7157_a_result_over_temporals_limit_runs_once(desk, world, order):
    world.cue(order, returns([{"text": "word " * 500_000}]))
    assert ((await desk.ask(call("export", order=order)))[1], world.paid[order]) == (["OK"], [0])


async def test_pydantic_ai_6913_a_usage_limit_ends_the_turn_and_later_messages_work(idle_desk):
    agent = Agent("payments", instructions="Help.", authorize=anyone, budget=Budget(rounds=3))

    @agent.read
    async def count(number: int) -> int:
        """Count on."""
        return number + 1

    async with idle_desk.worker(agent):
        chat = idle_desk.chat()
        turn = await chat.send(asking(*(call("count", number=it) for it in range(9))))
        assert (turn.status, turn.reason) == ("stopped", "rounds_budget")
        assert (await chat.send("Hello")).status == "answered"


async def test_posthog_48777_a_restarted_worker_replays_twenty_waiting_workflows(idle_desk):
    desk, orders = idle_desk, [f"order-{number}" for number in range(20)]
    async with desk.worker():
        shown = await asyncio.gather(*map(desk.card, orders))
    async with desk.worker():
        await asyncio.gather(*(chat.confirm(card.id) for chat, card in shown))
    assert [desk.world.paid[order] for order in orders] == [[5]] * 20


@on_one_database
async def test_sdk_python_673_updates_that_race_a_signals_activity_replay_alike(desk, world, order):
    chat, card = await desk.card(order)
    gate = world.cue(order, Gate())
    confirming = asyncio.create_task(chat.confirm(card.id))
    await gate.reached.wait()
    racing = [asyncio.create_task(chat.notify(f"Notice {number}")) for number in range(3)]
    gate.opened.set()
    await asyncio.gather(confirming, *racing)
    await replays(desk, chat)
    assert world.paid[order] == [5]


@on_one_database
async def test_pydantic_ai_3702_a_result_may_hold_bytes_that_are_not_text(desk, world, order):
    world.cue(order, returns([{"scan": b"\xff\xfe\x00"}]))
    turn, told = await desk.ask(call("export", order=order))
    assert (told, states(turn), world.paid[order]) == (["OK"], ["succeeded"], [0])


def test_pydantic_ai_4259_workflow_code_loads_no_sdk_and_no_settings():
    script = "import sys, surecall.workflows; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"google.genai", "sqlalchemy", "surecall.settings"}.intersection(loaded.stdout.split())


@on_one_database
async def test_pydantic_ai_6883_giving_up_on_a_slow_turn_does_not_spin_the_workflow(desk, world, order):
    chat, gate = desk.chat(), world.cue(order, Gate(), on="prepare")
    text = asking(call("prepare_refund", order=order))
    sending = asyncio.create_task(chat.send(text, message_id="m1"))
    await gate.reached.wait()
    with pytest.raises(StillWorking):
        await chat.send(text, message_id="m1", timeout=timedelta(milliseconds=50))
    assert (await chat.cancel()).reason == (await sending).reason == "cancelled"
    assert (await chat.send("Hello")).status == "answered"
    events = (await replays(desk, chat)).events
    assert EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED not in {event.event_type for event in events}


@pytest.mark.parametrize("attempts", [1, 3])
async def test_dust_31045_a_write_that_outlives_its_timeout_is_neither_lost_nor_doubled(idle_desk, attempts):
    desk, gate, charges = idle_desk, Gate(), []
    agent = Agent("payments", instructions="Help.", authorize=anyone)

    @agent.write(timeout=timedelta(seconds=1), retry=Retry(attempts=attempts))
    async def charge() -> None:
        """Charge one credit."""
        await gate(lambda: charges.append(1))

    async with desk.worker(agent):
        turn, _ = await desk.ask(call("charge"))
        gate.opened.set()
        await desk.reaches(turn.writes[0].key, "succeeded")
    assert (states(turn), charges) == (["unknown"], [1])


async def test_dust_31045_temporal_retries_an_attempt_that_is_still_running(desk, world, order):
    chat, card = await desk.card(order)
    gate = world.cue(order, Gate())
    confirming = asyncio.create_task(chat.confirm(card.id))
    await gate.reached.wait()
    running = desk.rig.client.temporal.get_async_activity_handle(
        workflow_id=chat.workflow_id, run_id=None, activity_id=world.keys[order][0]
    )
    await running.fail(TimeoutError())

    async def has_second_attempt():
        pending = (await desk.handle(chat).describe()).raw_description.pending_activities
        return any(it.attempt > 1 and it.HasField("last_started_time") for it in pending)

    await until(has_second_attempt)
    gate.opened.set()
    assert (states(await confirming), desk.told(), len(world.keys[order])) == (["succeeded"], ["OK"], 1)
