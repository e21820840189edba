"""The ledger as an operator sees and settles it."""

from collections.abc import Collection, Mapping
from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel

from surecall.core.errors import LedgerError
from surecall.core.ledger import UNRESOLVED, Event, State
from surecall.core.model import Json
from surecall.core.scrub import scrub, scrub_text
from surecall.store import calls, keyset, ledger, tables, trail
from surecall.store.database import Tx
from surecall.store.keyset import Page
from surecall.store.ledger import Entry
from surecall.store.records import WriteResult
from surecall.store.trail import AuditRecord

_c = tables.ledger.c


class WriteRecord(BaseModel, frozen=True):
    """Erasure leaves only the fields up to `erased`."""

    key: str
    state: State
    needs_operator: bool
    tenant: str
    agent: str
    tool: str
    attempts: int
    claimed_at: datetime
    updated_at: datetime
    erased: bool
    conversation_id: str | None = None
    user: str | None = None
    summary: str | None = None
    resource: str | None = None
    arguments: Json = None
    plan: Json = None
    receipt: Json = None


class WriteHistory(WriteRecord, frozen=True):
    history: list[AuditRecord]

    def was_resolved(self, *, by: str, succeeded: bool, reason: str, receipt: Json) -> bool:
        """Whether just this verdict has settled it. Its sender may not have got the answer."""
        verdict = {"by": by, "operator": True, "reason": scrub_text(reason)}
        return (
            self.state is (State.SUCCEEDED if succeeded else State.FAILED)
            and self.receipt == scrub(receipt)
            and any(verdict.items() <= it.detail.items() for it in self.history)
        )


def listing(
    tx: Tx,
    filters: Mapping[str, str | None],
    agents: Collection[str] | None,
    states: Collection[State],
    cursor: str | None,
    limit: int,
) -> Page[WriteRecord]:
    """`filters` are column values, with None for any. Without `states`, the writes that need an operator."""
    query = tables.ledger.select().where(*(_c[name] == it for name, it in filters.items() if it is not None))
    if agents is not None:
        query = query.where(keyset.unindexed(_c.agent).in_(agents))
    if all(state in UNRESOLVED for state in states):
        # As a subquery, or SQLite prefers the index that gives the order, and walks the whole ledger.
        unresolved = tables.ledger.alias()
        query = query.where(_c.key.in_(sa.select(unresolved.c.key).where(unresolved.c.blocks.is_not(None))))
    wanted = _c.state.in_(states) if states else sa.or_(_c.state == State.UNKNOWN, _c.lease_until < tx.now())
    return keyset.newest_first(
        tx,
        query.where(wanted),
        (_c.claimed_at, _c.key),
        cursor,
        limit,
        lambda row: _record(ledger.entry_of(tx, row)),
    )


def history(tx: Tx, key: str, tenant: str | None) -> WriteHistory:
    entry, events = _find(tx, key, tenant), []
    if entry.request:
        call = entry.request.proposal
        events = trail.of_write(tx, call.address, key, call.message_id, call.call_id)
    return WriteHistory(**dict(_record(entry)), history=events)


def resolve(
    tx: Tx,
    key: str,
    tenant: str | None,
    by: str,
    reason: str,
    result: WriteResult | None,
    pages: Mapping[str, Json],
) -> WriteRecord:
    """With a `result` the write succeeded, and without one it failed."""
    _find(tx, key, tenant)
    state = ledger.look_again(tx, key).state
    if state is State.IN_FLIGHT:
        raise LedgerError(f"A worker is running {key} now. Wait for it, and look again.")
    if state is not State.UNKNOWN:
        raise LedgerError(f"{key} is already {state}. Only an unknown write can be resolved.")
    event = Event.SUCCESS if result else Event.DISPROOF
    entry = ledger.report(tx, key, event, {"by": by, "operator": True, "reason": reason}, result=result)
    if entry.conversation:
        calls.add_pages(tx, entry.conversation, pages)
    return _record(entry)


def _find(tx: Tx, key: str, tenant: str | None) -> Entry:
    row = tx.execute(tables.ledger.select().where(_c.key == key)).first()
    if row is None or tenant not in (None, row.tenant):
        raise LedgerError(f"The ledger has no write {key!r}. `surecall ledger list --all` gives the keys.")
    return ledger.entry_of(tx, row)


def _record(entry: Entry) -> WriteRecord:
    record = WriteRecord(
        key=entry.key,
        state=entry.state,
        needs_operator=entry.has_lapsed or entry.state is State.UNKNOWN,
        tenant=entry.tenant,
        agent=entry.agent,
        tool=entry.tool,
        attempts=entry.fence,
        claimed_at=entry.claimed_at,
        updated_at=entry.updated_at,
        erased=entry.request is None,
    )
    if not (request := entry.request):
        return record
    content = {
        "conversation_id": request.proposal.address.conversation_id,
        "user": request.proposal.principal.user,
        "summary": request.summary,
        "resource": request.proposal.resource,
        "arguments": scrub(request.proposal.arguments),
        "plan": request.plan and scrub(request.plan.stored),
        "receipt": entry.answer.data,
    }
    return record.model_copy(update=content)
