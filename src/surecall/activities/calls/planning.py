"""From a call's arguments to its plan, and to what the tool's approvals and limits say of that."""

from surecall.activities.runtime import Runtime
from surecall.api.context import Context
from surecall.rules.limits import Terms
from surecall.store.sealed import StoredPlan
from surecall.tools import Arguments, Tool


async def planned(
    runtime: Runtime, tool: Tool, context: Context, arguments: Arguments
) -> tuple[StoredPlan | None, Terms]:
    """A write has no plan."""
    if tool.effect != "action":
        return None, await runtime.runner.terms(tool, context, arguments, None)
    plan = await runtime.runner.prepare(tool, context, arguments)
    stored = StoredPlan(stored=plan.stored, digest=plan.digest, shown=plan.shown, summary=plan.summary)
    return stored, await runtime.runner.terms(tool, context, arguments, plan.stored)
