"""The activities under their permanent names, with what they all need: heartbeats and tidy failures."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from surecall.activities import actions, compact, reads, sweep, turns, writes
from surecall.activities.runtime import Runtime
from surecall.core import steps
from surecall.core.errors import ConfigurationError, SurecallError, Unavailable
from surecall.core.steps import CallRequest, ModelRequest, ReviewRequest

logger = logging.getLogger("surecall")

HEARTBEAT_SECONDS = steps.HEARTBEAT_TIMEOUT_SECONDS / 4

Work = Callable[[Runtime, Any], Awaitable[Any]]
_ACTIVITIES: dict[str, tuple[Work, Any]] = {
    steps.CALL_MODEL: (turns.advance, ModelRequest),
    steps.FIND_TURN: (turns.find_turn, ModelRequest),
    steps.COMPACT: (compact.compact, ModelRequest),
    steps.READ: (reads.read, CallRequest),
    steps.WRITE: (writes.write, CallRequest),
    steps.COMPENSATE: (writes.compensate, CallRequest),
    steps.PREPARE: (actions.prepare, CallRequest),
    steps.COMMIT: (actions.decide, CallRequest),
    steps.CLOSE_CARD: (actions.decide, CallRequest),
    steps.REVIEW_DECISION: (actions.review, ReviewRequest),
    steps.RECONCILE: (sweep.sweep, None),
}


def activities_of(runtime: Callable[[], Runtime]) -> list[Callable[..., Any]]:
    """`runtime` is a function because a worker is built before its connections are opened."""
    return [_define(name, work, request_type, runtime) for name, (work, request_type) in _ACTIVITIES.items()]


def _define(name: str, work: Work, request_type: Any, runtime: Callable[[], Runtime]) -> Callable[..., Any]:
    async def run(request: Any) -> Any:
        with supervised():
            return await work(runtime(), request)

    run.__annotations__["request"] = request_type
    return activity.defn(name=name)(run)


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
