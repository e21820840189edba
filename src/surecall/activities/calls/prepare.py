"""Preparing an action, or a call that untrusted content may have steered. The model gets no further."""

from surecall.activities.calls import leases
from surecall.activities.calls.guards import admit, authorize, context_of, limited
from surecall.activities.calls.planning import planned
from surecall.activities.calls.tool_activity import Execution, execute, find_new_call
from surecall.activities.calls.write import look, wait_until_free
from surecall.activities.runtime import Runtime
from surecall.api.messages import CardState
from surecall.rules.limits import Terms
from surecall.store import confirmations, ledger, write_transactions
from surecall.store.confirmations import Card
from surecall.store.ledger import Survey
from surecall.store.sealed import Answer, StoredPlan
from surecall.tools import Tool
from surecall.workflows.payloads import CallOutcome, CallRequest


async def prepare(runtime: Runtime, request: CallRequest) -> CallOutcome:
    return await execute(runtime, await find_new_call(runtime, request), request, "prepare", _prepare)


async def _prepare(run: Execution) -> Answer | CallOutcome:
    runtime, proposal = run.runtime, run.proposal
    if card := await runtime.database.read(confirmations.of_call, run.call):
        return awaiting(card)
    if proposal.effect == "read":
        return await plan_and_ask(run, run.runnable_tool())
    if await look(run, proposal, proposal.principal):
        return await run.answer_from_ledger(proposal.key)
    tool = run.runnable_tool()
    if blockers := await runtime.database.read(ledger.peek_blockers, proposal):
        # A plan made now would rest on records that are about to change, and could not warn of a repeat.
        await limited(runtime, tool.timeout, authorize(runtime, tool, proposal, run.verdicts))
        await wait_until_free(runtime, proposal, Survey(False, blockers[0]))
    return await plan_and_ask(run, tool)


async def plan_and_ask(run: Execution, tool: Tool, *, must_ask: bool = False) -> CallOutcome:
    runtime, proposal = run.runtime, run.proposal
    async with leases.slot(runtime, proposal.tool_agent, tool) as slot:
        plan, terms = await limited(runtime, tool.timeout, _plan(run, tool), slot)
    assert plan
    card = await runtime.database.write(
        write_transactions.show_card,
        run.call,
        plan,
        terms,
        tool.expires,
        runtime.sentences_for(proposal),
        must_ask,
    )
    return awaiting(card) if card else CallOutcome(outcome="NEEDS_NO_CARD", needs_no_card=True)


async def _plan(run: Execution, tool: Tool) -> tuple[StoredPlan | None, Terms]:
    arguments = await admit(run.runtime, tool, run.proposal, run.verdicts)
    return await planned(run.runtime, tool, run.proposal, context_of(run.proposal), arguments)


def awaiting(card: Card) -> CallOutcome:
    approval = card.decision if card.state is CardState.APPROVED else None
    return CallOutcome(outcome="AWAITING_CONFIRMATION", card=card.shown, approval=approval)
