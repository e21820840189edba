"""Stored histories have this workflow, and must replay and finish. `Write` does its work for new ones."""

from temporalio import workflow

from surecall.workflows import activity_stubs, payloads, ui_summaries


@workflow.defn(name=payloads.FOLLOW_UP, sandboxed=False)
class FollowUp:
    @workflow.run
    async def run(self, key: str) -> None:
        await activity_stubs.start(
            payloads.PASS_ON, key, type(None), f"Pass on the outcome of {ui_summaries.quoted(key)}"
        )
