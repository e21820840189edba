"""The ledger of writes. Each change locks the row and follows the table in `core.ledger`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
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
    def has_lapsed(self) -> bool:
        return self.state is State.IN_FLIGHT and self.lease_until < self.read_at

    def is_from(self, call: calls.Call) -> bool:
        return self.request is not None and self.request.origin == call.reference

    def seen_by(self, user: str) -> "Entry":
        """A business key can be shared. Other users learn how the write ended, and nothing of its content."""
        is_theirs = self.request and self.request.proposal.principal.user == user
        return self if is_theirs else replace(self, request=None, result=None)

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
_BLOCKER = ledger.select().where(_c.blocks == sa.bindparam("lock"))
_OWN_OR_BLOCKER = ledger.select().where(
    sa.or_(_c.key == sa.bindparam("wanted"), _c.blocks == sa.bindparam("lock"))
)
_GENERATIONS = (
    sa.select(_c.generation, _c.state).where(_c.intent == sa.bindparam("intent")).order_by(_c.generation)
)


def generation_for(tx: Tx, intent: str) -> int:
    """A key changes only after a proven failure, and changes back if that write lands after all."""
    generation = 0
    for row in tx.execute(_GENERATIONS, {"intent": intent}).all():
        if row.state not in WITHOUT_EFFECT:
            return int(row.generation)
        generation = row.generation + 1
    return generation


def peek(tx: Tx, key: str) -> Entry | None:
    """Read the row without locking or changing it."""
    row = tx.execute(_BY_KEY, {"wanted": key}).first()
    return row and entry_of(tx, row)


def look(tx: Tx, key: str, fence: int | None = None) -> Entry | None:
    """Lock the row and read it. A lapsed lease is noticed here, unless by the holder of `fence` itself."""
    row = tx.execute(_LOCKED, {"wanted": key}).first()
    if row is None:
        return None
    entry = entry_of(tx, row)
    if entry.has_lapsed and entry.fence != fence:
        return _move(tx, entry, Event.DOUBT, {"cause": "The worker's lease lapsed."})
    return entry


def look_again(tx: Tx, key: str, fence: int | None = None) -> Entry:
    entry = look(tx, key, fence)
    assert entry, "ledger rows are never deleted"
    return entry


def blocker(tx: Tx, lock: str) -> Entry | None:
    """The unresolved write, if any, that keeps others off a resource."""
    return _blocking(tx, tx.execute(_BLOCKER, {"lock": lock}).first())


def survey(tx: Tx, key: str, lock: str) -> tuple[bool, Entry | None]:
    """Whether this write has been started already and, if not, what blocks its resource."""
    rows = {row.key: row for row in tx.execute(_OWN_OR_BLOCKER, {"wanted": key, "lock": lock})}
    own = rows.pop(key, None)
    if own and own.state != State.NOT_APPLIED:
        return True, None
    return False, _blocking(tx, next(iter(rows.values()), None))


def _blocking(tx: Tx, row: Any) -> Entry | None:
    entry = row and entry_of(tx, row)
    if entry and entry.has_lapsed:
        entry = look_again(tx, entry.key)
    return entry if entry and entry.state in UNRESOLVED else None


def claim(
    tx: Tx,
    conversation: str,
    request: WriteRequest,
    verdicts: JsonObject,
    admit: Callable[[datetime], None] | None = None,
) -> Entry | None:
    """Start a write that is known not to have happened. None where another claim came first.

    `admit` gets the time once the row is locked, and can raise to roll the claim back.
    """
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
    fence = 1
    if not tx.insert_if_new(ledger, identity | values):
        again = _CHANGE.where(_c.state == State.NOT_APPLIED, _c.arguments_digest == proposal.digest)
        again = again.values(fence=_c.fence + 1).returning(_c.fence)
        if not (fence := tx.execute(again, {"wanted": key, **values}).scalar()):
            return None
    if admit:
        admit(now)
    claimed = Entry(
        key=key,
        tenant=proposal.principal.tenant,
        agent=proposal.address.agent,
        tool=proposal.tool,
        arguments_digest=proposal.digest,
        state=State.IN_FLIGHT,
        doubted=False,
        fence=fence,
        claimed_at=now,
        updated_at=now,
        lease_until=now + LEASE,
        conversation=conversation,
        request=request,
        result=None,
        read_at=now,
    )
    _audit(tx, claimed, {"fence": fence, "verdicts": verdicts})
    return claimed


def recover(tx: Tx, unused: Entry) -> Entry | None:
    """Take up a claim under which no call was made. None where it was never committed, or is settled."""
    entry = look(tx, unused.key, unused.fence)
    if entry is None or (entry.fence, entry.claimed_at) != (unused.fence, unused.claimed_at):
        return None
    if entry.state is State.IN_FLIGHT:
        renew(tx, entry)
        return entry
    return claim_again(tx, entry)


def claim_again(tx: Tx, seen: Entry) -> Entry | None:
    """Retry an `unknown` write under the same key. None where the row has moved on since `seen`."""
    now = tx.now()
    values: dict[str, Any] = {
        "state": State.IN_FLIGHT,
        "fence": seen.fence + 1,
        "updated_at": now,
        "lease_until": now + LEASE,
    }
    unchanged = _CHANGE.where(_c.state == State.UNKNOWN, _c.fence == seen.fence)
    if not tx.execute(unchanged, {"wanted": seen.key, **values}).rowcount:
        return None
    claimed = replace(seen, doubted=True, read_at=now, **values)
    _audit(tx, claimed, {"fence": claimed.fence})
    return claimed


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
    """Apply what an attempt or a reconciler (with the `fence` it saw) or an operator has found."""
    entry = look_again(tx, key, fence)
    return _move(tx, entry, event, detail, holds_fence=fence in (None, entry.fence), result=result)


def due(tx: Tx, agents: Collection[str], limit: int) -> list[str]:
    """Unresolved writes that nobody is working on, the longest neglected first."""
    found = sa.select(_c.key).where(_c.blocks.is_not(None), _c.agent.in_(agents), _c.lease_until < tx.now())
    return list(tx.execute(found.order_by(_c.lease_until).limit(limit)).scalars())


def postpone(tx: Tx, key: str, pause: timedelta) -> None:
    """While a write is `unknown`, its lease only says when the sweeper should look again."""
    tx.execute(_CHANGE.where(_c.state == State.UNKNOWN), {"wanted": key, "lease_until": tx.now() + pause})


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
        users = {
            call.conversation: call.proposal.principal.user for call in calls.awaiting_news(tx, entry.key)
        }
        for conversation, user in users.items():
            notices.add(tx, conversation, moved.seen_by(user).write)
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
