"""What can befall a running workflow. Each says whether it took effect."""

from datetime import timedelta
from uuid import uuid4

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.common import WorkflowIDConflictPolicy

from surecall.workflows.payloads import CONVERSATION

TIMEOUT = timedelta(seconds=10)


async def _events(handle, *types):
    history = await handle.fetch_history(rpc_timeout=TIMEOUT)
    return [event.event_id for event in history.events if event.event_type in types]


async def cancel(run, random, user, handle):
    await handle.cancel(rpc_timeout=TIMEOUT)
    return bool(await _events(handle, EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED))


async def terminate(run, random, user, handle):
    await handle.terminate(rpc_timeout=TIMEOUT)
    return True


async def reset(run, random, user, handle):
    if not (points := await _events(handle, EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED)):
        return False
    temporal = run.world.client.temporal
    request = ResetWorkflowExecutionRequest(
        namespace=temporal.namespace,
        workflow_execution=WorkflowExecution(workflow_id=handle.id, run_id=handle.run_id),
        workflow_task_finish_event_id=random.choice(random.choice([points, points[-6:]])),
        request_id=str(uuid4()),
    )
    await temporal.workflow_service.reset_workflow_execution(request, timeout=TIMEOUT)
    return request.workflow_task_finish_event_id


async def reuse_id(run, random, user, handle):
    await run.world.client.temporal.start_workflow(
        CONVERSATION,
        user.chat.address,
        id=handle.id,
        task_queue=run.world.client.settings.task_queue,
        id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
        rpc_timeout=TIMEOUT,
    )
    return True
