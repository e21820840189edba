"""An event loop on a virtual clock, in which a process can be frozen or killed between any two steps."""

import asyncio
import heapq
from collections import deque
from contextvars import ContextVar, copy_context
from itertools import count

PROCESS = ContextVar("process", default=None)


class Process:
    """Owns the tasks that it starts, and those that they start."""

    is_dead = False
    frozen_until = 0.0

    def start(self, work):
        return spawn(work, self)

    def before_step(self):
        pass

    def after_step(self):
        pass


def spawn(work, process=None):
    """Without a `process`, the task belongs to the outside world, which never stops."""
    context = copy_context()
    context.run(PROCESS.set, process)
    return asyncio.get_running_loop().create_task(work, context=context)


class _Step:
    __slots__ = ("arguments", "callback", "context")

    def __init__(self, callback, arguments, context):
        self.callback, self.arguments = callback, arguments
        self.context = copy_context() if context is None else context

    def cancel(self):
        self.callback = None


class VirtualLoop(asyncio.AbstractEventLoop):
    def __init__(self, on_error):
        self.now = 0.0
        self._on_error = on_error
        self._ready, self._timers, self._order = deque(), [], count()
        self._is_stopped = self.is_over = False
        # Kept to the end, or the garbage collector would run a dead process's `finally` blocks.
        self._tasks, self._never_run = [], []

    def time(self):
        return self.now

    def get_debug(self):
        return False

    def call_soon(self, callback, *arguments, context=None):
        self._ready.append(step := _Step(callback, arguments, context))
        return step

    def call_later(self, delay, callback, *arguments, context=None):
        return self.call_at(self.now + delay, callback, *arguments, context=context)

    def call_at(self, when, callback, *arguments, context=None):
        heapq.heappush(self._timers, (when, next(self._order), step := _Step(callback, arguments, context)))
        return step

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, work, *, name=None, context=None):
        self._tasks.append(task := asyncio.Task(work, loop=self, name=name, context=context))
        task.add_done_callback(self._check, context=_NOBODY)
        return task

    def _check(self, task):
        """A process looks after its own errors."""
        if not task.cancelled() and (error := task.exception()) and task.get_name() == "watched":
            self._on_error(error)

    def call_exception_handler(self, context):
        self._on_error(context.get("exception") or RuntimeError(context["message"]))

    def stop(self):
        self._is_stopped = True

    def run(self, begin, until):
        """True where everything came to rest before the time `until`."""
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        try:
            begin()
            while not self._is_stopped and self.now < until and (step := self._next()):
                self._take(step)
            return self.now < until
        finally:
            self._wind_up()
            asyncio._set_running_loop(outer)

    def _next(self):
        if self._ready:
            return self._ready.popleft()
        while self._timers:
            when, _, step = heapq.heappop(self._timers)
            if step.callback:
                self.now = max(self.now, when)
                return step
        return None

    def _take(self, step):
        if step.callback is None:
            return
        if (process := step.context.get(PROCESS)) is None:
            step.context.run(step.callback, *step.arguments)
            return
        if not process.is_dead and process.frozen_until <= self.now:
            process.before_step()
        if process.is_dead:
            self._never_run.append(step)
        elif process.frozen_until > self.now:
            heapq.heappush(self._timers, (process.frozen_until, next(self._order), step))
        else:
            step.context.run(step.callback, *step.arguments)
            process.after_step()

    def _wind_up(self):
        self.is_over = True
        self._ready.extend([*self._never_run, *(step for _, _, step in self._timers)])
        while living := [task for task in self._tasks if not task.done()]:
            for task in living:
                task.cancel()
            for _ in range(len(self._ready)):
                if (step := self._ready.popleft()).callback:
                    step.context.run(step.callback, *step.arguments)
        for task in self._tasks:
            if not task.cancelled():
                task.exception()


_NOBODY = copy_context()
