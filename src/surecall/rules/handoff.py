"""Where a conversation stands while a person has it. Users' databases hold these: only add to them."""

from dataclasses import replace

from pydantic.dataclasses import dataclass

from surecall.api.messages import Message, Principal
from surecall.api.mode import Mode
from surecall.redaction.scrub import scrub_text

_REASON_CHARACTERS = 300


@dataclass(frozen=True)
class Question:
    """With what rights, and in which mode, the user wrote a message that nobody has answered."""

    principal: Principal
    mode: Mode | None = None


@dataclass(frozen=True)
class Handoff:
    reason: str | None = None
    taken_by: str | None = None
    """The member of staff who last took over or replied."""
    staff_replied: bool = False
    """Since the handoff began, and since the user last wrote."""
    question: Question | None = None


def begun(reason: str | None) -> Handoff:
    return Handoff(reason and scrub_text(reason)[:_REASON_CHARACTERS])


def after(handoff: Handoff, message: Message) -> Handoff:
    """For a message that leaves the conversation with staff."""
    match message.kind:
        case "user":
            return replace(handoff, staff_replied=False, question=Question(message.principal, message.mode))
        case "reply":
            return replace(handoff, taken_by=message.author, staff_replied=True, question=None)
        case "hand_off":
            return replace(handoff, taken_by=message.author)
    return handoff
