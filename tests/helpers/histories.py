"""A conversation's workflow, and what Temporal has stored of it."""

import json
import secrets
from dataclasses import dataclass

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest


def handle_of(surecall, chat, run_id=None):
    return surecall.client.temporal.get_workflow_handle(chat.workflow_id, run_id=run_id)


async def histories(surecall, chat):
    """Every run of the latest chain, oldest first."""
    found, run_id = [], None
    while True:
        found.insert(0, await handle_of(surecall, chat, run_id).fetch_history())
        run_id = found[0].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
        if not run_id:
            return found


@dataclass
class Activity:
    name: str
    summary: str
    is_local: bool
    result: object = None
    """Of a local one."""
    tool: str = ""


def activities_in(history):
    """Regular and local ones, in a history that is not encrypted."""
    found = []
    for event in history.events:
        summary = json.loads(event.user_metadata.summary.data or '""')
        marker = event.marker_recorded_event_attributes
        if name := event.activity_task_scheduled_event_attributes.activity_type.name:
            found.append(Activity(name, summary, is_local=False))
        elif marker.marker_name == "core_local_activity":
            details = {key: json.loads(it.payloads[0].data) for key, it in marker.details.items()}
            name, _, tool = details["data"]["activity_type"].partition(" ")
            found.append(Activity(name, summary, True, details.get("result"), tool))
    return found


async def history_bytes(surecall, chat):
    history = await handle_of(surecall, chat).fetch_history()
    return b"".join(event.SerializeToString() for event in history.events)


async def reset(surecall, workflow_id, event_id, run_id=""):
    """To the end of that workflow task, in the latest run unless one is given."""
    temporal = surecall.client.temporal
    request = ResetWorkflowExecutionRequest(
        namespace=temporal.namespace,
        workflow_execution=WorkflowExecution(workflow_id=workflow_id, run_id=run_id),
        workflow_task_finish_event_id=event_id,
        request_id=secrets.token_hex(8),
    )
    await temporal.workflow_service.reset_workflow_execution(request)
