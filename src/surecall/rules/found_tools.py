"""The tools on demand that a conversation's searches have found."""

from collections.abc import Iterable, Sequence

MAX_FOUND = 40
"""So that a request does not grow with the conversation."""


def after_searches(before: Sequence[str], matches: Iterable[str]) -> tuple[str, ...]:
    """Each keeps its place, and so the request its prefix. Past the limit, the oldest finds go."""
    matches = list(dict.fromkeys(matches))[:MAX_FOUND]
    found = list(dict.fromkeys([*before, *matches]))
    dropped = [name for name in before if name not in matches][: max(len(found) - MAX_FOUND, 0)]
    return tuple(name for name in found if name not in dropped)
