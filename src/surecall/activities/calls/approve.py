"""Judging a decision on a write that awaits approval. An edit is planned afresh."""

from collections.abc import Iterable

from surecall.activities.calls.guards import admit, cause_of, context_of, limited
from surecall.activities.calls.planning import planned
from surecall.activities.runtime import Runtime
from surecall.api.approvals import ApprovalDecision
from surecall.api.errors import Rejected
from surecall.api.messages import Refusal
from surecall.journal.entries import AttemptFailed, DecisionRefused, Subject
from surecall.rules import idempotency, setbacks, standard_results
from surecall.rules.approval import refusal
from surecall.rules.call_errors import Refused, ToolFault
from surecall.rules.limits import Terms
from surecall.rules.result import Result
from surecall.store import approvals, journal, ledger, waking
from surecall.store.database import Tx
from surecall.store.ledger import Entry
from surecall.store.sealed import Ruling, WriteRequest
from surecall.tools import Tool
from surecall.tools.invocation import LANE
from surecall.workflows.payloads import Judged, JudgeRequest


async def judge(runtime: Runtime, request: JudgeRequest) -> Judged:
    if refused := await _judge(runtime, request):
        return Judged(refusal=refused)
    return Judged(ready=await runtime.database.write(waking.if_ready, request.key))


async def _judge(runtime: Runtime, request: JudgeRequest) -> Refusal | None:
    database, key, decision = runtime.database, request.key, request.decision
    if decision is None:
        return await database.write(_refuse_malformed, request)
    if not decision.edit:
        return (await database.write(approvals.decide, key, decision)).refusal
    if isinstance(entry := await database.write(approvals.judge, key, decision), Ruling):
        return entry.refusal
    try:
        return (await _edit(runtime, entry, decision)).refusal
    except (Rejected, Refused) as error:
        result = error.result if isinstance(error, Refused) else Result.of_rejection(error)
        refused = refusal("bad_edit", why=result.message)
    except ToolFault as fault:
        assert entry.request
        about = entry.request.proposal.subject(key)
        await database.write(
            journal.append, AttemptFailed(about=about, outcome="EDIT_FAILED", cause=cause_of(fault))
        )
        refused = refusal("bad_edit", why="The tool failed. The audit trail has the cause.")
    ruling = await database.write(approvals.judge, key, decision, refused)
    assert isinstance(ruling, Ruling)
    return ruling.refusal


async def _edit(runtime: Runtime, entry: Entry, decision: ApprovalDecision) -> Ruling:
    request = entry.request
    assert request and decision.edit
    tool = runtime.tool_of(request.proposal)
    if tool is None or not tool.is_as(request.proposal.version, request.proposal.contract):
        raise Refused(standard_results.TOOL_CHANGED)
    LANE.set("prepare")
    # Its digest stays, so that asking again for what was first asked for finds this request.
    arguments, trace = tool.edited(request.proposal.arguments, decision.edit), request.proposal.trace
    proposal = request.proposal.model_copy(
        update={"arguments": arguments, "trace": trace and trace.after_edit_of(decision.edit)}
    )
    edited = await limited(
        runtime, tool.timeout, _replan(runtime, tool, request.model_copy(update={"proposal": proposal}))
    )
    if edited.plan is None and edited.terms:
        edited = edited.model_copy(update={"summary": _with_changes(request, edited.terms, decision.edit)})
    return await runtime.database.write(
        approvals.edit, entry.key, decision, edited, runtime.sentences_for(proposal)
    )


def _with_changes(request: WriteRequest, terms: Terms, names: Iterable[str]) -> str:
    """A write has no plan to summarise, and its user must not take it for the one that they asked for."""
    shown = terms.arguments or {}
    return setbacks.with_arguments(request.summary, {name: shown[name] for name in names if name in shown})


async def _replan(runtime: Runtime, tool: Tool, request: WriteRequest) -> WriteRequest:
    """As the requester, whose rights an editor cannot widen."""
    proposal, context = request.proposal, context_of(request.proposal)
    arguments = await admit(runtime, tool, proposal, {})
    key = runtime.runner.intent(tool, context, arguments)
    intent = None if key is None else idempotency.business_intent(context.principal.tenant, tool.name, key)
    if (set(runtime.runner.resources(tool, context, arguments)), intent) != (
        set(proposal.resources),
        proposal.shared_intent,
    ):
        why = (
            "It would change the write's resource or business key. Deny the request, so that it is made anew."
        )
        raise Rejected("FORBIDDEN_EDIT", why)
    plan, terms = await planned(runtime, tool, proposal, context, arguments)
    summary = plan.summary if plan else request.summary
    return request.model_copy(update={"plan": plan, "terms": terms, "summary": summary})


def _refuse_malformed(tx: Tx, request: JudgeRequest) -> Refusal:
    if (entry := ledger.peek(tx, request.key)) and entry.request:
        about = Subject(entry.request.proposal.address, None, key=entry.key)
        journal.append(tx, DecisionRefused(about=about, outcome="malformed", problem=request.problem))
    return refusal("malformed")
