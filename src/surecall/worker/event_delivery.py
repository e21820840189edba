"""Giving each conversation's outbound events to the application's `on_event`, one at a time.

This runs beside the Temporal worker and takes none of its slots, so no turn waits for a receiver.
"""

import asyncio
import logging
import random
import secrets
import traceback
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from surecall.api.errors import ConfigurationError, DatabaseUnavailable, DeliveryFailed
from surecall.api.outbound_event import OutboundEvent
from surecall.rules.sentences import Catalogue
from surecall.store import event_stream, locks, outbox
from surecall.store.database import Database, Tx
from surecall.store.outbox import Claim
from surecall.tools.invocation import LANE, invoke

P = ParamSpec("P")
T = TypeVar("T")
OnEvent = Callable[[OutboundEvent], object]

logger = logging.getLogger("surecall")

TIMEOUT_SECONDS = 30
_POLL_SECONDS = 0.2
_RENEW_SECONDS = locks.LEASE.total_seconds() / 4
_FIRST_PAUSE = timedelta(seconds=1)
_LONGEST_PAUSE = timedelta(minutes=5)
_GRACE_SECONDS = 2
# Retries have slots of their own and a slower pace, so that conversations which fail never crowd others out.
_SLOTS = {False: 256, True: 64}
_CLAIMS_IN_A_POLL = {False: 100, True: 20}
# Of the database's eight. The rest stay free for turns, however large the backlog is.
_CONNECTIONS = 2


@asynccontextmanager
async def delivering_events(
    database: Database, agents: Mapping[str, Catalogue], on_event: OnEvent
) -> AsyncIterator[None]:
    """`agents` has each agent's sentences, by its name."""
    await database.write(outbox.subscribe, agents)
    deliverer = _Deliverer(database, agents, on_event)
    try:
        yield
    finally:
        await deliverer.stop()


class _Deliverer:
    def __init__(self, database: Database, agents: Mapping[str, Catalogue], on_event: OnEvent) -> None:
        self._database = database
        self._agents = agents
        self._on_event = on_event
        self._connections = asyncio.Semaphore(_CONNECTIONS)
        self._running: dict[bool, set[asyncio.Task[None]]] = {False: set(), True: set()}
        self._is_stopping = asyncio.Event()
        self._polling = asyncio.create_task(self._keep_polling())

    async def stop(self) -> None:
        """What is cut short is delivered again, once its lease has lapsed."""
        self._is_stopping.set()
        # A cancelled poll would go on in its thread, and lease rows that nobody delivers.
        await _end({self._polling})
        await _end(set().union(*self._running.values()))

    async def _keep_polling(self) -> None:
        LANE.set("event")
        while not self._is_stopping.is_set():
            try:
                with suppress(DatabaseUnavailable):
                    if await self._database.read(outbox.any_due, self._agents):
                        for is_retry in self._running:
                            await self._start_some(is_retry)
            except Exception:
                logger.exception("Events for on_event could not be looked for")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_stopping.wait(), _POLL_SECONDS)

    async def _start_some(self, is_retry: bool) -> None:
        running = self._running[is_retry]
        if most := min(_SLOTS[is_retry] - len(running), _CLAIMS_IN_A_POLL[is_retry]):
            holder = secrets.token_hex(8)
            for claim in await self._write(outbox.claim, self._agents, holder, most, is_retry=is_retry):
                running.add(task := asyncio.create_task(self._deliver(claim)))
                task.add_done_callback(running.discard)

    async def _deliver(self, claim: Claim) -> None:
        """After a fault of the database, the lease lapses and the row is claimed again."""
        with suppress(DatabaseUnavailable):
            failures = claim.failures
            try:
                async with self._connections:
                    span = (claim.conversation, claim.delivered_event, claim.last_event)
                    events, through = await self._database.read(event_stream.outbound, *span, self._agents)
                for event, following in zip(events, [*events[1:], None], strict=False):
                    await self._call(claim, event)
                    failures, event_id = 0, event.data.id or 0
                    if following and not await self._write(
                        outbox.advance, claim, event_id, following.timestamp
                    ):
                        return
            except Exception as error:
                await self._postpone(claim, failures, _cause_of(error))
            else:
                await self._write(outbox.finish, claim, through, events[-1].timestamp if events else None)

    async def _call(self, claim: Claim, event: OutboundEvent) -> None:
        """A thread cannot be stopped. The lease is kept until it ends, or it could land out of order."""

        async def in_time() -> None:
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS) as limit:
                    await invoke(self._on_event, event)
            except TimeoutError:
                if not limit.expired():
                    raise
                raise DeliveryFailed(f"on_event did not return within {TIMEOUT_SECONDS} seconds.") from None

        call = asyncio.create_task(in_time())
        try:
            while not (await asyncio.wait([call], timeout=_RENEW_SECONDS))[0]:
                with suppress(DatabaseUnavailable):
                    if not await self._write(outbox.renew, claim):
                        call.cancel()
        finally:
            call.cancel()
        if call.cancelled():
            raise DeliveryFailed("on_event was cancelled.")
        call.result()

    async def _postpone(self, claim: Claim, failures: int, cause: str) -> None:
        pause = min(_FIRST_PAUSE * 2 ** min(failures, 20), _LONGEST_PAUSE) * random.uniform(0.8, 1)
        logger.warning(
            "An event was not delivered, and is tried again in %.0f s. %s", pause.total_seconds(), cause
        )
        await self._write(outbox.postpone, claim, pause, cause)

    async def _write(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        async with self._connections:
            return await self._database.write(work, *args, **kwargs)


async def _end(tasks: set[asyncio.Task[None]]) -> None:
    if tasks:
        for task in (await asyncio.wait(tasks, timeout=_GRACE_SECONDS))[1]:
            task.cancel()


def _cause_of(error: Exception) -> str:
    """Without the text of the application's errors, which may quote the event."""
    if isinstance(error, DeliveryFailed | ConfigurationError | DatabaseUnavailable):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {frame.name}, at {Path(frame.filename).name}:{frame.lineno}."
