"""Starting Surecall's activities."""

from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError

from surecall.api.errors import Interrupted
from surecall.workflows import payloads
from surecall.workflows.inbox import refuse

T = TypeVar("T")

# An activity counts its own tries against the tool's policy, sets each delay, and ends with an answer when
# they are used up. What is left for this policy is outages, and those are waited out.
_UNTIL_ANSWERED = RetryPolicy(
    initial_interval=timedelta(milliseconds=250), maximum_interval=timedelta(seconds=3)
)
# Heartbeats notice a dead worker. This only backs up the activities' own timeouts.
_LONGEST_SECONDS = 1_800


def start(
    name: str,
    request: object,
    result_type: type[T],
    summary: str,
    *,
    seconds: float | None = None,
    key: str | None = None,
) -> workflow.ActivityHandle[T]:
    return workflow.start_activity(
        name,
        request,
        result_type=result_type,
        activity_id=key,
        summary=summary,
        start_to_close_timeout=timedelta(seconds=seconds or _LONGEST_SECONDS),
        heartbeat_timeout=timedelta(seconds=payloads.HEARTBEAT_TIMEOUT_SECONDS),
        retry_policy=_UNTIL_ANSWERED,
    )


async def unless(stop: Callable[[], object], running: workflow.ActivityHandle[T]) -> T | None:
    """The activity's result, or None where `stop` came true first. Never used for a write."""
    await workflow.wait_condition(lambda: running.done() or bool(stop()))
    running.cancel()
    try:
        return await running
    except ActivityError as error:
        if isinstance(error.cause, CancelledError):
            return None
        raise


def cause_of(error: ActivityError) -> ApplicationError:
    cause = error.cause
    return (
        cause
        if isinstance(cause, ApplicationError)
        else refuse(Interrupted, f"{cause}. Send the message again.")
    )
