"""A conversation's events, numbered without gaps and written in the transactions that they tell of.

A row can only follow one that is committed, since its key is that row's last number plus one. So a reader
who has seen event 7 has missed none before it, whichever processes write and read.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlalchemy.dialects import postgresql, sqlite

from surecall.api.events import Event
from surecall.store.database import Tx
from surecall.store.tables import cards, conversations, events, steps

_EVENTS_IN_A_BATCH = 200

_EVENTS = TypeAdapter[list[Event]](list[Event])
_e, _c = events.c, conversations.c
OF_CONVERSATION = _e.conversation == sa.bindparam("of")


def _newest(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[int]:
    last = sa.select(_e.last).where(*conditions).order_by(_e.first.desc()).limit(1)
    return sa.func.coalesce(last.correlate(conversations).scalar_subquery(), 0)


def _before_oldest(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[int]:
    """The number before the first such row, or else the newest number."""
    first = sa.select(sa.func.min(_e.first) - 1).where(OF_CONVERSATION, *conditions)
    return sa.func.coalesce(first.scalar_subquery(), HEAD)


HEAD = _newest(OF_CONVERSATION)
_POSITIONS = sa.select(_c.workflow_id, _c.id, _c.user_id, _newest(_e.conversation == _c.id)).where(
    _c.workflow_id.in_(sa.bindparam("workflow_ids", expanding=True))
)
_HOLDING_NEXT = sa.select(sa.func.max(_e.first)).where(OF_CONVERSATION, _e.first <= sa.bindparam("next"))
# A range and no LIMIT: PostgreSQL takes a conversation for a short one, and would sort all of its rows.
_SINCE = (
    sa.select(_e.first, _e.events)
    .where(OF_CONVERSATION, _e.first >= _HOLDING_NEXT.correlate(None).scalar_subquery())
    .where(_e.first <= sa.bindparam("last"), _e.last >= sa.bindparam("next"))
    .order_by(_e.first)
)
_BEFORE_MESSAGE = sa.select(_before_oldest(_e.message_id == sa.bindparam("message_id")))
_LAST_STEP_STORED = _newest(OF_CONVERSATION, _e.step.is_not(None), _e.writer.is_(None))
_BEFORE_UNSTORED = sa.select(_before_oldest(_e.first > _LAST_STEP_STORED, _e.writer.is_not(None)))


class Position(NamedTuple):
    conversation: str
    user: str
    last: int


@dataclass(frozen=True, slots=True)
class Source:
    """Which response a row tells of. With a `writer`, an attempt that is still generating it."""

    step: int | None = None
    writer: str | None = None
    shown: int = 0
    """How much of its text is on show, and may yet be withdrawn."""


def publish(tx: Tx, conversation: str, *new: Event) -> None:
    """Append when the write ends: a number is like a lock, and must be the last one taken."""
    tx.before_commit.append(partial(_append, tx, conversation, new))


def _append(tx: Tx, conversation: str, new: Sequence[Event]) -> None:
    while not try_append(tx, conversation, new, Source(), None):
        pass


def try_append(tx: Tx, conversation: str, new: Sequence[Event], source: Source, after: int | None) -> bool:
    """False where another writer has taken the number after `after`, which is by default the newest."""
    values = {
        "of": conversation,
        "after": after,
        "count": len(new),
        "message_id": new[-1].message_id,
        "step": source.step,
        "writer": source.writer,
        "shown": source.shown,
        "events": tx.seal(new),
    }
    return tx.execute(_insert(tx.is_sqlite), values).first() is not None


@cache
def _insert(is_sqlite: bool) -> sa.Executable:
    after = sa.func.coalesce(sa.bindparam("after", type_=sa.Integer), HEAD)
    numbers = {"first": after + 1, "last": after + sa.bindparam("count", type_=sa.Integer)}
    insert = sqlite.insert(events) if is_sqlite else postgresql.insert(events)
    return (
        insert.values(conversation=sa.bindparam("of"), **numbers).on_conflict_do_nothing().returning(_e.last)
    )


def positions(tx: Tx, workflow_ids: Collection[str]) -> dict[str, Position]:
    """How far each of these conversations has got. One that does not exist is left out."""
    rows = tx.execute(_POSITIONS, {"workflow_ids": list(workflow_ids)})
    return {workflow_id: Position(*position) for workflow_id, *position in rows}


def since(tx: Tx, conversation: str, after: int) -> list[Event]:
    """The next events, though perhaps not all."""
    rows = tx.execute(
        _SINCE, {"of": conversation, "next": after + 1, "last": after + _EVENTS_IN_A_BATCH}
    ).all()
    return [event for row in rows for event in _numbered(tx, row) if (event.id or 0) > after]


def _numbered(tx: Tx, row: Any) -> list[Event]:
    stored = _EVENTS.validate_json(tx.open_bytes(row.events))
    return [event.model_copy(update={"id": id}) for id, event in enumerate(stored, row.first)]


def before_message(tx: Tx, conversation: str, message_id: str) -> int:
    """Where to read from, to get all of a message's events."""
    return int(tx.execute(_BEFORE_MESSAGE, {"of": conversation, "message_id": message_id}).scalar())


def before_unstored(tx: Tx, conversation: str) -> int:
    """Where to read from, to get all that the stored transcript does not show yet."""
    return int(tx.execute(_BEFORE_UNSTORED, {"of": conversation}).scalar())


def message_of_card(tx: Tx, conversation: str, card_id: str) -> str | None:
    shown_in = sa.and_(steps.c.conversation == cards.c.conversation, steps.c.seq == cards.c.seq)
    found = sa.select(steps.c.message_id).join(cards, shown_in)
    message_id: str | None = tx.execute(
        found.where(cards.c.id == card_id, cards.c.conversation == conversation)
    ).scalar()
    return message_id
