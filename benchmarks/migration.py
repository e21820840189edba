"""Time and memory of `surecall db upgrade` on a large database of 0.2.0: `python -m benchmarks.migration`."""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from alembic import command
from alembic.config import Config

from benchmarks import machine
from benchmarks.report import figure, table
from surecall.store import schema_version
from surecall.store.database import Database
from surecall.testing import PostgresServer

AUDIT_ROWS_A_CONVERSATION = 50
# The recordings of 0.2.0 have 30 to 44 rows of events for 50 of audit.
EVENT_ROWS_A_CONVERSATION = 36
SCHEMA_OF_0_2_0 = "0003"

_NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {count}) "
_WHEN = "'2026-01-01 00:00:00.000000'"
_SEALED = f"'{json.dumps({'text': 'x' * 300})}'"


def fill(url: str, conversations: int) -> None:
    """The tables of 0.2.0, with each conversation's rows spread among the others', and one notice each."""
    own = f"(i % {conversations})".replace("%", "%" if url.startswith("sqlite") else "%%")
    nth, workflow = f"(i / {conversations})", f"'surecall/support/shop/' || {own}"
    inserts = {
        "conversations": (
            1,
            f"'c' || i, {workflow}, 'support', 'shop', i, 'u' || i, {_WHEN}, {_WHEN}, false, NULL, 0",
        ),
        "audit (at, tenant, workflow_id, user_id, event, message_id, call_id, trace_id, detail)": (
            AUDIT_ROWS_A_CONVERSATION,
            f"{_WHEN}, 'shop', {workflow}, 'u' || {own}, 'call', 'm' || {nth}, i, i, {_SEALED}",
        ),
        "events": (
            EVENT_ROWS_A_CONVERSATION,
            f"'c' || {own}, {nth} + 1, {nth} + 1, 'm' || {nth}, {nth} + 1, NULL, 0, {_SEALED}",
        ),
        "notices": (1, f"'c' || i, 'n', {_WHEN}, true, {_SEALED}"),
    }
    with closing(Database(url)) as database, database.connect() as tx:
        config = Config(attributes={"connection": tx.connection})
        config.set_main_option("script_location", str(Path(schema_version.__file__).with_name("migrations")))
        command.upgrade(config, SCHEMA_OF_0_2_0)
        for target, (each, values) in inserts.items():
            numbers = _NUMBERS.format(count=conversations * each)
            tx.connection.exec_driver_sql(f"{numbers} INSERT INTO surecall_{target} SELECT {values} FROM n")
        if not tx.is_sqlite:
            tx.connection.exec_driver_sql("ANALYZE")


def upgrade(url: str, server: psutil.Process | None) -> list[str]:
    """Seconds, CPU seconds, and the peak MB of the command and of its PostgreSQL processes."""
    before, cpu, private = set(server.children() if server else ()), dict[int, float](), 0
    started = time.monotonic()
    run = subprocess.Popen(
        [sys.executable, "-m", "surecall.cli", "db", "upgrade"],
        env=os.environ | {"SURECALL_DATABASE_URL": url},
        stdout=subprocess.DEVNULL,
    )
    client, peak = psutil.Process(run.pid), 0
    while run.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, client.memory_info().rss)
            backends = set(server.children()) - before if server else set()
            cpu |= {it.pid: sum(it.cpu_times()[:2]) for it in (client, *backends)}
            # Without the shared buffers, whose size is a setting.
            private = max(
                private, sum(it.rss - it.shared for it in map(psutil.Process.memory_info, backends))
            )
        time.sleep(0.05)
    if run.returncode:
        raise SystemExit("The upgrade failed.")
    seconds = time.monotonic() - started
    return [*map(figure, (seconds, sum(cpu.values()), peak / 1e6)), figure(private / 1e6) if server else "-"]


def check(url: str, conversations: int) -> None:
    counts = "SELECT (SELECT count(*) FROM surecall_journal), (SELECT sum(last_event) FROM surecall_streams)"
    with closing(Database(url)) as database, database.connect() as tx:
        found = tuple(tx.connection.exec_driver_sql(counts).one())
    entries = AUDIT_ROWS_A_CONVERSATION + EVENT_ROWS_A_CONVERSATION + 1
    if found != (conversations * entries, conversations * EVENT_ROWS_A_CONVERSATION):
        raise SystemExit(f"The upgrade has lost rows: {found}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audit-rows", type=int, default=1_000_000, help="a tenth of it is measured too")
    largest, rows = parser.parse_args().audit_rows, []
    for kind in ("SQLite", "PostgreSQL"):
        for count in (largest // 10, largest):
            conversations = count // AUDIT_ROWS_A_CONVERSATION
            with TemporaryDirectory() as scratch, ExitStack() as stack:
                url, server = f"sqlite:///{scratch}/old.db", None
                if kind == "PostgreSQL":
                    postgres = stack.enter_context(PostgresServer(Path(scratch)))
                    url, server = postgres.create_database(), psutil.Process(postgres.pid)
                fill(url, conversations)
                events = conversations * EVENT_ROWS_A_CONVERSATION
                rows.append([kind, f"{count:,}", f"{events:,}", *upgrade(url, server)])
                check(url, conversations)
    print(*(f"{name}: {value}" for name, value in machine.describe([]).items()), "", sep="\n")
    columns = ["Database", "Audit rows", "Event rows", "Seconds", "CPU, s", "Command, MB", "PostgreSQL, MB"]
    print(table(columns, rows))


if __name__ == "__main__":
    main()
