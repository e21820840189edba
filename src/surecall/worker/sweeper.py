"""The Temporal Schedule on which unknown writes are reconciled, whether or not their workflow still runs."""

from datetime import timedelta

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
    ScheduleUpdate,
    ScheduleUpdateInput,
)

from surecall.workflows.payloads import SWEEP


def schedule_id(task_queue: str) -> str:
    return f"surecall-sweep-{task_queue}"


async def schedule_sweeps(client: Client, task_queue: str, seconds: float) -> None:
    name = schedule_id(task_queue)
    spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(every=timedelta(seconds=seconds))])
    action = ScheduleActionStartWorkflow(SWEEP, id=name, task_queue=task_queue)

    def retimed(current: ScheduleUpdateInput) -> ScheduleUpdate | None:
        # Only the interval is ours to change: an operator may have paused the schedule.
        schedule = current.description.schedule
        if [interval.every for interval in schedule.spec.intervals] == [spec.intervals[0].every]:
            return None
        return ScheduleUpdate(Schedule(action, spec, schedule.policy, schedule.state))

    try:
        # One sweep covers all that were missed while Temporal was down.
        await client.create_schedule(
            name, Schedule(action, spec, SchedulePolicy(catchup_window=timedelta(seconds=10)))
        )
    except ScheduleAlreadyRunningError:
        await client.get_schedule_handle(name).update(retimed)
