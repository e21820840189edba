"""Starting a delegate's workflow."""

from collections.abc import Callable
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError, TerminatedError, WorkflowAlreadyStartedError

from surecall.workflows import payloads, ui_summaries
from surecall.workflows.payloads import DelegateOutcome, DelegateRequest

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 10
# Temporal itself terminates a workflow that passes one of its limits, and would do so again.
_RESTARTS = 3


async def run_delegate(
    conversation: str, asked: DelegateRequest, halted: Callable[[], object]
) -> DelegateOutcome | None:
    """None where it was cancelled or has failed. The asker's next step then ends it in SQL."""
    pause, restarts = _FIRST_PAUSE_SECONDS, 0
    while restarts <= _RESTARTS and not halted():
        try:
            child = await workflow.start_child_workflow(
                payloads.DELEGATE,
                asked,
                id=payloads.delegate_workflow_id(asked.agent, conversation, asked.number),
                result_type=DelegateOutcome,
                static_summary=ui_summaries.of_delegate(asked),
                parent_close_policy=workflow.ParentClosePolicy.TERMINATE,
                cancellation_type=workflow.ChildWorkflowCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
        except WorkflowAlreadyStartedError:
            # An earlier run of this workflow left it behind. It waits for nobody, and so will end.
            await workflow.sleep(
                pause, summary=f"Wait for an earlier run of {ui_summaries.quoted(asked.agent)}"
            )
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            continue
        await _end_or_halt(child, halted)
        try:
            outcome: DelegateOutcome = await child
        except ChildWorkflowError as error:
            if not isinstance(error.cause, TerminatedError):
                return None
        else:
            return outcome
        asked, restarts = asked.model_copy(update={"is_resumed": True}), restarts + 1
    return None


async def _end_or_halt(child: workflow.ChildWorkflowHandle[Any, Any], halted: Callable[[], object]) -> None:
    await workflow.wait_condition(lambda: child.done() or bool(halted()))
    child.cancel()
