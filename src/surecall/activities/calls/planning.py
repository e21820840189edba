"""From a call's arguments to its plan, and to what the tool's approvals and limits say of that."""

from dataclasses import replace

from surecall.activities.runtime import Runtime
from surecall.api.context import Context
from surecall.rules.limits import Terms
from surecall.rules.quorum import REQUESTER
from surecall.store.sealed import Proposal, StoredPlan
from surecall.tools import Arguments, Tool


async def planned(
    runtime: Runtime, tool: Tool, proposal: Proposal, context: Context, arguments: Arguments
) -> tuple[StoredPlan | None, Terms]:
    """A write or a read has no plan, unless it needs a card: then its arguments stand for one."""
    trace, plan = proposal.trace, None
    if tool.effect == "action":
        plan = await runtime.runner.prepare(tool, context, arguments)
    elif proposal.has_card:
        plan = await tool.describe(arguments)
    arguments = replace(arguments, origins=trace.origins) if trace else arguments
    terms = await runtime.runner.terms(tool, context, arguments, plan and plan.stored)
    if trace and trace.needs_a_person and not terms.stages:
        terms = terms.model_copy(update={"stages": (REQUESTER,)})
    if plan is None:
        return None, terms
    return StoredPlan(stored=plan.stored, digest=plan.digest, shown=plan.shown, summary=plan.summary), terms
