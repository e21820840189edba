"""What `on_settled` is told about a write."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a write ended, where that became known late."""

    state: Literal["succeeded", "failed", "undone", "reversed"]
    result: Any = None
    """Of the tool's result type. None unless it succeeded, and where an operator gave no receipt."""
    reason: str | None = None
    """The operator's reason, or the provider's."""
    by: str = ""
    """The operator's name, or "tool", "reconciler" or "provider"."""
