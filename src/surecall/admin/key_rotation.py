"""Re-encrypting sealed columns under the current key, beside running workers."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from surecall.store import tables
from surecall.store.database import ENCRYPTED, Database, Tx
from surecall.store.erasure import purge_file

_BATCH = 100
_HEADER_CHARACTERS = 40


class KeyUse(BaseModel, frozen=True):
    """What one key still protects in SQL. `key_id` is None for content that is not encrypted."""

    key_id: str | None
    values: int
    audit_rows: int
    newest_audit_row: datetime | None


class Rotation(BaseModel, frozen=True):
    current_key_id: str
    rewritten: int
    in_use: list[KeyUse]


def rotate(database: Database, current_key_id: str) -> Rotation:
    rewritten = sum(_rotate_column(database, column, current_key_id) for column in _changeable_columns())
    purge_file(database)
    with database.connect() as tx:
        return Rotation(current_key_id=current_key_id, rewritten=rewritten, in_use=_in_use(tx))


def _changeable_columns() -> Iterator[sa.Column[str]]:
    for table in tables.metadata.sorted_tables:
        if table is not tables.journal:
            yield from (column for column in table.c if column.info.get("sealed"))


def _key_id(tx: Tx, column: sa.Column[str]) -> sa.ColumnElement[str]:
    """Empty for a value that is not encrypted."""
    header = sa.func.substr(column, len(ENCRYPTED) + 1, _HEADER_CHARACTERS)
    colon = (sa.func.instr if tx.is_sqlite else sa.func.strpos)(header, ":")
    is_encrypted = sa.func.substr(column, 1, len(ENCRYPTED)) == ENCRYPTED
    return sa.case((is_encrypted, sa.func.substr(header, 1, colon - 1)), else_="").label("key_id")


def _rotate_column(database: Database, column: sa.Column[str], current_key_id: str) -> int:
    primary = list(column.table.primary_key)
    rewritten, places = 0, list[Any]()
    batch = 1 if column is tables.files.c.data else _BATCH
    while True:
        with database.connect() as tx:
            stale = sa.select(*primary).where(column.is_not(None), _key_id(tx, column) != current_key_id)
            stale = stale.where(sa.tuple_(*primary) > tuple(places[-1])) if places else stale
            places = tx.execute(stale.order_by(*primary).limit(batch)).all()
        if not places:
            return rewritten
        started = time.monotonic()
        # In PostgreSQL each row commits alone, so that no two locks are held and no worker can deadlock.
        with database.transaction() if database.is_sqlite else database.connect() as tx:
            rewritten += sum(_reseal(tx, column, place) for place in places)
        if database.is_sqlite:  # Its one write lock has no queue, so leave the workers half of the time.
            time.sleep(time.monotonic() - started)


def _reseal(tx: Tx, column: sa.Column[str], place: Sequence[Any]) -> int:
    table = column.table
    row = [part == value for part, value in zip(table.primary_key, place, strict=True)]
    if (old := tx.execute(sa.select(column).where(*row)).scalar()) is None:
        return 0
    # If a worker has changed the value meanwhile, its value stays.
    unchanged = table.update().where(*row, column == old)
    return int(tx.execute(unchanged, {column.name: tx.seal_bytes(tx.open_bytes(old))}).rowcount)


def _in_use(tx: Tx) -> list[KeyUse]:
    by_key = sa.text("key_id")
    values: Counter[str] = Counter()
    for column in _changeable_columns():
        counted = sa.select(_key_id(tx, column), sa.func.count()).where(column.is_not(None)).group_by(by_key)
        values.update(dict(tx.execute(counted).all()))
    a = tables.journal.c
    counted_audit = sa.select(_key_id(tx, a.detail), sa.func.count(), sa.func.max(a.at)).where(
        a.event != "erased"
    )
    audited = {key_id: rest for key_id, *rest in tx.execute(counted_audit.group_by(by_key))}
    return [
        KeyUse(key_id=key_id or None, values=values[key_id], audit_rows=rows, newest_audit_row=newest)
        for key_id in sorted({*values, *audited})
        for rows, newest in [audited.get(key_id, [0, None])]
    ]
