"""Starting or waking the workflow of each write that is due. Others may have only the database."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from temporalio.client import Client
from temporalio.service import RPCError

from surecall.activities import Runtime
from surecall.api.errors import DatabaseUnavailable
from surecall.store import waking
from surecall.workflows.payloads import WRITE_WORKFLOW, write_workflow_id

logger = logging.getLogger("surecall")

_PAUSE_SECONDS = 0.5


@contextmanager
def waking_writes(runtime: Runtime, client: Client, task_queue: str) -> Iterator[None]:
    async def wake(key: str) -> None:
        with suppress(RPCError):  # It comes due again.
            await client.start_workflow(
                WRITE_WORKFLOW, key, id=write_workflow_id(key), task_queue=task_queue, start_signal="wake"
            )

    async def keep_waking() -> None:
        database, agents = runtime.database, runtime.agents
        while True:
            runtime.has_due_writes.clear()
            try:
                with suppress(DatabaseUnavailable):
                    if await database.read(waking.is_any_due, agents):
                        await asyncio.gather(*map(wake, await database.write(waking.take_due, agents)))
            except Exception:
                logger.exception("Writes that are due could not be looked for")
            with suppress(TimeoutError):
                async with asyncio.timeout(_PAUSE_SECONDS):
                    await runtime.has_due_writes.wait()

    task = asyncio.create_task(keep_waking())
    try:
        yield
    finally:
        task.cancel()
