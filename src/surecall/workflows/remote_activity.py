"""One attempt at an activity of the application's, for a tool that cannot schedule it itself."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

from surecall.base_models import Record

ACTIVITY_WORKFLOW = "SurecallActivity"


class Target(Record):
    activity: str
    task_queue: str
    seconds: float
    key: str | None = None


@workflow.defn(name=ACTIVITY_WORKFLOW, sandboxed=False)
class ActivityCall:
    @workflow.run
    async def run(self, given: Any, *arguments: Any) -> Any:
        target = Target.model_validate(given)
        limit = timedelta(seconds=target.seconds)
        return await workflow.execute_activity(
            target.activity,
            args=arguments,
            task_queue=target.task_queue,
            activity_id=target.key,
            schedule_to_start_timeout=limit,
            start_to_close_timeout=limit,
            retry_policy=RetryPolicy(maximum_attempts=1),  # A second attempt could repeat its effect.
        )
