"""An idle worker's memory while pending writes wait, each in a running workflow."""

import asyncio
import statistics
import sys
import time
from contextlib import closing
from datetime import timedelta

import sqlalchemy as sa

from benchmarks import shop
from benchmarks.contenders import Contender
from benchmarks.driver import WrongWork
from benchmarks.policies import seeding
from benchmarks.report import figure, table, verdict
from benchmarks.stage import Stage, Venue, staged
from benchmarks.workers.with_policies import SLOW
from surecall.rules import idempotency
from surecall.store.database import Database, Tx
from surecall.store.sealed import WriteRequest
from surecall.store.tables import ledger
from surecall.workflows.payloads import WRITE_WORKFLOW

_BATCH, _IDLE_SECONDS, _PATIENCE_SECONDS, _MOST = 100, 10, 300, 1.05
_AGE, _POLL = timedelta(days=1), timedelta(hours=1)
# A workflow that has looked at its write sets `wake_at` at least a minute ahead.
_UNSEEN = timedelta(seconds=30)


async def memory(venue: Venue, surecall: Contender, counts: list[int]) -> str:
    async with staged(venue, surecall, shop.USUAL_TOOLS) as stage:
        key, made = await seeding.original(stage, SLOW, "pending"), 1
        readings, began = {}, time.monotonic()
        with closing(Database(stage.database_url)) as database:
            for wanted in (1, *counts):
                for start in range(made, wanted, _BATCH):
                    await database.write(_copy, key, range(start, min(start + _BATCH, wanted)))
                    await _until_seen(database, _BATCH)
                await _until_seen(database, 0)
                readings[made := wanted] = await _when_idle(stage, wanted)
                print(f"{wanted:,} are pending after {time.monotonic() - began:.0f} s.", file=sys.stderr)
    growth = readings[counts[-1]][0] / readings[counts[0]][0]
    lines = [[f"{number:,}", figure(mb), figure(cpu), ""] for number, (mb, cpu) in readings.items()]
    lines.append(
        [f"{counts[-1]:,} against {counts[0]:,}", f"{growth - 1:+.1%}", "", verdict(growth <= _MOST)]
    )
    return table(["Pending writes", "Idle worker, MB", "Its CPU, % of a core", "Within 5%"], lines)


def _copy(tx: Tx, key: str, numbers: range) -> None:
    """Due to be woken, so that the worker starts their workflows. At their age, polls are an hour apart."""
    row, now = dict(tx.execute(ledger.select().where(ledger.c.key == key)).mappings().one()), tx.now()
    request, rows = tx.open_as(WriteRequest, row["request"]), []
    assert request.accepted
    for number in numbers:
        name = idempotency.fingerprint(number)
        proposal = request.proposal.model_copy(update={"intent": name, "resource": name})
        accepted = request.accepted.model_copy(update={"reference": name, "since": now - _AGE})
        own = dict.fromkeys(("intent", "blocks", "resource_lock", "reference"), name) | {
            "key": proposal.key,
            "request": tx.seal(request.model_copy(update={"proposal": proposal, "accepted": accepted})),
            "lease_until": now + _POLL * (number * 0.618 % 1),
            "wake_at": now,
        }
        rows.append(row | own)
    tx.insert(ledger, rows)


async def _until_seen(database: Database, most: int) -> None:
    def unseen(tx: Tx) -> int:
        return int(
            tx.execute(sa.select(sa.func.count()).where(ledger.c.wake_at < tx.now() + _UNSEEN)).scalar()
        )

    async with asyncio.timeout(_PATIENCE_SECONDS):
        while await database.read(unseen) > most:  # noqa: ASYNC110  # another process
            await asyncio.sleep(0.2)


async def _when_idle(stage: Stage, wanted: int) -> tuple[float, float]:
    """Resident megabytes, and the percentage of a core."""
    await asyncio.sleep(_IDLE_SECONDS / 2)
    began, before = time.monotonic(), stage.cpu_seconds()["worker"]
    with stage.watching_memory() as samples:
        await asyncio.sleep(_IDLE_SECONDS)
    busy = (stage.cpu_seconds()["worker"] - before) / (time.monotonic() - began)
    running = f"WorkflowType = '{WRITE_WORKFLOW}' AND ExecutionStatus = 'Running'"
    if (found := (await stage.temporal.count_workflows(running)).count) != wanted:
        raise WrongWork(f"{wanted} writes are pending, and {found} of their workflows are running")
    return statistics.median(samples) / 1e6, busy * 100
