"""The workflow that passes a write's late outcome on to the application."""

from temporalio import workflow

from surecall.core import steps
from surecall.workflows import labels, running


@workflow.defn(name=steps.FOLLOW_UP, sandboxed=False)
class FollowUp:
    @workflow.run
    async def run(self, key: str) -> None:
        await running.start(steps.PASS_ON, key, type(None), f"Pass on the outcome of {labels.quoted(key)}")
