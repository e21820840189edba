"""The workflow that a Temporal Schedule starts to settle writes whose outcome is unknown."""

from temporalio import workflow

from surecall.workflows import activity_stubs, payloads


@workflow.defn(name=payloads.SWEEP, sandboxed=False)
class Sweep:
    @workflow.run
    async def run(self) -> dict[str, int]:
        return await activity_stubs.start(
            payloads.RECONCILE, None, dict[str, int], "Reconcile unknown writes"
        )
