"""What `Chat.stream`, `Chat.stream_decision` and `Chat.events` yield."""

from surecall.api.events import (
    CallEvent,
    ClosedEvent,
    ConfirmationEvent,
    DiscardEvent,
    Event,
    MessageEvent,
    ResolvedEvent,
    ResultEvent,
    TextEvent,
    TurnEvent,
)

__all__ = [
    "CallEvent",
    "ClosedEvent",
    "ConfirmationEvent",
    "DiscardEvent",
    "Event",
    "MessageEvent",
    "ResolvedEvent",
    "ResultEvent",
    "TextEvent",
    "TurnEvent",
]
