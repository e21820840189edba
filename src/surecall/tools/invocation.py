"""Running one of the application's functions, sync or async."""

import asyncio
import inspect
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, Literal, get_args

from surecall.api.errors import DefinitionError, NotApplied

Function = Callable[..., Any]
Lane = Literal["read", "prepare", "recheck", "write", "recover", "event", "other"]

TOO_LATE = "The call could not start in time, and never will."
THREADS_IN_A_LANE = 512
# A thread cannot be stopped, so each kind of work has its own: reads that hang must not hold up a write.
_THREADS = {lane: ThreadPoolExecutor(THREADS_IN_A_LANE, f"surecall-{lane}") for lane in get_args(Lane)}

LANE: ContextVar[Lane] = ContextVar("surecall_lane", default="other")


class StartingGate:
    """Lets a write's call start until a deadline, so that one that has not started is known never to."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._has_started = False
        self._lock = threading.Lock()

    def pass_through(self) -> None:
        with self._lock:
            if not self._has_started and time.monotonic() >= self._deadline:
                raise NotApplied(TOO_LATE)
            self._has_started = True

    def close(self) -> bool:
        """True where the call has not started."""
        with self._lock:
            self._deadline = 0
            return not self._has_started


GATE: ContextVar[StartingGate | None] = ContextVar("surecall_gate", default=None)


@contextmanager
def no_exit(fn: Function) -> Iterator[None]:
    """asyncio lets these two errors stop the loop, and with it every other conversation."""
    try:
        yield
    except (SystemExit, KeyboardInterrupt) as error:
        raise RuntimeError(f"{label(getattr(fn, 'func', fn))} raised {type(error).__name__}") from error


async def invoke(fn: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Call `fn`, in a thread with the caller's context variables unless it is async."""

    def call() -> Any:
        if gate := GATE.get():
            gate.pass_through()
        try:
            with no_exit(fn):
                return fn(*args, **kwargs)
        except StopIteration as error:  # A future cannot carry this one, and would never finish.
            raise RuntimeError(f"{label(fn)} raised StopIteration") from error

    result = call() if inspect.iscoroutinefunction(fn) else await _in_thread(call)
    with no_exit(fn):
        result = await result if inspect.isawaitable(result) else result
        # An async decorator may hand back its function's coroutine without awaiting it.
        while inspect.iscoroutine(result):
            result = await result
    return result


async def _in_thread(call: Callable[[], Any]) -> Any:
    queued = _THREADS[LANE.get()].submit(copy_context().run, call)
    running = asyncio.wrap_future(queued)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        if not queued.cancel():
            # Ending only with the thread lets a `concurrency` cap go on counting it.
            await asyncio.wait([running])
        raise


async def run_to_the_end(fn: Function, result: Any) -> Any:
    """A generator does nothing until it is read, and a decorator can hide that `fn` is one."""
    inner = inspect.unwrap(fn)
    yields = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
    if isinstance(result, AsyncIterator if yields else AsyncGenerator):
        return [item async for item in result]
    if isinstance(result, Iterator if yields else Generator | map | filter):
        return await invoke(list, result)
    if yields and isinstance(result, AbstractContextManager | AbstractAsyncContextManager):
        raise DefinitionError(
            f"{label(fn)} is a context manager, so its body has not run; make it a function"
        )
    return result


def label(fn: object) -> str:
    return getattr(fn, "__name__", type(fn).__name__)
