"""The ledger of writes. Each change locks the row and follows the table in `core.ledger`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from surecall.core import answers
from surecall.core.ledger import UNRESOLVED, WITHOUT_EFFECT, Event, State, after
from surecall.core.messages import Write
from surecall.core.model import JsonObject
from surecall.core.results import Result
from surecall.store import audit, calls, notices
from surecall.store.database import Tx
from surecall.store.locks import LEASE
from surecall.store.records import WriteRequest, WriteResult
from surecall.store.tables import ledger

# Larger receipts stay out of Temporal's history; the ledger has them.
MAX_RECEIPT_BYTES = 2_000


@dataclass(frozen=True)
class Entry:
    """`request` and `result` are None once erased."""

    key: str
    tenant: str
    agent: str
    tool: str
    arguments_digest: str
    state: State
    doubted: bool
    fence: int
    claimed_at: datetime
    updated_at: datetime
    lease_until: datetime
    conversation: str | None
    request: WriteRequest | None
    result: WriteResult | None
    read_at: datetime

    @property
    def answer(self) -> Result:
        """What a caller is told, as things stand."""
        if self.state in UNRESOLVED:
            return answers.OUTCOME_UNKNOWN
        if self.state is State.UNDONE:
            return answers.UNDONE
        if self.state is State.NOT_APPLIED:
            return answers.failed(timed_out=False)
        if self.result:
            return self.result.result
        return Result(ok=True, summary="Done.") if self.state is State.SUCCEEDED else answers.DISPROVED

    @property
    def write(self) -> Write:
        receipt = self.answer.data
        return Write(
            tool=self.tool,
            key=self.key,
            state={State.IN_FLIGHT: State.UNKNOWN, State.NOT_APPLIED: State.FAILED}.get(
                self.state, self.state
            ),
            summary=self.request.summary if self.request else self.tool,
            receipt=receipt if len(to_json(receipt)) <= MAX_RECEIPT_BYTES else None,
        )


_c = ledger.c
_BY_KEY = ledger.select().where(_c.key == sa.bindparam("wanted"))
_LOCKED = _BY_KEY.with_for_update()
_CHANGE = ledger.update().where(_c.key == sa.bindparam("wanted"))
_BLOCKER = sa.select(_c.key).where(_c.blocks == sa.bindparam("lock"))
_NEWEST = (
    sa.select(_c.generation, _c.state)
    .where(_c.intent == sa.bindparam("intent"))
    .order_by(_c.generation.desc())
    .limit(1)
)


def generation_for(tx: Tx, intent: str) -> int:
    """A key changes only after a proven failure."""
    row = tx.execute(_NEWEST, {"intent": intent}).first()
    return 0 if row is None else int(row.generation) + (row.state in WITHOUT_EFFECT)


def look(tx: Tx, key: str) -> Entry | None:
    """Lock the row and read it. A lapsed lease is noticed here."""
    row = tx.execute(_LOCKED, {"wanted": key}).first()
    if row is None:
        return None
    entry = entry_of(tx, row)
    if entry.state is State.IN_FLIGHT and entry.lease_until < entry.read_at:
        return _move(tx, entry, Event.DOUBT, {"cause": "The worker's lease lapsed."})
    return entry


def look_again(tx: Tx, key: str) -> Entry:
    entry = look(tx, key)
    assert entry, "ledger rows are never deleted"
    return entry


def blocker(tx: Tx, lock: str) -> Entry | None:
    """The unresolved write, if any, that keeps others off a resource."""
    key = tx.execute(_BLOCKER, {"lock": lock}).scalar()
    entry = look(tx, key) if key else None
    return entry if entry and entry.state in UNRESOLVED else None


def claim(tx: Tx, conversation: str, request: WriteRequest, verdicts: JsonObject) -> Entry | None:
    """Start a write that is known not to have happened. None where another claim came first."""
    proposal = request.proposal
    key, now = proposal.key, tx.now()
    values = {
        "state": State.IN_FLIGHT,
        "blocks": proposal.lock,
        "claimed_at": now,
        "updated_at": now,
        "lease_until": now + LEASE,
        "conversation": conversation,
        "request": tx.seal(request),
    }
    identity = {
        "key": key,
        "intent": proposal.intent,
        "generation": proposal.generation,
        "tenant": proposal.principal.tenant,
        "agent": proposal.address.agent,
        "tool": proposal.tool,
        "arguments_digest": proposal.digest,
        "doubted": False,
        "fence": 1,
    }
    if not tx.insert_if_new(ledger, identity | values):
        again = _CHANGE.where(_c.state == State.NOT_APPLIED, _c.arguments_digest == proposal.digest)
        if not tx.execute(again.values(fence=_c.fence + 1), {"wanted": key, **values}).rowcount:
            return None
    return _claimed(tx, key, {"verdicts": verdicts})


def claim_again(tx: Tx, seen: Entry) -> Entry | None:
    """Retry an `unknown` write under the same key. None where the row has moved on since `seen`."""
    now = tx.now()
    values = {
        "state": State.IN_FLIGHT,
        "fence": seen.fence + 1,
        "updated_at": now,
        "lease_until": now + LEASE,
    }
    unchanged = _CHANGE.where(_c.state == State.UNKNOWN, _c.fence == seen.fence)
    return (
        _claimed(tx, seen.key, {}) if tx.execute(unchanged, {"wanted": seen.key, **values}).rowcount else None
    )


def renew(tx: Tx, claimed: Entry) -> None:
    held = _CHANGE.where(_c.state == State.IN_FLIGHT, _c.fence == claimed.fence)
    tx.execute(held, {"wanted": claimed.key, "lease_until": tx.now() + LEASE})


def report(
    tx: Tx,
    key: str,
    event: Event,
    detail: JsonObject,
    *,
    fence: int | None = None,
    result: WriteResult | None = None,
) -> Entry:
    """Apply what an attempt (with its `fence`), a reconciler or an operator has found."""
    entry = look_again(tx, key)
    return _move(tx, entry, event, detail, holds_fence=fence in (None, entry.fence), result=result)


def due(tx: Tx, agents: Collection[str], limit: int) -> list[str]:
    """Unresolved writes that nobody is working on, the longest neglected first."""
    found = sa.select(_c.key).where(_c.blocks.is_not(None), _c.agent.in_(agents), _c.lease_until < tx.now())
    return list(tx.execute(found.order_by(_c.lease_until).limit(limit)).scalars())


def postpone(tx: Tx, key: str, until: datetime) -> None:
    """While a write is `unknown`, its lease only says when the sweeper should look again."""
    tx.execute(_CHANGE.where(_c.state == State.UNKNOWN), {"wanted": key, "lease_until": until})


def _claimed(tx: Tx, key: str, detail: JsonObject) -> Entry:
    entry = entry_of(tx, tx.execute(_BY_KEY, {"wanted": key}).one())
    _audit(tx, entry, {"fence": entry.fence, **detail})
    return entry


def _move(
    tx: Tx,
    entry: Entry,
    event: Event,
    detail: JsonObject,
    *,
    holds_fence: bool = True,
    result: WriteResult | None = None,
) -> Entry:
    state = after(entry.state, event, doubted=entry.doubted, holds_fence=holds_fence)
    if state is None:
        _audit(tx, entry, {"ignored": event, **detail})
        return entry
    values: dict[str, Any] = {
        "state": state,
        "doubted": entry.doubted or state is State.UNKNOWN,
        "updated_at": entry.read_at,
    }
    moved = replace(entry, **values)
    if state not in UNRESOLVED:
        values["blocks"] = None
    if state in (State.SUCCEEDED, State.FAILED) and entry.request:
        moved = replace(moved, result=result)
        values["result"] = result and tx.seal(result)
        if result:
            detail = {**detail, "raw": result.raw, "receipt": result.result.for_model()}
    tx.execute(_CHANGE, {"wanted": entry.key, **values})
    _audit(tx, moved, {"event": event, **detail})
    if state is State.SUCCEEDED and entry.request and entry.request.undoes:
        report(tx, entry.request.undoes, Event.COMPENSATION, {"by": entry.key})
    if state not in UNRESOLVED and (moved.doubted or state is State.UNDONE):
        for conversation in {call.conversation for call in calls.told_unknown(tx, entry.key)}:
            notices.add(tx, conversation, moved.write)
    return moved


def _audit(tx: Tx, entry: Entry, detail: JsonObject) -> None:
    if entry.request:
        audit.append(tx, audit.about(entry.request.proposal, "write", entry.state, detail, entry.key))


def entry_of(tx: Tx, row: Any) -> Entry:
    return Entry(
        key=row.key,
        tenant=row.tenant,
        agent=row.agent,
        tool=row.tool,
        arguments_digest=row.arguments_digest,
        state=State(row.state),
        doubted=row.doubted,
        fence=row.fence,
        claimed_at=row.claimed_at,
        updated_at=row.updated_at,
        lease_until=row.lease_until,
        conversation=row.conversation,
        request=row.request and tx.open_as(WriteRequest, row.request),
        result=row.result and tx.open_as(WriteResult, row.result),
        read_at=tx.now(),
    )
