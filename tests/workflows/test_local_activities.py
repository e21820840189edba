"""Local activities save hops, and cost no call its row, its single run, its retries or its cancellation."""

import asyncio
import json
import threading
from collections.abc import Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

import pytest
from temporalio import activity
from temporalio.api.update.v1 import UpdateRef
from temporalio.api.workflowservice.v1 import (
    PollWorkflowExecutionUpdateRequest,
    PollWorkflowTaskQueueRequest,
    RespondWorkflowTaskFailedRequest,
)
from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError, WorkflowUpdateStage
from temporalio.common import RawValue
from temporalio.service import RPCError
from temporalio.worker import Replayer

from surecall import Agent, Retry, SurecallPlugin, anyone, connect
from surecall.activities import registry
from surecall.activities.model import step
from surecall.client.chat import Chat, compose_run
from surecall.testing import call, held
from surecall.worker import serving
from surecall.workflows import payloads
from surecall.workflows.handlers import WAITING_CALLERS
from tests.helpers.bank import Bank
from tests.helpers.histories import activities_in, handle_of
from tests.helpers.slow_desk import Desk, until_handed_over
from tests.helpers.waiting import until

in_each_mode = pytest.mark.parametrize("local_model_calls", [False, True])


@pytest.fixture
def patient(monkeypatch):
    """However slow the machine is, no local attempt runs out of time."""
    monkeypatch.setattr(step, "LOCAL_SECONDS", 50)
    monkeypatch.setattr(step, "LOCAL_SECONDS_WITH_MODEL", 50)


@asynccontextmanager
async def worker_with(surecall, agent, **options):
    client = await connect(
        surecall.settings, target_host=surecall.client.temporal.service_client.config.target_host
    )
    async with (
        surecall.gemini.async_client() as gemini,
        serving(agent, surecall.settings, temporal=client.temporal, gemini=gemini, **options),
    ):
        yield


async def rows(surecall, chat, agent):
    """Of a history that replays."""
    history = await handle_of(surecall, chat).fetch_history()
    await Replayer(workflows=[], plugins=[SurecallPlugin(agent, surecall.settings)]).replay_workflow(history)
    return activities_in(history)


@in_each_mode
async def test_every_call_has_a_labelled_row_and_only_the_commit_must_be_regular(
    surecall, patient, local_model_calls
):
    agent = Bank().agent(local_model_calls=local_model_calls)
    reads = [call("get_order", order_id="A"), call("get_order", order_id="B")]
    surecall.gemini.script(reads, call("prepare_refund", order_id="A", amount=15), "Refunded.")
    async with surecall.worker(agent):
        chat = surecall.chat("support")
        (card,) = (await chat.send("Refund A")).confirmations
        assert (await chat.confirm(card.id)).text == "Refunded."

    found = await rows(surecall, chat, agent)
    assert [(it.name, it.is_local) for it in found] == [
        ("surecall.model", False),
        ("surecall.read", True),
        ("surecall.read", True),
        ("surecall.model", local_model_calls),
        ("surecall.prepare", True),
        ("surecall.commit", False),
        ("surecall.model", local_model_calls),
    ]
    assert [it.tool for it in found if it.tool] == ["get_order", "get_order", "prepare_refund"]
    labels = sorted(it.summary.partition(" · ")[0] for it in found if it.name == "surecall.read")
    assert labels == [f'`get_order {{"order_id":"{it}"}}`' for it in "AB"]
    events = (await handle_of(surecall, chat).fetch_history()).events
    assert [it.workflow_execution_signaled_event_attributes.signal_name for it in events].count("decide") == 1


async def test_state_and_stop_answer_while_a_read_hangs(surecall, monkeypatch):
    monkeypatch.setattr("surecall.workflows.payloads.heartbeat_seconds", lambda: 0.2)
    desk = Desk()
    surecall.gemini.script(call("look"))
    async with surecall.worker(desk.agent):
        chat = surecall.chat("desk")
        sending = asyncio.create_task(chat.send("Look"))
        await until(lambda: desk.looks)
        assert (await chat.state()).status == "working"
        stopped = await chat.cancel()
        assert (stopped.status, stopped.reason, await sending) == ("stopped", "cancelled", stopped)
        await until(lambda: desk.cancelled)
    assert desk.looks == 1
    await rows(surecall, chat, desk.agent)


async def test_a_slow_read_runs_once_and_its_next_call_is_regular_from_the_start(surecall):
    desk = Desk(attempts=1)
    surecall.gemini.script(call("look"), "One.", call("look"), "Two.")
    async with surecall.worker(desk.agent):
        chat = surecall.chat("desk")
        sending = asyncio.create_task(chat.send("Look"))
        await until(lambda: desk.looks)
        await until_handed_over(surecall, chat)
        desk.release.set()
        assert ((await sending).text, desk.looks) == ("One.", 1)
        await chat.send("Again")
    reads = [it for it in await rows(surecall, chat, desk.agent) if it.name == "surecall.read"]
    assert [(it.is_local, it.summary.endswith("continued")) for it in reads] == [
        (True, False),
        (False, True),
        (False, False),
    ]


async def test_a_slow_read_runs_once_when_another_worker_gets_its_activity(surecall):
    desk, chat = Desk(attempts=1), surecall.chat("desk")
    surecall.gemini.script(call("look"), "One.")

    async def is_waiting_for_the_model():
        try:
            return (await handle_of(surecall, chat).describe()).raw_description.pending_activities
        except RPCError:
            return False

    async with worker_with(surecall, desk.agent, no_remote_activities=True):
        sending = asyncio.create_task(chat.send("Look"))
        await until(is_waiting_for_the_model)
        async with worker_with(surecall, desk.agent):
            await until(lambda: desk.looks)
            await until_handed_over(surecall, chat)
            desk.release.set()
            assert (await sending).text == "One."
    assert (desk.looks, surecall.gemini.requests[-1].results[0][1]["data"]) == (1, 1)


@pytest.mark.parametrize(("attempts", "is_ok"), [(1, False), (2, False), (3, True)])
async def test_the_local_attempt_counts_as_a_try(surecall, patient, attempts, is_ok):
    desk = Desk(attempts=attempts, failures=2)
    desk.release.set()
    surecall.gemini.script(call("look"), "Over.")
    async with surecall.worker(desk.agent):
        await surecall.chat("desk").send("Look")
    assert (desk.looks, surecall.gemini.requests[-1].results[0][1]["ok"]) == (attempts, is_ok)


@in_each_mode
async def test_a_task_that_had_to_replay_runs_no_tool_locally(surecall, patient, local_model_calls):
    """Only a regular activity counts its tries, and so gives up on a tool that kills its worker."""
    desk = Desk(attempts=1, local_model_calls=local_model_calls)
    desk.release.set()
    surecall.gemini.script(call("look"), "One.")
    async with worker_with(surecall, desk.agent, max_cached_workflows=0):
        chat = surecall.chat("desk")
        assert ((await chat.send("Look")).text, desk.looks) == ("One.", 1)
    found = await rows(surecall, chat, desk.agent)
    assert {json.dumps(it.result) for it in found if it.is_local} == {'{"handover": {"state": "not_begun"}}'}


@pytest.mark.parametrize(
    ("calls", "waits_in"),
    [
        ([call("look"), call("note")], "tool"),
        ([call("prepare_tip", amount=1)], "tool"),
        ([call("note")], "model"),
        ([call("ask_clerk", request="Write a note.")], "model"),
    ],
    ids=["read", "prepare", "model", "delegate"],
)
async def test_a_cancel_that_comes_during_a_local_activity_prevents_the_write_after_it(
    surecall, patient, monkeypatch, calls, waits_in
):
    desk, answer = Desk(local_model_calls=waits_in == "model"), threading.Event()
    desk.agent.delegate(Agent("clerk", instructions="Help."), description="Writes notes.")
    surecall.gemini.script("Hello.", held(answer, calls) if waits_in == "model" else calls, "Done.")
    temporal, new_id = surecall.client.temporal, Chat._new_update_id
    monkeypatch.setattr(
        Chat, "_new_update_id", lambda it, name: name if name == "cancel" else new_id(it, name)
    )
    chat = surecall.chat("desk")

    async def temporal_has_the_cancel():
        update = UpdateRef(workflow_execution={"workflow_id": chat.workflow_id}, update_id="cancel")
        request = PollWorkflowExecutionUpdateRequest(namespace=temporal.namespace, update_ref=update)
        try:
            return await temporal.workflow_service.poll_workflow_execution_update(request)
        except RPCError:
            return None

    async with surecall.worker(desk.agent):
        await chat.send("Hello")
        sending = asyncio.create_task(chat.send("Do it"))
        await until(lambda: len(surecall.gemini.requests) == 2 if waits_in == "model" else desk.looks)
        stopping = asyncio.create_task(chat.cancel())
        await until(temporal_has_the_cancel)
        desk.release.set()
        answer.set()
        assert ((await stopping).reason, (await sending).writes, desk.written) == ("cancelled", [], [])
    assert "surecall.write" not in [it.name for it in await rows(surecall, chat, desk.agent)]
    events = (await handle_of(surecall, chat).fetch_history()).events
    assert not any(it.HasField("start_child_workflow_execution_initiated_event_attributes") for it in events)


@pytest.mark.parametrize(
    "calls", [[call("look"), call("note")], [call("prepare_tip", amount=1)]], ids=["read", "prepare"]
)
async def test_a_workflow_cancellation_in_the_task_that_ends_a_catch_up_prevents_the_write(
    surecall, patient, monkeypatch, calls
):
    desk, chat, tokens = Desk(), surecall.chat("desk"), []
    desk.release.set()

    async def leave_open(*_):
        tokens.append(activity.info().task_token)
        activity.raise_complete_async()

    surecall.gemini.script(calls, "Done.")
    with monkeypatch.context() as patch:
        patch.setitem(registry._ACTIVITIES, payloads.CATCH_UP, (leave_open, None))
        async with surecall.worker(desk.agent):
            sending = asyncio.create_task(chat.send("Do it"))
            await until(lambda: tokens)
            sending.cancel()
    await surecall.client.temporal.get_async_activity_handle(task_token=tokens[-1]).complete(None)
    await handle_of(surecall, chat).cancel()
    async with surecall.worker(desk.agent):
        with pytest.raises(WorkflowFailureError):
            await handle_of(surecall, chat).result()
    assert desk.written == []


async def test_callers_whose_signals_never_came_do_not_shut_out_a_typed_answer(surecall):
    surecall.gemini.script(call("prepare_refund", order_id="A", amount=15), "Refunded.")
    async with surecall.worker(Bank().agent()):
        chat = surecall.chat("support")
        (card,) = (await chat.receive("Refund A", message_id="1")).confirmations
        for number in range(WAITING_CALLERS):
            with suppress(WorkflowUpdateFailedError):
                await handle_of(surecall, chat).start_update(
                    "early_verdict",
                    chat._decision(card.id, True, f"lost-{number}"),
                    wait_for_stage=WorkflowUpdateStage.ACCEPTED,
                )
        answered = await chat.receive("yes", message_id="2", timeout=timedelta(seconds=20))
        assert answered.taken_as == "approval"


@pytest.mark.parametrize("is_repeat", [False, True])
async def test_a_run_is_local_from_its_first_task_unless_that_is_a_repeat(
    surecall, patient, monkeypatch, is_repeat
):
    """The first try may have been killed by a tool, and would be again."""
    monkeypatch.setattr(payloads, "LOCAL_SECONDS_WITH_MODEL", 50)
    desk, chat = Desk(), surecall.chat("desk")
    desk.release.set()
    surecall.gemini.script(call("look"), "One.")
    temporal, queue = surecall.client.temporal, surecall.settings.task_queue
    running = asyncio.create_task(chat.deliver(compose_run(chat.principal, "Look")))
    if is_repeat:
        service, namespace = temporal.workflow_service, temporal.namespace
        task = await service.poll_workflow_task_queue(
            PollWorkflowTaskQueueRequest(namespace=namespace, task_queue={"name": queue})
        )
        await service.respond_workflow_task_failed(
            RespondWorkflowTaskFailedRequest(namespace=namespace, task_token=task.task_token)
        )
    async with surecall.worker(desk.agent):
        assert (await running).text == "One."
    found = await rows(surecall, chat, desk.agent)
    assert [it.is_local for it in found] == ([True, False, True, True] if is_repeat else [True] * 3)


async def test_a_long_local_model_call_is_asked_once_and_can_be_stopped(surecall, monkeypatch):
    monkeypatch.setattr(step, "LOCAL_SECONDS_WITH_MODEL", 0.2)
    desk, answer = Desk(local_model_calls=True), threading.Event()
    surecall.gemini.script("Hello.", held(answer, "Slow."), held(threading.Event(), "Never."))
    async with surecall.worker(desk.agent):
        chat = surecall.chat("desk")
        await chat.send("Hello")
        sending = asyncio.create_task(chat.send("Think"))
        await until(lambda: len(surecall.gemini.requests) == 2)
        assert (await chat.state()).status == "working"
        answer.set()
        assert (await sending).text == "Slow."
        sending = asyncio.create_task(chat.send("Think more"))
        await until(lambda: len(surecall.gemini.requests) == 3)
        assert (await chat.cancel()).reason == (await sending).reason == "cancelled"
    assert len(surecall.gemini.requests) == 3
    await rows(surecall, chat, desk.agent)


async def test_parallel_reads_that_finish_in_any_order_replay(surecall):
    agent = Agent("desk", instructions="Help.", authorize=anyone)

    @agent.read(retry=Retry(attempts=2))
    async def wait(milliseconds: int) -> int:
        """Wait, and fail for an odd number."""
        await asyncio.sleep(milliseconds / 1000)
        return 1 // (1 - milliseconds % 2)

    surecall.gemini.script([call("wait", milliseconds=it) for it in (400, 41, 30, 21, 10, 1, 0)], "Over.")
    async with surecall.worker(agent):
        chat = surecall.chat("desk")
        await chat.send("Wait")
    results = [result["ok"] for _, result in surecall.gemini.requests[-1].results]
    assert results == [True, False, True, False, True, False, True]
    assert sum(it.is_local for it in await rows(surecall, chat, agent)) == 7


async def test_the_applications_own_dynamic_activity_keeps_its_place(surecall, patient):
    @activity.defn(dynamic=True)
    async def anything(arguments: Sequence[RawValue]) -> None:
        raise AssertionError(f"{activity.info().activity_type} is not the application's")

    desk = Desk(attempts=1)
    desk.release.set()
    surecall.gemini.script(call("look"), "One.")
    async with worker_with(surecall, desk.agent, activities=[anything]):
        chat = surecall.chat("desk")
        await chat.send("Look")
    (read,) = [it for it in await rows(surecall, chat, desk.agent) if it.name == "surecall.read"]
    assert (read.is_local, read.tool, read.result) == (True, "", {"outcome": "OK"})


async def test_a_conversation_goes_on_after_a_deploy_removes_a_tool_that_ran_locally(surecall, patient):
    desk, chat = Desk(), surecall.chat("desk")
    desk.release.set()
    surecall.gemini.script(call("look"), "One.", "Two.")
    async with surecall.worker(desk.agent):
        await chat.send("Look")
    async with surecall.worker(Agent("desk", instructions="Help.")):
        assert (await chat.send("Again")).text == "Two."
