"""The activities under their permanent names, with what they all need: heartbeats and tidy failures."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from surecall.activities import (
    actions,
    compact,
    compensation,
    decisions,
    follow_up,
    reads,
    sweep,
    turns,
    writes,
)
from surecall.activities.runtime import Runtime
from surecall.core import steps
from surecall.core.errors import ConfigurationError, SurecallError, Unavailable
from surecall.core.scope import SCOPE, Scope, parent_of
from surecall.core.steps import CallOutcome, CallRequest, ModelRequest, ReviewRequest
from surecall.telemetry import spans

logger = logging.getLogger("surecall")

HEARTBEAT_SECONDS = steps.HEARTBEAT_TIMEOUT_SECONDS / 4

Work = Callable[[Runtime, Any], Awaitable[Any]]
_ACTIVITIES: dict[str, tuple[Work, Any]] = {
    steps.CALL_MODEL: (turns.advance, ModelRequest),
    steps.FIND_TURN: (turns.find_turn, ModelRequest),
    steps.COMPACT: (compact.compact, ModelRequest),
    steps.READ: (reads.read, CallRequest),
    steps.WRITE: (writes.write, CallRequest),
    steps.COMPENSATE: (compensation.compensate, CallRequest),
    steps.PREPARE: (actions.prepare, CallRequest),
    steps.COMMIT: (decisions.decide, CallRequest),
    steps.CLOSE_CARD: (decisions.decide, CallRequest),
    steps.REVIEW_DECISION: (decisions.review, ReviewRequest),
    steps.RECONCILE: (sweep.sweep, None),
    steps.PASS_ON: (follow_up.pass_on, str),
}


def activities_of(runtime: Callable[[], Runtime]) -> list[Callable[..., Any]]:
    """`runtime` is a function because a worker is built before its connections are opened."""
    return [_define(name, work, request_type, runtime) for name, (work, request_type) in _ACTIVITIES.items()]


def _define(name: str, work: Work, request_type: Any, runtime: Callable[[], Runtime]) -> Callable[..., Any]:
    async def run(request: Any) -> Any:
        info = activity.info()
        scope = _scope_of(str(info.workflow_id), request)
        SCOPE.set(scope)  # Each activity is a task with a context of its own.
        with supervised():
            if not (scope and scope.message_id and spans.is_on()):
                return await work(runtime(), request)
            with spans.activity(scope, name.removeprefix("surecall."), info.attempt) as span:
                result = await work(runtime(), request)
                if isinstance(result, CallOutcome):
                    spans.note_outcome(span, result)
                return result

    run.__annotations__["request"] = request_type
    return activity.defn(name=name)(run)


def _scope_of(workflow_id: str, request: object) -> Scope | None:
    if isinstance(request, ModelRequest):
        traceparent = request.message.traceparent if request.message else request.traceparent
        return Scope(workflow_id, request.message_id, parent_of(traceparent))
    if isinstance(request, CallRequest):
        sender, decider = parent_of(request.traceparent), parent_of(request.decision_traceparent)
        return Scope(workflow_id, request.message_id, sender, decider, request.call_id, request.tool)
    if isinstance(request, ReviewRequest):
        return Scope(workflow_id, decider=parent_of(request.received.traceparent))
    return None


@contextmanager
def supervised() -> Iterator[None]:
    """Heartbeat, but only once an activity has lasted; and let only Surecall's own words into history."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        activity.heartbeat()
        timer = loop.call_later(HEARTBEAT_SECONDS, beat)

    timer = loop.call_later(HEARTBEAT_SECONDS, beat)
    try:
        yield
    except ApplicationError as error:
        # Temporal records an exception's whole chain, and a tool's exception may be in it.
        raise error.with_traceback(None) from None
    except SurecallError as error:
        # An outage or a missing key is waited out, and the turn then goes on where it was.
        will_pass = isinstance(error, Unavailable | ConfigurationError)
        raise ApplicationError(str(error), type=error.code, non_retryable=not will_pass) from None
    except Exception as error:
        logger.exception("An activity failed unexpectedly")
        message = f"{type(error).__name__} in the worker. Its log has the details."
        raise ApplicationError(message, type="internal_error") from None
    finally:
        timer.cancel()
