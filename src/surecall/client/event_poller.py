"""Reading events as they are written. One query at a time watches all that this process follows."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from itertools import islice
from typing import Any, Concatenate, ParamSpec, TypeVar

from surecall.api.errors import DatabaseUnavailable
from surecall.api.events import Event
from surecall.journal.entries import JournalEntry
from surecall.store import event_stream, journal
from surecall.store.database import Database, Tx
from surecall.store.event_stream import Position as Position

P = ParamSpec("P")
T = TypeVar("T")

# Polling works through a connection pooler and on SQLite, and NOTIFY would queue every worker's commits.
_POLL_SECONDS = 0.02
_REST_FOR_EACH_SECOND_POLLED = 4
_CONVERSATIONS_IN_A_QUERY = 1_000
_OUTAGE_SECONDS = 10


class Follower:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[asyncio.Future[Position | None], tuple[str, Position | None]] = {}
        self._polling: asyncio.Task[None] | None = None

    async def read(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Outlasts a restart of the database."""
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return await self._database.read(work, *args, **kwargs)
            except DatabaseUnavailable:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.2)

    async def position(self, workflow_id: str) -> Position | None:
        return (await self.read(event_stream.positions, [workflow_id])).get(workflow_id)

    async def since(self, position: Position, after: int) -> list[Event]:
        """The next events, though perhaps not all."""
        return await self.read(event_stream.since, position.conversation, after)

    async def entries(self, workflow_id: str, user: str, after: int) -> list[JournalEntry]:
        """The journal itself, which holds stacks and raw results and is for developers alone."""
        return await self.read(journal.since, workflow_id, user, after)

    async def _next_position(
        self, workflow_id: str, seen: Position | None, until: "asyncio.Future[Any] | None"
    ) -> Position | None:
        """Once it differs from `seen`, or `until` is done."""
        moved: asyncio.Future[Position | None] = asyncio.get_running_loop().create_future()
        self._waiting[moved] = (workflow_id, seen)
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        try:
            await asyncio.wait([moved, until or moved], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._waiting.pop(moved, None)
        return moved.result() if moved.done() else await self.position(workflow_id)

    @asynccontextmanager
    async def requesting(
        self, workflow_id: str, position: Position | None, request: Awaitable[T]
    ) -> AsyncIterator[tuple["asyncio.Future[T]", Position | None]]:
        """Run `request` beside the block, which starts once the conversation exists or has been refused."""
        outcome = asyncio.ensure_future(request)
        try:
            while position is None and not outcome.done():
                position = await self._next_position(workflow_id, None, outcome)
            yield outcome, position or await self.position(workflow_id)
        finally:
            outcome.cancel()
            await asyncio.gather(outcome, return_exceptions=True)

    async def events(
        self, workflow_id: str, start: Position, after: int, until: "asyncio.Future[Any] | None" = None
    ) -> AsyncGenerator[Event, None]:
        """Ends when the conversation is erased, or with all that was written by the time `until` is done."""
        is_last, now = False, start
        while True:
            while after < now.last and (batch := await self.since(start, after)):
                for event in batch:
                    yield event
                after += len(batch)
            if is_last:
                return
            if is_last := bool(until and until.done()):
                found = await self.position(workflow_id)
            else:
                found = await self._next_position(workflow_id, now, until)
            if found is None or found.conversation != start.conversation:
                return
            now = found

    async def _poll(self) -> None:
        pause = _POLL_SECONDS
        while True:
            await asyncio.sleep(pause)
            if not (waiting := dict(self._waiting)):
                return
            started = time.monotonic()
            try:
                found = await self.read(_positions, {workflow_id for workflow_id, _ in waiting.values()})
            except Exception as error:
                for moved in waiting.keys() & self._waiting.keys():
                    del self._waiting[moved]
                    moved.set_exception(error)
                continue
            for moved, (workflow_id, seen) in waiting.items():
                if found.get(workflow_id) != seen and moved in self._waiting:
                    del self._waiting[moved]
                    moved.set_result(found.get(workflow_id))
            # With thousands of readers, watching must leave time for their events.
            busy = min(time.monotonic() - started, len(waiting) / 10_000)
            pause = max(_POLL_SECONDS, busy * _REST_FOR_EACH_SECOND_POLLED)


def _positions(tx: Tx, workflow_ids: set[str]) -> dict[str, Position]:
    found, remaining = {}, iter(workflow_ids)
    while some := list(islice(remaining, _CONVERSATIONS_IN_A_QUERY)):
        found.update(event_stream.positions(tx, some))
    return found
