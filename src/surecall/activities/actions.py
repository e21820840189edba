"""Prepare, confirm, commit. The model reaches only the first of the three."""

from surecall.activities import leases, writer
from surecall.activities.execution import Execution, execute, find_call
from surecall.activities.faults import Refused
from surecall.activities.guards import admit, context_of, limited
from surecall.activities.runtime import Runtime
from surecall.activities.writes import already_written, carry_out
from surecall.core import answers
from surecall.core.confirmation import CardState, judge, refusal
from surecall.core.errors import Rejected
from surecall.core.messages import Address, Decision, Refusal
from surecall.core.results import Result
from surecall.core.steps import CallOutcome, CallRequest, Review, ReviewRequest
from surecall.store import audit, calls, cards, ledger, transcript
from surecall.store.cards import Card
from surecall.store.database import Tx
from surecall.store.records import Answer, StoredPlan, WriteRequest
from surecall.tools import Plan, Tool


async def prepare(runtime: Runtime, request: CallRequest) -> CallOutcome:
    return await execute(runtime, await find_call(runtime, request), request, "prepare", _prepare)


async def _prepare(run: Execution) -> Answer | CallOutcome:
    database = run.runtime.database
    if card := await database.read(cards.of_call, run.call):
        return _awaiting(card)
    if await already_written(run, run.proposal):
        return await run.answer_from_ledger(run.proposal.key)
    tool = run.runnable_tool()

    async def admitted_plan() -> Plan:
        arguments = await admit(tool, run.proposal, run.verdicts)
        return await tool.prepare(context_of(run.proposal), arguments)

    def show(tx: Tx) -> Card:
        # Nobody should be asked to approve what would be refused.
        writer.refuse_if_unknown(ledger.blocker(tx, run.proposal.lock))
        if not calls.hold_open(tx, run.call):
            raise Refused(answers.NOT_RUN)
        stored = StoredPlan(stored=plan.stored, digest=plan.digest, shown=plan.shown, summary=plan.summary)
        return cards.show(tx, run.call, stored, tool.expires)

    async with leases.slot(run.runtime, run.proposal.address.agent, tool) as slot:
        plan = await limited(run.runtime, tool.timeout, admitted_plan(), slot)
    return _awaiting(await database.write(show))


def _awaiting(card: Card) -> CallOutcome:
    approval = card.decision if card.state is CardState.APPROVED else None
    return CallOutcome(outcome="AWAITING_CONFIRMATION", card=card.shown, approval=approval)


async def decide(runtime: Runtime, request: CallRequest) -> CallOutcome:
    """Approve, decline or expire a card, and say whether the decision was the one that counted."""
    call, decision = await find_call(runtime, request), request.decision
    card = await runtime.database.read(cards.of_call, call)
    assert card
    refused = decision and judge(card.binding, call.conversation, decision)

    async def body(run: Execution) -> Answer | CallOutcome:
        if refused or (card.state is CardState.APPROVED and not (decision and decision.approve)):
            return _awaiting(card)
        if decision and decision.approve:
            return await _commit(run, card, decision)
        state = CardState.DECLINED if decision else CardState.EXPIRED
        return await run.answer(answers.CARD_CLOSED[state], state)

    outcome = await execute(runtime, call, request, "decide", body)
    if decision is None:
        return outcome
    closed = await runtime.database.read(cards.of_call, call) or card
    refused = judge(closed.binding, call.conversation, decision)
    if refused and closed.decision != decision:  # Otherwise closing the card has audited it.
        await runtime.database.write(_audit_refusal, call.proposal.address, decision, refused)
    return outcome.model_copy(update={"refusal": refused})


async def _commit(run: Execution, card: Card, decision: Decision) -> Answer:
    async def check(tool: Tool) -> WriteRequest:
        stale = answers.CARD_CLOSED[CardState.STALE]
        try:
            arguments = await admit(tool, run.proposal, run.verdicts)
            plan = await tool.prepare(context_of(run.proposal), arguments)
        except Rejected as rejection:
            if run.verdicts.get("authorization") == "refused":
                raise Refused(answers.denied("action"), CardState.DENIED) from None
            why = f"{stale.message} {Result.of_rejection(rejection).message}"
            raise Refused(stale.model_copy(update={"message": why}), CardState.STALE) from None
        if plan.digest != card.plan.digest:
            raise Refused(stale, CardState.STALE, {"plan_now": plan.shown})
        return WriteRequest(
            proposal=run.proposal, origin=run.call.reference, summary=card.plan.summary, plan=card.plan
        )

    def use_token(tx: Tx) -> None:
        # A late signal beats an expired timer, so the workflow's word on time is not enough.
        is_first_use = cards.close(tx, run.call, CardState.APPROVED, decision, run.proposal.key)
        if is_first_use and tx.now() > card.expires_at:
            raise Refused(answers.CARD_CLOSED[CardState.EXPIRED], CardState.EXPIRED)

    return await carry_out(run, check, use_token)


async def review(runtime: Runtime, request: ReviewRequest) -> Review:
    """Judge a decision that met no open card in the workflow."""
    return await runtime.database.write(_review, request)


def _review(tx: Tx, request: ReviewRequest) -> Review:
    address, received, decision = request.address, request.received, request.received.decision
    if decision is None:
        audit.append(tx, audit.Event(address, None, "refusal", "malformed", {"problem": received.problem}))
        return Review(refusal=refusal("malformed"))
    conversation = transcript.find(tx, address.workflow_id)
    if conversation is None:
        return Review(refusal=_audit_refusal(tx, address, decision, refusal("unknown_conversation")))
    if (decision.principal.tenant, decision.principal.user) != (address.tenant, conversation.user):
        return Review(refusal=_audit_refusal(tx, address, decision, refusal("wrong_user")))
    card = cards.get(tx, decision.confirmation_id)
    refused = judge(card.binding if card else None, conversation.id, decision)
    if refused:
        _audit_refusal(tx, address, decision, refused)
    call = (
        card
        and card.binding.conversation == conversation.id
        and calls.get(tx, conversation.id, card.seq, card.position)
    )
    if not card or not call:
        return Review(refusal=refused)
    latest = transcript.latest_step(tx, conversation.id, call.proposal.message_id)
    assert latest
    if refused or latest.state.turn:
        return Review(refusal=refused, turn=latest.state.turn)
    if received.resumed:  # Resuming did not bring the card back, and doing it again would never end.
        return Review(refusal=_audit_refusal(tx, address, decision, refusal(CardState.BLOCKED)))
    message = transcript.first_step(tx, conversation.id, latest.message_id).state.message
    return Review(resume=message, card_is_open=card.state is CardState.PENDING)


def _audit_refusal(tx: Tx, address: Address, decision: Decision, refused: Refusal) -> Refusal:
    detail = {"confirmation_id": decision.confirmation_id, "decision": decision}
    audit.append(tx, audit.Event(address, decision.principal.user, "refusal", refused.reason, detail))
    return refused
