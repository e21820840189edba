"""Running a worker."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

from temporalio.client import Client as TemporalClient
from temporalio.service import RPCError
from temporalio.worker import Worker

from surecall.api.errors import SurecallError
from surecall.client import Client, connect
from surecall.client.watchdog import unreachable
from surecall.settings import Settings
from surecall.telemetry.export import exporting_spans
from surecall.telemetry.logs import log_to_stderr
from surecall.tools import Agent
from surecall.tools.runner import ToolRunner
from surecall.worker.app import App
from surecall.worker.plugin import SurecallPlugin
from surecall.worker.shutdown import exit_within
from surecall.worker.sweeper import schedule_sweeps
from surecall.workflows.payloads import MAX_CALLS_IN_RESPONSE

if TYPE_CHECKING:
    from google import genai

logger = logging.getLogger("surecall")

# Activities mostly wait, on Gemini or on a lock, so a slot is cheap and a shortage would stall everyone.
_ACTIVITY_SLOTS = 1_000


def tune_garbage_collector() -> None:
    """For a process that has loaded all that it needs, and now only serves."""
    gc.freeze()  # What is loaded by now stays, and need not be searched for garbage again.
    # At Python's default of 700, the objects of turns in progress are searched again and again. A workflow
    # that leaves the cache is old garbage, so full searches wait only for Python's own rule of 25% growth.
    gc.set_threshold(5_000, 1, 1)


@asynccontextmanager
async def serving(
    app: App | Agent | Sequence[Agent],
    settings: Settings | None = None,
    *,
    temporal: TemporalClient | None = None,
    gemini: "genai.Client | None" = None,
    runner: ToolRunner | None = None,
    **worker_options: Any,
) -> AsyncIterator[Client]:
    """Serve `app` while the block runs, then drain. Yields a client for the same Temporal and task queue.

    `gemini` is a `genai.Client` of your own, which you close. `worker_options` go to Temporal's `Worker`.
    `runner` is internal.
    """
    plugin = SurecallPlugin(app, settings, gemini=gemini, runner=runner)
    async with AsyncExitStack() as stack:
        await plugin.open(stack)
        client = Client(temporal, plugin.settings) if temporal else await connect(plugin.settings)
        options: dict[str, Any] = {
            "max_concurrent_activities": _ACTIVITY_SLOTS,
            "max_eager_activity_reservations_per_workflow_task": MAX_CALLS_IN_RESPONSE,
            "activity_executor": stack.enter_context(ThreadPoolExecutor(_ACTIVITY_SLOTS)),
        }
        worker = Worker(
            client.temporal,
            task_queue=plugin.settings.task_queue,
            plugins=[plugin],
            **options | worker_options,
        )
        try:
            await schedule_sweeps(client.temporal, worker.task_queue, plugin.settings.sweep_seconds)
        except RPCError as error:
            raise unreachable(client.temporal, error) from None
        async with worker:
            yield client


def run(
    app: App | Agent | Sequence[Agent],
    settings: Settings | None = None,
    *,
    on_serving: Callable[[], object] = lambda: None,
) -> None:
    """Serve until SIGTERM or SIGINT, finish what is in flight, and end the process.

    `on_serving` is called once the worker takes tasks.
    """

    import uvloop  # Like the signals, it is not there on Windows.

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving(app, settings) as client:
            logger.info("Serving on the task queue %s", client.settings.task_queue)
            tune_garbage_collector()
            on_serving()
            await stop.wait()
            logger.info("Finishing what is in flight")

    try:
        settings = settings or Settings()
        log_to_stderr(settings.log_format)
        # Temporal's SDK would warn of every task that local model calls keep open for over 5 s.
        os.environ.setdefault("TEMPORAL_WORKFLOW_TASK_DURATION_WARN_SECONDS", "8")
        logging.captureWarnings(settings.log_format == "json")
        with exporting_spans():
            uvloop.run(serve())
    except SurecallError as error:
        raise SystemExit(str(error)) from None
    except BaseException:
        exit_within(2, 1)  # A process that lingers without serving would not be restarted.
        raise
    exit_within(2, 0)
