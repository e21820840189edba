"""The worker's side of a local attempt. Work that outlasts one is not begun again, but handed over."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from temporalio.exceptions import ApplicationError

from surecall.activities.caches import FOLLOWS_A_LOCAL_ATTEMPT
from surecall.activities.calls import leases
from surecall.activities.runtime import Runtime
from surecall.api.errors import DatabaseUnavailable
from surecall.store import locks
from surecall.workflows.payloads import HandedOver, Handover

_LEASE_WAIT_SECONDS = 0.2


async def try_locally(runtime: Runtime, work: Callable[[], Coroutine[Any, Any, Any]], seconds: float) -> Any:
    if seconds <= 0:
        return HandedOver(handover=Handover(state="not_begun"))
    task = runtime.in_background(work(), must_finish=True)
    await asyncio.wait([task], timeout=seconds)
    if not task.done():
        name, is_leased = f"handover-{leases.new_holder()}", asyncio.Event()
        runtime.handed_over[name] = task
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
    if handover.lease:
        if task := runtime.handed_over.pop(handover.lease, None):
            return await task
        async for _ in leases.pauses(float("inf")):
            if not await runtime.database.read(locks.is_held, handover.lease):
                break
    await asyncio.sleep(handover.delay)
    FOLLOWS_A_LOCAL_ATTEMPT.set(handover.state != "not_begun")
    return await work()


async def _hold_while_running(
    runtime: Runtime, name: str, task: "asyncio.Task[Any]", is_leased: asyncio.Event
) -> None:
    try:
        with suppress(DatabaseUnavailable):
            await runtime.database.write(locks.hold, name, 0, name)
        is_leased.set()
        with leases.renewing(runtime, locks.hold, name, 0, name):
            await asyncio.wait([task])
            if runtime.handed_over.pop(name, None):  # Otherwise Temporal waits before the next try.
                await asyncio.sleep(_delay_after(task))
    finally:
        with suppress(DatabaseUnavailable):  # The lease then lapses by itself.
            await runtime.database.write(locks.forget, name)


def _delay_after(task: "asyncio.Task[Any]") -> float:
    error = None if task.cancelled() else task.exception()
    delay = error.next_retry_delay if isinstance(error, ApplicationError) else None
    return delay.total_seconds() if delay else 0
