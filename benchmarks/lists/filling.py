"""A large PostgreSQL database, made by copying the rows of one real refund with SQL."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from surecall.store import search_index, tables
from surecall.store.database import Database

TENANT, SMALL_TENANT = "acme", "corner-shop"
COMMON_VALUE, BUSY_USER = "EUR", "busy-user"
ROLE = "manager"
START, PERIOD = datetime(2025, 1, 1, tzinfo=UTC), timedelta(days=365)
WRITES_IN_A_CONVERSATION = 5

_OF_CONVERSATIONS = (tables.conversations, tables.steps, tables.limit_totals)
_OF_WRITES = (tables.ledger, tables.journal, tables.search_terms)
_TABLES = (*_OF_CONVERSATIONS, *_OF_WRITES)
# `n` numbers a write, and `c` its conversation.
_AT = "(:start + n * :interval)"
_CONVERSATION = "md5('c' || c)"
_TENANT = f"CASE WHEN c % 1000 = 1 THEN '{SMALL_TENANT}' WHEN c % 10 = 2 THEN 'globex' ELSE '{TENANT}' END"
_WORKFLOW = f"'surecall/support/' || {_TENANT} || '/web-' || c"
_USER = f"CASE WHEN c % 100 = 0 THEN '{BUSY_USER}' ELSE 'user-' || c / 3 END"
_KEY = "'sc_' || md5(n::text)"
# The tool `legacy` is as old as the ledger, and `trial` has only ever run under a shadow.
_TOOL = """CASE WHEN n <= 100 THEN 'legacy' WHEN n % 50 = 7 THEN 'trial' WHEN n % 4 = 0 THEN 'add_note'
    ELSE 'prepare_refund' END"""
_STATE = """CASE WHEN n % 50 = 7 THEN 'simulated' WHEN n % 20 = 1 THEN 'failed'
    WHEN n % 100 = 3 THEN 'pending' WHEN n % 500 = 35 THEN 'awaiting_approval'
    WHEN n % 2000 = 19 THEN 'unknown' WHEN n % 5000 = 23 THEN 'reversed' ELSE 'succeeded' END"""
_COLUMNS: dict[sa.Table, Mapping[str, str]] = {
    tables.conversations: {
        "id": _CONVERSATION,
        "workflow_id": _WORKFLOW,
        "tenant": _TENANT,
        "conversation_id": "'web-' || c",
        "user_id": _USER,
        "handed_off": "c % 100 = 5",
        "staff_replied": "c % 200 = 5",
        **dict.fromkeys(("created_at", "active_at", "waiting_since"), _AT),
    },
    tables.steps: {"conversation": _CONVERSATION, "at": _AT, "contents": "'[]'"},
    tables.limit_totals: {"bucket": "md5('b' || c)", "tenant": _TENANT, "last_key": _KEY},
    tables.ledger: {
        "key": _KEY,
        "intent": "md5(n::text)",
        "tenant": _TENANT,
        "tool": _TOOL,
        "state": _STATE,
        "blocks": f"CASE WHEN {_STATE} IN ('pending', 'awaiting_approval', 'unknown') THEN n::text END",
        "waits_for": f"CASE WHEN {_STATE} = 'awaiting_approval' THEN '{ROLE}' END",
        "requester": f"CASE WHEN {_STATE} = 'awaiting_approval' THEN md5({_USER}) END",
        "incidents": "CASE WHEN n % 5000 = 29 THEN 'compensation_failed' END",
        "conversation": _CONVERSATION,
        "resource_lock": "n::text",
        **dict.fromkeys(("claimed_at", "updated_at", "lease_until"), _AT),
    },
    tables.journal: {
        "id": ":last_entry + n",
        "at": _AT,
        "tenant": _TENANT,
        "workflow_id": _WORKFLOW,
        "user_id": _USER,
        "ledger_key": _KEY,
        "trace_id": "md5('t' || n)",
        "call_id": "'call-' || n",
        "conversation": _CONVERSATION,
    },
}
_FIRST = {tables.steps: "round = 0", tables.journal: "event = 'write'"}
# Two terms are a write's own, one is its user's, and one is in every tenth write and its turn.
_TERMS = f"""INSERT INTO surecall_search_terms (term, of_write, tenant, entry, source, conversation)
    SELECT CASE WHEN k = 3 AND c % 100 = 0 THEN :busy WHEN k = 3 THEN hashint8extended(c / 3, k)
        WHEN k IN (1, 2) AND n % 10 = 0 THEN :common
        ELSE hashint8extended(n, k) END,
    k <> 1, {_TENANT}, :last_entry + n, CASE WHEN k = 3 THEN 2 ELSE 5 END, {_CONVERSATION}
    FROM {{numbers}}, generate_series(0, 3) k"""
_INDEXES = """SELECT 'DROP INDEX ' || indexrelid::regclass, pg_get_indexdef(indexrelid) FROM pg_index
    WHERE indrelid = ANY(CAST(:names AS regclass[]))
    AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)"""
_KEYS = """SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
    format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE conrelid = ANY(CAST(:names AS regclass[])) AND contype IN ('p', 'u')"""


def fill(database: Database, writes: int) -> None:
    """The database holds one conversation with one write, and its search index is complete."""
    with database.connect() as tx:
        last_entry = tx.execute(sa.select(sa.func.max(tables.journal.c.id))).scalar()
        common, busy = (search_index.digests(tx, it)[-1] for it in (COMMON_VALUE, BUSY_USER))
        # Building an index afterwards is several times quicker than adding each row to it.
        rebuilt = tx.execute(sa.text(_INDEXES), {"names": [it.name for it in _TABLES]}).all()
        rebuilt += tx.execute(sa.text(_KEYS), {"names": [it.name for it in _OF_WRITES]}).all()
        for drop, _ in rebuilt:
            tx.execute(sa.text(drop))
    values = {"start": START, "interval": PERIOD / writes, "last_entry": last_entry}
    values |= {"common": common, "busy": busy}

    def run(statement: str) -> None:
        with database.connect() as tx:
            # The first setting skips the checks of foreign keys.
            tx.connection.exec_driver_sql(
                "SET session_replication_role=replica; SET maintenance_work_mem='512MB'"
            )
            tx.execute(sa.text(statement), values)

    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                run, [_TERMS.format(numbers=_numbers(writes, 1)), *(_copy(it, writes) for it in _COLUMNS)]
            )
        )
        list(pool.map(run, [create for _, create in rebuilt]))
        list(pool.map(run, [f"VACUUM ANALYZE {it.name}" for it in _TABLES]))
    run(f"SELECT setval(pg_get_serial_sequence('surecall_journal', 'id'), {last_entry + writes})")
    run(f"UPDATE surecall_search_backlog SET first = {last_entry + writes + 1} WHERE followed_at IS NULL")


def _numbers(writes: int, step: int) -> str:
    series = f"generate_series(1, {writes}, {step}) n"
    return f"(SELECT n, (n - 1) / {WRITES_IN_A_CONVERSATION} AS c FROM {series}) numbers"


def _copy(table: sa.Table, writes: int) -> str:
    step = WRITES_IN_A_CONVERSATION if table in _OF_CONVERSATIONS else 1
    names = ", ".join(f'"{it.name}"' for it in table.c)
    values = ", ".join(_COLUMNS[table].get(it.name, f'original."{it.name}"') for it in table.c)
    original = f"(SELECT * FROM {table.name} WHERE {_FIRST.get(table, 'true')} LIMIT 1) original"
    return f"INSERT INTO {table.name} ({names}) SELECT {values} FROM {original}, {_numbers(writes, step)}"
