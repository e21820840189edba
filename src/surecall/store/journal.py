"""Appending to the journal, in the transaction that makes the change, and reading entries back.

Every append holds its conversation's row in `streams` until it commits. So within a conversation, entries
commit in the order of their IDs and events in the order of theirs, whichever processes write. A reader who
keeps the last ID that it has seen misses nothing.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from surecall.base_models import JsonObject
from surecall.journal import older_rows, projection
from surecall.journal.entries import (
    KINDS,
    CardClosed,
    CardShown,
    ContextCompacted,
    DecisionRefused,
    JournalEntry,
    MessageReceived,
    Subject,
    TurnEnded,
    address_of,
    searchable,
)
from surecall.journal.fold import FOLDED
from surecall.journal.outbound import is_outbound
from surecall.request_scope import SCOPE, derived_trace_id
from surecall.store import duplicate_fields, outbox
from surecall.store.database import Tx
from surecall.store.tables import conversations, journal, streams

VERSION = 1

_j, _c, _s = journal.c, conversations.c, streams.c
IS_AUDITED = _j.event.not_in(
    [sa.literal_column(f"'{it.KIND}'") for it in KINDS.values() if not it.IS_AUDITED]
)
_TRACE_OF_TURN = (
    sa.select(_j.trace_id)
    .where(_j.workflow_id == sa.bindparam("workflow_id"), _j.message_id == sa.bindparam("message_id"))
    .where(_j.event == MessageReceived.KIND)
    .order_by(_j.id.desc())
    .limit(1)
)
_FOLDED = journal.select().where(_j.event.in_(FOLDED))
_BEFORE_END = (_j.workflow_id == sa.bindparam("workflow"), _j.id < sa.bindparam("end"))
# A conversation has one turn at a time, so a turn's entries lie between its end and the one before.
_PREVIOUS_END = (
    sa.select(_j.id).where(*_BEFORE_END, _j.event == TurnEnded.KIND).order_by(_j.id.desc()).limit(1)
)
_OF_TURN = _FOLDED.where(
    *_BEFORE_END,
    _j.id > sa.func.coalesce(_PREVIOUS_END.correlate(None).scalar_subquery(), 0),
    sa.or_(_j.message_id == sa.bindparam("message"), _j.event == ContextCompacted.KIND),
).order_by(_j.id)


class Head(NamedTuple):
    """A conversation's newest event ID, which this transaction has taken."""

    conversation: str
    last_event: int
    is_subscribed: bool


def append(tx: Tx, *entries: JournalEntry) -> None:
    """They are inserted when the write ends, since the conversation's lock must be the last one taken."""
    if not tx.unwritten:
        tx.before_commit.append(partial(_write_all, tx))
    tx.unwritten += stamped(tx, entries)


def stamped(tx: Tx, entries: Sequence[JournalEntry]) -> Sequence[JournalEntry]:
    at = datetime.now(UTC)
    for entry in entries:
        entry.at, entry.trace_id = at, entry.trace_id or _trace_id(tx, entry)
    return entries


def _write_all(tx: Tx) -> None:
    def workflow_of(entry: JournalEntry) -> str:
        return entry.about.address.workflow_id

    # Sorted, so that two writes which concern the same conversations lock them in one order.
    entries, tx.unwritten = sorted(tx.unwritten, key=workflow_of), []
    for workflow_id, own in groupby(entries, workflow_of):
        counted = [(entry, projection.count_of(entry)) for entry in own]
        values = {
            "workflow_id": workflow_id,
            "subscriber": counted[0][0].about.address.agent,
            "count": sum(count for _, count in counted),
            "has_card": any(isinstance(entry, CardShown) for entry, _ in counted),
        }
        head = tx.execute(_take_ids(tx.is_sqlite), values).first()
        insert(tx, counted, head and Head(*head))


def stream_upsert(is_sqlite: bool, conversation: sa.ColumnElement[bool], **values: Any) -> Any:
    """The insert of a conversation's first row in `streams`. It inserts nothing once that is erased."""
    new = {"step": sa.literal(0), "writer": sa.literal(""), "shown": sa.literal(0)} | values
    found = sa.select(_c.id, sa.bindparam("count", type_=sa.Integer), *new.values()).where(conversation)
    insert = sqlite.insert(streams) if is_sqlite else postgresql.insert(streams)
    return insert.from_select(
        ["conversation", "last_event", *new], found.with_for_update(read=True, key_share=True)
    ).returning(_s.conversation, _s.last_event, outbox.IS_SUBSCRIBED)


@cache
def _take_ids(is_sqlite: bool) -> Any:
    insert = stream_upsert(is_sqlite, _c.workflow_id == sa.bindparam("workflow_id"))
    changes = {
        "last_event": _s.last_event + insert.excluded.last_event,
        # The words that introduce a card can no longer be withdrawn.
        "shown": sa.case((sa.bindparam("has_card", type_=sa.Boolean), 0), else_=_s.shown),
    }
    return insert.on_conflict_do_update(index_elements=[_s.conversation], set_=changes)


def insert(tx: Tx, counted: Sequence[tuple[JournalEntry, int]], head: Head | None) -> None:
    """Each entry with its count of events, which end at `head`. No `head`: there is no conversation."""
    if head is None:  # It is erased, and only audit rows are looked for without a conversation.
        counted = [(entry, count) for entry, count in counted if entry.IS_AUDITED]
    rows, last = [], head.last_event - sum(count for _, count in counted) if head else 0
    for entry, count in counted:
        is_numbered = head and count
        place = {
            "conversation": head and head.conversation,
            "first_event": last + 1 if is_numbered else None,
            "last_event": last + count if is_numbered else None,
        }
        rows.append(columns_of(entry) | place | {"detail": tx.seal(_stored(entry))})
        last += count
    tx.insert(journal, rows)
    tx.audited += [entry for entry, _ in counted if entry.IS_AUDITED]
    if head and head.is_subscribed:
        _add_to_outbox(tx, head.conversation, counted, rows)


def _add_to_outbox(
    tx: Tx, conversation: str, counted: Sequence[tuple[JournalEntry, int]], rows: Sequence[dict[str, Any]]
) -> None:
    event_ids = [
        id
        for (entry, count), row in zip(counted, rows, strict=True)
        for id, event in enumerate(projection.events_of(entry)[:count], row["first_event"] or 0)
        if is_outbound(event)
    ]
    if event_ids:
        outbox.add(tx, conversation, counted[0][0].about.address.agent, event_ids)


def _stored(entry: JournalEntry) -> JsonObject:
    return duplicate_fields.leave_out(entry.detail(), entry.COPIES)


def columns_of(entry: JournalEntry) -> dict[str, Any]:
    about = entry.about
    chosen = {
        "call_id": about.call_id,
        "tool": about.tool,
        "outcome": entry.outcome,
        "response_id": entry.response_id,
    }
    return {name: text and searchable(text) for name, text in chosen.items()} | {
        "at": entry.at,
        "tenant": about.address.tenant,
        "workflow_id": about.address.workflow_id,
        "user_id": about.user,
        "event": entry.KIND,
        "message_id": about.message_id,
        "ledger_key": about.key,
        "trace_id": entry.trace_id,
        "version": VERSION,
    }


def _trace_id(tx: Tx, entry: JournalEntry) -> str | None:
    """That of the entry's turn, whoever writes it. A decision has that of its own request, if any."""
    scope, workflow_id, message_id = SCOPE.get(), entry.about.address.workflow_id, entry.about.message_id
    if not entry.IS_AUDITED:
        return None
    if scope and scope.workflow_id == workflow_id and message_id in (None, scope.message_id):
        is_decision = isinstance(entry, CardClosed | DecisionRefused)
        return scope.decider.trace_id if is_decision and scope.decider else scope.trace_id
    if message_id is None:
        return None
    # The sweeper, an operator or a later turn has found out something about an earlier one.
    turn = {"workflow_id": workflow_id, "message_id": message_id}
    trace_id: str | None = tx.execute(_TRACE_OF_TURN, turn).scalar()
    return trace_id or derived_trace_id(workflow_id, message_id)


def of_messages(tx: Tx, workflow_id: str, message_ids: Sequence[str]) -> Iterator[Iterator[JournalEntry]]:
    """What `fold` takes, for each of these consecutive turns."""
    own = _j.workflow_id == workflow_id
    opening = sa.select(_j.id).where(own, _j.event == MessageReceived.KIND, _j.message_id == message_ids[0])
    start = tx.execute(opening.order_by(_j.id.desc()).limit(1)).scalar() or 0
    found = _FOLDED.where(own, _j.id > start, _j.message_id.in_(message_ids)).order_by(_j.message_id, _j.id)
    for _, rows in groupby(tx.execute(found).all(), lambda row: row.message_id):
        yield (entry_of(tx, row) for row in rows)


def of_turn(tx: Tx, workflow_id: str, message_id: str, end: int) -> Iterator[JournalEntry]:
    """What `fold` takes, for the turn that the entry `end` has ended."""
    rows = tx.execute(_OF_TURN, {"workflow": workflow_id, "message": message_id, "end": end})
    return (entry_of(tx, row) for row in rows)


def since(tx: Tx, workflow_id: str, user: str, after: int) -> list[JournalEntry]:
    """The entries about `user` that follow the one with the ID `after`."""
    new = journal.select().where(_j.workflow_id == workflow_id, _j.user_id == user, _j.id > after)
    return [entry_of(tx, row) for row in tx.execute(new.order_by(_j.id)).all()]


def subject_of(row: Any) -> Subject:
    address = address_of(row.workflow_id)
    return Subject(address, row.user_id, row.message_id, row.call_id, row.tool, row.ledger_key)


def entry_of(tx: Tx, row: Any) -> JournalEntry:
    stored = tx.open(row.detail)
    fields = duplicate_fields.restore(stored) if row.version else older_rows.fields_of(row.event, stored)
    common = {name: getattr(row, name) for name in ("id", "at", "outcome", "trace_id", "response_id")}
    return KINDS[row.event].model_validate(fields | common | {"about": subject_of(row)})
