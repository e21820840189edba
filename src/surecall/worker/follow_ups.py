"""Starting a workflow for each late outcome. Whoever records one may have no more than the database."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from surecall.activities import Runtime
from surecall.api.errors import DatabaseUnavailable
from surecall.store import follow_ups
from surecall.workflows.payloads import FOLLOW_UP

logger = logging.getLogger("surecall")

_PAUSE_SECONDS = 0.5


@contextmanager
def starting_follow_ups(runtime: Runtime, client: Client, task_queue: str) -> Iterator[None]:
    async def keep_starting() -> None:
        while True:
            try:
                with suppress(DatabaseUnavailable, RPCError):
                    for key in await runtime.database.read(follow_ups.due, runtime.agents):
                        await client.start_workflow(
                            FOLLOW_UP,
                            key,
                            id=f"surecall-follow-up-{key}",
                            task_queue=task_queue,
                            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                        )
            except Exception:
                logger.exception("Late outcomes could not be looked for")
            await asyncio.sleep(_PAUSE_SECONDS)

    task = asyncio.create_task(keep_starting())
    try:
        yield
    finally:
        task.cancel()
