"""Which calls of one model response wait for which."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import combinations

from pydantic import Field
from pydantic_core import to_json

from surecall.base_models import Json, Record
from surecall.rules.result import Effect

_SHOWN_CHARACTERS = 240


class Delegated(Record):
    agent: str
    number: int


class PlannedCall(Record):
    tool: str
    call_id: str
    arguments: str
    """Scrubbed and clipped, for people to read. The real arguments stay in SQL."""
    effect: Effect = "read"
    outcome: str | None = None
    """Set where the call is refused already and nothing is to run."""
    twin_of: int | None = None
    key: str | None = None
    timeout: float | None = None
    waits_for: tuple[int, ...] = Field((), exclude_if=lambda positions: not positions)
    needs: tuple[int, ...] = Field((), exclude_if=lambda positions: not positions)
    group: int | None = None
    delegated: Delegated | None = None
    """Set where another agent answers the call."""


@dataclass(frozen=True)
class Proposed:
    tool: str
    effect: Effect
    after: tuple[str, ...] = ()
    parallel: bool = False
    locks: Collection[str] = ()
    key: str | None = None


@dataclass(frozen=True)
class Slot:
    waits_for: frozenset[int]
    """Calls that must be over, however they ended."""
    needs: frozenset[int]
    """Those of them that must have succeeded."""
    group: int | None
    """Writes that run together, and are undone together, share the position of the first."""


def schedule(calls: Sequence[Proposed]) -> list[Slot]:
    """One slot for each call.

    Reads run together, as do the prepare steps of actions and neighbouring writes that opt in. Everything
    else keeps the model's order, once `after` has moved prerequisites ahead of their dependants.
    """
    needs = [
        frozenset(other for other, earlier in enumerate(calls) if earlier.tool in call.after)
        for call in calls
    ]
    slots: dict[int, Slot] = {}
    group: list[int] = []
    for position in _in_order(calls, needs):
        call = calls[position]
        if not _joins(call, [calls[member] for member in group]) or needs[position].intersection(group):
            group = []
        waits_for = {other for other in slots if other not in group and _ordered(calls[other], call)}
        if call.parallel:
            group.append(position)
        slots[position] = Slot(needs[position] | waits_for, needs[position], group[0] if group else None)
    return [slots[position] for position in range(len(calls))]


def _ordered(earlier: Proposed, later: Proposed) -> bool:
    if later.effect == "action":
        # All cards of a response appear together, unless a write stands between them.
        return earlier.effect == "write"
    return later.effect == "write" or earlier.effect != "read"


def _joins(call: Proposed, group: Sequence[Proposed]) -> bool:
    return call.parallel and all(
        set(call.locks).isdisjoint(member.locks) and call.key != member.key for member in group
    )


def _in_order(calls: Sequence[Proposed], needs: Sequence[frozenset[int]]) -> Sequence[int]:
    """Where they conflict, `after` comes first, then the order of writes, then a read's sight of a write."""
    positions = range(len(calls))
    if all(other < position for position in positions for other in needs[position]):
        return positions
    before: list[set[int]] = [set() for _ in positions]
    declared = [(other, position) for position in positions for other in sorted(needs[position])]
    implied = [(first, then) for first, then in combinations(positions, 2) if calls[first].effect != "read"]
    for first, then in (*declared, *sorted(implied, key=lambda pair: calls[pair[1]].effect == "read")):
        if then not in before[first] and first not in before[then]:
            for position in positions:
                if position == then or then in before[position]:
                    before[position] |= before[first] | {first}
    order: dict[int, None] = {}
    while len(order) < len(calls):
        order[next(at for at in positions if at not in order and before[at] <= order.keys())] = None
    return list(order)


def critical_path(waits_for: Sequence[Sequence[int]], seconds: Sequence[float]) -> float:
    """The working time of a round, in which calls that ran together count once."""
    finished: dict[int, float] = {}
    for position in TopologicalSorter(dict(enumerate(waits_for))).static_order():
        finished[position] = seconds[position] + max(
            (finished[other] for other in waits_for[position]), default=0
        )
    return max(finished.values(), default=0)


def clipped_arguments(scrubbed: Json) -> str:
    text = to_json(scrubbed).decode()
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
