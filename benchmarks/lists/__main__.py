"""Times each request through the HTTP API's routes, and checks its query plans."""

import argparse
import asyncio
import hashlib
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx2
import sqlalchemy as sa
from fastapi import Request
from pydantic import BaseModel

from benchmarks import lists, machine
from benchmarks.lists.filling import BUSY_USER, COMMON_VALUE, PERIOD, ROLE, SMALL_TENANT, START, TENANT, fill
from benchmarks.report import figure, table, verdict
from surecall import Agent, Limit, Principal, Role, User, anyone
from surecall.keyring import Keyring
from surecall.server import create_app
from surecall.store import keyset, tables
from surecall.store.database import Database
from surecall.testing import PostgresServer, TemporalServer, call
from surecall.testing.harness import Harness, harness

TARGET_MS = 200
REPEATS = 7
INDEXED_AGAIN = (1_001, 3_000)
LIMIT = "refunds"
PAGE = 30
"""As the console asks."""


class Plan(BaseModel):
    order_id: str
    amount: int


class Refund:
    """Refund an order."""

    async def prepare(self, order_id: str, amount: int) -> Plan:
        return Plan(order_id=order_id, amount=amount)

    async def commit(self, plan: Plan) -> dict[str, str]:
        return {"payment_id": "pi_3Nq8"}


class Case(NamedTuple):
    name: str
    route: str
    query: dict[str, Any]
    tenant: str = TENANT
    finds: bool = True


def cases() -> Iterator[Case]:
    middle = START + PERIOD / 2
    week = {"since": middle.isoformat(), "until": (middle + timedelta(days=7)).isoformat()}
    for name, text in {
        "an order number": "ord_125",
        "a payment ID": "PI_3NQ8",
        "a ledger key": f"SC_{hashlib.md5(b'4').hexdigest()}",
        "a trace ID": hashlib.md5(b"t4").hexdigest(),
        "a user with 1% of the writes": BUSY_USER,
        "a value in 10% of the writes": COMMON_VALUE,
    }.items():
        yield Case(f"Search: {name}", "search", {"text": text})
    yield Case("Search: no match", "search", {"text": "ORD_0"}, finds=False)
    yield Case("Search: a common value, small tenant", "search", {"text": COMMON_VALUE}, SMALL_TENANT)
    filters: dict[str, dict[str, Any]] = {
        "all": {},
        "a page from the middle": {"cursor": keyset.cursor_of(middle, "sc_0")},
        **{it: {"state": it} for it in ("succeeded", "failed", "pending", "awaiting_approval", "reversed")},
        "incidents": {"incidents": True},
        "a common tool": {"tool": "add_note"},
        "a rare, old tool": {"tool": "legacy"},
        "one week": week,
        "state, tool and week": {"state": "failed", "tool": "prepare_refund"} | week,
    }
    for name, query in filters.items():
        yield Case(f"Ledger: {name}", "ledger", query | {"limit": PAGE})
    for state, tool in [("failed", "add_note"), ("succeeded", "trial")]:
        query = {"state": state, "tool": tool, "limit": PAGE}
        yield Case(f"Ledger: a tool that never {state}", "ledger", query, finds=False)
    yield Case("Ledger: small tenant", "ledger", {"limit": PAGE}, SMALL_TENANT)
    yield Case("Ledger: its tools", "ledger/tools", {})
    yield Case("Unknown writes and incidents", "writes", {"limit": PAGE})
    yield Case("Conversations", "conversations", {"limit": PAGE})
    yield Case("Conversations of one user", "conversations", {"user": BUSY_USER, "limit": PAGE})
    yield Case("Handoffs", "handoffs", {"limit": PAGE})
    yield Case("Approvals", "../approvals", {"limit": PAGE})
    yield Case("Limits: their names", "limits/names", {})
    yield Case("Limits: the totals of one", "limits", {"name": LIMIT, "limit": PAGE})


async def refund_once(surecall: Harness) -> None:
    agent = Agent("support", instructions="Refund orders.", authorize=anyone)
    agent.action(
        Refund,
        name="refund",
        resource="order:{order_id}",
        summary="Refund {amount} for {order_id}?",
        approvals=[User(), Role(ROLE)],
        limits=Limit(1_000, of="amount", within=timedelta(days=1), name=LIMIT),
    )
    surecall.gemini.script(call("prepare_refund", order_id="ORD_125", amount=15), "I have asked.")
    async with surecall.worker(agent):
        chat = surecall.chat("support", principal=Principal(tenant=TENANT, user="u1"))
        await chat.confirm((await chat.send("Please refund ORD_125.")).confirmations[0].id)
        approvals, manager = surecall.client.approvals, Principal(tenant=TENANT, user="m1", roles=(ROLE,))
        [request] = (await approvals.list(principal=manager)).items
        await approvals.decide(request.id, principal=manager, approve=True)
    await surecall.client.records.index()


@contextmanager
def queries() -> Iterator[list[tuple[str, Any]]]:
    sent: list[tuple[str, Any]] = []

    def note(_connection: object, _cursor: object, statement: str, values: Any, *_: object) -> None:
        sent.append((statement, values))

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        yield sent
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)


def rows_read(plan: dict[str, Any]) -> int:
    """By the plan's scans, with those that a filter has dropped."""
    own = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
    return round(own if "Relation Name" in plan else 0) + sum(map(rows_read, plan.get("Plans", ())))


async def measure(http: httpx2.AsyncClient, database: Database, case: Case) -> tuple[list[float], float, int]:
    """Each request's milliseconds, and for one request this process's CPU and the rows read."""
    times, cpu = [], time.process_time()
    for _ in range(REPEATS):
        with queries() as sent:
            began = time.perf_counter()
            response = await http.get(case.route, params=case.query, headers={"Tenant": case.tenant})
            times.append((time.perf_counter() - began) * 1_000)
        found = response.raise_for_status().json()
        items = found if isinstance(found, list) else found.get("items", found.get("writes"))
        if bool(items) != case.finds:
            raise SystemExit(f"The answer to {case.name!r} is wrong: {response.text[:300]}")
    cpu = (time.process_time() - cpu) * 1_000 / REPEATS
    with database.connect() as tx:
        explain = tx.connection.exec_driver_sql
        plans = [
            explain(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}", values).scalar_one() for sql, values in sent
        ]
    return times, cpu, sum(rows_read(plan[0]["Plan"]) for plan in plans)


async def indexing(surecall: Harness) -> str:
    """Of entries of writes, which cost the most."""
    with surecall.database.connect() as tx:
        tx.execute(tables.search_terms.delete().where(tables.search_terms.c.entry.between(*INDEXED_AGAIN)))
        tx.insert(tables.search_backlog, [dict(zip(("first", "last"), INDEXED_AGAIN, strict=True))])
    began, cpu = time.perf_counter(), time.process_time()
    entries = await surecall.client.records.index()
    each = [
        figure(seconds * 1_000 / entries)
        for seconds in (time.perf_counter() - began, time.process_time() - cpu)
    ]
    return "Indexing a journal entry takes {} ms, of which {} ms are this process's CPU.".format(*each)


async def operator(request: Request) -> Principal:
    return Principal(tenant=request.headers["Tenant"], user="ops1", roles=("operator", ROLE))


async def run(temporal: str, url: str, writes: int) -> bool:
    async with harness(
        temporal, url, encryption_keys=Keyring.generate(), http_requests_per_minute=10**6
    ) as surecall:
        await refund_once(surecall)
        began = time.monotonic()
        await asyncio.to_thread(fill, surecall.database, writes)
        print(f"{writes:,} writes, filled in {time.monotonic() - began:.0f} s\n", flush=True)
        app = create_app("support", principal=operator, client=surecall.client)
        transport, rows, slowest = httpx2.ASGITransport(app), [], 0.0
        async with httpx2.AsyncClient(transport=transport, base_url="http://api/v1/operator/") as http:
            await http.get("writes", headers={"Tenant": TENANT})  # The first request builds the routes.
            for case in cases():
                times, cpu, read = await measure(http, surecall.database, case)
                slowest = max(slowest, median := statistics.median(times))
                rows.append([case.name, figure(median), figure(max(times)), figure(cpu), f"{read:,}"])
        print(await indexing(surecall), end="\n\n")
    print(table(["Request", "Median, ms", "Slowest, ms", "Python's CPU, ms", "Rows read"], rows))
    print(f"\nEvery median under {TARGET_MS} ms: {verdict(slowest < TARGET_MS)}")
    return slowest < TARGET_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=lists.__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="writes in the ledger, at least 10,000")
    writes = parser.parse_args().rows
    if writes < 10_000:
        parser.error("some filters match nothing in fewer than 10,000 rows")
    print(*(f"{name}: {value}" for name, value in machine.describe([]).items()), "", sep="\n")
    with (
        TemporaryDirectory() as scratch,
        PostgresServer(Path(scratch)) as postgres,
        TemporalServer() as temporal,
    ):
        is_met = asyncio.run(run(temporal.address, postgres.create_database(), writes))
    raise SystemExit(not is_met)


if __name__ == "__main__":
    main()
