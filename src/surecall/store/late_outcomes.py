"""Late news of writes in the journal, and how much of it a turn has told the model."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from surecall.api.messages import Write
from surecall.journal.entries import Subject, WriteResolved
from surecall.store import journal, tables
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.tables import RESOLVED, streams

_j, _s = tables.journal.c, streams.c
_TOLD_THROUGH = sa.func.coalesce(
    sa.select(_s.told_through).where(_s.conversation == sa.bindparam("of")).scalar_subquery(), 0
)
_ALL = (
    sa.select(tables.journal, _TOLD_THROUGH.label("told_through"))
    .where(_j.conversation == sa.bindparam("of"), sa.text(RESOLVED))
    .order_by(_j.id)
)
_UNTOLD = _ALL.where(_j.id > _TOLD_THROUGH)
_ABOUT = _ALL.where(_j.ledger_key.in_(sa.bindparam("keys", expanding=True)))


@dataclass(frozen=True)
class News:
    id: int
    at: datetime
    write: Write
    is_told: bool


def add(tx: Tx, waiting: Call, write: Write, *, awaits_receipt: bool) -> None:
    journal.append(
        tx, WriteResolved(about=_subject(waiting, write), write=write, awaits_receipt=awaits_receipt)
    )


def complete(tx: Tx, waiting: Call, write: Write) -> None:
    """Give the latest news of a write its receipt, and announce it."""
    for news in about(tx, waiting.conversation, [write.key])[-1:]:
        journal.append(tx, WriteResolved(about=_subject(waiting, write), write=write, completes=news.id))


def _subject(waiting: Call, write: Write) -> Subject:
    return Subject(waiting.proposal.address, waiting.proposal.principal.user, key=write.key)


def untold(tx: Tx, conversation: str) -> dict[int, Write]:
    return {news.id: news.write for news in _read(tx, _UNTOLD, conversation)}


def every(tx: Tx, conversation: str) -> list[News]:
    return _read(tx, _ALL, conversation)


def about(tx: Tx, conversation: str, keys: Collection[str]) -> list[News]:
    return _read(tx, _ABOUT, conversation, keys=list(keys))


def _read(tx: Tx, query: Any, conversation: str, **values: Any) -> list[News]:
    found: dict[int, News] = {}
    for row in tx.execute(query, {"of": conversation, **values}).all():
        entry = journal.entry_of(tx, row)
        assert isinstance(entry, WriteResolved)
        if entry.completes is None:
            found[row.id] = News(row.id, row.at, entry.write, row.id <= row.told_through)
        elif entry.completes in found:
            found[entry.completes] = replace(found[entry.completes], write=entry.write)
    return list(found.values())


def mark_told(tx: Tx, conversation: str, ids: Collection[int]) -> None:
    """`ids` are all that were untold at some moment."""
    if ids:
        tx.execute(streams.update().where(_s.conversation == conversation), {"told_through": max(ids)})
