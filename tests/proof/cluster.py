"""Workers that crash and freeze, and as much of Temporal's scheduling as the write path relies on."""

import asyncio
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from itertools import count

from temporalio.exceptions import ApplicationError

from surecall.activities.runtime import Runtime
from surecall.api.errors import DatabaseUnavailable
from surecall.store import waking
from surecall.tools.runner import DirectRunner
from surecall.workflows import activity_stubs, payloads
from surecall.workflows.write import Write
from tests.proof.loop import Process

ATTEMPT = ContextVar("attempt")
SWEEP_SECONDS = 30


@dataclass(eq=False)
class Attempt:
    """What `activity.info()` gives."""

    attempt: int
    key: str | None
    heard_at: float
    task: asyncio.Task | None = None
    is_abandoned: bool = False
    workflow_id = workflow_run_id = "simulated"
    is_local = False

    def heartbeat(self):
        self.heard_at = asyncio.get_running_loop().time()
        if self.is_abandoned:
            self.task.cancel()


class Worker(Process):
    def __init__(self, world, number):
        self._world, self.number, self.attempts = world, number, []
        self.runtime = Runtime(world.stage.agents, world.stage.settings, world.database, None, DirectRunner())

    def before_step(self):
        world = self._world
        if world.strikes("crash"):
            self.is_dead = True
        elif world.strikes("freeze"):
            self.frozen_until = world.loop.now + world.dice.choice((1, 6, 9, 20, 60)) * world.dice.uniform(
                1, 1.5
            )
        else:
            return
        world.note("of worker", self.number)
        for attempt in self.attempts:
            world.touch(attempt.key)

    async def run(self, activity, request, attempt):
        ATTEMPT.set(attempt)
        self.attempts.append(attempt)
        try:
            return await activity(request)
        finally:
            self.attempts.remove(attempt)


class Workflow(Process):
    def __init__(self):
        self._conditions = []

    async def wait_condition(self, holds, timeout):
        if not holds():
            self._conditions.append((holds, met := asyncio.get_running_loop().create_future()))
            async with asyncio.timeout(timeout and timeout.total_seconds()):
                await met

    def after_step(self):
        for holds, met in self._conditions:
            if not met.done() and holds():
                met.set_result(None)
        self._conditions = [it for it in self._conditions if not it[1].done()]


class Cluster:
    def __init__(self, world):
        self._world, self._numbers = world, count(1)
        self._workers = [Worker(world, next(self._numbers)) for _ in range(2)]
        self._writes = {}
        self._alarm, self._is_waking, self._is_sweeping = None, False, False

    def start(self, name, request, _type=None, _summary=None, *, seconds=None, key=None):
        """In place of `activity_stubs.start`. The activity outlives a workflow that is terminated."""
        key = key or self._world.key_of(request)
        running = self._world.watch(self._until_answered(name, request, key))
        return asyncio.shield(running)

    async def _until_answered(self, name, request, key):
        world, policy = self._world, activity_stubs._UNTIL_ANSWERED
        pause = policy.initial_interval.total_seconds()
        for number in count(1):
            worker = await self._worker()
            world.note("start", name, key, "attempt", number, "on worker", worker.number)
            attempt = Attempt(number, key, world.loop.now)
            attempt.task = task = worker.start(worker.run(world.stage.activities[name], request, attempt))
            if not await self._hears_from(attempt):
                attempt.is_abandoned = True
                continue
            if not (error := task.exception()):
                return task.result()
            if not isinstance(error, ApplicationError) or error.non_retryable:
                raise error
            await asyncio.sleep(error.next_retry_delay.total_seconds() if error.next_retry_delay else pause)
            pause = min(2 * pause, policy.maximum_interval.total_seconds())
        return None

    async def _hears_from(self, attempt):
        world, task = self._world, attempt.task
        if world.strikes("overlapping attempt", attempt.key):
            await asyncio.sleep(world.dice.choice((0, 0.02, 0.1, 3)))
            return False
        while not task.done():
            left = attempt.heard_at + payloads.HEARTBEAT_TIMEOUT_SECONDS - world.loop.now
            if left < 1e-6:
                return False
            await asyncio.wait([task], timeout=left)
        return not world.strikes("lost completion", attempt.key)

    async def _worker(self):
        world = self._world
        while True:
            self._workers = [Worker(world, next(self._numbers)) if it.is_dead else it for it in self._workers]
            if awake := [it for it in self._workers if it.frozen_until <= world.loop.now]:
                return world.dice.choice(awake)
            await asyncio.sleep(min(it.frozen_until for it in self._workers) - world.loop.now + 0.001)

    def signal(self, key, name, *arguments):
        """False where the write's workflow is not running."""
        process, write, task = self._writes.get(key, (None, None, None))
        if task is None or task.done() or process.is_dead:
            return False
        if self._world.strikes("terminated workflow", key):
            process.is_dead = True
        getattr(write, name)(*arguments)
        process.after_step()
        return True

    def look_for_work(self):
        """A worker's polls find nothing most of the time. Only those that find something are made."""
        rows, world = self._world.database.rows, self._world
        if not self._is_sweeping and rows(_UNRESOLVED):
            self._is_sweeping = True
            world.watch(self._sweep())
        if self._is_waking:
            return
        if self._alarm:
            self._alarm.cancel()
        if due := rows("SELECT min(wake_at) FROM surecall_ledger WHERE wake_at IS NOT NULL")[0][0]:
            seconds = (datetime.fromisoformat(f"{due}Z") - world.date).total_seconds()
            self._alarm = world.later(max(seconds, 0) + 0.1, lambda: world.watch(self._wake_due()))

    async def _sweep(self):
        while self._world.database.rows(_UNRESOLVED):
            await asyncio.sleep(SWEEP_SECONDS)
            if self._world.database.rows(_UNRESOLVED):
                await self.start(payloads.RECONCILE, None)
        self._is_sweeping = False

    async def _wake_due(self):
        world, self._is_waking = self._world, True
        with suppress(DatabaseUnavailable):
            for key in await world.database.write(waking.take_due, world.stage.agents):
                if not self.signal(key, "wake"):
                    process, write = Workflow(), Write(key)
                    self._writes[key] = process, write, world.watch(write.run(key), process)
        await asyncio.sleep(0.4)
        self._is_waking = False
        self.look_for_work()


_UNRESOLVED = (
    "SELECT 1 FROM surecall_ledger WHERE blocks IS NOT NULL AND state IN ('in_flight', 'unknown') LIMIT 1"
)
