"""Time and memory of `surecall ledger compare` on a large statement: `python -m benchmarks.statement`."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import machine
from benchmarks.report import figure, table
from surecall.api.messages import Address, Principal
from surecall.rules.idempotency import idempotency_key
from surecall.rules.result import Result
from surecall.store import schema_version, tables
from surecall.store.database import Database, Tx
from surecall.store.sealed import Proposal, StoredPlan, WriteRequest, WriteResult
from surecall.testing import PostgresServer

START = datetime(2026, 1, 1, tzinfo=UTC)
# Of each hundred writes, one is not on the statement and one has another amount. One row has no write.
MISSING, DIFFERENT = 0, 1
_BATCH = 2_000
_OPTIONS = (
    "--tool prepare_refund --since 2026-01-01 --until 2027-01-01 --key-column Key --reference-column Payment"
    " --reference-field result.payment_id --amount-column Amount --amount-field plan.amount --json"
)
# A child's `ru_maxrss` starts from its parent's size, so the command reads its own peak from /proc.
_MEASURED = """
import atexit, pathlib, sys
from surecall.cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text(), file=sys.stderr))
main()
"""


def amount(number: int) -> str:
    return f"{number % 997 + 1}.{number % 100:02}"


def ledger_rows(tx: Tx, numbers: range) -> Iterator[dict[str, Any]]:
    address = Address(agent="support", tenant="shop", conversation_id="c")
    user = Principal(tenant="shop", user="u")
    for number in numbers:
        plan, receipt = {"order_id": f"ORD_{number}", "amount": amount(number)}, {"payment_id": f"p_{number}"}
        proposal = Proposal(
            address=address,
            principal=user,
            message_id="m",
            call_id="c",
            tool="prepare_refund",
            arguments=plan,
        )
        stored = StoredPlan(stored=plan, digest="0" * 64, shown=plan, summary="Refund?")
        at = START + timedelta(seconds=number)
        yield dict.fromkeys(("claimed_at", "updated_at", "lease_until"), at) | {
            "key": idempotency_key(str(number), 0),
            "intent": str(number),
            "generation": 0,
            "tenant": "shop",
            "agent": "support",
            "tool": "prepare_refund",
            "arguments_digest": "0" * 64,
            "state": "succeeded",
            "doubted": False,
            "fence": 1,
            "request": tx.seal(WriteRequest(proposal=proposal, origin="c", summary="Refund", plan=stored)),
            "result": tx.seal(WriteResult(result=Result(ok=True, data=receipt), raw=receipt, by="tool")),
        }


def fill(url: str, file: Path, count: int) -> None:
    """Half of the file's rows have no key, and their order is not the ledger's."""
    with closing(Database(url)) as database:
        schema_version.upgrade(database)
        for start in range(0, count, _BATCH):
            with database.transaction() as tx:
                tx.insert(tables.ledger, list(ledger_rows(tx, range(start, min(start + _BATCH, count)))))
        with database.connect() as tx:
            tx.connection.exec_driver_sql("ANALYZE")
    with file.open("w") as text:
        text.write("Date,Key,Payment,Amount\n")
        for place in range(count):
            number = place * 7_919 % count
            number += count * (number % 100 == MISSING)
            key = idempotency_key(str(number), 0) if number % 4 < 2 else ""
            text.write(f"2026-01-01,{key},p_{number},{amount(number + (number % 100 == DIFFERENT))}\n")


def compare(url: str, file: Path, count: int) -> list[str]:
    """Seconds, CPU seconds and peak MB."""
    command = [sys.executable, "-c", _MEASURED, "ledger", "compare", str(file), *_OPTIONS.split()]
    started, before = time.monotonic(), os.times()
    ran = subprocess.run(
        [*command, "--output", str(file.with_name("differences.csv"))],
        env=os.environ | {"SURECALL_DATABASE_URL": url},
        capture_output=True,
        text=True,
    )
    seconds, cpu = time.monotonic() - started, sum(os.times()[2:4]) - sum(before[2:4])
    expected = dict.fromkeys(("only_provider", "only_ledger", "amount_differs"), count // 100)
    if ran.returncode != 3 or json.loads(ran.stdout)["counts"] != expected:
        raise SystemExit(f"The comparison is wrong: {ran.stdout[:300]} {ran.stderr}")
    peak = int(ran.stderr.partition("VmHWM:")[2].split()[0]) * 1024
    return list(map(figure, (seconds, cpu, peak / 1e6)))


def main() -> None:
    parser = argparse.ArgumentParser(description=f"{__doc__} It needs Linux.")
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 1_000_000], help="whole hundreds")
    parser.add_argument("--postgresql", action="store_true", help="keep the ledger there, not in SQLite")
    options, rows = parser.parse_args(), []
    for count in options.rows:
        with TemporaryDirectory() as scratch, ExitStack() as stack:
            url, file = f"sqlite:///{scratch}/ledger.db", Path(scratch, "statement.csv")
            if options.postgresql:
                url = stack.enter_context(PostgresServer(Path(scratch))).create_database()
            fill(url, file, count)
            rows.append([f"{count:,}", *compare(url, file, count)])
    print(*(f"{name}: {value}" for name, value in machine.describe([]).items()), "", sep="\n")
    print(table(["Rows and writes", "Seconds", "CPU, s", "Peak memory, MB"], rows))


if __name__ == "__main__":
    main()
