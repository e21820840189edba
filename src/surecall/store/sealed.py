"""The JSON inside sealed columns. Users' databases hold these: only add to them.

For `COPIES`, see `store.copies`.
"""

from datetime import datetime, timedelta
from typing import ClassVar

from pydantic import AwareDatetime, Field, StrictBool

from surecall.api.approvals import ApprovalRequest, ApprovalState
from surecall.api.citations import Citation
from surecall.api.messages import Address, Confirmation, Decision, Principal, Refusal, Write
from surecall.api.origins import Origin
from surecall.base_models import Json, Record
from surecall.journal.entries import Subject
from surecall.rules import idempotency
from surecall.rules.budget import Spend
from surecall.rules.ledger import next_poll
from surecall.rules.limits import Terms
from surecall.rules.provenance import Trace
from surecall.rules.quorum import Tally, Vote
from surecall.rules.references import ReferencePlace
from surecall.rules.result import Effect, Result


class Proposal(Record):
    """A call as the model made it, with all that is needed to run it."""

    address: Address
    principal: Principal
    message_id: str
    call_id: str
    wire_id: str | None = None
    """Gemini's own ID, which is echoed only where there was one."""
    tool: str
    effect: Effect = "read"
    version: str | None = None
    contract: str | None = None
    """Of a tool whose calls people may approve: its version, without the descriptions."""
    arguments: Json = None
    digest: str = ""
    """Of the arguments in canonical form."""
    resource: str | None = None
    more_resources: tuple[str, ...] = Field((), exclude_if=lambda names: not names)
    intent: str = ""
    generation: int = 0
    shared_intent: str | None = None
    """The business key's intent for any tool of this name, where `intent` may be one tool's own."""
    is_step: bool | None = None
    """Its parent holds the resource."""
    agent: str | None = None
    """Whose tool it is, once the conversation has been transferred."""
    is_run: bool | None = None
    """No user is there to ask."""
    is_untrusted: bool | None = None
    """Whatever its tool answers is."""
    findable: tuple[str, ...] | None = None
    """Of a search for tools: those that its round's allowlist leaves it."""
    trace: Trace | None = None
    """None until the conversation's sources are needed."""

    @property
    def has_card(self) -> bool:
        """Whether it is prepared, and committed only once it is approved."""
        return self.effect == "action" or bool(self.trace and self.trace.needs_a_person)

    @property
    def tool_agent(self) -> str:
        return self.agent or self.address.agent

    def subject(self, key: str | None = None) -> Subject:
        return Subject(self.address, self.principal.user, self.message_id, self.call_id, self.tool, key)

    @property
    def key(self) -> str:
        return idempotency.idempotency_key(self.intent, self.generation)

    @property
    def resources(self) -> tuple[str, ...]:
        return () if self.resource is None else (self.resource, *self.more_resources)

    @property
    def locks_to_take(self) -> list[str]:
        """In the one order in which every write takes them, so that no two wait for each other."""
        tenant = self.principal.tenant
        if self.is_step:
            return [idempotency.private_lock(self.key)]
        if self.resource is None:
            return [idempotency.call_lock(tenant, self.tool, self.digest, self.principal.user)]
        return sorted(idempotency.resource_lock(tenant, it) for it in self.resources)

    @property
    def lock(self) -> str:
        """The one that its ledger row names."""
        return self.locks_to_take[-1]

    @property
    def older_lock(self) -> str | None:
        """Under which a write that was stored by 0.2.0 keeps it out."""
        tenant = self.principal.tenant
        return idempotency.call_lock(tenant, self.tool, self.digest, None) if self.resource is None else None

    def shares_a_lock(self, other: "Proposal") -> bool:
        return not set(self.locks_to_take).isdisjoint(other.locks_to_take)

    @property
    def undoing(self) -> "Proposal":
        """The compensation is a write too, under a key of its own."""
        return self.model_copy(
            update={"intent": idempotency.undo_intent(self.key), "generation": 0, "shared_intent": None}
        )

    def may_touch_the_same(self, other: "Proposal") -> bool:
        """A write that names no resource may change anything."""
        return None in (self.resource, other.resource) or not set(self.resources).isdisjoint(other.resources)

    @property
    def is_known_by_arguments_alone(self) -> bool:
        """With no resource and no business key, a reworded repeat looks like any other call of its tool."""
        return self.resource is None and self.shared_intent is None

    def may_repeat(self, earlier: "Proposal") -> bool:
        """Whether this can be a "try again" for a write of an earlier turn in the same conversation."""
        is_alike = self.shares_a_lock(earlier) or (
            self.tool == earlier.tool and self.is_known_by_arguments_alone
        )
        return is_alike and self.message_id != earlier.message_id

    @property
    def fingerprint(self) -> str:
        return f"{self.tool}:{self.digest[:16]}"


class Report(Record):
    """Of the delegate that has answered a call."""

    number: int
    spent: Spend
    has_attempts: bool
    """Whether it, or a delegate of its own, has called a write or an action."""
    citations: list[Citation] | None = None


class Answer(Record):
    COPIES: ClassVar[dict[str, str]] = {"write.receipt": "result.data"}

    result: Result
    write: Write | None = None
    seconds: float = 0
    report: Report | None = None


class StoredPlan(Record):
    stored: Json = None
    digest: str
    shown: Json = None
    summary: str
    warnings: tuple[str, ...] = Field((), exclude_if=lambda warnings: not warnings)
    over_limits: tuple[str, ...] = Field((), exclude_if=lambda limits: not limits)
    """Those that its card warned of."""
    origins: dict[str, Origin] = Field({}, exclude_if=lambda origins: not origins)

    def on_card(self, id: str, tool: str, expires_at: datetime) -> Confirmation:
        return Confirmation(
            id=id,
            tool=tool,
            summary=self.summary,
            plan=self.shown,
            expires_at=expires_at,
            warnings=list(self.warnings),
            origins=self.origins,
        )


class Approval(Record):
    decision: Decision
    expires_at: datetime


class Waiting(Record):
    """A write's request for approval outside a turn."""

    id: str
    since: datetime
    expires_at: datetime
    tally: Tally
    warnings: tuple[str, ...] = ()
    is_trial: bool | None = None
    """It was made under a shadow."""
    is_held: bool | None = None
    """It has every approval, and something has kept it from its commit."""
    ended: ApprovalState | None = None


class Ruling(Record):
    """What became of a decision on such a request."""

    counted: bool = False
    refusal: Refusal | None = None
    preview: ApprovalRequest | None = None


class Acceptance(Record):
    """What a write's `Pending` said."""

    reference: str
    within: timedelta
    blocks: bool
    is_polled: bool
    since: datetime | None = None
    """The ledger fills this in."""

    @property
    def deadline(self) -> datetime:
        assert self.since
        return self.since + self.within

    def next_look(self, now: datetime) -> datetime:
        return next_poll(self.deadline - self.within, self.deadline, now) if self.is_polled else self.deadline


class Step(Record):
    """What makes a write a step of another, or with `undoes` the undo of one."""

    parent: str
    name: str
    number: int
    """Orders a write's steps, and after them its undos."""
    retry_window: timedelta | None = None
    can_reconcile: bool = False


class Progress(Record):
    """Of a write that has begun a step."""

    failure: "WriteResult | None" = None
    """Set once the steps are to be undone. No step starts after that."""
    is_stuck: bool = False
    """Only an operator can end it."""
    is_in_doubt: bool = False
    """Code outside the steps has failed, so running it again is a retry like any other."""
    has_news: bool = False
    """It may be able to go on, and its own workflow is to try."""
    is_untold: bool = False
    """It is no longer pending, and the conversation hears so only if the next attempt does not end it."""


class WriteRequest(Record):
    """Enough to retry or reconcile a write when its workflow is gone."""

    proposal: Proposal
    origin: str
    """The call that claimed the write. Any other call gets a replay."""
    summary: str
    plan: StoredPlan | None = None
    approval: Approval | None = None
    undoes: str | None = None
    is_late: bool | None = None
    """With `undoes`: the turn has reported that write as done."""
    has_on_settled: bool | None = None
    """None where an earlier release did not record it."""
    has_compensate: bool | None = None
    """False also once an operator has taken the undoing over."""
    told_by_hand: str | None = None
    """The state for which an operator has done the work of `on_settled`."""
    terms: Terms | None = None
    """As they were at the latest claim. None where the card, or for a write nothing, was all it needed."""
    waiting: Waiting | None = None
    accepted: Acceptance | None = None
    reference_place: ReferencePlace | None = None
    step: Step | None = None
    progress: Progress | None = None

    @property
    def tally(self) -> Tally:
        """The approvals given so far."""
        if self.waiting:
            return self.waiting.tally
        if not (self.approval and self.plan):
            return Tally()
        return Tally(votes=(Vote(user=self.approval.decision.principal.user, limits=self.plan.over_limits),))

    @property
    def principal(self) -> Principal:
        """The requester, with the roles that they had when they last spoke."""
        requester = self.proposal.principal
        approver = self.approval.decision.principal if self.approval else requester
        return approver if approver.user == requester.user else requester

    def keeps_of(self, result: "WriteResult | None") -> "WriteResult | None":
        """Once `on_settled` has no use for it, the exact result is kept only for a compensation."""
        return (
            result
            if self.has_compensate is not False
            else result and result.model_copy(update={"exact": None})
        )


class Exact(Record):
    """A result as the tool returned it, for hooks alone. It is never shown."""

    value: Json = None


class WriteResult(Record):
    COPIES: ClassVar[dict[str, str]] = {"raw": "result.data", "exact.value": "result.data"}

    result: Result
    raw: Json = None
    """Scrubbed, for staff to read."""
    exact: Exact | None = None
    by: str | None = None
    """Whose word it is: "tool", "reconciler", "provider" or a person's name."""
    by_operator: bool | None = None
    reason: str | None = None
    awaits_view: bool | None = None
    """An operator's or a provider's receipt, which only a worker has the tool to shape."""
    tells_reason: bool | None = None
    """Whether `reason` was written for the user."""
    unheard: "WriteResult | None" = None
    """Of a reversal: the success that `on_settled` has yet to hear of."""


class ProviderWord(Record):
    succeeded: StrictBool
    result: WriteResult
    at: AwareDatetime | None = None
    tool: str | None = None
    agents: tuple[str, ...] | None = None
    """The only ones whose writes its sender may settle."""
