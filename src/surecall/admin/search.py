"""From any ID that a customer, a log, a trace or a provider gives, to the writes and turns behind it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from surecall.admin.conversation_lists import excerpt
from surecall.admin.operator_ledger import WriteRecord, record_of
from surecall.api.errors import ConfigurationError, DatabaseUnavailable, InvalidMessage, StillWorking
from surecall.api.messages import MAX_WORKFLOW_ID_BYTES
from surecall.api.validation import check_names
from surecall.journal.search_terms import Source, normal
from surecall.rules.step_state import StepState
from surecall.store import keyset, search_index
from surecall.store.database import Database, Tx
from surecall.store.keyset import unindexed
from surecall.store.ledger_entry import entry_of
from surecall.store.tables import calls, cards, conversations, journal, ledger, search_terms, steps

MAX_MATCHES = 20
Kind = Literal[
    "workflow ID",
    "trace ID",
    "response ID",
    "call ID",
    "confirmation ID",
    "idempotency key",
    "approval ID",
    "reference",
    "conversation ID",
    "user ID",
    "value",
]

_KINDS: dict[Source, Kind] = {
    Source.CONVERSATION: "conversation ID",
    Source.USER: "user ID",
    Source.APPROVAL: "approval ID",
    Source.REFERENCE: "reference",
    Source.VALUE: "value",
}
# How much of the journal is indexed first. A person waits for a search, and a command can take seconds.
_BATCHES_FOR_SEARCH, _BATCHES_FOR_FIND = 2, 100
_INSUFFICIENT_PRIVILEGE = "42501"
_OF_CONVERSATIONS = ("workflow ID", "conversation ID", "user ID")
_TRACE = re.compile(r"(?:\d\d-)?([0-9a-f]{32})(?:-[0-9a-f]{16}-[0-9a-f]{2})?")
_a, _c, _s, _t = journal.c, conversations.c, steps.c, search_terms.c
_CONVERSATION = (_c.id, _c.agent, _c.tenant, _c.conversation_id, _c.workflow_id, _c.user_id, _c.active_at)
_other = steps.alias().c
_LAST_STEP = (
    sa.select(_other.seq)
    .where(_other.conversation == _s.conversation, _other.message_id == _s.message_id)
    .order_by(_other.round.desc())
    .limit(1)
    .scalar_subquery()
)
_OPENINGS = sa.select(_s.conversation, _s.message_id, _s.at, _s.state, _LAST_STEP.label("last")).where(
    _s.round == 0
)
_FIRST_STATE = (
    sa.select(_s.state)
    .where(_s.conversation == _c.id, _s.seq > 0)
    .order_by(_s.seq)
    .limit(1)
    .scalar_subquery()
)


class Match(BaseModel, frozen=True):
    """A turn or, with no `message_id`, a conversation. With `cursor`, a transcript ends with that turn."""

    kind: Kind
    """A `value` is in a message, a call's arguments, a card, or what the model saw of a result."""
    agent: str
    tenant: str
    conversation_id: str
    workflow_id: str
    message_id: str | None
    cursor: str | None
    user: str
    at: datetime
    preview: str | None
    """The start of the turn's message, or of the conversation's first."""


class Found(BaseModel, frozen=True):
    """Each list has the latest first."""

    writes: list[WriteRecord]
    matches: list[Match]
    has_more: bool
    """The limit has cut a list short."""
    is_complete: bool
    """False while the index lacks a part of the journal, so that there may be more to find."""


@dataclass(frozen=True)
class Query:
    text: str
    tenant: str | None
    agents: Collection[str] | None = None
    limit: int = MAX_MATCHES

    def __post_init__(self) -> None:
        check_names({}, tenant=self.tenant)
        keyset.check_limit(self.limit)
        if not (0 < len(self.text) <= MAX_WORKFLOW_ID_BYTES and normal(self.text).isprintable()):
            raise InvalidMessage(f"An ID is printable text of 1 to {MAX_WORKFLOW_ID_BYTES:,} characters.")


@dataclass(frozen=True)
class _Hit:
    kind: Kind
    conversation: Any
    message_id: str | None


async def search(database: Database, query: Query) -> Found:
    return await database.read(_search, query, await _catch_up(database, _BATCHES_FOR_SEARCH))


async def find(database: Database, query: Query) -> list[Match]:
    """An ID that Surecall, a tracer or Gemini has issued needs no index, and hides mentions of itself."""
    if matches := await database.read(lambda tx: _matches(tx, list(_issued(tx, query))[: query.limit])):
        return matches
    is_complete = await _catch_up(database, _BATCHES_FOR_FIND)
    if (matches := await database.read(_find, query)) or is_complete:
        return matches
    raise StillWorking(
        "Nothing matches so far, but the search index is not complete. Run `surecall db index` first."
    )


async def _catch_up(database: Database, batches: int) -> bool:
    """A reader who lacks a key, or may not write, can still search what others have indexed."""
    try:
        return (await search_index.catch_up(database, batches)).is_complete
    except (ConfigurationError, DatabaseUnavailable):
        return False
    except sa.exc.ProgrammingError as error:
        if getattr(error.orig, "sqlstate", None) != _INSUFFICIENT_PRIVILEGE:
            raise
        return False


def _search(tx: Tx, query: Query, is_complete: bool) -> Found:
    hits, writes = _turns(tx, query), [write for _, write in _writes(tx, query)]
    return Found(
        writes=writes[: query.limit],
        matches=_matches(tx, hits[: query.limit]),
        has_more=max(len(hits), len(writes)) > query.limit,
        is_complete=is_complete,
    )


def _find(tx: Tx, query: Query) -> list[Match]:
    """The turns include those that made a matching write."""
    hits = _turns(tx, query)
    for kind, write in _writes(tx, query):
        if kind not in _OF_CONVERSATIONS:
            made = _through(calls).where(calls.c.ledger_key == write.key)
            hits += [_Hit(kind, row, row.message_id) for row in tx.execute(_within(made, query))]
    return _matches(tx, _distinct(hits)[: query.limit])


def _turns(tx: Tx, query: Query) -> list[_Hit]:
    indexed = [
        _Hit(kind, row, None if kind in _OF_CONVERSATIONS else row.message_id)
        for kind, row in _indexed(tx, query, of_write=False)
    ]
    return _distinct([*_issued(tx, query), *indexed])


def _distinct(hits: Sequence[_Hit]) -> list[_Hit]:
    first: dict[tuple[str, str | None], _Hit] = {}
    for hit in hits:
        first.setdefault((hit.conversation.id, hit.message_id), hit)
    return list(first.values())


def _writes(tx: Tx, query: Query) -> list[tuple[Kind, WriteRecord]]:
    kinds: dict[str, Kind] = {normal(query.text): "idempotency key"}
    traced = sa.select(_a.ledger_key).where(_a.trace_id == _trace_id(query), _a.ledger_key.is_not(None))
    traced = traced if query.tenant is None else traced.where(unindexed(_a.tenant) == query.tenant)
    kinds |= dict.fromkeys(tx.execute(traced.distinct().limit(query.limit + 1)).scalars(), "trace ID")
    kinds |= {row.ledger_key: kind for kind, row in _indexed(tx, query, of_write=True)}
    rows = [
        row
        for row in tx.execute(ledger.select().where(ledger.c.key.in_(kinds)))
        if query.tenant in (None, row.tenant) and (query.agents is None or row.agent in query.agents)
    ]
    rows.sort(key=lambda row: (row.claimed_at, row.key), reverse=True)
    now = tx.now()
    return [(kinds[row.key], record_of(entry_of(tx, row, now))) for row in rows[: query.limit + 1]]


def _issued(tx: Tx, query: Query) -> Iterator[_Hit]:
    id = query.text
    audited = sa.select(*_CONVERSATION, _a.message_id).join(journal, _a.workflow_id == _c.workflow_id)
    searches: dict[Kind, sa.Select[*tuple[Any, ...]]] = {
        "workflow ID": sa.select(*_CONVERSATION, sa.null().label("message_id")).where(_c.workflow_id == id),
        "trace ID": audited.where(_a.trace_id == _trace_id(query)),
        "response ID": audited.where(_a.response_id == id),
        "call ID": audited.where(_a.call_id == id),
        "confirmation ID": _through(cards).where(cards.c.id == id),
        "idempotency key": _through(calls).where(calls.c.ledger_key == normal(id)),
    }
    for kind, found in searches.items():
        for row in tx.execute(_within(found, query).distinct().limit(query.limit + 1)).all():
            yield _Hit(kind, row, row.message_id)


def _trace_id(query: Query) -> str:
    trace = _TRACE.fullmatch(normal(query.text))
    return trace[1] if trace else query.text


def _through(table: sa.Table) -> sa.Select[*tuple[Any, ...]]:
    stepped = sa.select(*_CONVERSATION, _s.message_id).join(steps)
    return stepped.join(table, (table.c.conversation == _c.id) & (table.c.seq == _s.seq))


def _within(found: sa.Select[*tuple[Any, ...]], query: Query) -> sa.Select[*tuple[Any, ...]]:
    found = found if query.tenant is None else found.where(unindexed(_c.tenant) == query.tenant)
    return found if query.agents is None else found.where(_c.agent.in_(query.agents))


def _indexed(tx: Tx, query: Query, *, of_write: bool) -> list[tuple[Kind, Any]]:
    """The latest entry of each write or turn that has the text, as far as one past the limit."""
    walks = [
        search_index.entries_with(it, of_write, query.tenant) for it in search_index.digests(tx, query.text)
    ]
    found: dict[tuple[str, str | None], tuple[Kind, Any]] = {}
    before, size = list[sa.ColumnElement[bool]](), 2 * (query.limit + 1)
    while len(found) <= query.limit:
        # One walk for each key, since no single walk gives several digests in order.
        hits = sa.union_all(*(sa.select(it.where(*before).limit(size).subquery()) for it in walks)).subquery()
        page = sa.select(*_CONVERSATION, _a.message_id, _a.ledger_key, hits.c.entry, hits.c.source)
        page = page.join_from(hits, conversations, _c.id == hits.c.conversation)
        page = page.join(journal, _a.id == hits.c.entry).order_by(hits.c.entry.desc()).limit(size)
        rows = tx.execute(page).all()
        for row in rows:
            kind = _KINDS[row.source]
            part = row.ledger_key if of_write else None if kind in _OF_CONVERSATIONS else row.message_id
            if query.agents is None or row.agent in query.agents:
                found.setdefault((row.id, part), (kind, row))
        if len(rows) < size:
            break
        before, size = [_t.entry < rows[-1].entry], min(4 * size, 5_000)
    return list(found.values())[: query.limit + 1]


def _matches(tx: Tx, hits: Sequence[_Hit]) -> list[Match]:
    of_turns = [it for it in hits if it.message_id]
    openings = _OPENINGS.where(
        _s.conversation.in_({it.conversation.id for it in of_turns}),
        _s.message_id.in_({it.message_id for it in of_turns}),
    )
    turns = {(it.conversation, it.message_id): it for it in tx.execute(openings)} if of_turns else {}
    whole = {it.conversation.id for it in hits if not it.message_id}
    starts = dict(tx.execute(sa.select(_c.id, _FIRST_STATE).where(_c.id.in_(whole))).all()) if whole else {}

    def match_of(hit: _Hit) -> Match:
        about, turn = hit.conversation, turns.get((hit.conversation.id, hit.message_id))
        state = turn.state if turn else starts.get(about.id)
        message = state and tx.open_as(StepState, state).message
        return Match(
            kind=hit.kind,
            agent=about.agent,
            tenant=about.tenant,
            conversation_id=about.conversation_id,
            workflow_id=about.workflow_id,
            message_id=hit.message_id,
            cursor=str(turn.last + 1) if turn else None,
            user=about.user_id,
            at=turn.at if turn else about.active_at,
            preview=excerpt(message) if message else None,
        )

    return sorted(map(match_of, hits), key=lambda match: match.at, reverse=True)
