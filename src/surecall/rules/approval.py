"""The life of a confirmation card: it leaves `pending` once, and only `approved` lets a write start."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from surecall.api.messages import CardState, Decision, Principal, Refusal
from surecall.rules.sentences import Sentences, fill

_EXPLANATIONS = {
    "malformed": "The decision is not in the documented form.",
    "unknown_conversation": "There is no such conversation. Check the agent, tenant and conversation ID.",
    "unknown_confirmation": "This conversation has no such confirmation. Use one of `turn.confirmations`.",
    "wrong_user": "Only the conversation's own user can decide.",
    "used": "This confirmation has already been decided.",
    CardState.EXPIRED: "This confirmation has expired. Ask again for a new one.",
    CardState.SUPERSEDED: "This confirmation was withdrawn when the conversation moved on. Ask again.",
    CardState.CHANGED: "The tool has changed since this confirmation was shown. Ask again for a new one.",
    CardState.STALE: "The plan on this confirmation no longer holds. Ask again for a new one.",
    CardState.DENIED: "The user is no longer allowed to do this.",
    CardState.BLOCKED: "The write could not start, and nothing was changed. The turn says why.",
    # Of a write that awaits approval.
    "unknown_approval": "There is no such request for you. Use an ID from `approvals.list`.",
    "wrong_tenant": "This request belongs to another tenant.",
    "wrong_role": "This request waits for somebody with the role {role}.",
    "own_request": "You cannot approve your own request. Somebody else with the role {role} must.",
    "waits_for_user": "This request waits for the user who made it.",
    "not_requester": "Only the user who made a request can withdraw it. Deny it instead.",
    "already_counted": "Your approval has been counted already. Somebody else must give the next.",
    "already_approved": "This request has all its approvals already.",
    "reason_needed": "Give a reason for the denial. The user is shown it.",
    "forbidden_edit": "That field cannot be changed at this stage. The fields that can: {fields}.",
    "bad_edit": "The edit was not made, and the request is as it was. {why}",
    "edit_changed": "The edit now leads to another plan than its preview did. Preview it again.",
    "request_changed": "This request has changed since you read it. Read it again, and decide on that.",
    "request_denied": "This request has been denied already.",
    "request_withdrawn": "The user has withdrawn this request.",
    "request_expired": "This request has expired. The user must ask again.",
    "request_void": "This request has ended without a verdict. Its write says why.",
}


def refusal(reason: str, **values: object) -> Refusal:
    return Refusal(reason=str(reason), message=fill(_EXPLANATIONS[reason], **values))


@dataclass(frozen=True)
class Binding:
    """Whose a card is, and how far it has got. Without a `state`, the conversation has no such card."""

    conversation: str
    tenant: str
    user: str
    state: CardState | None = None
    decision_id: str | None = None


class Event(StrEnum):
    APPROVAL = "approval"
    DECLINE = "decline"
    TIMEOUT = "timeout"
    SAME_APPROVAL = "same_approval"
    """The approval that closed the card, sent again."""
    SAME_DECLINE = "same_decline"


_AFTER = {
    (CardState.PENDING, Event.APPROVAL): CardState.APPROVED,
    (CardState.PENDING, Event.DECLINE): CardState.DECLINED,
    (CardState.PENDING, Event.TIMEOUT): CardState.EXPIRED,
    (CardState.APPROVED, Event.SAME_APPROVAL): CardState.APPROVED,
    (CardState.DECLINED, Event.SAME_DECLINE): CardState.DECLINED,
}
_REFUSED_AS = {None: "unknown_confirmation", CardState.APPROVED: "used", CardState.DECLINED: "used"}


def may_decide(principal: Principal, tenant: str, user: str | None) -> bool:
    """Whether `principal` has a say over the cards of this user's conversation."""
    return (principal.tenant, principal.user) == (tenant, user)


def after(card: Binding, decision: Decision | None) -> CardState | Refusal:
    """Where a decision, or without one the card's timer, leaves the card. Expiry is judged at the claim."""
    if decision and not may_decide(decision.principal, card.tenant, card.user):
        return refusal("wrong_user")
    state = card.state and _AFTER.get((card.state, _event(card, decision)))
    return state or refusal(_REFUSED_AS.get(card.state) or str(card.state))


def judge(card: Binding, decision: Decision) -> Refusal | None:
    ruling = after(card, decision)
    return ruling if isinstance(ruling, Refusal) else None


def _event(card: Binding, decision: Decision | None) -> Event:
    if decision is None:
        return Event.TIMEOUT
    if card.state is not CardState.PENDING and decision.decision_id == card.decision_id:
        return Event.SAME_APPROVAL if decision.approve else Event.SAME_DECLINE
    return Event.APPROVAL if decision.approve else Event.DECLINE


def repeat_warning(done_at: datetime, now: datetime, sentences: Sentences, *, is_done: bool = True) -> str:
    """A card can wait for days, so the time of day stands beside how long ago that was."""
    done_at = done_at.astimezone(UTC)
    minutes = int((now - done_at).total_seconds() // 60)
    if minutes >= 60:
        span = sentences.one_hour if minutes < 120 else fill(sentences.hours, count=minutes // 60)
    elif minutes >= 1:
        span = sentences.one_minute if minutes == 1 else fill(sentences.minutes, count=minutes)
    else:
        span = sentences.under_a_minute
    warning = sentences.repeat_warning if is_done else sentences.unsettled_warning
    return fill(warning, span=span, time=f"{done_at:%H:%M}", date=f"{done_at:%Y-%m-%d}")
