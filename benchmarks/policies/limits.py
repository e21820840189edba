"""What two limits add to a confirmed write, in an empty ledger and in a large one."""

import random
import statistics
import time
from collections import defaultdict
from contextlib import closing
from datetime import timedelta
from itertools import product
from typing import NamedTuple

import sqlalchemy as sa

from benchmarks import driver, shop
from benchmarks.call_log import CallLog
from benchmarks.contenders import Contender, SurecallChat
from benchmarks.policies import seeding
from benchmarks.report import figure, table, verdict
from benchmarks.scripts import Turn
from benchmarks.stage import Stage, Venue, staged
from benchmarks.workers.with_policies import LIMITED, PLAIN, STATEMENTS, TENANT_LIMIT, WINDOW
from surecall.store.database import Database, Tx
from surecall.store.tables import limit_shares, limit_totals

_MOST = 1.1
_WARM_UP = 5


class Cost(NamedTuple):
    whole_ms: float
    confirm_ms: float
    cpu_ms: float
    statements: float


async def cost(venue: Venue, surecall: Contender, writes: int, rows: int) -> str:
    """The four cases take turns in shuffled order, so that whatever else the machine does falls on all."""
    async with (
        staged(venue, surecall, shop.USUAL_TOOLS) as empty,
        staged(venue, surecall, shop.USUAL_TOOLS) as large,
    ):
        key = await seeding.original(large, LIMITED, "succeeded")
        with closing(Database(large.database_url)) as database:
            seeding.copy(database, key, rows, WINDOW * 10)
            await database.write(_fill_window, rows // 10)
            seeding.analyze(database)
        cases, costs = list(product((empty, large), (PLAIN, LIMITED))), defaultdict(list)
        for number in range(-_WARM_UP, writes):
            for stage, agent in random.Random(number).sample(cases, len(cases)):
                costs[stage, agent].append(await _confirmed_write(stage, agent, number))
    plain, limited, large_plain, large_limited = (_typical(costs[it][_WARM_UP:]) for it in cases)
    figures = {
        "Empty ledger, no limit": plain,
        "Empty ledger, two limits": limited,
        f"{rows:,} rows, no limit": large_plain,
        f"{rows:,} rows and {rows // 10:,} shares, two limits": large_limited,
    }
    lines = [[label, *map(figure, it), ""] for label, it in figures.items()]
    for label, after, before in (
        ("Two limits against none, empty", limited, plain),
        ("Two limits against none, large", large_limited, large_plain),
        ("Large against empty, two limits", large_limited, limited),
    ):
        ratios = Cost(*(high / low for high, low in zip(after, before, strict=True)))
        is_met = max(ratios.whole_ms, ratios.cpu_ms) <= _MOST
        lines.append([label, *(f"{it - 1:+.1%}" for it in ratios), verdict(is_met)])
    measures = ["Whole write, ms", "Its confirmation, ms", "Worker and database CPU, ms", "Statements"]
    return table(["Case", *measures, "Write and CPU within 10%"], lines)


async def _confirmed_write(stage: Stage, agent: str, number: int) -> Cost:
    turn, statements = Turn("refund", f"{agent}{number}", 0), CallLog(stage.folder / STATEMENTS)
    chat = SurecallChat(stage.surecall, turn.conversation, agent)
    statements.take()
    before, sent = stage.cpu_seconds(), time.monotonic()
    await driver.open_card(chat, turn)
    shown = time.monotonic()
    driver.check_answer(turn, await chat.confirm())
    answered, after = time.monotonic(), stage.cpu_seconds()
    cpu = sum(after[name] - before[name] for name in ("worker", "database"))
    return Cost((answered - sent) * 1_000, (answered - shown) * 1_000, cpu * 1_000, len(statements.read()))


def _typical(costs: list[Cost]) -> Cost:
    """Medians, except of CPU time, which the system counts in ticks too coarse for one write."""
    medians = Cost(*map(statistics.median, zip(*costs, strict=True)))
    return medians._replace(cpu_ms=statistics.mean(it.cpu_ms for it in costs))


def _fill_window(tx: Tx, count: int) -> None:
    """Spread over the whole window, so that shares keep leaving it while writes are timed."""
    of_tenant, now = limit_totals.c.name == TENANT_LIMIT, tx.now()
    bucket, used = tx.execute(sa.select(limit_totals.c.bucket, limit_totals.c.used).where(of_tenant)).one()
    start, share = now - WINDOW + timedelta(seconds=1), {"bucket": bucket, "amount": tx.seal("1")}
    rows = [share | {"key": f"sc_{it:032}", "at": start + (now - start) * it / count} for it in range(count)]
    tx.insert(limit_shares, rows)
    total = tx.seal(str(int(tx.open(used)) + count))
    tx.execute(limit_totals.update().where(of_tenant).values(used=total, outdated_from=start))
