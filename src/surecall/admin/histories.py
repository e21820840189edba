"""Finding and deleting every run of a conversation's workflow."""

import asyncio
import re
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import (
    DeleteWorkflowExecutionRequest,
    GetWorkflowExecutionHistoryRequest,
)
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecutionDescription
from temporalio.service import RPCError, RPCStatusCode

from surecall.api.errors import TemporalUnavailable

_VISIBILITY_SECONDS = 60


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        # A missing namespace is NOT_FOUND too, and must not pass for an erased workflow.
        if error.status is not RPCStatusCode.NOT_FOUND or "amespace" in error.message:
            raise


async def listed_runs(temporal: TemporalClient, workflow_ids: Collection[str]) -> dict[str, set[str]]:
    """The run IDs that visibility has for each workflow. Temporal allows only ten listings a second."""
    runs: dict[str, set[str]] = {workflow_id: set() for workflow_id in workflow_ids}
    async for run in temporal.list_workflows(" OR ".join(map(_matching, runs))):
        if run.id in runs:
            runs[run.id].add(run.run_id)
    return runs


def _matching(workflow_id: str) -> str:
    """Matches the ID, and perhaps others. No escape makes Temporal match a double quote or a backslash."""
    start = re.split(r'["\\]', workflow_id)[0]
    literal = start.replace("'", "''")
    return f"WorkflowId {'=' if start == workflow_id else 'STARTS_WITH'} '{literal}'"


class Histories:
    """`listed` is the workflow's part of a recent `listed_runs`. It saves a listing unless it is behind."""

    def __init__(self, temporal: TemporalClient, workflow_id: str, listed: set[str] | None = None) -> None:
        self._temporal = temporal
        self._workflow_id = workflow_id
        self._known = listed

    async def is_busy(self) -> bool:
        """Whether the workflow has work in hand, also a message that no worker has taken yet."""
        latest = await self._latest()
        # A terminated run lists for ever what it had in hand.
        found = latest and latest.close_time is None and latest.raw_description
        return bool(
            found
            and (
                found.pending_activities or found.pending_children or found.HasField("pending_workflow_task")
            )
        )

    async def runs(self) -> list[str]:
        """The run IDs, with the latest last."""
        latest, listed = await self._listed()
        found = {*listed, *filter(None, [latest])}
        unread = list(found)
        while unread:
            # Visibility may lack a run in the middle of a chain. Each history names the run before it.
            if (previous := await self._previous(unread.pop())) and previous not in found:
                found.add(previous)
                unread.append(previous)
        return sorted(found, key=lambda run: run == latest)

    async def delete(self) -> int:
        """Deleting an open run terminates it. The latest goes last, so that a rerun finds the others."""
        deleted: set[str] = set()
        while runs := [run for run in await self.runs() if run not in deleted]:
            for run in runs:
                request = DeleteWorkflowExecutionRequest(
                    namespace=self._temporal.namespace,
                    workflow_execution=WorkflowExecution(workflow_id=self._workflow_id, run_id=run),
                )
                with _unless_gone():
                    await self._temporal.workflow_service.delete_workflow_execution(request, retry=True)
            deleted.update(runs)
            latest = await self._latest()
            if latest is None or latest.run_id in deleted:  # Otherwise it continued as new meanwhile.
                break
        return len(deleted)

    async def _listed(self) -> tuple[str | None, set[str]]:
        """Visibility lags. Once it has the latest run, it has caught up with those that closed before."""
        deadline = time.monotonic() + _VISIBILITY_SECONDS
        while time.monotonic() < deadline:
            latest = await self._latest()
            listed = self._known
            if listed is None or (latest and latest.run_id not in listed):
                listed = (await listed_runs(self._temporal, [self._workflow_id]))[self._workflow_id]
            if latest is None or latest.run_id in listed:
                return latest.run_id if latest else None, listed
            await asyncio.sleep(0.2)
        raise TemporalUnavailable(
            f"Temporal's visibility store is over {_VISIBILITY_SECONDS} s behind, so the earlier runs of "
            f"{self._workflow_id} cannot be found. Run this again when it has caught up."
        )

    async def _latest(self) -> WorkflowExecutionDescription | None:
        with _unless_gone():
            return await self._temporal.get_workflow_handle(self._workflow_id).describe()
        return None

    async def _previous(self, run: str) -> str | None:
        request = GetWorkflowExecutionHistoryRequest(
            namespace=self._temporal.namespace,
            execution=WorkflowExecution(workflow_id=self._workflow_id, run_id=run),
            maximum_page_size=1,
        )
        with _unless_gone():
            page = await self._temporal.workflow_service.get_workflow_execution_history(request, retry=True)
            return page.history.events[
                0
            ].workflow_execution_started_event_attributes.continued_execution_run_id
        return None
