"""A row of the ledger as it is read, and what can be learned about it."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from pydantic_core import to_json

from surecall.api.messages import Write
from surecall.journal.entries import Evidence
from surecall.rules import standard_results
from surecall.rules.ledger import Event, Incident, State, Word
from surecall.rules.result import Result
from surecall.store import calls
from surecall.store.database import Tx
from surecall.store.sealed import Acceptance, Progress, Step, WriteRequest, WriteResult

# Larger receipts stay out of Temporal's history; the ledger has them.
MAX_RECEIPT_BYTES = 2_000
_ANSWERS = {
    State.IN_FLIGHT: standard_results.OUTCOME_UNKNOWN,
    State.UNKNOWN: standard_results.OUTCOME_UNKNOWN,
    State.UNDONE: standard_results.UNDONE,
    State.NOT_APPLIED: standard_results.failed(timed_out=False),
    State.AWAITING_APPROVAL: standard_results.AWAITING_APPROVAL,
    State.PENDING: standard_results.PENDING,
    State.SIMULATED: standard_results.SIMULATED,
    State.REVERSED: standard_results.REVERSED,
}


@dataclass(frozen=True)
class Entry:
    """`request` and `result` are None once erased."""

    key: str
    tenant: str
    agent: str
    """Of the conversation's address. After a transfer, `tool_agent` differs."""
    tool_agent: str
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
    holder: str | None = None
    blocks: str | None = None
    follow_up_at: datetime | None = None
    incidents: tuple[Incident, ...] = ()
    wake_at: datetime | None = None
    reference: str | None = None
    """Set once a provider has accepted the write, or has spoken of it."""
    last_word: Word | None = None
    parent: str | None = None

    @property
    def step(self) -> Step | None:
        return self.request.step if self.request else None

    @property
    def progress(self) -> Progress | None:
        return self.request.progress if self.request else None

    @property
    def is_undo(self) -> bool:
        return self.request is not None and self.request.undoes is not None

    @property
    def is_with_provider(self) -> bool:
        """It is pending itself, and not just because one of its steps is."""
        return self.state is State.PENDING and self.reference is not None

    @property
    def was_forgotten(self) -> bool:
        """It was recorded from a statement after a restore, so only its key says what it was."""
        return not self.arguments_digest

    @property
    def has_lapsed(self) -> bool:
        return self.state is State.IN_FLIGHT and self.lease_until < self.read_at

    @property
    def awaits_follow_up(self) -> bool:
        """Whether a worker has yet to do something that matters with a late outcome."""
        may_undo = self.request is not None and self.request.has_compensate is not False
        return self.follow_up_at is not None and bool(self.blocks or may_undo)

    @property
    def has_waited(self) -> bool:
        """For approval, outside its turn."""
        return self.request is not None and self.request.waiting is not None

    def is_approved_as(self, request: WriteRequest) -> bool:
        """Whether `request` is this write's own, and has every approval that it was known to need."""
        own, given = self.request and self.request.waiting, request.waiting
        return bool(own and given and own.id == given.id and own.tally.open_stage is None)

    def without(self, incident: Incident) -> tuple[Incident, ...]:
        return tuple(it for it in self.incidents if it is not incident)

    def is_from(self, call: calls.Call) -> bool:
        return self.request is not None and self.request.origin == call.reference

    def seen_by(self, user: str) -> "Entry":
        """A business key can be shared. Other users learn how the write ended, and nothing of its content."""
        is_theirs = self.request and self.request.proposal.principal.user == user
        return self if is_theirs else replace(self, request=None, result=None)

    @property
    def answer(self) -> Result:
        """What a caller is told, as things stand."""
        if self.state in _ANSWERS:
            return _ANSWERS[self.state]
        if self.result:
            return self.result.result
        return Result(ok=True) if self.state is State.SUCCEEDED else standard_results.DISPROVED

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
            code=self.answer.code if self.has_waited and self.state is State.FAILED else None,
            reason=self.result.reason if self.result and self.result.tells_reason else None,
        )


@dataclass(frozen=True)
class Finding:
    """What an attempt, a reconciler or an operator has learned about a write."""

    event: Event
    evidence: Evidence = field(default_factory=lambda: Evidence())
    result: WriteResult | None = None
    fence: int | None = None
    """Of the latest attempt that it covers. None covers them all."""
    is_retry: bool = False
    is_late: bool = False
    """For a compensation: the turn has given its answer already."""
    frees: str | None = None
    """For a compensation: the resource's lock, which it gives up in the same transaction."""
    acceptance: Acceptance | None = None
    reference: str | None = None
    """For a success: the provider's ID for the write."""


def tool_agent_of(row: Any) -> str:
    """Rows from before there were transfers have none."""
    return str(row.tool_agent or row.agent)


def entry_of(tx: Tx, row: Any, now: datetime | None = None) -> Entry:
    """For many rows give `now`, since PostgreSQL's clock costs a statement."""
    return Entry(
        key=row.key,
        tenant=row.tenant,
        agent=row.agent,
        tool_agent=tool_agent_of(row),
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
        read_at=now or tx.now(),
        holder=row.holder,
        blocks=row.blocks,
        follow_up_at=row.follow_up_at,
        incidents=tuple(map(Incident, (row.incidents or "").split())),
        wake_at=row.wake_at,
        reference=row.reference,
        parent=row.parent,
        last_word=None
        if row.last_word_succeeded is None
        else Word(row.last_word_succeeded, row.last_word_at),
    )
