"""The ways in which a call falls short of a result."""

from dataclasses import dataclass, field
from typing import TypedDict

from surecall.api.messages import CardState
from surecall.base_models import Json
from surecall.rules.result import Result


class Grounds(TypedDict, total=False):
    """Why a call was refused, for staff. Each write is named by its key."""

    cause: str
    blocked_by: str
    done_by: str
    conflicts_with: str
    plan_now: Json
    limit: str


@dataclass(eq=False)
class Refused(Exception):
    """Surecall will not run the call. An action's card is closed as `card_state`."""

    result: Result
    card_state: CardState = CardState.BLOCKED
    grounds: Grounds = field(default_factory=lambda: Grounds())


@dataclass(eq=False)
class AlreadyRequested(Exception):
    """The write with this key is the same, and awaits approval. It answers for the call."""

    key: str


class NeedsCard(Exception):
    """An action that was to run without a card needs one after all."""


@dataclass(eq=False)
class ToolFault(Exception):
    """The application's code raised or timed out, in a place where that changes nothing."""

    stack: str
    timed_out: bool = False


@dataclass(frozen=True)
class Proven:
    """From a reconciler: the write has landed, even if its result is None or empty."""

    result: object


def is_timeout(error: BaseException | None) -> bool:
    """HTTP and database clients have timeouts of their own, and raise their own errors from the socket's."""
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, TimeoutError):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False
