"""The ways in which a call falls short of a result."""

from dataclasses import dataclass, field

from surecall.core.confirmation import CardState
from surecall.core.model import JsonObject
from surecall.core.results import Result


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
