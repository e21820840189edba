"""What a conversation left in Temporal, over all runs of its workflow."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

import httpx2
from prometheus_client.parser import text_string_to_metric_families
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

from surecall.devserver.processes import LOOPBACK
from surecall.testing import TemporalServer

_METRICS_LAG_SECONDS = 1.5  # The server publishes its counters once a second.
_ONE_ACTION = {
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED,  # Also opens the run after a continue-as-new.
    EventType.EVENT_TYPE_TIMER_STARTED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED,
    EventType.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES,
}
_BILLED_REQUESTS = ("RecordActivityTaskHeartbeat", "QueryWorkflow")
_FAILED_TASK = {EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED, EventType.EVENT_TYPE_WORKFLOW_TASK_TIMED_OUT}


class Run(NamedTuple):
    size: int
    actions: int
    activities: list[str]
    failed_tasks: int


def billable_actions(events: Iterable[HistoryEvent]) -> int:
    """By Temporal Cloud's rules. Heartbeats, queries and rejected updates leave no event here."""
    actions, tasks_with_local_activities = 0, set()
    for event in events:
        marker = event.marker_recorded_event_attributes
        if event.event_type in _ONE_ACTION:
            actions += 1
        elif event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_STARTED:
            actions += event.activity_task_started_event_attributes.attempt  # Only the last is recorded.
        elif marker.marker_name == "core_local_activity":
            tasks_with_local_activities.add(marker.workflow_task_completed_event_id)
    return actions + len(tasks_with_local_activities)


def actions_without_events(metrics: str) -> int:
    """Heartbeats, queries and rejected updates so far, from the text of a server's metrics."""
    samples = (it for family in text_string_to_metric_families(metrics) for it in family.samples)
    return sum(
        int(value)
        for name, labels, value, *_ in samples
        if name.startswith("reject_workflow_update_message")
        or (
            name.removesuffix("_total") == "service_requests"
            and labels.get("service_name") == "frontend"
            and labels.get("operation") in _BILLED_REQUESTS
        )
    )


async def metrics_of(server: TemporalServer) -> str:
    await asyncio.sleep(_METRICS_LAG_SECONDS)
    async with httpx2.AsyncClient(trust_env=False) as http:
        return (await http.get(f"http://{LOOPBACK}:{server.metrics_port}/metrics")).raise_for_status().text


async def runs_of(client: Client, workflow_id: str) -> list[Run]:
    """The newest first. Sizes are the server's own, which its limits apply to."""
    runs, run_id = [], None
    while run_id != "":
        handle = client.get_workflow_handle(workflow_id, run_id=run_id)
        size = (await handle.describe()).raw_info.history_size_bytes
        events = (await handle.fetch_history()).events
        scheduled = (event.activity_task_scheduled_event_attributes.activity_type.name for event in events)
        failed = sum(event.event_type in _FAILED_TASK for event in events)
        runs.append(Run(size, billable_actions(events), list(filter(None, scheduled)), failed))
        run_id = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return runs
