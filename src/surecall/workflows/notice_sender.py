"""Sending a notice to a conversation from one of the application's own workflows."""

import os
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from surecall.api.messages import Address, Message, Principal, Turn
from surecall.api.mode import Mode
from surecall.redaction.scrub import scrub_text
from surecall.workflows import payloads, ui_summaries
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
    task_queue: str | None = None,
) -> Turn:
    """Tell the model something, opening the conversation if need be, and return its answer for the user.

    `task_queue` is that of the agent's app, where it is not this process's `SURECALL_TASK_QUEUE`.
    """
    request = SendRequest(
        address=Address(agent=agent, tenant=principal.tenant, conversation_id=conversation_id),
        message=Message(
            principal=principal, message_id=message_id, text=scrub_text(text), kind="notice", mode=mode
        ),
    )
    turn: Turn = await workflow.execute_activity(
        payloads.SEND,
        request,
        result_type=Turn,
        task_queue=task_queue or _queue_with_surecall(),
        summary=f"Notify conversation {ui_summaries.quoted(conversation_id)}",
        start_to_close_timeout=timedelta(minutes=30),
        heartbeat_timeout=timedelta(seconds=payloads.HEARTBEAT_TIMEOUT_SECONDS),
        retry_policy=_UNTIL_ANSWERED,
    )
    return turn


def _queue_with_surecall() -> str:
    """Replay does not compare an activity's task queue, so this may differ between workers."""
    if payloads.SEND in workflow.extern_functions():  # The plugin's mark on its workers.
        return workflow.info().task_queue
    with workflow.unsafe.sandbox_unrestricted():
        return os.environ.get("SURECALL_TASK_QUEUE", "").strip() or "surecall"
