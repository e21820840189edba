"""How often a piece of work has been tried. Work that goes well never touches this table."""

from typing import Any

import sqlalchemy as sa

from surecall.base_models import Json
from surecall.store.database import Tx
from surecall.store.tables import retries


def count_try(tx: Tx, conversation: str, work: str) -> tuple[int, Json]:
    """Which try this retry is, and the note that the last one left."""
    row = _change(tx, conversation, work, retries=retries.c.retries + 1)
    return row.retries + 1, row.note and tx.open(row.note)


def is_first(tx: Tx, conversation: str, work: str) -> bool:
    """True only once for each `work`, however many attempts overlap."""
    return tx.insert_if_new(retries, {"conversation": conversation, "work": work, "retries": 0})


def leave_note(tx: Tx, conversation: str, work: str, note: Json) -> None:
    _change(tx, conversation, work, note=tx.seal(note))


def note_of(tx: Tx, conversation: str, work: str) -> Json:
    found = sa.select(retries.c.note).where(retries.c.conversation == conversation, retries.c.work == work)
    note = tx.execute(found).scalar()
    return note and tx.open(note)


def _change(tx: Tx, conversation: str, work: str, **values: Any) -> Any:
    is_first(tx, conversation, work)
    this = sa.and_(retries.c.conversation == conversation, retries.c.work == work)
    return tx.execute(retries.update().where(this).values(values).returning(retries)).one()
