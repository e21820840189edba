"""Server-sent events."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from typing import Generic, TypeVar

from fastapi import Request
from sse_starlette.sse import EventSourceResponse, SendTimeoutError
from starlette.types import Receive, Scope, Send

from surecall.api.events import Event
from surecall.server import sockets, tokens
from surecall.server.access import Caller
from surecall.server.problems import Problem, problem_of, unavailable

T = TypeVar("T")

KEEP_ALIVE_SECONDS = 15.0
# A host's session can end at any time, and only a new request finds that out.
SESSION_STREAM_SECONDS = 900.0
_BYTES_AHEAD = 64 * 2**10
_UNICODE_LINE_BREAK = re.compile(r"[\x85\u2028\u2029]")


def wants_stream(request: Request) -> bool:
    return "text/event-stream" in request.headers.get("accept", "").lower()


def event_frame(event: Event) -> bytes:
    place = "" if event.id is None else f"id: {event.id}\n"
    return encoded(f"{place}event: {event.type}\ndata: {event.model_dump_json()}\n\n")


def problem_frame(problem: Problem) -> bytes:
    return encoded(f"event: error\ndata: {problem.body.model_dump_json()}\n\n")


def encoded(frames: str) -> bytes:
    """JSON leaves these bare, and a reader that uses Python's `splitlines`, as httpx does, breaks at them."""
    return _UNICODE_LINE_BREAK.sub(lambda found: f"\\u{ord(found[0]):04x}", frames).encode()


class EventStream(EventSourceResponse, Generic[T]):
    """Sends `events` until they end, the token expires, the reader leaves or the server stops.

    An error before the first event is an ordinary problem response, so the headers wait for that event, up
    to one keep-alive interval. With `at_once` they do not: the route has checked everything itself.
    """

    def __init__(
        self,
        caller: Caller,
        events: AsyncGenerator[T, None],
        frame: Callable[[T], bytes],
        *,
        error_frame: Callable[[Problem], bytes] = problem_frame,
        at_once: bool = False,
    ) -> None:
        self._keep_alive = min(KEEP_ALIVE_SECONDS, caller.service.settings.http_wait_seconds)
        super().__init__(self._relay(), ping=self._keep_alive, sep="\n", send_timeout=sockets.SEND_SECONDS)
        self._caller, self._events, self._frame, self._error_frame = caller, events, frame, error_frame
        self._at_once = at_once
        self._frames = bytearray()
        self._problem: Problem | None = None
        self._has_news, self._has_room, self._has_ended = asyncio.Event(), asyncio.Event(), False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service = self._caller.service
        if service.is_stopping:
            raise unavailable("stopping")
        with service.streams.held(self._caller.principal):
            # One task runs the generator from start to end, as its spans and timeouts need.
            pump = asyncio.create_task(self._pump())
            service.pumps.add(pump)
            pump.add_done_callback(self._end)
            try:
                if not self._at_once:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(self._keep_alive):
                            await self._has_news.wait()
                if self._problem and not self._frames:
                    await self._problem.response()(scope, receive, send)
                else:
                    with suppress(SendTimeoutError):
                        await super().__call__(scope, receive, send)
            finally:
                pump.cancel()

    async def _pump(self) -> None:
        expires = self._caller.expires
        life = asyncio.timeout(SESSION_STREAM_SECONDS if expires is None else expires - time.time())
        try:
            async with life, aclosing(self._events) as events:
                async for event in events:
                    self._frames += self._frame(event)
                    self._has_news.set()
                    if len(self._frames) >= _BYTES_AHEAD:
                        self._has_room.clear()
                        await self._has_room.wait()
        except Exception as error:
            if not life.expired():
                self._problem = problem_of(error)
            elif expires is not None:
                self._problem = tokens.expired()

    def _end(self, pump: asyncio.Task[None]) -> None:
        self._caller.service.pumps.discard(pump)
        if pump.cancelled():
            self._problem = unavailable("stopping")
        self._has_ended = True
        self._has_news.set()

    async def _relay(self) -> AsyncIterator[bytes]:
        if not self._frames:
            yield b": open\n\n"  # Some proxies hold the headers back until a body follows.
        while self._frames or not self._has_ended:
            if not self._frames:
                self._has_news.clear()
                await self._has_news.wait()
                continue
            frames, self._frames = self._frames, bytearray()
            self._has_room.set()
            yield bytes(frames)
        if self._problem:
            yield self._error_frame(self._problem)
