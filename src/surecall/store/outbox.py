"""The conversations that have events for `on_event`: one row each, which says how far delivery has got.

The transaction that journals an event also writes the row. Nothing follows the journal's own IDs, so it does
not matter in which order transactions commit.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from surecall.store import locks
from surecall.store.database import Tx
from surecall.store.tables import FAILING, UNTRIED, outbox, subscriptions

_o = outbox.c
IS_SUBSCRIBED = sa.exists().where(subscriptions.c.agent == sa.bindparam("subscriber", type_=sa.String))
"""For the RETURNING of a statement that runs anyway, so that other agents need none of their own."""
_DUE = {
    is_retry: sa.select(_o.conversation)
    .where(sa.text(FAILING if is_retry else UNTRIED), _o.due_at <= sa.bindparam("now"))
    .where(_o.agent.in_(sa.bindparam("agents", expanding=True)))
    .order_by(_o.due_at)
    .limit(sa.bindparam("most"))
    for is_retry in (False, True)
}


class Claim(NamedTuple):
    """One worker's lease on a conversation's row. Its events up to `last_event` are committed."""

    conversation: str
    holder: str
    delivered_event: int
    last_event: int
    failures: int


def subscribe(tx: Tx, agents: Collection[str]) -> None:
    for agent in sorted(agents):
        tx.insert_if_new(subscriptions, {"agent": agent})


def add(tx: Tx, conversation: str, agent: str, event_ids: Sequence[int]) -> None:
    """The transaction holds the conversation's row in `streams`."""
    now = tx.now()
    row = {
        "conversation": conversation,
        "agent": agent,
        "delivered_event": event_ids[0] - 1,
        "last_event": event_ids[-1],
        "waiting": len(event_ids),
        "waiting_since": now,
        "due_at": now,
        "failures": 0,
    }
    tx.execute(_adding(tx.is_sqlite), row)


@cache
def _adding(is_sqlite: bool) -> Any:
    insert = sqlite.insert(outbox) if is_sqlite else postgresql.insert(outbox)
    more = {"last_event": insert.excluded.last_event, "waiting": _o.waiting + insert.excluded.waiting}
    return insert.on_conflict_do_update(index_elements=[_o.conversation], set_=more)


def any_due(tx: Tx, agents: Collection[str]) -> bool:
    """An idle worker only reads."""
    values = {"now": tx.now(), "agents": list(agents), "most": 1}
    return any(tx.execute(due, values).first() for due in _DUE.values())


def claim(tx: Tx, agents: Collection[str], holder: str, most: int, *, is_retry: bool) -> list[Claim]:
    """Lease up to `most` rows that are due. A lease only puts `due_at` off, so a dead worker's come back."""
    now = tx.now()
    values = {"now": now, "agents": list(agents), "most": most}
    due = tx.execute(_DUE[is_retry].with_for_update(skip_locked=True), values).scalars().all()
    if not due:
        return []
    leased = outbox.update().where(_o.conversation.in_(due)).values(holder=holder, due_at=now + locks.LEASE)
    return [Claim(*row) for row in tx.execute(leased.returning(*(_o[it] for it in Claim._fields)))]


def renew(tx: Tx, held: Claim) -> bool:
    """False once another worker has the row, or the conversation is erased."""
    return _change(tx, held, due_at=tx.now() + locks.LEASE)


def advance(tx: Tx, held: Claim, event_id: int, next_at: datetime) -> bool:
    """The application has taken this event, and one from `next_at` follows. False as for `renew`."""
    done = {"delivered_event": event_id, "waiting": _o.waiting - 1, "failures": 0, "cause": None}
    return _change(tx, held, **done, waiting_since=next_at, due_at=tx.now() + locks.LEASE)


def finish(tx: Tx, held: Claim, event_id: int, last_at: datetime | None) -> None:
    """All up to this event is delivered. `last_at` is the time of the last, if `advance` has not had it."""
    if tx.execute(outbox.delete().where(*_is_held(held), _o.last_event <= event_id)).rowcount:
        return
    counted = {"waiting": _o.waiting - 1, "waiting_since": last_at} if last_at else {}
    free = {"holder": None, "due_at": tx.now(), "failures": 0, "cause": None}
    _change(tx, held, delivered_event=event_id, **free, **counted)


def postpone(tx: Tx, held: Claim, pause: timedelta, cause: str) -> None:
    _change(tx, held, holder=None, due_at=tx.now() + pause, failures=_o.failures + 1, cause=cause)


def _change(tx: Tx, held: Claim, **values: Any) -> bool:
    return bool(tx.execute(outbox.update().where(*_is_held(held)).values(values)).rowcount)


def _is_held(held: Claim) -> tuple[sa.ColumnElement[bool], ...]:
    return _o.conversation == held.conversation, _o.holder == held.holder
