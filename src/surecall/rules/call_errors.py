"""The ways in which a call falls short of a result."""

from dataclasses import dataclass, field

from surecall.api.messages import CardState
from surecall.base import JsonObject
from surecall.rules.result import Result


@dataclass(eq=False)
class Refused(Exception):
    """Surecall will not run the call. An action's card is closed as `card_state`."""

    result: Result
    card_state: CardState = CardState.BLOCKED
    detail: JsonObject = field(default_factory=dict)


@dataclass(eq=False)
class ToolFault(Exception):
    """The application's code raised or timed out, in a place where that changes nothing."""

    stack: str
    timed_out: bool = False
