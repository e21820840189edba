"""The workflow that a Temporal Schedule starts to settle writes whose outcome is unknown."""

from temporalio import workflow

from surecall.core import steps
from surecall.workflows import running


@workflow.defn(name=steps.SWEEP, sandboxed=False)
class Sweep:
    @workflow.run
    async def run(self) -> dict[str, int]:
        return await running.start(steps.RECONCILE, None, dict[str, int], "Reconcile unknown writes")
