"""Prepare, confirm, commit. The model reaches only the first of the three."""

from datetime import datetime

from temporalio import activity

from surecall.activities import leases, writer
from surecall.activities.execution import Execution, execute, find_call, find_new_call
from surecall.activities.faults import Refused
from surecall.activities.guards import admit, context_of, limited
from surecall.activities.runtime import Runtime
from surecall.activities.writes import already_written, carry_out
from surecall.core import answers, keys
from surecall.core.confirmation import Binding, CardState, judge, refusal
from surecall.core.errors import Rejected
from surecall.core.messages import Address, Decision, Refusal
from surecall.core.results import Result
from surecall.core.steps import CallOutcome, CallRequest, Review, ReviewRequest
from surecall.store import audit, calls, cards, ledger, retries, transcript
from surecall.store.cards import Card
from surecall.store.database import Tx
from surecall.store.records import Answer, StoredPlan, WriteRequest
from surecall.tools import Plan, Tool


async def prepare(runtime: Runtime, request: CallRequest) -> CallOutcome:
    return await execute(runtime, await find_new_call(runtime, request), request, "prepare", _prepare)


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
        writer.refuse_if_unaware(tx, run.call)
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
    refused = decision and judge(card.binding, decision)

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
    refused = judge(closed.binding, decision)
    if refused:
        address = call.proposal.address
        await runtime.database.write(_refuse, address, call.conversation, decision, refused, closed)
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

    def use_token(tx: Tx, now: datetime) -> None:
        # A late signal beats an expired timer, so the workflow's word on time is not enough.
        if now > card.expires_at:
            raise Refused(answers.CARD_CLOSED[CardState.EXPIRED], CardState.EXPIRED)
        cards.close(tx, run.call, CardState.APPROVED, decision, run.proposal.key)

    return await carry_out(run, check, use_token)


async def review(runtime: Runtime, request: ReviewRequest) -> Review:
    """Judge a decision that met no open card in the workflow."""
    return await runtime.database.write(_review, request, str(activity.info().workflow_run_id))


def _review(tx: Tx, request: ReviewRequest, run_id: str) -> Review:
    address, received, decision = request.address, request.received, request.received.decision
    conversation = transcript.find(tx, address.workflow_id)
    if decision is None:
        if not conversation or retries.is_first(
            tx, conversation.id, f"malformed {run_id}/{received.arrival}"
        ):
            detail = {"problem": received.problem}
            audit.append(tx, audit.Event(address, None, "refusal", "malformed", detail))
        return Review(refusal=refusal("malformed"))
    if conversation is None:
        return Review(refusal=_refuse(tx, address, None, decision, refusal("unknown_conversation")))
    card = cards.get(tx, conversation.id, decision.confirmation_id)
    binding = card.binding if card else Binding(conversation.id, address.tenant, conversation.user)
    if refused := judge(binding, decision):
        _refuse(tx, address, conversation.id, decision, refused, card)
    if card is None or (refused and refused.reason == "wrong_user"):
        return Review(refusal=refused)
    call = calls.get(tx, conversation.id, card.seq, card.position)
    latest = call and transcript.latest_step(tx, conversation.id, call.proposal.message_id)
    assert latest
    # A second approval is refused, but its sender must still learn what became of the first.
    if latest.state.turn or (refused and card.state is not CardState.APPROVED):
        return Review(refusal=refused, turn=latest.state.turn)
    if received.resumed and card.state is CardState.PENDING:
        # Resuming did not bring the card back, and doing it again would never end.
        return Review(refusal=_refuse(tx, address, conversation.id, decision, refusal(CardState.BLOCKED)))
    message = transcript.first_step(tx, conversation.id, latest.message_id).state.message
    return Review(refusal=refused, resume=message, card_is_open=card.state is CardState.PENDING)


def _refuse(
    tx: Tx,
    address: Address,
    conversation: str | None,
    decision: Decision,
    refused: Refusal,
    card: Card | None = None,
) -> Refusal:
    """Audit a refusal once, however often its decision is sent or its activity is retried."""
    if card and card.decision == decision:
        return refused  # Closing the card has audited it.
    work = f"refuse {keys.fingerprint(decision.model_dump(mode='json'), refused.reason)}"
    if conversation is None or retries.is_first(tx, conversation, work):
        detail = {"confirmation_id": decision.confirmation_id, "decision": decision}
        audit.append(tx, audit.Event(address, decision.principal.user, "refusal", refused.reason, detail))
    return refused
