"""Adding Surecall to a Temporal client and worker."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from datetime import timedelta
from importlib.metadata import version
from typing import TYPE_CHECKING

from temporalio import activity
from temporalio.converter import DataConverter
from temporalio.plugin import SimplePlugin
from temporalio.worker import Interceptor, Worker, WorkerConfig, WorkflowInterceptorClassInput, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from surecall.activities import Runtime, activities_of
from surecall.activities.registry import labelled_activity_of, supervised
from surecall.activities.runtime import try_again
from surecall.api.errors import ConfigurationError
from surecall.api.messages import Turn
from surecall.client import Client
from surecall.client.codec import data_converter
from surecall.client.watchdog import last_poll, no_worker
from surecall.gemini import Gemini, pricing, thinking
from surecall.gemini.model import Model
from surecall.mcp import discovery
from surecall.settings import Settings
from surecall.store import controls, schema_version
from surecall.store.database import Database
from surecall.telemetry.log_scrubbing import scrub_logs
from surecall.telemetry.observing import observe
from surecall.tools import Agent
from surecall.tools.runner import DirectRunner, ToolRunner
from surecall.tools.team import require_targets, served_with, team_of
from surecall.worker.app import App
from surecall.worker.event_delivery import delivering_events
from surecall.worker.heartbeats import ThreadSafeHeartbeats
from surecall.worker.sweeper import schedule_sweeps
from surecall.worker.write_workflows import waking_writes
from surecall.workflows import Conversation, Delegate, FollowUp, Sweep, Write, payloads
from surecall.workflows.payloads import SendRequest
from surecall.workflows.remote_activity import ActivityCall

if TYPE_CHECKING:
    from google import genai

_SDK_ACTIVITY_SLOTS = 100
_LOCAL_SLOTS = 1_000


class SurecallPlugin(SimplePlugin):
    """Give it to `temporalio.client.Client.connect`; a worker on that client then serves the app.

    `gemini` is a `genai.Client` of your own, which you close. `model` and `runner` are internal.
    """

    def __init__(
        self,
        app: App | Agent | Sequence[Agent],
        settings: Settings | None = None,
        *,
        gemini: "genai.Client | None" = None,
        model: Model | None = None,
        runner: ToolRunner | None = None,
    ) -> None:
        """`model` takes the place of Gemini, and `runner` stands between the worker and the tools."""
        self.app = App.of(app)
        self.settings = settings or Settings()
        self._genai = gemini
        self._model = model
        self._runner = runner or DirectRunner()
        self._runtime: Runtime | None = None
        self._senders = asyncio.Semaphore()
        self._workers = 0
        self._has_dynamic_activity = False
        self._shared = AsyncExitStack()
        self._changing = asyncio.Lock()
        self._agents = served_with(self.app.agents)
        require_targets(self._agents)
        for agent in self._agents.values():
            agent.verify()
            _require_prices(agent, team_of(agent, self._agents, with_delegates=True), self.settings)
            if level := agent.options.generation.get("thinkingConfig", {}).get("thinkingLevel"):
                setting = f"The thinking level of agent {agent.name}"
                thinking.require(level.lower(), agent.model or self.settings.model, setting)
        keyring = self.settings.keyring()
        is_replaced = any(issubclass(own, Conversation) for own in self.app.workflows)
        super().__init__(
            "surecall",
            version=version("surecall"),
            data_converter=lambda given: data_converter(given or DataConverter.default, keyring),
            activities=[*activities_of(self._running), self._send, *self.app.activities],
            workflows=[
                Sweep,
                Write,
                FollowUp,
                Delegate,
                ActivityCall,
                *self.app.workflows,
                *([] if is_replaced else [Conversation]),
            ],
            interceptors=[ThreadSafeHeartbeats(), _Mark()],
            workflow_runner=_passing_surecall_through,
        )

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        config = super().configure_worker(config)
        served = config.get("activities", ())
        if all(activity._Definition.must_from_callable(it).name for it in served):
            config["activities"] = [*served, labelled_activity_of(self._running)]
        else:
            self._has_dynamic_activity = True
        # A dead worker's conversations must move on within seconds, and a live one must never look dead.
        config["max_heartbeat_throttle_interval"] = timedelta(seconds=payloads.heartbeat_seconds())
        config["sticky_queue_schedule_to_start_timeout"] = timedelta(seconds=2)
        if not config.get("graceful_shutdown_timeout"):
            config["graceful_shutdown_timeout"] = timedelta(seconds=self.settings.drain_seconds)
        # A local activity takes a slot of each of these kinds, for seconds if it calls the model.
        if not config.get("tuner"):
            cached = config.get("max_cached_workflows") or _LOCAL_SLOTS
            if not config.get("max_concurrent_workflow_tasks"):
                config["max_concurrent_workflow_tasks"] = max(min(cached, _LOCAL_SLOTS), 2)
            if not config.get("max_concurrent_local_activities"):
                config["max_concurrent_local_activities"] = _LOCAL_SLOTS
        # A notice holds a slot while its turn needs others, so notices must never take them all.
        slots = config.get("max_concurrent_activities") or _SDK_ACTIVITY_SLOTS
        self._senders = asyncio.Semaphore(max(slots // 2, 1))
        return config

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        """Every worker on one client gets this plugin. The first opens it, and the last closes it."""
        self._workers += 1
        try:
            async with self._changing:
                if is_first := self._runtime is None:
                    await self.open(self._shared)
                self._running().serves_labelled_types = not self._has_dynamic_activity
                # A worker on another queue may have come first, and may not stay.
                if is_first or (self._workers > 1 and worker.task_queue == self.settings.task_queue):
                    await schedule_sweeps(worker.client, worker.task_queue, self.settings.sweep_seconds)
            with waking_writes(self._running(), worker.client, worker.task_queue):
                await next(worker)
        finally:
            self._workers -= 1
            async with self._changing:
                if not self._workers:
                    await self._shared.aclose()

    async def open(self, stack: AsyncExitStack) -> None:
        """Connect to everything, or say what is wrong before any task is taken."""
        scrub_logs()
        needs_credentials = not all(agent.client for agent in self._agents.values())
        model = self._model or await stack.enter_async_context(
            aclosing(Gemini(self.settings, self._genai, needs_credentials=needs_credentials))
        )
        database = Database.from_settings(self.settings)
        stack.callback(database.close)
        await asyncio.to_thread(schema_version.verify, database)
        await stack.enter_async_context(self.app.lifespan())
        await stack.enter_async_context(discovery.connected(self.app.every_agent))
        changing = [
            name for it in self._agents.values() for name, tool in it.tools.items() if tool.effect != "read"
        ]
        await database.write(controls.note_served, changing)
        await observe(stack, database, self.app.every_agent, self.settings)
        self._runtime = Runtime(
            self._agents,
            self.settings,
            database,
            model,
            self._runner,
            [it.name for it in self.app.agents],
            self.app.deps,
        )
        stack.callback(setattr, self, "_runtime", None)
        stack.push_async_callback(self._runtime.drain)
        if self.app.on_event is not None:
            sentences = {name: agent.sentences for name, agent in self._runtime.agents.items()}
            await stack.enter_async_context(delivering_events(database, sentences, self.app.on_event))

    def _running(self) -> Runtime:
        assert self._runtime, "activities run only inside run_worker"
        return self._runtime

    @activity.defn(name=payloads.SEND)
    async def _send(self, request: SendRequest) -> Turn:
        if self._senders.locked():
            raise try_again("TOO_MANY_NOTICES", min(activity.info().attempt, 30))
        address, message, home = request.address, request.message, self.settings.task_queue
        client = Client(activity.client(), self.settings)
        with supervised():
            chat = client.conversation(address.agent, address.conversation_id, principal=message.principal)
            async with self._senders:
                # A conversation stays on the queue that it starts on, even once a wrong setting is mended.
                if activity.info().task_queue != home and await last_poll(client.temporal, home) is None:
                    raise no_worker(home)
                try:
                    return await chat.deliver(message)
                except asyncio.CancelledError:
                    # After a shutdown or a timeout, another attempt waits for the same run.
                    if message.is_run and (why := activity.cancellation_details()) and why.cancel_requested:
                        await chat.cancel(message_id=message.message_id)
                    raise


class _Mark(Interceptor):
    """Tells `send_notice` that its workflow's own worker has the activity that sends."""

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions[payloads.SEND] = lambda: None


def _require_prices(agent: Agent, team: Sequence[Agent], settings: Settings) -> None:
    if any(budget and budget.dollars for budget in (agent.budget, agent.conversation_budget)):
        if any(it.options.terms.get("serviceTier") == "priority" for it in team):
            raise ConfigurationError(
                f"Agent {agent.name} has a dollar budget, and the priority tier costs more than the known "
                "prices. Budget in tokens, or use another tier."
            )
        for model in filter(None, (*(it.model or settings.model for it in team), settings.fallback_model)):
            if not pricing.is_priced(model):
                raise ConfigurationError(
                    f"Agent {agent.name} has a dollar budget, and {model} has no known price. "
                    "Upgrade genai-prices, choose another model, or budget in tokens."
                )


def _passing_surecall_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    return replace(runner, restrictions=runner.restrictions.with_passthrough_modules("surecall"))
