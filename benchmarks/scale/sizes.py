"""The cost of a turn at the usual size and at ten times that."""

import statistics
import sys
from contextlib import closing
from datetime import UTC, datetime
from typing import NamedTuple

from benchmarks import driver, scripts, shop
from benchmarks.contenders import Contender
from benchmarks.report import figure, table
from benchmarks.stage import Stage, Venue, staged
from benchmarks.workloads import WORKLOADS, warm_up
from surecall.store import tables
from surecall.store.database import Database

ORDERS_IN_A_MEGABYTE = 1_150
_AUDIT_BATCH = 10_000
_AUDIT_ROWS_A_CONVERSATION = 50


class Case(NamedTuple):
    label: str
    kind: str = "lookup"
    size: int = 0
    tools: int = shop.USUAL_TOOLS
    audit_rows: int = 0


class Cost(NamedTuple):
    turn_ms: float
    cpu_ms: float
    memory_mb: float


async def ten_times(venue: Venue, surecall: Contender, audit_rows: int, repeats: int) -> str:
    pairs = [
        [Case(f"{count} tools", tools=count) for count in (12, 120)],
        [Case(f"{count} calls in a response", "calls", count) for count in (5, 50)],
        [Case(f"a {size} MB raw result", "export", size * ORDERS_IN_A_MEGABYTE) for size in (1, 10)],
        [Case(f"{count:,} audit rows", audit_rows=count) for count in (audit_rows // 10, audit_rows)],
    ]
    rows = []
    for usual, large in pairs:
        costs = [await _cost(venue, surecall, case, repeats) for case in (usual, large)]
        cells = [
            f"{figure(low)} → {figure(high)} ({high / low:.1f}×)" for low, high in zip(*costs, strict=True)
        ]
        rows.append([f"{usual.label} → {large.label}", *cells])
    return table(["Size", "Median turn, ms", "Worker and database CPU a turn, ms", "Worker peak, MB"], rows)


async def _cost(venue: Venue, surecall: Contender, case: Case, repeats: int) -> Cost:
    """Each turn is the first of its conversation, on a worker that has seen no other case."""
    conversations = [scripts.conversation(case.kind, f"c{place}", 1, case.size) for place in range(repeats)]
    async with staged(venue, surecall, case.tools) as stage:
        _fill_audit(stage, case.audit_rows)
        await warm_up(stage, WORKLOADS["1x10"])
        with stage.watching_memory() as memory:
            before = stage.cpu_seconds()
            played = await driver.play(stage, conversations, at_once=1)
            after = stage.cpu_seconds()
        driver.check_work(stage, conversations)
    cpu = sum(after[name] - before[name] for name in ("worker", "database"))
    turn = statistics.median(each.seconds for each in played)
    print(f"{case.label}: {turn * 1_000:.0f} ms a turn", file=sys.stderr)
    return Cost(turn * 1_000, cpu * 1_000 / repeats, max(memory) / 1e6)


def _fill_audit(stage: Stage, count: int) -> None:
    """Rows of other conversations of the same tenant."""
    row = {"at": datetime.now(UTC), "tenant": "shop", "event": "call", "outcome": "OK", "detail": "{}"}
    with closing(Database(stage.database_url)) as database:
        for start in range(0, count, _AUDIT_BATCH):
            numbers = range(start, min(start + _AUDIT_BATCH, count))
            workflows = (
                f"surecall/support/shop/old{number // _AUDIT_ROWS_A_CONVERSATION}" for number in numbers
            )
            with database.transaction() as tx:
                tx.insert(tables.journal, [row | {"workflow_id": workflow} for workflow in workflows])
