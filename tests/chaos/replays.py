"""Replaying every history of a run, as a worker that has just started would have to."""

from temporalio.worker import Replayer

from surecall import Agent, SurecallPlugin


async def replay_all(temporal, wanted):
    """How many runs were replayed, and what failed. `wanted` are workflow IDs that must be there."""
    missing, count, failures = set(wanted), 0, []

    async def histories():
        async for history in temporal.list_workflows().map_histories():
            missing.discard(history.workflow_id)
            # A run without a completed task has nothing to replay, and the SDK may wait for ever.
            if any(it.HasField("workflow_task_completed_event_attributes") for it in history.events):
                yield history

    replayer = Replayer(workflows=[], plugins=[SurecallPlugin(Agent("other", instructions="Help."))])
    async with replayer.workflow_replay_iterator(histories()) as results:
        async for result in results:
            count += 1
            if result.replay_failure:
                failures.append(f"{result.history.workflow_id}: {str(result.replay_failure)[:400]}")
    return count, failures + [f"{name}: Temporal lists no history" for name in missing]
