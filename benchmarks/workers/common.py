"""What all three workers share: their orders from the driver, and the peers' Temporal settings."""

import asyncio
import cProfile
import gc
import os
import signal
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio import workflow
from temporalio.client import Client
from temporalio.plugin import SimplePlugin
from temporalio.service import GrpcCompression
from temporalio.worker import Worker

from benchmarks import shop
from benchmarks.call_log import FOLDER

AGENT = "support"
MODEL = "gemini-4-hydrogen"
TASK_QUEUE = "surecall"
PEER_WORKFLOW = "conversation"
TOOLS = "BENCHMARK_TOOLS"
"""How many tools the shop has, or one of the next three."""
RETAIL, CATALOGUE, RECEIPTS = "retail", "catalogue", "receipts"
LOCAL_MODEL_CALLS = "BENCHMARK_LOCAL_MODEL_CALLS"
PROFILE = "BENCHMARK_PROFILE"
ACTIVITY_TIMEOUT = timedelta(seconds=60)

# Each general setting that Surecall chooses for speed, the peers get too. Their workflows are also
# unsandboxed, as Surecall's is.
CLIENT_OPTIONS: dict[str, Any] = {"grpc_compression": GrpcCompression.NONE}
WORKER_OPTIONS: dict[str, Any] = {
    "max_concurrent_activities": 1_000,
    "max_eager_activity_reservations_per_workflow_task": 64,
}


def serves(tools: str) -> bool:
    return os.environ[TOOLS] == tools


def shop_reads() -> list[Callable[..., Any]]:
    if serves(RECEIPTS):
        return [*shop.reads(), shop.latest_order]
    return shop.reads(shop.CATALOGUE_TOOLS if serves(CATALOGUE) else int(os.environ[TOOLS]))


async def until_stopped() -> None:
    """Report as ready. SIGUSR1 starts cProfile on the event loop's thread, and SIGTERM ends the wait."""
    loop, stop, profile = asyncio.get_running_loop(), asyncio.Event(), cProfile.Profile()
    loop.add_signal_handler(signal.SIGUSR1, profile.enable)
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    gc.freeze()  # As `surecall worker` does, and likewise the next.
    gc.set_threshold(5_000, 1, 1)
    (Path(os.environ[FOLDER]) / f"ready-{os.getpid()}").touch()
    await stop.wait()
    if path := os.environ.get(PROFILE):
        profile.dump_stats(path)


async def until_history_is_long(is_between_turns: Callable[[], bool]) -> None:
    """When Temporal advises a peer's workflow to continue as new."""
    await workflow.wait_condition(
        lambda: (
            workflow.info().is_continue_as_new_suggested()
            and workflow.all_handlers_finished()
            and is_between_turns()
        )
    )


async def serve_peer(
    plugin: SimplePlugin, conversation: type, activities: Sequence[Callable[..., Any]]
) -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=[plugin], **CLIENT_OPTIONS)
    async with Worker(
        client, task_queue=TASK_QUEUE, workflows=[conversation], activities=activities, **WORKER_OPTIONS
    ):
        await until_stopped()
