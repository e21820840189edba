"""Running the async client on a thread of its own, for callers that block."""

import asyncio
import contextvars
import functools
import os
import queue
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from contextlib import aclosing
from functools import cached_property
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from temporalio.runtime import Runtime, TelemetryConfig

from surecall.api.errors import ConfigurationError

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

_READ_AHEAD = 128
_END = object()


class Bridge:
    """One for each process. Threads do not survive a fork, and neither does Temporal's runtime."""

    def __init__(self) -> None:
        _require_real_threads()
        self._pid = os.getpid()
        # Not anyio's portal: it goes on cancelling a task, which would cut the client's clean-up short.
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="surecall-client", daemon=True).start()

    @cached_property
    def runtime(self) -> Runtime:
        """Not the default one, which the process that forked this one may have made."""
        return Runtime(telemetry=TelemetryConfig())

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """With the caller's context variables, and so within its trace."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, or whatever else a signal's handler raises.

    def iterate(self, items: AsyncIterator[T], context: contextvars.Context) -> Generator[T, None, None]:
        """One task reads all of `items`, since a generator may hold a span or a timeout across its yields."""
        ready: queue.SimpleQueue[Any] = queue.SimpleQueue()
        room = asyncio.Semaphore(_READ_AHEAD)

        async def pump() -> None:
            async with aclosing(cast(Any, items)):
                async for item in items:
                    ready.put(item)
                    await room.acquire()

        self._require_same_process()
        pumping = context.run(asyncio.run_coroutine_threadsafe, pump(), self._loop)
        pumping.add_done_callback(lambda _: ready.put(_END))
        try:
            while (item := ready.get()) is not _END:
                self._loop.call_soon_threadsafe(room.release)
                yield item
                self._require_same_process()
            pumping.result()
        finally:
            if self._pid == os.getpid():
                pumping.cancel()

    def _require_same_process(self) -> None:
        if self._pid != os.getpid():
            raise ConfigurationError("This iterator was made before a fork. Make a new one in this process.")


def _require_real_threads() -> None:
    """A loop in a greenlet would seem to run in every other one, and Django would then refuse its ORM."""
    probe = threading.Thread()
    probe.start()
    probe.join()
    if probe.native_id == threading.get_native_id():
        raise ConfigurationError(
            "The blocking client needs real threads, and gevent or eventlet has replaced them. "
            "Use a threaded worker, as in `gunicorn --threads 16`, or call the HTTP API."
        )


# What a parent made stays referenced in its children: closing it there would disturb the parent's sockets.
_bridges: list[Bridge] = []
_current: Bridge | None = None
_starting = threading.Lock()


def current() -> Bridge:
    global _current
    with _starting:
        if _current is None:
            _current = Bridge()
            _bridges.append(_current)
        return _current


def _start_afresh() -> None:
    global _current, _starting
    _current, _starting = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


class Twin(Generic[T]):
    """Stands for an object of the async client, which `find` gives on the bridge of the calling process."""

    def __init__(self, find: Callable[[], Awaitable[T]]) -> None:
        self._find = find


def blocking(
    method: Callable[Concatenate[T, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[Twin[T], P], R]:
    """The same method, which returns when it is done."""

    @functools.wraps(method)
    def call(self: Twin[T], /, *args: P.args, **kwargs: P.kwargs) -> R:
        async def work() -> R:
            return await method(await self._find(), *args, **kwargs)

        return current().run(work())

    return call


def iterating(
    method: Callable[Concatenate[T, P], AsyncIterator[R] | Coroutine[Any, Any, AsyncIterator[R]]],
) -> Callable[Concatenate[Twin[T], P], Generator[R, None, None]]:
    """The same method, as a plain generator. What it checks before it gives an iterator is raised at once."""

    @functools.wraps(method)
    def call(self: Twin[T], /, *args: P.args, **kwargs: P.kwargs) -> Generator[R, None, None]:
        async def begin() -> AsyncIterator[R]:
            items = method(await self._find(), *args, **kwargs)
            return items if isinstance(items, AsyncIterator) else await items

        # The context is that of this call: a WSGI server reads a body after the view's span has ended.
        bridge = current()
        return bridge.iterate(bridge.run(begin()), contextvars.copy_context())

    return call
