"""The activities under their permanent names, with what they all need: heartbeats and tidy failures."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from surecall.activities import caches, handovers, text_channel
from surecall.activities.calls import (
    approve,
    compensate,
    decide,
    follow_up,
    later,
    prepare,
    read,
    sweep,
    unasked,
)
from surecall.activities.model import attachments, compaction, step
from surecall.activities.runtime import Runtime
from surecall.api.errors import ConfigurationError, SurecallError, Unavailable
from surecall.quality import judge
from surecall.redaction import known_secrets
from surecall.request_scope import SCOPE, Scope, parent_of
from surecall.store import ledger, transcript
from surecall.store.database import Tx
from surecall.telemetry import spans
from surecall.workflows import payloads
from surecall.workflows.payloads import Attemptable, CallOutcome, CallRequest, ModelRequest, ReviewRequest

logger = logging.getLogger("surecall")


async def _sweep(runtime: Runtime, _: None) -> dict[str, int]:
    if runtime.settings.judge_share:
        generate = partial(attachments.generate_for, runtime)
        judging = judge.judge_some(runtime.database, runtime.settings, runtime.agents, generate)
        runtime.in_background(judging)  # No write must wait for a verdict.
    return await sweep.sweep(runtime)


async def _commit_approved(runtime: Runtime, key: str) -> None:
    """Its workflow knows only the key. Its span and its logs belong to the turn that asked for it."""
    scope = await runtime.database.read(_scope_of_write, key)
    SCOPE.set(scope)
    if not (scope and spans.is_on()):
        await later.commit(runtime, key)
        return
    with spans.activity(scope, "commit_approved", activity.info().attempt) as span:
        await later.commit(runtime, key)
        if entry := await runtime.database.read(ledger.peek, key):
            span.set_attributes({"surecall.write.key": key, "surecall.write.state": str(entry.state)})


def _scope_of_write(tx: Tx, key: str) -> Scope | None:
    entry = ledger.peek(tx, key)
    if not (entry and entry.conversation and entry.request):
        return None
    call = entry.request.proposal
    message = transcript.first_step(tx, entry.conversation, call.message_id).state.message
    sender = parent_of(message.traceparent if message else None)
    return Scope(call.address.workflow_id, call.message_id, sender, call_id=call.call_id, tool=call.tool)


async def _catch_up(runtime: Runtime, _: None) -> None:
    """The trip through Temporal is all that the workflow wants of this."""


async def _timed(work: "Work", runtime: Runtime, request: CallRequest) -> Any:
    began = time.monotonic()
    try:
        return await work(runtime, request)
    finally:
        if not caches.FOLLOWS_A_LOCAL_ATTEMPT.get():  # That may only have found the answer.
            runtime.last_seconds[request.tool] = time.monotonic() - began


Work = Callable[[Runtime, Any], Awaitable[Any]]
_ACTIVITIES: dict[str, tuple[Work, Any]] = {
    payloads.CALL_MODEL: (step.advance, ModelRequest),
    payloads.FIND_TURN: (step.find_turn, ModelRequest),
    payloads.COMPACT: (compaction.compact, ModelRequest),
    payloads.READ: (partial(_timed, read.read), CallRequest),
    payloads.WRITE: (unasked.write, CallRequest),
    payloads.COMPENSATE: (compensate.compensate, CallRequest),
    payloads.PREPARE: (partial(_timed, prepare.prepare), CallRequest),
    payloads.COMMIT: (decide.decide, CallRequest),
    payloads.CLOSE_CARD: (decide.decide, CallRequest),
    payloads.REVIEW_DECISION: (decide.review, ReviewRequest),
    payloads.READ_TEXT: (text_channel.read, payloads.ReadTextRequest),
    payloads.WRITE_TEXT: (text_channel.write, payloads.WriteTextRequest),
    payloads.CATCH_UP: (_catch_up, None),
    payloads.RECONCILE: (_sweep, None),
    payloads.ADVANCE: (later.advance, str),
    payloads.JUDGE: (approve.judge, payloads.JudgeRequest),
    payloads.COMMIT_APPROVED: (_commit_approved, str),
    payloads.PASS_ON: (follow_up.pass_on, str),
}


def activities_of(runtime: Callable[[], Runtime]) -> list[Callable[..., Any]]:
    """`runtime` is a function because a worker is built before its connections are opened."""
    return [_define(name, work, request_type, runtime) for name, (work, request_type) in _ACTIVITIES.items()]


def labelled_activity_of(runtime: Callable[[], Runtime]) -> Callable[..., Any]:
    """Dynamic, so that a history still replays once a deploy has removed its tools."""
    plain = dict(zip(_ACTIVITIES, activities_of(runtime), strict=True))

    @activity.defn(dynamic=True)
    async def run_labelled(arguments: Sequence[RawValue]) -> Any:
        info = activity.info()
        if not (info.is_local and (run := plain.get(info.activity_type.partition(" ")[0]))):
            # As a worker without a dynamic activity answers.
            message = f"Activity function {info.activity_type} is not registered on this worker."
            raise ApplicationError(message, type="NotFoundError")
        return await run(activity.payload_converter().from_payload(arguments[0].payload, CallRequest))

    return run_labelled


def _define(name: str, work: Work, request_type: Any, runtime: Callable[[], Runtime]) -> Callable[..., Any]:
    async def attempt(request: Any) -> Any:
        scope = _scope_of(str(activity.info().workflow_id), request)
        SCOPE.set(scope)  # Each activity is a task with a context of its own.
        known_secrets.begin()
        with _tidy_failures():
            if not (scope and scope.message_id and spans.is_on()):
                return await work(runtime(), request)
            with spans.activity(scope, name.removeprefix("surecall."), caches.attempt()) as span:
                result = await work(runtime(), request)
                if isinstance(result, CallOutcome):
                    spans.note_outcome(span, result)
                return result

    async def run(request: Any) -> Any:
        if activity.info().is_local:
            return await handovers.try_locally(runtime(), partial(attempt, request), request.local_seconds)
        with supervised():
            if isinstance(request, Attemptable) and request.handover:
                return await handovers.take_over(runtime(), partial(attempt, request), request.handover)
            return await attempt(request)

    run.__annotations__["request"] = request_type
    return activity.defn(name=name)(run)


def _scope_of(workflow_id: str, request: object) -> Scope | None:
    if isinstance(request, ModelRequest):
        traceparent = request.message.traceparent if request.message else request.traceparent
        return Scope(request.workflow_id or workflow_id, request.message_id, parent_of(traceparent))
    if isinstance(request, CallRequest):
        sender, decider = parent_of(request.traceparent), parent_of(request.decision_traceparent)
        workflow_id = request.workflow_id or workflow_id
        return Scope(workflow_id, request.message_id, sender, decider, request.call_id, request.tool)
    if isinstance(request, ReviewRequest):
        return Scope(workflow_id, decider=parent_of(request.received.traceparent))
    return None


@contextmanager
def supervised() -> Iterator[None]:
    """Heartbeat, but only once an activity has lasted; and tidy its failures."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        activity.heartbeat()
        timer = loop.call_later(payloads.heartbeat_seconds(), beat)

    timer = loop.call_later(payloads.heartbeat_seconds(), beat)
    try:
        with _tidy_failures():
            yield
    finally:
        timer.cancel()


@contextmanager
def _tidy_failures() -> Iterator[None]:
    """Let only Surecall's own words into history."""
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
