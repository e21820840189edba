"""The worker processes, as the harness sees them."""

import asyncio
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress

from surecall.devserver.processes import LOOPBACK, Child
from tests.helpers.paths import ROOT

PATIENCE_SECONDS = 240


async def within(seconds, condition):
    """Whether `condition` came true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.03)
    return True


async def wait_for(what, condition):
    if not await within(PATIENCE_SECONDS, condition):
        raise TimeoutError(f"Waited {PATIENCE_SECONDS} s for {what}.")


class Worker:
    def __init__(self, pid, line):
        self.pid = pid
        self.said = set()
        self.gone = False
        self.dismissed = False
        self._line = line
        self._sprung = []
        self._orders = itertools.count()

    def signal(self, number):
        self.dismissed |= number in (signal.SIGKILL, signal.SIGTERM)
        os.kill(self.pid, number)

    def order(self, **trap):
        """Set a trap in place of any other, or a jam for the next sync write. Returns the order's ID."""
        number = next(self._orders)
        if not self.gone:
            self._line.write(json.dumps({"id": number, **trap}).encode() + b"\n")
        return number

    def sprung(self, number):
        """None until that trap has sprung. Then the write's key, at the steps where the worker gives it."""
        start = f"sprung {number}:"
        return next((it.removeprefix(start).strip() for it in self._sprung if it.startswith(start)), None)

    def hear(self, event):
        self.said.add(event)
        if event.startswith("sprung"):
            self._sprung.append(event)

    async def ended(self):
        await wait_for(f"worker {self.pid} to end", lambda: self.gone)

    async def kill(self):
        self.signal(signal.SIGKILL)
        await self.ended()

    async def wake(self):
        """Continue a stopped worker, withdraw its trap, and wait until it answers."""
        number = self.order()

        def answers():
            self.signal(signal.SIGCONT)
            return self.gone or f"done {number}" in self.said

        await wait_for(f"worker {self.pid} to wake", answers)


class Fleet:
    def __init__(self, folder, parent, order):
        self.workers = []
        self._folder = folder
        self._parent = parent
        self._order = order
        self._starting = asyncio.Lock()

    def heard(self, event):
        return any(event in worker.said for worker in self.workers)

    async def start(self):
        """A worker that finds a server down exits, so it is started again, as a supervisor would."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            worker = await self._fork()
            await wait_for("a worker to start", lambda it=worker: it.gone or "ready" in it.said)
            if "ready" in worker.said:
                return worker
            await asyncio.sleep(0.5)
        raise TimeoutError(f"No worker would start. See the logs in {self._folder}.")

    async def _fork(self):
        async with self._starting:
            count = len(self.workers)
            order = self._order | {"log": str(self._folder / f"worker-{count:03}.log")}
            self._parent.process.stdin.write(json.dumps(order).encode() + b"\n")
            await wait_for("a worker to be forked", lambda: len(self.workers) > count)
            return self.workers[count]

    async def greet(self, reader, line):
        worker = Worker(int(await reader.readline()), line)
        self.workers.append(worker)
        with suppress(ConnectionError, asyncio.CancelledError):
            async for event in reader:
                worker.hear(event.decode().strip())
        worker.gone = True
        line.close()


@asynccontextmanager
async def fleet(folder, environment, **order):
    own = ("SURECALL_", "TEMPORAL_", "SHOP_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    parent = Child(
        [sys.executable, "-m", "tests.chaos.worker"],
        log=folder / "workers.log",
        cwd=ROOT,
        env=inherited | environment,
        stdin=subprocess.PIPE,
        bufsize=0,
    )
    try:
        started = Fleet(folder, parent, order)
        server = await asyncio.start_server(started.greet, LOOPBACK, 0)
        order["port"] = server.sockets[0].getsockname()[1]
        try:
            yield started
        finally:
            server.close()
    finally:
        parent.kill()  # With its whole group, which holds every worker.
        parent.process.stdin.close()
