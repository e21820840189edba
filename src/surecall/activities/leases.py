"""Holding a resource or one of a tool's slots, across conversations and workers."""

import asyncio
import random
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from surecall.activities.faults import Refused
from surecall.activities.runtime import Runtime
from surecall.core import answers, keys
from surecall.core.errors import DatabaseUnavailable
from surecall.store import locks
from surecall.store.database import Tx
from surecall.tools import Tool

PATIENCE_SECONDS = 120
_RENEW_SECONDS = locks.LEASE.total_seconds() / 4


@contextmanager
def renewing(runtime: Runtime, renew: Callable[..., None], *arguments: Any) -> Iterator[None]:
    async def keep_renewing() -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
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
    raise Refused(answers.BUSY)


@dataclass
class Lease:
    name: str
    holder: str = field(default_factory=lambda: secrets.token_hex(8))
    given_up: bool = False
    outlived_by: "asyncio.Task[Any] | None" = None
    """Work that may go on after a timeout, and still counts against the lease until it stops."""

    def hand_over(self, tx: Tx) -> bool:
        """Release inside the transaction that takes over. False where the lease was lost meanwhile."""
        return locks.release(tx, self.name, self.holder)


@asynccontextmanager
async def held(
    runtime: Runtime, name: str, slots: int = 1, *, then: Callable[[Tx], None] | None = None
) -> AsyncIterator[Lease]:
    """`then` runs in the transaction that acquires the lease."""

    def acquire(tx: Tx) -> bool:
        is_acquired = locks.acquire(tx, name, slots, lease.holder)
        if is_acquired and then:
            then(tx)
        return is_acquired

    # This worker's own callers queue in memory, in order, so that only the first of them polls the database.
    queue = runtime.queues.setdefault((name, slots), asyncio.Semaphore(slots))
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await queue.acquire()
    except TimeoutError:
        raise Refused(answers.BUSY) from None
    lease = Lease(name)
    try:
        async for _ in pauses():
            if await runtime.database.write(acquire):
                break
        with renewing(runtime, locks.renew, name, lease.holder):
            yield lease
    finally:
        if lease.given_up:
            queue.release()
        else:
            release = runtime.in_background(_release(runtime, lease, queue))
            if lease.outlived_by is None or lease.outlived_by.done():
                await asyncio.shield(release)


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
        async with held(runtime, keys.concurrency_lock(agent, tool.name), tool.concurrency) as lease:
            yield lease
