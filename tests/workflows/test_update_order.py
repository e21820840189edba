"""Temporal's SDK can record an update out of order if a query waits beside it. No such run jams for good."""

import asyncio

import pytest
from google.protobuf.any_pb2 import Any
from temporalio.api.update.v1 import Acceptance, Request
from temporalio.api.workflowservice.v1 import (
    PollWorkflowTaskQueueRequest,
    RespondWorkflowTaskCompletedRequest,
)
from temporalio.client import WorkflowHandle

from surecall.client import watchdog
from surecall.errors import NoWorker
from surecall.testing import call
from tests.helpers.bank import Bank
from tests.helpers.histories import handle_of
from tests.helpers.waiting import diagnosed, until


async def accept_an_update_after_a_command(surecall):
    """Play the worker for one task, with the SDK's fault."""
    temporal = surecall.client.temporal
    queue = {"name": surecall.settings.task_queue}
    task = await temporal.workflow_service.poll_workflow_task_queue(
        PollWorkflowTaskQueueRequest(namespace=temporal.namespace, task_queue=queue, identity="test")
    )
    (message,), request, body = task.messages, Request(), Any()
    message.body.Unpack(request)
    body.Pack(
        Acceptance(
            accepted_request_message_id=message.id,
            accepted_request_sequencing_event_id=message.event_id,
            accepted_request=request,
        )
    )
    timer = {"timer_id": "99", "start_to_fire_timeout": {"nanos": 1_000_000}}
    await temporal.workflow_service.respond_workflow_task_completed(
        RespondWorkflowTaskCompletedRequest(
            namespace=temporal.namespace,
            task_token=task.task_token,
            commands=[{"command_type": "COMMAND_TYPE_START_TIMER", "start_timer_command_attributes": timer}],
            messages=[{"id": "accept", "protocol_instance_id": message.protocol_instance_id, "body": body}],
        )
    )


@pytest.mark.parametrize("is_the_sender_waiting", [True, False])
async def test_a_run_that_cannot_be_replayed_gives_way_to_a_new_one(
    surecall, monkeypatch, is_the_sender_waiting
):
    bank, chat = Bank(), surecall.chat("support")
    monkeypatch.setattr(watchdog, "_LOOK_EVERY_SECONDS", 0.5)
    monkeypatch.setattr(watchdog, "_PROBE_AFTER_SECONDS", 600)
    surecall.gemini.script(call("prepare_refund", order_id="A", amount=15), "Refunded.")
    polling = asyncio.create_task(accept_an_update_after_a_command(surecall))
    await until(lambda: watchdog.last_poll(surecall.client.temporal, surecall.settings.task_queue))
    sending = asyncio.create_task(chat.send("Refund A", message_id="m1"))
    await polling
    handle = handle_of(surecall, chat)
    jammed = (await handle.describe()).run_id

    async def is_refusing_updates():
        return (await handle.describe()).raw_description.pending_workflow_task.attempt >= 3

    if not is_the_sender_waiting:
        sending.cancel()
    async with surecall.worker(bank.agent()):
        if not is_the_sender_waiting:
            await until(is_refusing_updates)
            sending = chat.send("Refund A", message_id="m1")
        (card,) = (await sending).confirmations
        assert (await chat.confirm(card.id)).text == "Refunded."
    assert ((await handle.describe()).run_id != jammed, len(bank.paid)) == (True, 1)


async def test_a_waiting_request_makes_no_query(surecall, monkeypatch):
    chat, queries = surecall.chat("support"), []
    surecall.gemini.script("Hello.")
    async with surecall.worker(Bank().agent()):
        await chat.send("Hi")

    async def is_listed(*_):
        return 1  # As a dead worker is, for minutes.

    monkeypatch.setattr(watchdog, "last_poll", is_listed)
    monkeypatch.setattr(WorkflowHandle, "query", lambda *query, **_: queries.append(query))
    with diagnosed(NoWorker):
        await chat.send("Anybody there?")
    assert queries == []
