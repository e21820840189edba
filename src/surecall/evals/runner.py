"""Running a suite on a worker, a Temporal server and a database that last only as long as it does."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from temporalio.client import Client as TemporalClient
from temporalio.service import RPCError
from temporalio.worker import Worker

from surecall.client import Client, connect
from surecall.devserver.standin import GeminiStandIn
from surecall.devserver.temporal import TemporalServer
from surecall.evals import report
from surecall.evals.case_files import EvalError
from surecall.evals.case_run import CaseRun, script_of
from surecall.evals.eval_model import EvalModel
from surecall.evals.recording import Recording, Stale, Take
from surecall.evals.results import Report, Run
from surecall.evals.stubs import StubRunner, Stubs
from surecall.evals.suite import Entry
from surecall.gemini import Gemini, environment
from surecall.request_scope import SCOPE
from surecall.settings import Settings
from surecall.store import schema_version
from surecall.store.database import Database
from surecall.worker import App, SurecallPlugin
from surecall.workflows.payloads import write_workflow_id

_ACTIVITY_SLOTS = 1_000


@dataclass(frozen=True)
class Options:
    repeats: int = 1
    concurrency: int = 8
    allow_writes: bool = False
    stand_in: bool = False
    """Use the app's `demo.responder` even where there is a key."""
    record: Recording | None = None
    """Filled as the cases run."""
    replay: Recording | None = None
    temporal_address: str | None = None


def uses_stand_in(app: App | None, options: Options) -> bool:
    if options.replay or (environment.has_credentials() and not options.stand_in):
        return False
    if app is None or app.demo.responder is None:
        cause = "--stand-in was given" if options.stand_in else "There is no Gemini key and no --replay"
        raise EvalError(f"{cause}, and no app with a demo.responder to play the model. {environment.REMEDY}")
    if options.record and options.record.is_of_gemini:
        raise EvalError("The stand-in would record over Gemini's responses. Use a key, or another file.")
    return True


async def evaluate(
    entries: Sequence[Entry], app: App | None, options: Options, on_run: Callable[[Run], object] | None = None
) -> Report:
    due = [entry for entry in entries if not entry.case.skip]
    if not due:
        raise EvalError("No case is left to run. Check --only, and `skip` in the cases.")
    session = _Session(due, app, options)
    runs: dict[str, dict[int, Run]] = {entry.case.id: {} for entry in due}
    queue = ((entry, repeat) for repeat in range(options.repeats) for entry in due)

    async def work(client: Client) -> None:
        for entry, repeat in queue:
            run = runs[entry.case.id][repeat] = await session.run(client, entry, repeat)
            if on_run:
                on_run(run)

    # Real writes change what other cases see, so with them the order must be fixed.
    lanes = 1 if options.allow_writes else options.concurrency
    async with session.serving() as client, asyncio.TaskGroup() as group:
        for _ in range(lanes):
            group.create_task(work(client))
    in_order = {name: [own[repeat] for repeat in sorted(own)] for name, own in runs.items()}
    return report.build(entries, in_order, replayed=options.replay is not None)


class _Session:
    def __init__(self, entries: Sequence[Entry], app: App | None, options: Options) -> None:
        self._options = options
        self._on_stand_in = uses_stand_in(app, options)
        self._running: dict[str, CaseRun] = {}
        self._stubs: dict[str, Stubs] = {}
        """By conversation ID. A write's own workflow can outlast its run."""
        self._later_writes: list[str] = []
        self._halted: str | None = None
        agents = list(dict.fromkeys(agent for entry in entries for agent in (entry.agent, *entry.team)))
        self._app = replace(app, agents=agents, on_event=None) if app else App(agents)
        if not options.allow_writes:
            # The application's own workflows and activities may write, as an `after_turn` does.
            self._app = replace(self._app, workflows=(), activities=())

    def _current(self) -> CaseRun:
        scope = SCOPE.get()
        assert scope, "the model is asked only in a turn"
        return self._running[scope.workflow_id]

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[Client]:
        options = self._options
        async with AsyncExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="surecall-eval-")))
            # Never the application's database: its sweeper would retry a pretended write for real.
            settings = Settings(
                database_url=f"sqlite:///{folder / 'eval.db'}",
                task_queue=f"eval-{secrets.token_hex(6)}",
                drain_seconds=2,
                judge_share=0,
                metrics_port=None,
            )
            with closing(Database.from_settings(settings)) as database:
                await asyncio.to_thread(schema_version.upgrade, database)
            stack.enter_context(self._app.demo.services(folder))
            source = options.replay or await self._live_model(stack, settings)
            plugin = SurecallPlugin(
                self._app,
                settings,
                model=EvalModel(source, lambda: self._current().exchange, options.record),
                runner=StubRunner(lambda ctx: self._stubs[ctx.conversation_id]),
            )
            await plugin.open(stack)
            client = await self._connect(stack, settings)
            stack.push_async_callback(client.aclose)
            stack.push_async_callback(self._end_later_writes, client)
            # No sweeper is scheduled, so an unknown outcome stays unknown for the rest of its case.
            async with Worker(
                client.temporal,
                task_queue=settings.task_queue,
                plugins=[plugin],
                max_concurrent_activities=_ACTIVITY_SLOTS,
                activity_executor=stack.enter_context(ThreadPoolExecutor(_ACTIVITY_SLOTS)),
            ):
                yield client

    async def _end_later_writes(self, client: Client) -> None:
        for key in self._later_writes:
            with suppress(RPCError):  # It has ended by itself.
                await client.temporal.get_workflow_handle(write_workflow_id(key)).terminate(
                    "The eval is over."
                )

    async def _live_model(self, stack: AsyncExitStack, settings: Settings) -> Gemini:
        client = None
        if self._on_stand_in:
            stand_in = stack.enter_context(GeminiStandIn(self._app.demo.responder, record=False))
            client = await stack.enter_async_context(stand_in.async_client())
        return await stack.enter_async_context(aclosing(Gemini(settings, client)))

    async def _connect(self, stack: AsyncExitStack, settings: Settings) -> Client:
        if address := self._options.temporal_address:
            return await connect(settings, target_host=address)
        server = TemporalServer(exact_timers=True)
        stack.callback(server.stop)
        await asyncio.to_thread(server.start)
        return Client(await TemporalClient.connect(server.address), settings)

    async def run(self, client: Client, entry: Entry, repeat: int) -> Run:
        case, options, run_id = entry.case, self._options, f"eval-{secrets.token_hex(8)}"
        if self._halted:
            return Run(error=self._halted)
        script = script_of(case)
        try:
            take = options.replay.take(case.id, repeat, script) if options.replay else Take(script=script)
        except Stale as stale:
            return Run(error=str(stale))
        principal = case.principal or self._app.demo.principal
        chat = client.conversation(entry.agent.name, run_id, principal=principal)
        stubs = self._stubs[run_id] = Stubs(run_id, case.stubs, allow_writes=options.allow_writes)
        case_run = self._running[chat.workflow_id] = CaseRun(entry, client, chat, stubs, take)
        try:
            run = await case_run.run(replaying=options.replay is not None)
        finally:
            self._later_writes += case_run.later.keys
            with suppress(RPCError):  # It never started.
                await client.temporal.get_workflow_handle(chat.workflow_id).terminate("The eval is over.")
        del self._running[chat.workflow_id]
        self._halted = self._halted or case_run.lasting_outage
        if options.record and not run.error:
            options.record.cases.setdefault(case.id, {})[repeat] = take
        return run
