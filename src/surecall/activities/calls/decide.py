"""What follows from a decision on a card: its commit, its end, or a refusal."""

from functools import partial

from temporalio import activity

from surecall.activities.calls.prepare import awaiting
from surecall.activities.calls.read import run_read
from surecall.activities.calls.tool_activity import Execution, execute, find_call
from surecall.activities.calls.write import carry_out
from surecall.activities.runtime import Runtime
from surecall.api.messages import Address, CardState, Decision, Refusal
from surecall.journal.entries import DecisionRefused, Subject
from surecall.rules import approval, idempotency, standard_results
from surecall.rules.approval import Binding, judge, refusal
from surecall.store import calls, confirmations, journal, transcript, try_counts
from surecall.store.confirmations import Card
from surecall.store.database import Tx
from surecall.store.sealed import Answer, Approval
from surecall.workflows.payloads import CallOutcome, CallRequest, Review, ReviewRequest


async def decide(runtime: Runtime, request: CallRequest) -> CallOutcome:
    """Approve, decline or expire a card, and say whether the decision was the one that counted."""
    call, decision = await find_call(runtime, request), request.decision
    card = await runtime.database.read(confirmations.of_call, call)
    assert card
    outcome = await execute(runtime, call, request, "decide", partial(_decide, card, decision))
    if decision is None:
        return outcome
    closed = await runtime.database.read(confirmations.of_call, call) or card
    if refused := judge(closed.binding, decision):
        address = call.proposal.address
        await runtime.database.write(_refuse, address, call.conversation, decision, refused, closed)
    return outcome.model_copy(update={"refusal": refused})


async def _decide(card: Card, decision: Decision | None, run: Execution) -> Answer | CallOutcome:
    state = approval.after(card.binding, decision)
    if isinstance(state, Refusal):
        return awaiting(card)
    if decision and state is CardState.APPROVED:
        if run.proposal.effect == "read":
            return await _send(card, decision, run)
        return await carry_out(run, card.plan, Approval(decision=decision, expires_at=card.expires_at))
    return await run.answer(standard_results.CARD_CLOSED[state], state)


async def _send(card: Card, decision: Decision, run: Execution) -> Answer:
    """A read has no claim, so its card is used up before anything leaves."""
    run.runnable_tool()
    if card.state is CardState.PENDING:
        await run.runtime.database.write(confirmations.approve_read, run.call, card, decision)
    return await run_read(run, decision.principal)


async def review(runtime: Runtime, request: ReviewRequest) -> Review:
    """Judge a decision that met no open card in the workflow."""
    return await runtime.database.write(_review, request, str(activity.info().workflow_run_id))


def _review(tx: Tx, request: ReviewRequest, run_id: str) -> Review:
    address, received, decision = request.address, request.received, request.received.decision
    conversation = transcript.find(tx, address.workflow_id)
    if decision is None:
        if not conversation or try_counts.is_first(
            tx, conversation.id, f"malformed {run_id}/{received.arrival}"
        ):
            about = Subject(address, None)
            journal.append(tx, DecisionRefused(about=about, outcome="malformed", problem=received.problem))
        return Review(refusal=refusal("malformed"))
    if conversation is None:
        return Review(refusal=_refuse(tx, address, None, decision, refusal("unknown_conversation")))
    card = confirmations.get(tx, conversation.id, decision.confirmation_id)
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
    work = f"refuse {idempotency.fingerprint(decision.model_dump(mode='json'), refused.reason)}"
    if conversation is None or try_counts.is_first(tx, conversation, work):
        entry = DecisionRefused(
            about=Subject(address, decision.principal.user),
            outcome=refused.reason,
            confirmation_id=decision.confirmation_id,
            decision=decision,
        )
        journal.append(tx, entry)
    return refused
