"""Holding a resource or one of a tool's slots, across conversations and workers."""

import asyncio
import random
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from surecall.activities.runtime import Runtime
from surecall.api.errors import DatabaseUnavailable
from surecall.rules import idempotency, standard_results
from surecall.rules.call_errors import Refused
from surecall.store import locks
from surecall.tools import Tool

T = TypeVar("T")

PATIENCE_SECONDS = 120


@contextmanager
def renewing(runtime: Runtime, renew: Callable[..., None], *arguments: Any) -> Iterator[None]:
    async def keep_renewing() -> None:
        while True:
            await asyncio.sleep(locks.LEASE.total_seconds() / 4)
            with suppress(DatabaseUnavailable):
                await runtime.database.write(renew, *arguments)

    task = asyncio.create_task(keep_renewing())
    try:
        yield
    finally:
        task.cancel()


async def pauses(patience: float = PATIENCE_SECONDS) -> AsyncIterator[None]:
    """The rhythm of polling for what another worker holds."""
    deadline, pause = time.monotonic() + patience, 0.01
    while time.monotonic() < deadline:
        yield
        await asyncio.sleep(pause * random.uniform(0.5, 1.5))
        pause = min(pause * 1.5, 0.25)
    raise Refused(standard_results.BUSY)


def new_holder() -> str:
    return secrets.token_hex(8)


@dataclass
class Lease:
    name: str
    holder: str = field(default_factory=new_holder)
    given_up: bool = False
    outlived_by: "asyncio.Task[Any] | None" = None
    """Work that may go on after a timeout, and still counts against the lease until it stops."""


@asynccontextmanager
async def held(
    runtime: Runtime, lease: Lease, slots: int, acquire: Callable[..., T | None], *arguments: Any
) -> AsyncIterator[T]:
    """Yields what the transaction `acquire` returns, once that is anything."""
    # This worker's own callers queue in memory, in order, so that only the first of them polls the database.
    queue = runtime.queues.setdefault((lease.name, slots), asyncio.Semaphore(slots))
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await queue.acquire()
    except TimeoutError:
        raise Refused(standard_results.BUSY) from None
    try:
        async for _ in pauses():
            if acquired := await runtime.database.write(acquire, *arguments):
                with renewing(runtime, locks.renew, lease.name, lease.holder):
                    yield acquired
                break
    finally:
        if lease.given_up:
            queue.release()
        else:
            release = runtime.in_background(_release(runtime, lease, queue))
            if lease.outlived_by is None or lease.outlived_by.done():
                await asyncio.shield(release)


@asynccontextmanager
async def all_held(runtime: Runtime, wanted: list[Lease]) -> AsyncIterator[None]:
    """One after the other, in the order given."""
    async with AsyncExitStack() as stack:
        for lease in wanted:
            await stack.enter_async_context(
                held(runtime, lease, 1, locks.acquire, lease.name, 1, lease.holder)
            )
        yield


async def _release(runtime: Runtime, lease: Lease, queue: asyncio.Semaphore) -> None:
    try:
        while lease.outlived_by and not lease.outlived_by.done():
            with renewing(runtime, locks.renew, lease.name, lease.holder):
                await asyncio.wait([lease.outlived_by])
        with suppress(DatabaseUnavailable):  # The lease then lapses by itself.
            await runtime.database.write(locks.release, lease.name, lease.holder)
    finally:
        queue.release()


@asynccontextmanager
async def slot(runtime: Runtime, agent: str, tool: Tool) -> AsyncIterator[Lease | None]:
    if tool.concurrency is None:
        yield None
    else:
        lease = Lease(idempotency.concurrency_lock(agent, tool.name))
        async with held(
            runtime, lease, tool.concurrency, locks.acquire, lease.name, tool.concurrency, lease.holder
        ):
            yield lease
