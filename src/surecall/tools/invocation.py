"""Running one of the application's functions, sync or async."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

Function = Callable[..., Any]

# Apart from the loop's small default pool, so that stuck tools cannot starve the database calls.
_THREADS = ThreadPoolExecutor(max_workers=512, thread_name_prefix="surecall-tool")


@contextmanager
def no_exit(fn: Function) -> Iterator[None]:
    """asyncio lets these two errors stop the loop, and with it every other conversation."""
    try:
        yield
    except (SystemExit, KeyboardInterrupt) as error:
        raise RuntimeError(f"{label(getattr(fn, 'func', fn))} raised {type(error).__name__}") from error


async def invoke(fn: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Call `fn`, in a thread with the caller's context variables unless it is async."""
    if inspect.iscoroutinefunction(fn):
        with no_exit(fn):
            return await fn(*args, **kwargs)

    def in_thread() -> Any:
        try:
            with no_exit(fn):
                return fn(*args, **kwargs)
        except StopIteration as error:  # A future cannot carry this one, and would never finish.
            raise RuntimeError(f"{label(fn)} raised StopIteration") from error

    context = contextvars.copy_context()
    running = asyncio.get_running_loop().run_in_executor(_THREADS, context.run, in_thread)
    try:
        result = await asyncio.shield(running)
    except asyncio.CancelledError:
        # A thread cannot be stopped. Ending only with it lets a `concurrency` cap go on counting it.
        await asyncio.wait([running])
        raise
    with no_exit(fn):
        return await result if inspect.isawaitable(result) else result


def label(fn: object) -> str:
    return getattr(fn, "__name__", type(fn).__name__)
