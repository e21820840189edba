"""The worker's side of a local attempt. Work that outlasts one is not begun again, but handed over."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from temporalio import activity
from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from surecall.activities.caches import FOLLOWS_A_LOCAL_ATTEMPT
from surecall.activities.calls import leases
from surecall.activities.runtime import Runtime
from surecall.api.errors import DatabaseUnavailable
from surecall.store import locks
from surecall.workflows import payloads
from surecall.workflows.payloads import HandedOver, Handover

_LEASE_WAIT_SECONDS = 0.2
_CANCEL_REQUESTED = PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED
_TASK_STARTED = PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_STARTED


async def try_locally(runtime: Runtime, work: Callable[[], Coroutine[Any, Any, Any]], seconds: float) -> Any:
    if seconds <= 0:
        return HandedOver(handover=Handover(state="not_begun"))
    task = runtime.in_background(_telling_of_cancellation(work), must_finish=True)
    try:
        await asyncio.wait([task], timeout=seconds)
    except asyncio.CancelledError:
        task.cancel()
        raise
    if not task.done():
        name, is_leased = f"handover-{leases.new_holder()}", asyncio.Event()
        runtime.handed_over[name] = task, runtime.in_background(_keep_while_wanted(runtime, name, task))
        runtime.in_background(_hold_while_running(runtime, name, task, is_leased))
        with suppress(TimeoutError):
            await asyncio.wait_for(is_leased.wait(), _LEASE_WAIT_SECONDS)
        return HandedOver(handover=Handover(state="running", lease=name))
    if isinstance(error := task.exception(), ApplicationError):
        return HandedOver(handover=Handover(state="failed", error=error.type, delay=_delay_after(task)))
    return task.result()


async def take_over(
    runtime: Runtime, work: Callable[[], Coroutine[Any, Any, Any]], handover: Handover
) -> Any:
    """On the worker that runs the work, this becomes its activity. On another, it waits for that worker."""
    is_first = activity.info().attempt == 1
    if handover.lease:
        if is_first and handover.lease in runtime.handed_over:
            task, keeping = runtime.handed_over.pop(handover.lease)
            keeping.cancel()
            return await task
        async for _ in leases.pauses(float("inf")):
            if not await runtime.database.read(locks.is_held, handover.lease):
                break
    if is_first:  # Temporal waits before the later tries.
        await asyncio.sleep(handover.delay)
    FOLLOWS_A_LOCAL_ATTEMPT.set(handover.state != "not_begun")
    return await work()


async def _telling_of_cancellation(work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    """A tool's thread asks `activity.is_cancelled()` of the local activity, which Temporal has forgotten."""
    try:
        return await work()
    except asyncio.CancelledError:
        activity._Context.current().cancelled_event.set()
        raise


async def _keep_while_wanted(runtime: Runtime, name: str, task: "asyncio.Task[Any]") -> None:
    """A cancellation reaches only the regular activity, which may be on another worker or never begin."""
    while True:
        await asyncio.sleep(payloads.heartbeat_seconds())
        if not await _is_wanted(name):
            del runtime.handed_over[name]
            task.cancel()
            return


async def _is_wanted(activity_id: str) -> bool:
    info = activity.info()
    run = activity.client().get_workflow_handle(str(info.workflow_id), run_id=info.workflow_run_id)
    try:
        described = await run.describe()
    except RPCError as error:
        return error.status is not RPCStatusCode.NOT_FOUND
    pending = described.raw_description
    states = [it.state for it in pending.pending_activities if it.activity_id == activity_id]
    # A task that is under way may be the one that schedules it.
    is_awaited = (
        _CANCEL_REQUESTED not in states if states else pending.pending_workflow_task.state == _TASK_STARTED
    )
    return is_awaited and described.close_time is None


async def _hold_while_running(
    runtime: Runtime, name: str, task: "asyncio.Task[Any]", is_leased: asyncio.Event
) -> None:
    try:
        with suppress(DatabaseUnavailable):
            await runtime.database.write(locks.hold, name, 0, name)
        is_leased.set()
        with leases.renewing(runtime, locks.hold, name, 0, name):
            await asyncio.wait([task])
            if name in runtime.handed_over:  # Otherwise Temporal waits before the next try.
                await asyncio.sleep(_delay_after(task))
    finally:
        with suppress(DatabaseUnavailable):  # The lease then lapses by itself.
            await runtime.database.write(locks.forget, name)


def _delay_after(task: "asyncio.Task[Any]") -> float:
    error = None if task.cancelled() else task.exception()
    delay = error.next_retry_delay if isinstance(error, ApplicationError) else None
    return delay.total_seconds() if delay else 0
