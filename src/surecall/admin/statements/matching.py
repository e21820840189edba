"""Matching a statement's rows with writes, in a temporary SQLite database so that memory stays flat."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal

from surecall.admin.statements.rows import Row
from surecall.admin.statements.writes import BATCH, Write
from surecall.api.statement import Difference, Kind
from surecall.redaction.scrub import scrub_text
from surecall.rules.ledger import MONEY_MOVED, UNRESOLVED, State

_OPEN_OR_MOVED = ", ".join(f"'{it}'" for it in (*MONEY_MOVED, *UNRESOLVED, State.PENDING))
_MOVED = ", ".join(f"'{it}'" for it in MONEY_MOVED)
_TABLES = f"""
    PRAGMA journal_mode = OFF;
    CREATE TABLE rows ({", ".join(Row._fields)});
    CREATE TABLE writes (
        {", ".join(Write._fields)}, is_in_period, is_expected AS (state IN ({_OPEN_OR_MOVED})), UNIQUE (key)
    );
"""
_ADD_ROW = f"INSERT INTO rows VALUES ({', '.join('?' * len(Row._fields))})"
_ADD_WRITE = f"INSERT OR IGNORE INTO writes VALUES ({', '.join('?' * len(Write._fields))}, ?)"
# A failed write and its later repeat can share a reference, and a paid row is then the repeat's.
_PAIRING = """
    CREATE INDEX by_reference ON writes (reference, is_expected) WHERE reference IS NOT NULL;
    CREATE INDEX by_parent ON writes (parent) WHERE parent IS NOT NULL;
    CREATE INDEX keyless ON rows (reference, is_paid) WHERE key IS NULL;
    CREATE TABLE pairs (row INTEGER PRIMARY KEY, write, is_paid);
    INSERT INTO pairs SELECT rowid, coalesce(key, (
        SELECT w.key FROM writes w WHERE w.reference = rows.reference AND NOT (rows.is_paid OR w.is_expected)
    ), (
        SELECT w.key FROM writes w WHERE w.reference = rows.reference
        ORDER BY w.is_expected DESC, w.parent IS NULL DESC LIMIT 1
    )), is_paid FROM rows;
    CREATE INDEX by_write ON pairs (write, is_paid);
"""
# A row that is not paid matters only where the ledger says that the money has gone for good.
_ROWS = f"""
    SELECT r.line, r.user, r.conversation_id, r.key AS given_key, p.write AS key, r.reference,
        r.amount AS provider_amount, r.currency AS provider_currency,
        w.amount AS ledger_amount, w.currency AS ledger_currency,
        w.state, w.tool, w.claimed_at, w.is_accepted, p.is_paid,
        r.key IS NULL AND EXISTS (
            SELECT 1 FROM writes o
            WHERE o.reference = r.reference AND o.is_expected = w.is_expected
                AND coalesce(o.parent, o.key) <> coalesce(w.parent, w.key)
        ) AS is_ambiguous,
        EXISTS (
            SELECT 1 FROM pairs o WHERE o.write = w.key AND o.is_paid = 1 AND o.row <> p.row
        ) AS is_repeated,
        EXISTS (SELECT 1 FROM pairs o WHERE o.write = w.key AND o.is_paid = 0) AS is_also_unpaid
    FROM pairs p CROSS JOIN rows r ON r.rowid = p.row LEFT JOIN writes w ON w.key = p.write
    WHERE p.is_paid OR w.state = '{State.SUCCEEDED}' ORDER BY p.row
"""
# A pending write is not due yet, and one that has moved money may be listed as returned alone.
# Of a write's steps, any one may be this provider's.
_MISSING_WRITES = f"""
    SELECT key, reference, amount AS ledger_amount, currency AS ledger_currency, state, tool, claimed_at
    FROM writes w WHERE is_in_period AND is_expected AND state <> '{State.PENDING}'
        AND parent IS NULL
        AND NOT EXISTS (
            SELECT 1 FROM writes s CROSS JOIN pairs p ON p.write = s.key
            WHERE (s.key = w.key OR s.parent = w.key) AND (p.is_paid OR s.state IN ({_MOVED}))
        )
        AND NOT EXISTS (
            SELECT 1 FROM rows r WHERE r.key IS NULL AND r.reference = w.reference AND r.is_paid = 1
        )
    ORDER BY rowid
"""
_KEYS_NOT_FOUND = f"""
    SELECT rowid, key FROM rows r WHERE rowid > ? AND key IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM writes w WHERE w.key = r.key)
    ORDER BY rowid LIMIT {BATCH}
"""


class Matching:
    """SQLite deletes the database when it is closed, or when the process dies."""

    def __init__(self) -> None:
        self._sql = sqlite3.connect("")
        self._sql.row_factory = sqlite3.Row
        self._sql.executescript(_TABLES)

    def close(self) -> None:
        self._sql.close()

    def add_rows(self, rows: Iterable[Row]) -> None:
        self._sql.executemany(_ADD_ROW, rows)

    def add_writes(self, writes: Iterable[Write], *, is_in_period: bool) -> None:
        self._sql.executemany(_ADD_WRITE, ((*it, is_in_period) for it in writes))

    def count(self, table: str, condition: str = "true") -> int:
        return int(self._sql.execute(f"SELECT count(*) FROM {table} WHERE {condition}").fetchone()[0])

    def tools(self) -> set[str]:
        return {it["tool"] for it in self._sql.execute("SELECT DISTINCT tool FROM writes")}

    def keys_not_found(self) -> Iterator[list[str]]:
        after = 0
        while batch := self._sql.execute(_KEYS_NOT_FOUND, [after]).fetchall():
            yield [it["key"] for it in batch]
            after = batch[-1]["rowid"]

    def findings(self, *, has_currency: bool, provable: Collection[State]) -> Iterator[Difference | None]:
        """None for each plain match."""
        self._sql.executescript(_PAIRING)
        for pair in self._sql.execute(_ROWS):
            kind = _kind_of(pair, has_currency, provable)
            if kind == "ambiguous":  # To show one of its writes would be a guess.
                own = ("line", "reference", "provider_amount", "provider_currency")
                pair = {name: pair[name] for name in own}
            yield kind and Difference(kind=kind, **pair)
        for write in self._sql.execute(_MISSING_WRITES):
            reference = write["reference"] and scrub_text(write["reference"])
            yield Difference(kind="only_ledger", **dict(write) | {"reference": reference})


def _kind_of(pair: sqlite3.Row, has_currency: bool, provable: Collection[State]) -> Kind | None:
    if pair["state"] is None:
        return "only_provider"
    if pair["is_ambiguous"]:
        return "ambiguous"
    if not pair["is_paid"]:
        return "state_differs"
    if pair["is_repeated"]:
        return "repeated"
    is_known = (
        pair["provider_amount"] and pair["ledger_amount"] and (pair["ledger_currency"] or not has_currency)
    )
    if is_known and (
        Decimal(pair["provider_amount"]) != Decimal(pair["ledger_amount"])
        or pair["provider_currency"] != pair["ledger_currency"]
    ):
        return "amount_differs"
    if pair["state"] in MONEY_MOVED:
        return None if is_known else "unchecked"
    # A reference from the plan may be that of another payment too.
    is_proof = is_known and (pair["given_key"] or pair["is_accepted"]) and not pair["is_also_unpaid"]
    return "proved" if is_proof and pair["state"] in provable else "state_differs"
