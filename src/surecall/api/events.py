"""What a reader sees of a conversation as it happens. All of it is fit for the conversation's own user.

The JSON form of each event is a public contract, and users' databases hold it: only add to these.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from surecall.api.approvals import ApprovalRequest
from surecall.api.file_refs import FileRef
from surecall.api.messages import CardState, Confirmation, Turn, Write


class BaseEvent(BaseModel, frozen=True):
    id: int | None = None
    """Counts from 1 in each conversation, without gaps. Only a turn that waits at a card has none."""
    message_id: str | None = None


class MessageEvent(BaseEvent, frozen=True):
    """The user's message has been taken up, or a member of staff has replied."""

    type: Literal["message"] = "message"
    kind: Literal["user", "reply"]
    text: str
    author: str | None = None
    files: list[FileRef] = []


class TextEvent(BaseEvent, frozen=True):
    """The next piece of what the model says. `step` tells one response of a turn from the next."""

    type: Literal["text"] = "text"
    step: int
    text: str


class DiscardEvent(BaseEvent, frozen=True):
    """Forget the text of this `step` so far: its model call is being tried again, or did not count."""

    type: Literal["discard"] = "discard"
    step: int


class CallEvent(BaseEvent, frozen=True):
    """The model has proposed a call. `arguments` is scrubbed and clipped, for people to read."""

    type: Literal["call"] = "call"
    call_id: str
    tool: str
    arguments: str
    agent: str | None = Field(None, exclude_if=lambda agent: agent is None)
    """The delegate that makes it, where one does."""
    parent_call_id: str | None = Field(None, exclude_if=lambda id: id is None)
    """The call that asked that delegate."""


class ResultEvent(BaseEvent, frozen=True):
    """A call has ended, with `OK` or an error code. A write that is undone gets a second result."""

    type: Literal["result"] = "result"
    call_id: str
    tool: str
    outcome: str
    write: Write | None = None


class TransferEvent(BaseEvent, frozen=True):
    """The conversation passes from `previous` to `agent`, once the calls of this response are over."""

    type: Literal["transfer"] = "transfer"
    call_id: str
    previous: str
    agent: str


class ConfirmationEvent(BaseEvent, frozen=True):
    """A card waits for the user's decision."""

    type: Literal["confirmation"] = "confirmation"
    call_id: str
    confirmation: Confirmation


class ClosedEvent(BaseEvent, frozen=True):
    """A card can no longer be decided."""

    type: Literal["closed"] = "closed"
    call_id: str
    confirmation_id: str
    state: CardState
    decision_id: str | None = None


class ResolvedEvent(BaseEvent, frozen=True):
    """Late news of a write: one that was unknown, pending or awaiting approval, or that has come back."""

    type: Literal["resolved"] = "resolved"
    write: Write


class ApprovalEvent(BaseEvent, frozen=True):
    """A write has begun to await approval, or its request has moved on. `resolved` has its outcome."""

    type: Literal["approval"] = "approval"
    approval: ApprovalRequest
    change: str | None = None
    """`requested`, `approved` by one person, `edited`, `escalated`, or the state in which it has ended."""


class TurnEvent(BaseEvent, frozen=True):
    """`turn.text` replaces the last step's streamed text: Surecall may have added to it."""

    type: Literal["turn"] = "turn"
    turn: Turn


Event = Annotated[
    MessageEvent
    | TextEvent
    | DiscardEvent
    | CallEvent
    | ResultEvent
    | TransferEvent
    | ConfirmationEvent
    | ClosedEvent
    | ResolvedEvent
    | ApprovalEvent
    | TurnEvent,
    Field(discriminator="type"),
]
