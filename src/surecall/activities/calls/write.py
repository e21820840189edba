"""The one way in which anything is changed: look, lock, recheck, claim, call, record."""

from surecall.activities.calls import claims, leases, recover, write_attempt
from surecall.activities.calls.guards import admit, authorize, context_of, limited
from surecall.activities.calls.leases import Lease
from surecall.activities.calls.planning import planned
from surecall.activities.calls.tool_activity import Execution
from surecall.activities.calls.write_attempt import Recorded
from surecall.activities.runtime import Runtime
from surecall.api.errors import Rejected
from surecall.api.messages import CardState, Principal
from surecall.base_models import JsonObject
from surecall.rules import idempotency, standard_results
from surecall.rules.call_errors import Grounds, Refused
from surecall.rules.ledger import Claim, State, on_claim
from surecall.rules.result import Result
from surecall.store import ledger, repeats, write_transactions
from surecall.store.ledger import Entry, Survey
from surecall.store.sealed import Answer, Approval, Proposal, StoredPlan, WriteRequest
from surecall.tools import Tool, deps
from surecall.tools.same_name_tools import Likeness


async def carry_out(
    run: Execution, plan: StoredPlan | None = None, approval: Approval | None = None
) -> Answer:
    """A plain write or an action's commit, with the plan and the approval of its card if it had one."""
    request = WriteRequest(
        proposal=run.proposal,
        origin=run.call.reference,
        summary=plan.summary if plan else run.proposal.tool.replace("_", " ").capitalize(),
        plan=plan,
        approval=approval,
        has_on_settled=run.tool and run.tool.has_on_settled,
        has_compensate=run.tool and run.tool.parallel,
        reference_place=run.tool and run.tool.reference_place,
    )
    entry, answer = await write_once(run, request)
    return answer or await run.answer_from_ledger(entry.key)


async def write_once(run: Execution, request: WriteRequest, undone: object = None) -> Recorded:
    """Raises for Temporal to try again, while that is worthwhile. `undone` is what a compensation undoes."""
    runtime, proposal = run.runtime, request.proposal
    while True:
        # Look: what has been paid is never reported as refused, so the ledger comes before any check.
        if entry := await look(run, proposal, request.principal, request):
            return entry, None
        tool, holder = run.runnable_tool(), leases.new_holder()
        resources = [Lease(name, holder) for name in proposal.locks_to_take]
        # Lock: from here on, nobody else checks or changes the resource.
        async with (
            leases.slot(runtime, proposal.tool_agent, tool) as slot,
            leases.all_held(runtime, resources[:-1]),
            leases.held(runtime, resources[-1], 1, write_transactions.lock, holder, proposal) as survey,
        ):
            if (await wait_until_free(runtime, proposal, survey)).is_started:
                continue
            # Recheck: the user's rights, the rules and the plan must hold now. The policy is asked again.
            checked = request
            if not request.undoes:
                checked = await limited(runtime, tool.timeout, _recheck(run, tool, request), slot)
            # Claim, call and record.
            attempt = _attempt(run, tool, checked, resources, slot, undone)
            if (recorded := await write_attempt.seen_through(runtime, slot, attempt)) is None:
                continue
        entry, answer = recorded
        _retry_if_worthwhile(run, entry)
        if entry.state is State.UNKNOWN:
            entry = await recover.reconcile(runtime, tool, entry)
        return entry, answer


async def _attempt(
    run: Execution,
    tool: Tool,
    request: WriteRequest,
    resources: list[Lease],
    slot: Lease | None,
    undone: object,
) -> Recorded | None:
    """None where another claim came first, the lock was lost, or the claim has ended without a call."""
    schema = None if request.undoes else tool.result_type.schema
    claimed = await claims.claim(
        run.runtime,
        resources[0].holder,
        request.proposal.key,
        write_transactions.claim,
        run.call,
        request,
        run.verdicts,
        schema,
        run.runtime.sentences_for(request.proposal),
    )
    if claimed is None:
        return None
    for resource in resources:
        resource.given_up = True  # The ledger's row keeps others out now.
    answering = None if request.undoes or request.waiting else run.answering
    return await write_attempt.call_and_record(run.runtime, tool, claimed, slot, answering, undone)


async def look(
    run: Execution, proposal: Proposal, principal: Principal, request: WriteRequest | None = None
) -> Entry | None:
    """See through a write that the ledger already has. None where it provably has had no effect."""
    runtime = run.runtime
    if (entry := await runtime.database.read(ledger.peek, proposal.key)) is None:
        return None
    if entry.request is None or entry.request.principal.user != proposal.principal.user:
        # Somebody else's business key: even that it exists is only for those who may make the call.
        tool = run.runnable_tool()
        await limited(runtime, tool.timeout, authorize(runtime, tool, proposal, run.verdicts, principal))
    if entry.was_forgotten and proposal.shared_intent is None:
        return entry  # Its key was made from this very message, and these arguments.
    if entry.was_forgotten or _may_be_another_write(entry, proposal, run.tool):
        raise Refused(standard_results.KEY_TAKEN, grounds=Grounds(conflicts_with=entry.key))
    async for _ in leases.pauses(float("inf")):  # An attempt holds its lease only until its timeout.
        is_same = entry.arguments_digest == proposal.digest
        may_retry, is_approved = (
            recover.may_retry(run.tool, entry),
            bool(request and entry.is_approved_as(request)),
        )
        step = on_claim(entry.state, same_arguments=is_same, may_retry=may_retry, is_approved=is_approved)
        if step is not Claim.WAIT:
            break
        entry = await runtime.database.write(ledger.look_again, entry.key)
    if step is Claim.RUN:
        return None
    if step is Claim.CONFLICT:
        raise Refused(standard_results.CONFLICT, grounds=Grounds(conflicts_with=entry.key))
    if step is Claim.RETRY and run.may_run:
        entry = await recover.retry(runtime, run.tool, entry, principal)
    if entry.state is State.UNKNOWN:
        entry = await recover.reconcile(runtime, run.tool, entry)
    is_repeat = entry.state is State.SUCCEEDED and not entry.is_from(run.call)
    if is_repeat and await runtime.database.read(repeats.is_changed_since, entry, run.call):
        raise Refused(standard_results.CHANGED_SINCE, grounds=Grounds(done_by=entry.key))
    _retry_if_worthwhile(run, entry)
    return entry


def _may_be_another_write(entry: Entry, proposal: Proposal, tool: Tool | None) -> bool:
    """Its key is the call's, but the key does not prove that it is the same user's, or the same tool's."""
    address = proposal.address
    of_anybody = idempotency.message_intent(
        address.tenant, proposal.tool, address.workflow_id, proposal.message_id, proposal.digest, user=None
    )
    if entry.request is None and proposal.intent == of_anybody:
        return True
    if entry.tool_agent == proposal.tool_agent:
        return False
    if tool and entry.tool_agent in tool.namesakes and entry.holder:
        return tool.namesakes[entry.tool_agent] is not Likeness.SAME
    # Of an agent that is served elsewhere, or a write of 0.2.0, the version is all that can tell.
    is_shared = tool and tool.namesakes.get(entry.tool_agent) is Likeness.SAME
    return not (is_shared or (entry.request and entry.request.proposal.version == proposal.version))


async def wait_until_free(runtime: Runtime, proposal: Proposal, survey: Survey) -> Survey:
    """For a write in flight, or for `on_settled`. An outcome that nobody knows is not waited for."""
    async for _ in leases.pauses():
        write_transactions.refuse_if_blocked(survey.blocker)
        if survey.blocker is None:
            break
        survey = await runtime.database.write(ledger.survey, proposal)
    return survey


async def _recheck(run: Execution, tool: Tool, request: WriteRequest) -> WriteRequest:
    """With its terms as they are now, and its plan where nobody has been shown one."""
    proposal, principal, shown = request.proposal, request.principal, request.plan
    stale = standard_results.CARD_CLOSED[CardState.STALE]
    try:
        arguments = await admit(run.runtime, tool, proposal, run.verdicts, principal)
        plan, terms = await planned(
            run.runtime, tool, proposal, context_of(proposal, principal=principal), arguments
        )
    except Rejected as rejection:
        if shown is None:
            raise
        if run.verdicts.get("authorization") == "refused" and not deps.could_not_be_built():
            raise Refused(standard_results.denied("action"), CardState.DENIED) from None
        why = f"{stale.message} {Result.of_rejection(rejection).message}"
        raise Refused(stale.model_copy(update={"message": why}), CardState.STALE) from None
    if shown and plan and plan.digest != shown.digest:
        raise Refused(stale, CardState.STALE, Grounds(plan_now=plan.shown))
    is_plain = not (terms.are_declared or request.waiting) and (plan is None or request.approval is not None)
    changes: JsonObject = {"terms": None if is_plain else terms, "has_on_settled": tool.has_on_settled}
    if plan and shown is None:
        changes |= {"plan": plan, "summary": plan.summary}
    return request.model_copy(update=changes)


def _retry_if_worthwhile(run: Execution, entry: Entry) -> None:
    if entry.state is State.IN_FLIGHT:
        raise run.again("WRITE_IN_FLIGHT")
    if not run.has_tries_left:
        return
    if entry.state is State.NOT_APPLIED:
        raise run.again("NOT_APPLIED")
    if entry.state is State.UNKNOWN and (
        recover.may_retry(run.tool, entry) or recover.may_reconcile(run.tool, entry)
    ):
        raise run.again("OUTCOME_UNKNOWN")
