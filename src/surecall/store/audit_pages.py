"""The journal as the audit trail, a bounded page at a time."""

from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import unquote

import sqlalchemy as sa

from surecall.api.messages import Address
from surecall.api.page import Page
from surecall.journal.audit import AuditRecord, Selection
from surecall.journal.entries import KINDS, ControlChanged
from surecall.store import duplicate_fields, keyset
from surecall.store.database import Tx
from surecall.store.journal import IS_AUDITED
from surecall.store.keyset import unindexed
from surecall.store.tables import journal

PAGE_ROWS = 500
_PAGE_BYTES = 8_000_000
# A raw result can take 16 MB, so long details are fetched one at a time.
_LONG_DETAIL = _PAGE_BYTES // PAGE_ROWS
_c = journal.c
_FLAT = [it for it in _c if it.name not in ("detail", "conversation", "first_event", "last_event")]


class Place(NamedTuple):
    at: datetime
    id: int


def page(
    tx: Tx, selection: Selection, after: AuditRecord | Place | None, limit: int = PAGE_ROWS
) -> list[AuditRecord]:
    """The next records, oldest first. Only an empty page is the last."""
    records, size = [], 0
    for row in _rows(tx, selection, after, limit):
        sealed = row.detail or tx.execute(sa.select(_c.detail).where(_c.id == row.id)).scalar()
        if sealed is None:  # Erased just now.
            continue
        records.append(_record(tx, row, sealed))
        if (size := size + len(sealed)) > _PAGE_BYTES:
            break
    return records


def listing(tx: Tx, selection: Selection, cursor: str | None, limit: int) -> Page[AuditRecord]:
    """As `page`, for a caller who keeps a cursor. Long details make a page shorter than `limit`."""
    keyset.check_limit(limit)
    after = None
    if cursor is not None:
        at, id = keyset.place_of(cursor, r"\d{1,18}")
        after = Place(at, int(id))
    records = page(tx, selection, after, limit)
    has_more = records and _rows(tx, selection, records[-1], 1)
    return Page(items=records, next=keyset.cursor_of(records[-1].at, records[-1].id) if has_more else None)


def _rows(tx: Tx, selection: Selection, after: AuditRecord | Place | None, limit: int) -> list[Any]:
    """With the controls on all tenants. They are read apart, so that each query walks one index in order."""
    rows: list[Any] = tx.execute(query(tx, selection, after).limit(limit)).all()
    is_narrow = selection.agent or selection.conversation_id or selection.user
    if is_narrow or (selection.events and ControlChanged.KIND not in selection.events):
        return rows
    on_all = replace(selection, tenant="", events=(ControlChanged.KIND,), agents=())
    rows += tx.execute(query(tx, on_all, after).limit(limit)).all()
    return sorted(rows, key=lambda row: (row.at, row.id))[:limit]


def query(tx: Tx, selection: Selection, after: AuditRecord | Place | None) -> sa.Select[*tuple[Any, ...]]:
    length = sa.func.length(_c.detail) if tx.is_sqlite else sa.func.octet_length(_c.detail)
    found = sa.select(*_FLAT, sa.case((length <= _LONG_DETAIL, _c.detail)).label("detail")).limit(PAGE_ROWS)
    found = found.where(IS_AUDITED)
    if selection.since and not (after and selection.conversation_id is None):
        found = found.where(_c.at >= selection.since)
    if selection.until:
        found = found.where(_c.at < selection.until)
    if selection.user:
        found = found.where(
            (unindexed(_c.user_id) if selection.conversation_id else _c.user_id) == selection.user
        )
    if selection.events:
        found = found.where(_c.event.in_(selection.events))
    if selection.conversation_id:
        # The workflow ID holds the tenant. Within a conversation, IDs are a truer order than clocks.
        found = found.where(_c.workflow_id == _workflow_id(selection, selection.agent or "")).order_by(_c.id)
        return found.where(_c.id > after.id) if after else found
    # A control is no one agent's.
    if agents := (selection.agent,) if selection.agent else selection.agents and (*selection.agents, ""):
        starts = [_workflow_id(selection, agent) for agent in agents]
        # Not LIKE, which ignores case in SQLite.
        found = found.where(sa.or_(*(sa.func.substr(_c.workflow_id, 1, len(it)) == it for it in starts)))
    found = found.where(_c.tenant == selection.tenant).order_by(_c.at, _c.id)
    return found.where(sa.tuple_(_c.at, _c.id) > (after.at, after.id)) if after else found


def _workflow_id(selection: Selection, agent: str) -> str:
    """Without a conversation, what the IDs of all the agent's begin with."""
    return Address.model_construct(
        agent=agent, tenant=selection.tenant, conversation_id=selection.conversation_id or ""
    ).workflow_id


def of_write(tx: Tx, address: Address, key: str, message_id: str, call_id: str) -> list[AuditRecord]:
    of_call = sa.and_(_c.message_id == message_id, _c.call_id == call_id, _c.ledger_key.is_(None))
    found = sa.select(*_FLAT, _c.detail).where(
        _c.workflow_id == address.workflow_id, sa.or_(_c.ledger_key == key, of_call), IS_AUDITED
    )
    return [_record(tx, row, row.detail) for row in tx.execute(found.order_by(_c.id))]


def _record(tx: Tx, row: Any, sealed: str) -> AuditRecord:
    (
        id,
        at,
        tenant,
        workflow_id,
        user,
        event,
        message_id,
        call_id,
        tool,
        outcome,
        key,
        trace,
        response,
        version,
        _,
    ) = row
    detail = tx.open(sealed)
    if version:
        duplicate_fields.restore(detail)
        for name in KINDS[event].NOT_EXPORTED:
            detail.pop(name, None)
    _, agent, _, conversation_id = workflow_id.split("/")
    return AuditRecord(
        id=id,
        at=at,
        tenant=tenant,
        agent=unquote(agent),
        conversation_id=unquote(conversation_id),
        user=user,
        message_id=message_id,
        event=event,
        outcome=outcome,
        tool=tool,
        call_id=call_id,
        ledger_key=key,
        trace_id=trace,
        response_id=response,
        detail=detail,
    )
