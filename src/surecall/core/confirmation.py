"""The life of a confirmation card: it leaves `pending` once, and only `approved` lets a write start."""

from dataclasses import dataclass
from enum import StrEnum

from surecall.core.messages import Decision, Refusal


class CardState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    DECLINED = "declined"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"
    CHANGED = "changed"
    STALE = "stale"
    DENIED = "denied"
    BLOCKED = "blocked"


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
}


def refusal(reason: str) -> Refusal:
    return Refusal(reason=str(reason), message=_EXPLANATIONS[reason])


@dataclass(frozen=True)
class Binding:
    """Whose a card is, and how far it has got."""

    conversation: str
    tenant: str
    user: str
    state: CardState
    decision_id: str | None


def judge(card: Binding | None, conversation: str, decision: Decision) -> Refusal | None:
    """Why `decision`, sent to `conversation`, has no say over `card`. Expiry is judged at the claim."""
    if card is None or card.conversation != conversation:
        return refusal("unknown_confirmation")
    if (decision.principal.tenant, decision.principal.user) != (card.tenant, card.user):
        return refusal("wrong_user")
    if card.state is CardState.PENDING:
        return None
    if card.state not in (CardState.APPROVED, CardState.DECLINED):
        return refusal(card.state)
    is_repeat = card.decision_id == decision.decision_id and decision.approve == (
        card.state is CardState.APPROVED
    )
    return None if is_repeat else refusal("used")
