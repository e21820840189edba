"""Waiting for a conversation without hanging: while a request is out, find out why it takes long."""

import asyncio
import time
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import (
    PendingActivityState,
    PendingWorkflowTaskState,
    TaskQueueType,
    UpdateWorkflowExecutionLifecycleStage,
    WorkflowTaskFailedCause,
)
from temporalio.api.failure.v1 import Failure
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.update.v1 import Input, Meta, Request, WaitPolicy
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice.v1 import (
    DescribeTaskQueueRequest,
    DescribeWorkflowExecutionResponse,
    GetWorkflowExecutionHistoryReverseRequest,
    UpdateWorkflowExecutionRequest,
)
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowQueryFailedError
from temporalio.service import RPCError, RPCStatusCode

from surecall.api.errors import (
    ConfigurationError,
    DatabaseUnavailable,
    NoWorker,
    StillWorking,
    SurecallError,
    TemporalUnavailable,
    Unavailable,
)
from surecall.client.codec import ENCODING
from surecall.workflows.payloads import DELEGATE

T = TypeVar("T")

REPEAT = "Repeating the request with the same ID is safe, and gives the one outcome."
_LOOK_EVERY_SECONDS = 3
_PROBE_AFTER_SECONDS = 5
_RPC_TIMEOUT = timedelta(seconds=5)
_PROBE_TIMEOUT = timedelta(seconds=5)
_TASK_STARTED = PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_STARTED
_ANSWERED = UpdateWorkflowExecutionLifecycleStage.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED
# When a query and an update both wait for a worker, the SDK may answer the query from the update's workflow
# task, and then accept the update after that task's commands. Only this text tells that from faulty code.
_UPDATE_OUT_OF_ORDER = "Update machine does not handle this event"
_JAMS = (
    WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE,
    WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR,
)
_FAILURES: dict[str, type[SurecallError]] = {
    DatabaseUnavailable.code: DatabaseUnavailable,
    ConfigurationError.code: ConfigurationError,
    "internal_error": Unavailable,
}


class Watch:
    def __init__(self, temporal: TemporalClient, task_queue: str, workflow_id: str) -> None:
        self._temporal = temporal
        self._task_queue = task_queue
        self._handle = temporal.get_workflow_handle(workflow_id)
        self._position: object = None
        self._polled_at: int | None = None
        self._alive_at = time.monotonic()
        self._was_in_trouble = False
        self._first_attempts: dict[tuple[str, str], int] = {}
        self.has_ended_a_run = False

    async def wait(self, request: Coroutine[Any, Any, T], timeout: float) -> T:
        task = asyncio.create_task(request)
        watching = asyncio.create_task(self._watch())
        try:
            await asyncio.wait([task, watching], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
            if watching.done():
                raise watching.result()
            raise StillWorking(
                f"There is no outcome after {timeout:g} s, and the conversation goes on. {REPEAT}"
            )
        finally:
            watching.cancel()
            if task.cancel():
                await asyncio.gather(task, return_exceptions=True)

    async def _watch(self) -> SurecallError:
        while True:
            await asyncio.sleep(_LOOK_EVERY_SECONDS)
            trouble = await self._trouble()
            # A restart of Temporal, the database or a worker is over in a moment, so look twice.
            if trouble and self._was_in_trouble:
                return trouble
            self._was_in_trouble = trouble is not None

    async def _trouble(self) -> SurecallError | None:
        try:
            return await self._diagnose()
        except RPCError as error:
            if error.status in (RPCStatusCode.NOT_FOUND, RPCStatusCode.RESOURCE_EXHAUSTED):
                return None
            return unreachable(self._temporal, error)

    async def _diagnose(self) -> SurecallError | None:
        described = (await self._handle.describe(rpc_timeout=_RPC_TIMEOUT)).raw_description
        position = (
            described.workflow_execution_info.execution.run_id,
            described.workflow_execution_info.history_length,
        )
        self._task_queue = described.execution_config.task_queue.name
        moved, self._position = self._position not in (None, position), position
        for workflow_id, pending in await self._pending_activities(described):
            is_running = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
            # A failure stays on show while a later attempt runs well. Only more failures prove trouble.
            first = self._first_attempts.setdefault((workflow_id, pending.activity_id), pending.attempt)
            failure = _FAILURES.get(pending.last_failure.application_failure_info.type)
            if failure and not (is_running and pending.attempt <= first + 1):
                return failure(
                    f"{await self._text_of(pending.last_failure)} The worker keeps trying. {REPEAT}"
                )
            moved |= is_running
        if described.pending_workflow_task.attempt > 1 and (jam := await self._jam(position[0])):
            return jam
        moved |= described.pending_workflow_task.state == _TASK_STARTED
        if moved:
            self._alive_at = time.monotonic()
            return None
        is_open = not described.workflow_execution_info.HasField("close_time")
        return None if await self._has_worker(is_open) else no_worker(self._task_queue)

    async def _pending_activities(
        self, described: DescribeWorkflowExecutionResponse
    ) -> list[tuple[str, PendingActivityInfo]]:
        """With those of its delegates, one at each depth: what holds them all up holds that one up too."""
        workflow_id = described.workflow_execution_info.execution.workflow_id
        found = [(workflow_id, it) for it in described.pending_activities]
        for child in [it for it in described.pending_children if it.workflow_type_name == DELEGATE][:1]:
            own = await self._temporal.get_workflow_handle(child.workflow_id).describe(
                rpc_timeout=_RPC_TIMEOUT
            )
            found += await self._pending_activities(own.raw_description)
        return found

    async def _jam(self, run_id: str) -> SurecallError | None:
        """Why a worker keeps failing to run the workflow itself."""
        request = GetWorkflowExecutionHistoryReverseRequest(
            namespace=self._temporal.namespace,
            execution=WorkflowExecution(workflow_id=self._handle.id, run_id=run_id),
            maximum_page_size=5,
        )
        service = self._temporal.workflow_service
        newest = await service.get_workflow_execution_history_reverse(request, timeout=_RPC_TIMEOUT)
        for event in newest.history.events:
            failed = event.workflow_task_failed_event_attributes
            if failed.cause in _JAMS:
                cause = await self._text_of(failed.failure)
                if "SURECALL_ENCRYPTION_KEYS" in cause or ENCODING.decode() in cause:
                    return ConfigurationError(
                        f"The worker cannot decrypt this. Give it the same SURECALL_ENCRYPTION_KEYS. {REPEAT}"
                    )
                if _UPDATE_OUT_OF_ORDER in cause:
                    await self._end_run(run_id)
                    return None
                return Unavailable(f"The worker fails to run this conversation: {cause[:500]}. {REPEAT}")
        return None

    async def _end_run(self, run_id: str) -> None:
        """No worker can ever replay this run. The next one finds the conversation in SQL, and goes on."""
        self.has_ended_a_run = True
        run = self._temporal.get_workflow_handle(self._handle.id, run_id=run_id)
        await run.terminate(reason="Its history has an update out of order.", rpc_timeout=_RPC_TIMEOUT)

    async def _text_of(self, failure: Failure) -> str:
        error: BaseException | None = await self._temporal.data_converter.decode_failure(failure)
        messages = []
        while error:
            messages.append(getattr(error, "message", str(error)))
            error = error.__cause__
        return ": ".join(messages)

    async def _has_worker(self, is_open: bool) -> bool:
        if (polled_at := await last_poll(self._temporal, self._task_queue)) is None:
            return False
        # A worker with a backlog is slow to answer anything, but it keeps asking for tasks.
        if self._polled_at not in (None, polled_at):
            self._alive_at = time.monotonic()
        self._polled_at = polled_at
        return await self._answers(is_open)

    async def _answers(self, is_open: bool) -> bool:
        """Temporal lists a dead worker's pollers for minutes. Only a live one can answer."""
        if time.monotonic() - self._alive_at < _PROBE_AFTER_SECONDS:
            return True
        try:
            if not is_open:
                await self._handle.query("state", rpc_timeout=_PROBE_TIMEOUT)
            elif not await self._refuses_an_empty_message():
                return False
        except (RPCError, WorkflowQueryFailedError):
            return False
        self._alive_at = time.monotonic()
        return True

    async def _refuses_an_empty_message(self) -> bool:
        """A refused update leaves no history. A query could put the waiting request out of order."""
        request = UpdateWorkflowExecutionRequest(
            namespace=self._temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=self._handle.id),
            wait_policy=WaitPolicy(lifecycle_stage=_ANSWERED),
            # All probes share one ID, and so one of the ten places for updates.
            request=Request(meta=Meta(update_id="probe"), input=Input(name="send")),
        )
        service = self._temporal.workflow_service
        return (await service.update_workflow_execution(request, timeout=_PROBE_TIMEOUT)).HasField("outcome")


async def last_poll(temporal: TemporalClient, task_queue: str) -> int | None:
    """When a worker last asked for a workflow task, in nanoseconds. None if none has for some minutes."""
    request = DescribeTaskQueueRequest(
        namespace=temporal.namespace,
        task_queue=TaskQueue(name=task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    queue = await temporal.workflow_service.describe_task_queue(request, timeout=_RPC_TIMEOUT)
    return max((poller.last_access_time.ToNanoseconds() for poller in queue.pollers), default=None)


def no_worker(task_queue: str) -> NoWorker:
    return NoWorker(
        f"No worker is serving the task queue {task_queue!r}. Start one with "
        f"`surecall worker APP`, or check SURECALL_TASK_QUEUE. {REPEAT}"
    )


def unreachable(temporal: TemporalClient, error: RPCError) -> TemporalUnavailable:
    return TemporalUnavailable(
        f"Temporal at {temporal.service_client.config.target_host} (namespace {temporal.namespace!r}) did "
        f"not take the request: {error.message or error.status.name}. Check that it is up, and the "
        f"TEMPORAL_* settings. {REPEAT}"
    )
