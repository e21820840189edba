"""Sending a notice to a conversation, or running an agent, from one of the application's own workflows."""

import asyncio
import os
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.workflow import ActivityCancellationType

from surecall.api.messages import RUN_MESSAGE_ID, Address, Message, Principal, Turn
from surecall.api.mode import Mode
from surecall.redaction.scrub import scrub_text
from surecall.workflows import payloads, ui_summaries
from surecall.workflows.inbox import parse
from surecall.workflows.payloads import SendRequest

_UNTIL_ANSWERED = RetryPolicy(
    initial_interval=timedelta(milliseconds=250), maximum_interval=timedelta(seconds=3)
)


async def send_notice(
    agent: str,
    conversation_id: str,
    *,
    principal: Principal,
    text: str,
    message_id: str,
    mode: Mode | None = None,
    untrusted: bool = False,
    task_queue: str | None = None,
) -> Turn:
    """Tell the model something, opening the conversation if need be, and return its answer for the user.

    `task_queue` is that of the agent's app, where it is not this process's `SURECALL_TASK_QUEUE`.
    """
    message = Message(
        principal=principal,
        message_id=message_id,
        text=scrub_text(text),
        kind="notice",
        mode=mode,
        origin="untrusted" if untrusted else None,
    )
    return await _send(agent, conversation_id, message, task_queue)


async def run_agent(
    agent: str,
    text: str,
    *,
    principal: Principal,
    run_id: str,
    untrusted: bool = False,
    task_queue: str | None = None,
) -> Turn:
    """As `Client.run`: one job with no user present, once for each `run_id`. Cancelling this stops it.

    `task_queue` is that of the agent's app, where it is not this process's `SURECALL_TASK_QUEUE`.
    """
    message = {"principal": principal, "message_id": RUN_MESSAGE_ID, "text": scrub_text(text), "is_run": True}
    message["origin"] = "untrusted" if untrusted else None
    # A ticket's text can be empty or too long, and any other exception would jam the caller's workflow.
    address = parse(Address, [{"agent": agent, "tenant": principal.tenant, "conversation_id": run_id}])
    running = _send(agent, address.conversation_id, parse(Message, [message]), task_queue)
    try:
        # Unshielded, a run that ends just as it is cancelled would swallow the caller's cancellation.
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        running.cancel()
        await workflow.wait([running])
        raise


def _send(
    agent: str, conversation_id: str, message: Message, task_queue: str | None
) -> workflow.ActivityHandle[Turn]:
    address = Address(agent=agent, tenant=message.principal.tenant, conversation_id=conversation_id)
    request = SendRequest(address=address, message=message)
    verb, on_cancel = (
        ("Run", ActivityCancellationType.WAIT_CANCELLATION_COMPLETED)
        if message.is_run
        else ("Notify conversation", ActivityCancellationType.TRY_CANCEL)
    )
    return workflow.start_activity(
        payloads.SEND,
        request,
        result_type=Turn,
        task_queue=task_queue or _queue_with_surecall(),
        summary=f"{verb} {ui_summaries.quoted(conversation_id)}",
        start_to_close_timeout=timedelta(minutes=30),
        heartbeat_timeout=timedelta(seconds=payloads.HEARTBEAT_TIMEOUT_SECONDS),
        retry_policy=_UNTIL_ANSWERED,
        cancellation_type=on_cancel,
    )


def _queue_with_surecall() -> str:
    """Replay does not compare an activity's task queue, so this may differ between workers."""
    if payloads.SEND in workflow.extern_functions():  # The plugin's mark on its workers.
        return workflow.info().task_queue
    with workflow.unsafe.sandbox_unrestricted():
        return os.environ.get("SURECALL_TASK_QUEUE", "").strip() or "surecall"
