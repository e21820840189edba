"""What `Chat.stream`, `Chat.stream_decision` and `Chat.events` yield."""

from surecall.api.events import (
    ApprovalEvent,
    CallEvent,
    ClosedEvent,
    ConfirmationEvent,
    DiscardEvent,
    Event,
    MessageEvent,
    ResolvedEvent,
    ResultEvent,
    TextEvent,
    TransferEvent,
    TurnEvent,
)

__all__ = [
    "ApprovalEvent",
    "CallEvent",
    "ClosedEvent",
    "ConfirmationEvent",
    "DiscardEvent",
    "Event",
    "MessageEvent",
    "ResolvedEvent",
    "ResultEvent",
    "TextEvent",
    "TransferEvent",
    "TurnEvent",
]
