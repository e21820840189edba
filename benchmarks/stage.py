"""The processes of a run: the stand-in, Temporal, the database and one contender's workers."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, aclosing, asynccontextmanager, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import psutil
from temporalio.client import Client as TemporalClient

from benchmarks.call_log import FOLDER, CallLog
from benchmarks.contenders import CACHE, ROOT, Chat, Contender, PeerChat, SurecallChat
from benchmarks.retail import CORPUS
from benchmarks.workers.common import CLIENT_OPTIONS, LOCAL_MODEL_CALLS, PROFILE, TOOLS
from surecall import Client, Settings, connect
from surecall.devserver.processes import Child, free_port
from surecall.store import schema_version
from surecall.store.database import Database
from surecall.testing import PostgresServer, TemporalServer

_SETTINGS = ("SURECALL_", "TEMPORAL_", "GEMINI_", "GOOGLE_")
# Compiling its imports would add to a worker's memory, and only some installers do that ahead of time.
_CACHED_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode")}


def use_default_settings() -> None:
    """Nothing in the caller's environment may change a contender, or point it at a real service."""
    for name in [name for name in os.environ if name.startswith(_SETTINGS) and name != CORPUS]:
        del os.environ[name]
    os.environ["TEMPORAL_CONFIG_FILE"] = os.devnull
    if corpus := os.environ.get(CORPUS):
        os.environ[CORPUS] = str(Path(corpus).resolve())


class Venue(ExitStack):
    """What all runs share: a scratch folder, the stand-in and, once it is needed, PostgreSQL's server."""

    def __init__(self, stand_in: str = "benchmarks.model") -> None:
        super().__init__()
        self._stand_in = stand_in

    def __enter__(self) -> "Venue":
        super().__enter__()
        self.folder = Path(self.enter_context(TemporaryDirectory(prefix="surecall-benchmark-")))
        self.model_requests = CallLog(self.folder / "model")
        self.model = self.enter_context(
            Child(
                [sys.executable, "-m", self._stand_in],
                log=self.folder / "model.log",
                cwd=ROOT,
                env=os.environ | _CACHED_BYTECODE | {FOLDER: str(self.folder)},
            )
        )
        self.model.wait_until(lambda: bool(self.model_requests.read()), "The stand-in")
        self.model_environment: dict[str, str] = self.model_requests.take()[0][0]
        return self

    @cached_property
    def postgres(self) -> PostgresServer:
        return self.enter_context(PostgresServer(self.folder))


class Stage:
    """One contender on a Temporal server and a database of its own."""

    temporal: TemporalClient
    surecall: Client

    def __init__(
        self, venue: Venue, contender: Contender, tools: int | str, cprofile: Path | None, *, tuned: bool
    ) -> None:
        self.venue = venue
        self.contender = contender
        self.workers: list[Child] = []
        self.folder = Path(mkdtemp(dir=venue.folder))
        self.server = TemporalServer(tuned=tuned, metrics_port=free_port())
        self.tool_calls = CallLog(self.folder / "tools")
        self.log = self.folder / "worker.log"
        self.database_url = f"sqlite:///{self.folder / 'surecall.db'}"
        if contender.database == "postgresql":
            self.database_url = venue.postgres.create_database()
        self._environment = {
            **os.environ,
            **_CACHED_BYTECODE,
            **venue.model_environment,
            **self.server.environment,
            FOLDER: str(self.folder),
            TOOLS: str(tools),
            LOCAL_MODEL_CALLS: "1" if contender.local_model_calls else "",
            PROFILE: str(cprofile or ""),
            "SURECALL_DATABASE_URL": self.database_url,
        }

    def start_workers(self, count: int = 1) -> None:
        command: list[str | Path] = [self.contender.python(), "-m"]
        command += [f"{self.contender.workers}.{self.contender.worker}"]
        self.workers = [Child(command, log=self.log, cwd=ROOT, env=self._environment) for _ in range(count)]
        for worker in self.workers:
            ready = self.folder / f"ready-{worker.pid}"
            worker.wait_until(ready.exists, f"The worker of {self.contender.name}")

    def end_workers(self, number: signal.Signals = signal.SIGKILL) -> None:
        while self.workers:
            self.workers.pop().stop(number)

    @contextmanager
    def serving_http(self, secret: str, agents: Sequence[str]) -> Iterator[str]:
        """The API as a process of its own. Yields its URL."""
        port = free_port()
        command = [sys.executable, "-m", "benchmarks.interfaces.api", str(port), *agents]
        # One user makes all the requests.
        limits = {"SURECALL_HTTP_REQUESTS_PER_MINUTE": "1000000", "SURECALL_HTTP_STREAMS": "100"}
        environment = self._environment | limits | {"SURECALL_JWT_SECRET": secret}
        with Child(command, log=self.folder / "api.log", cwd=ROOT, env=environment) as api:
            api.wait_until(lambda: "Serving" in (self.folder / "api.log").read_text(), "The API")
            yield f"http://127.0.0.1:{port}"

    def chat(self, conversation: str) -> Chat:
        if self.contender.database:
            return SurecallChat(self.surecall, conversation)
        return PeerChat(self.temporal, conversation)

    def cpu_seconds(self) -> dict[str, float]:
        """What each process has used so far."""
        used = {
            "worker": sum(_cpu(worker.pid) for worker in self.workers),
            "temporal": _cpu(self.server.pid),
            "database": _cpu(self.venue.postgres.pid) if self.contender.database == "postgresql" else 0,
            "stand-in": _cpu(self.venue.model.pid),
        }
        return used | {"driver": sum(os.times()[:2])}

    @contextmanager
    def watching_memory(self) -> Iterator[list[int]]:
        """The workers' resident bytes, sampled 20 times a second and at both ends."""
        processes = [psutil.Process(worker.pid) for worker in self.workers]

        def resident() -> int:
            return sum(process.memory_info().rss for process in processes)

        samples = [resident()]

        async def sample() -> None:
            while True:
                await asyncio.sleep(0.05)
                samples.append(resident())

        sampling = asyncio.create_task(sample())
        try:
            yield samples
            samples.append(resident())
        finally:
            sampling.cancel()

    @contextmanager
    def py_spy(self, output: Path) -> Iterator[None]:
        """Folded stacks of every thread, sampled while it holds the GIL."""
        program = shutil.which(
            "py-spy", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        )
        if program is None:
            raise SystemExit("py-spy is not installed. Run `pip install py-spy`, or use --profile cprofile.")
        options = ["--format=raw", "--gil", "--nonblocking", "--rate=250", "--function"]
        spy = Child(
            [program, "record", *options, f"--pid={self.workers[0].pid}", f"--output={output}"],
            stdout=sys.stderr,
        )
        try:
            yield
        finally:
            spy.stop(signal.SIGINT)


def _cpu(pid: int | None) -> float:
    """With its children, living and ended: PostgreSQL has one for each connection."""
    process, seconds = psutil.Process(pid), 0.0
    for each in (process, *process.children()):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(each.cpu_times()[:4])
    return seconds


@asynccontextmanager
async def staged(
    venue: Venue,
    contender: Contender,
    tools: int | str,
    cprofile: Path | None = None,
    *,
    tuned: bool = True,
    processes: int = 1,
) -> AsyncIterator[Stage]:
    stage = Stage(venue, contender, tools, cprofile, tuned=tuned)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, stage.folder)
        stack.enter_context(stage.server)
        if contender.database:
            with closing(Database(stage.database_url)) as database:
                schema_version.upgrade(database)
        stack.callback(stage.end_workers, signal.SIGTERM if cprofile else signal.SIGKILL)
        stage.start_workers(processes)
        stage.temporal = await TemporalClient.connect(stage.server.address, **CLIENT_OPTIONS)
        stage.surecall = await connect(
            Settings(database_url=stage.database_url), target_host=stage.server.address
        )
        venue.model_requests.take()
        try:
            async with aclosing(stage.surecall):
                yield stage
        except Exception as error:
            error.add_note(f"The worker's last output:\n{stage.log.read_text()[-3_000:]}")
            raise
