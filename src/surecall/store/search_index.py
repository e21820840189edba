"""The search index, which is made from the journal afterwards. No turn writes to it.

A term is stored as a digest, under the key that sealed its entry. The journal is never re-encrypted, so the
index needs just the keys that the journal does, and a rotation leaves it as it is.

`search_backlog` has the spans of journal IDs that are not indexed. The last one has no end. PostgreSQL can
commit IDs out of order, so each ID that is passed over stays there too, as a span that is empty for now.
"""

import asyncio
import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from surecall.api.errors import ConfigurationError
from surecall.base_models import Json
from surecall.journal import search_terms
from surecall.journal.entries import MessageReceived, WriteChanged, address_of
from surecall.journal.search_terms import OF_TURNS, OF_WRITES, Source, normal
from surecall.redaction.scrub import scrub
from surecall.store import duplicate_fields, tables
from surecall.store.database import Database, Tx, key_id_of
from surecall.store.ledger_entry import Entry, entry_of
from surecall.store.tables import conversations, journal, search_backlog, steps

BATCH_ENTRIES = 250
_BATCH_TERMS = 5_000
# A raw result can take 16 MB, so long details are fetched one at a time.
_LONG_DETAIL = 32_000
# No transaction commits this long after it took its ID.
_GAP_KEPT_FOR = timedelta(days=1)

_j, _c, _b, _t = journal.c, conversations.c, search_backlog.c, tables.search_terms.c
_NEWEST_IN_SPAN = (
    sa.select(_j.id).where(_j.id.between(_b.first, _b.last)).order_by(_j.id.desc()).limit(1).scalar_subquery()
)
_PENDING = search_backlog.select().where(_NEWEST_IN_SPAN.is_not(None))
_FIRST_MESSAGE = (
    sa.select(steps.c.message_id)
    .where(steps.c.conversation == _c.id, steps.c.seq > 0)
    .order_by(steps.c.seq)
    .limit(1)
)


class Span(NamedTuple):
    first: int
    last: int
    followed_at: datetime | None
    """The time of the entry after it."""


@dataclass
class Batch:
    """What has been read for the index. Each span that it has used gives way to the parts that are left."""

    left: dict[Span, list[Span]] = field(default_factory=dict)
    terms: dict[tuple[str, str | None, bool, int], dict[str, Any]] = field(default_factory=dict)
    entries: int = 0
    is_last: bool = True
    unreadable: ConfigurationError | None = None


class Progress(NamedTuple):
    entries: int
    is_complete: bool


class _Overtaken(Exception):
    """Another process has stored a part of the same batch."""


def digests(tx: Tx, text: str) -> list[int]:
    """Every form in which the index can hold `text`."""
    return [_digest(tx, key_id, normal(text)) for key_id in (None, *(tx.keyring.ids if tx.keyring else ()))]


def _digest(tx: Tx, key_id: str | None, term: str) -> int:
    data = term.encode(errors="replace")
    digest = tx.keyring.digest(key_id, data) if tx.keyring and key_id else hashlib.sha256(data).digest()
    return int.from_bytes(digest[:8], signed=True)


async def complete(database: Database, *, in_background: bool) -> int:
    """How many entries it has indexed."""
    if in_background and not await database.read(_is_in_use):
        return 0
    entries = 0
    while True:
        began = time.monotonic()
        progress = await catch_up(database, 1)
        entries += progress.entries
        if progress.is_complete:
            return entries
        # SQLite's one write lock has no queue.
        if in_background or database.is_sqlite:
            await asyncio.sleep(time.monotonic() - began)


def _is_in_use(tx: Tx) -> bool:
    return bool(tx.execute(sa.select(sa.func.max(_b.first))).scalar() > 1)


async def catch_up(database: Database, batches: int) -> Progress:
    """Index the newest entries first. Raises `ConfigurationError` at one that no key here opens."""
    entries = 0
    for _ in range(batches):
        batch = await database.read(read_batch)
        try:
            if batch.left:
                await database.write(store_batch, batch)
        except _Overtaken:
            continue
        entries += batch.entries
        if batch.unreadable:
            raise batch.unreadable
        if batch.is_last:
            return Progress(entries, True)
    return Progress(entries, False)


def read_batch(tx: Tx) -> Batch:
    batch = Batch()
    for span in map(Span._make, tx.execute(_PENDING.order_by(_b.first.desc()).limit(BATCH_ENTRIES)).all()):
        wanted = BATCH_ENTRIES - batch.entries
        rows = tx.execute(_entries(tx, span, wanted)).all()
        taken = _take(tx, batch, rows)
        batch.entries += len(taken)
        if taken:
            batch.left[span] = list(_without(span, taken))
        if len(taken) < len(rows) or len(rows) == wanted:
            batch.is_last = False
            break
    return batch


def _entries(tx: Tx, span: Span, limit: int) -> sa.Select[*tuple[Any, ...]]:
    length = sa.func.length(_j.detail) if tx.is_sqlite else sa.func.octet_length(_j.detail)
    is_wanted = sa.and_(_j.event.in_((*OF_TURNS, *OF_WRITES)), length <= _LONG_DETAIL)
    of_entry = _c.workflow_id == _j.workflow_id
    first_message = sa.select(_FIRST_MESSAGE.scalar_subquery()).select_from(conversations).where(of_entry)
    found = sa.select(
        *(_j[name] for name in ("id", "at", "tenant", "workflow_id", "user_id", "event", "message_id")),
        _j.ledger_key,
        _j.version,
        sa.case((is_wanted, _j.detail)).label("detail"),
        # Rows from before the journal name no conversation.
        sa.select(_c.id).where(of_entry).scalar_subquery().label("conversation"),
        sa.case((_j.event == MessageReceived.KIND, first_message.scalar_subquery())).label("first_message"),
    )
    return found.where(_j.id.between(span.first, span.last)).order_by(_j.id.desc()).limit(limit)


def _take(tx: Tx, batch: Batch, rows: Sequence[Any]) -> Sequence[Any]:
    """Add the rows' terms, and give those rows that the batch had room and keys for."""
    keys = {row.ledger_key for row in rows if row.event in OF_WRITES}
    found = tx.execute(tables.ledger.select().where(tables.ledger.c.key.in_(keys))) if keys else ()
    writes = {(it.conversation, it.key): it for it in found}
    for count, row in enumerate(rows):
        if len(batch.terms) >= _BATCH_TERMS:
            return rows[:count]
        if row.conversation is None or row.event not in (*OF_TURNS, *OF_WRITES):
            continue
        # Under a business key the write can be another conversation's, and must go with that one's erasure.
        write = writes.get((row.conversation, row.ledger_key)) if row.event in OF_WRITES else None
        try:
            _add(tx, batch, row, write)
        except ConfigurationError as error:
            batch.unreadable = error
            return rows[:count]
    return rows


def _add(tx: Tx, batch: Batch, row: Any, write: Any) -> None:
    sealed = row.detail or tx.execute(sa.select(_j.detail).where(_j.id == row.id)).scalar()
    if sealed is None:  # Erased just now.
        return
    detail = tx.open(sealed)
    if row.version:
        duplicate_fields.restore(detail)
    terms = [*search_terms.of_entry(row.event, detail)]
    key_id, shown = (
        key_id_of(sealed),
        write and _shown_of(entry_of(tx, write, row.at), detail if row.event == WriteChanged.KIND else {}),
    )
    if shown:
        terms += search_terms.of_value(shown)
        # A rotation encrypts the ledger, and leaves the journal as it was.
        key_id = key_id or key_id_of(write.request) or key_id_of(write.result or "")
    if shown or (row.event == MessageReceived.KIND and row.first_message in (None, row.message_id)):
        terms.append((normal(address_of(row.workflow_id).conversation_id), Source.CONVERSATION))
        terms += [(normal(row.user_id), Source.USER)] if row.user_id else []
    of_write = row.event in OF_WRITES
    for text, source in sorted(set(terms), key=lambda term: term[1]):
        term = _digest(tx, key_id, text)
        place = (row.conversation, row.ledger_key if of_write else row.message_id, of_write, term)
        if place not in batch.terms or source < batch.terms[place]["source"]:
            batch.terms[place] = {
                "term": term,
                "of_write": of_write,
                "tenant": row.tenant,
                "entry": row.id,
                "source": int(source),
                "conversation": row.conversation,
            }


def _shown_of(write: Entry, detail: Json) -> list[Json]:
    """The result of a step or an undo has passed no view, so it can hold what the tool's view hides."""
    if (request := write.request) is None or request.step:
        return []
    receipts = [] if request.undoes else [write.answer.data, (detail.get("receipt") or {}).get("data")]
    return [scrub(request.proposal.arguments), request.plan and request.plan.shown, *receipts]


def _without(span: Span, rows: Sequence[Any]) -> Iterator[Span]:
    """`rows` lie in the span, the newest first."""
    last, followed_at = span.last, span.followed_at
    for row in rows:
        if row.id < last:
            yield Span(row.id + 1, last, followed_at)
        last, followed_at = row.id - 1, row.at
    if span.first <= last:
        yield Span(span.first, last, followed_at)


def store_batch(tx: Tx, batch: Batch) -> None:
    for span in batch.left:
        unchanged = search_backlog.delete().where(_b.first == span.first, _b.last == span.last)
        if not tx.execute(unchanged).rowcount:
            raise _Overtaken
    tx.insert(search_backlog, [it._asdict() for left in batch.left.values() for it in left])
    closed = sa.select(_b.first).where(_b.followed_at < tx.now() - _GAP_KEPT_FOR, _NEWEST_IN_SPAN.is_(None))
    tx.execute(search_backlog.delete().where(_b.first.in_(closed.with_for_update(skip_locked=True))))
    # An erasure either waits for this and takes the terms along, or has come first.
    named = sa.select(_c.id).where(_c.id.in_({it["conversation"] for it in batch.terms.values()}))
    kept = set(tx.execute(named.with_for_update(read=True, key_share=True)).scalars())
    tx.insert(tables.search_terms, [it for it in batch.terms.values() if it["conversation"] in kept])


def entries_with(term: int, of_write: bool, tenant: str | None) -> sa.Select[*tuple[Any, ...]]:
    """The newest first."""
    found = sa.select(_t.entry, _t.source, _t.conversation).where(_t.term == term, _t.of_write == of_write)
    return (found if tenant is None else found.where(_t.tenant == tenant)).order_by(_t.entry.desc())
