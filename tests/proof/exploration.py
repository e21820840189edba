"""Every interleaving of a small world, breadth first, so that a failure comes with a shortest trace."""

from collections import deque
from dataclasses import dataclass, replace

from surecall.rules import quorum
from tests.proof.small_world import AMOUNT, MANAGERS, REQUESTER, Broken, Moves, Scenario, World

_FINANCE = (quorum.Stage(role="finance"),)
SCENARIOS = [
    Scenario("a write that cannot be repeated"),
    Scenario("a write that is safe to retry", retry_safe=True),
    Scenario("a pending write", keys=1, retry_safe=True, settles_later=True),
    Scenario("a pending write, with the provider's times", attempts=1, settles_later=True, has_times=True),
    Scenario("a card and two managers", keys=1, stages=(quorum.REQUESTER, MANAGERS)),
    Scenario("two writes and a limit", invoices=2, attempts=1, maximum=2 * AMOUNT - 1),
    Scenario(
        "two writes and a limit that finance can waive",
        invoices=2,
        attempts=1,
        maximum=AMOUNT,
        otherwise=_FINANCE,
    ),
]
LARGER = [replace(it, attempts=it.attempts + (it.keys == 1 or not it.settles_later)) for it in SCENARIOS]
"""With one more attempt, except where that would take gigabytes."""

_STANDS = ("accepted", "settled")
_NO_EFFECT = ("failed", "not_applied", "simulated", "awaiting_approval", "reversed")


@dataclass(frozen=True)
class Explored:
    scenario: Scenario
    worlds: int
    moves: int
    states: frozenset
    """Those of the ledger that were reached."""
    broken: Broken | None = None
    trace: tuple = ()

    def __str__(self):
        scenario = self.scenario
        head = f"{scenario.name} (keys: {scenario.keys}, attempts: {scenario.attempts})"
        if self.broken is None:
            return f"{head}: {self.worlds:,} worlds, {self.moves:,} moves, no violation"
        steps = (
            f"{at:3}. key {key}: {' '.join(map(str, what))}" for at, (key, *what) in enumerate(self.trace, 1)
        )
        return "\n".join([f"{head}: {self.broken.kind}: {self.broken.what}", *steps])


def explore(scenario):
    moves_of, came_from, queue, moves, checked = Moves(scenario), {World(): None}, deque([World()]), 0, set()
    while queue:
        for what, following in moves_of(world := queue.popleft()):
            moves += 1
            if following in came_from:
                continue
            came_from[following] = world, what
            if (
                broken := following
                if isinstance(following, Broken)
                else _check(scenario, following.rows, checked)
            ):
                return Explored(
                    scenario, len(came_from), moves, frozenset(), broken, _trace(came_from, following)
                )
            queue.append(following)
    return Explored(scenario, len(came_from), moves, frozenset(row.state for rows in checked for row in rows))


def _trace(came_from, world):
    steps = []
    while came_from[world]:
        world, what = came_from[world]
        steps.append(what)
    return tuple(reversed(steps))


def _check(scenario, rows, checked):
    """By the provider's record and by who really approved. None of the product's tables has a say here."""
    if rows in checked:
        return None
    checked.add(rows)
    standing = [row for row in rows if row.payment in _STANDS]
    if len({row.invoice for row in standing}) < len(standing):
        return Broken("second effect", "an invoice is paid twice")
    if any(scenario.stages and not _is_approved(row) for row in standing):
        return Broken("approval", "a payment lacks an approval")
    if sum(row.amount for row in standing if "flo" not in row.approvers) > scenario.maximum:
        return Broken("limit", "the payments that nobody waived come to more than the limit")
    for row in filter(_is_false, rows):
        return Broken("false state", f"the ledger says {row.state}, and the provider says {row.payment}")
    return None


def _is_approved(row):
    by_staff = {"bob", "cy"} <= row.approvers or (row.was_escalated and "di" in row.approvers)
    return by_staff and REQUESTER in row.approvers


def _is_false(row):
    if row.state == "succeeded":
        return row.payment not in ("settled", "returned") or row.was_told_of_return
    return row.state in _NO_EFFECT and row.payment in _STANDS
