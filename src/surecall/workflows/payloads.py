"""What the workflow and its activities say to each other. Recorded histories hold these: only add to them."""

from typing import Literal

from pydantic import AwareDatetime, Field

from surecall.api.approvals import ApprovalDecision, ApprovalRequest
from surecall.api.citations import Citation
from surecall.api.messages import (
    Address,
    Confirmation,
    Decision,
    Message,
    Name,
    Principal,
    Refusal,
    Turn,
    Write,
)
from surecall.base_models import Record
from surecall.rules.budget import Spend
from surecall.rules.schedule import PlannedCall
from surecall.rules.typed_answers import Miss

CONVERSATION = "SurecallConversation"
SWEEP = "SurecallSweep"
WRITE_WORKFLOW = "SurecallWrite"
DELEGATE = "SurecallDelegate"
FOLLOW_UP = "SurecallFollowUp"

# Activity types.
CALL_MODEL = "surecall.model"
COMPACT = "surecall.compact"
READ = "surecall.read"
WRITE = "surecall.write"
PREPARE = "surecall.prepare"
COMMIT = "surecall.commit"
CLOSE_CARD = "surecall.close_card"
COMPENSATE = "surecall.compensate"
REVIEW_DECISION = "surecall.review_decision"
FIND_TURN = "surecall.find_turn"
READ_TEXT = "surecall.read_text"
WRITE_TEXT = "surecall.write_text"
SEND = "surecall.send"
RECONCILE = "surecall.reconcile"
ADVANCE = "surecall.advance_write"
JUDGE = "surecall.judge_decision"
COMMIT_APPROVED = "surecall.commit_approved"
PASS_ON = "surecall.pass_on_outcome"
CATCH_UP = "surecall.catch_up"

HEARTBEAT_TIMEOUT_SECONDS = 8
# How long local activities may keep one workflow task open. The first leaves Stop most of a second.
# The second ends before the 8 s at which the worker would have to renew the task.
LOCAL_SECONDS = 0.3
LOCAL_SECONDS_WITH_MODEL = 7.0
MAX_CALLS_IN_RESPONSE = 64

Halt = Literal["cancelled", "superseded", "interrupted"]


def labelled(activity_type: str, tool: str) -> str:
    """The type of a call's local attempt. The UI's timeline shows no summary beside a local activity."""
    return f"{activity_type} {tool}"


def write_workflow_id(key: str) -> str:
    return f"surecall-write-{key}"


def delegate_workflow_id(agent: str, conversation: str, number: int) -> str:
    """`conversation` is the row's ID, which no later conversation at the same address has."""
    return f"surecall-delegate-{agent}-{conversation}-{number}"


def heartbeat_seconds() -> float:
    """Temporal Cloud bills each heartbeat, and most model calls end before the first."""
    return HEARTBEAT_TIMEOUT_SECONDS / 2


class Handover(Record):
    """How a local attempt left its work to a regular activity."""

    state: Literal["not_begun", "running", "failed"]
    lease: str | None = None
    """Held for as long as the work runs."""
    error: str | None = None
    delay: float = Field(0, exclude_if=lambda delay: not delay)
    """Seconds to wait before the next try."""


class HandedOver(Record):
    """What a local attempt returns in place of its result."""

    handover: Handover


class Attemptable(Record):
    """A request that may be tried in a local activity first."""

    local_seconds: float | None = None
    handover: Handover | None = None


class Queued(Record):
    """A message that the workflow has accepted and not yet finished."""

    message: Message
    arrival: int
    round: int = 0
    halt: Halt | None = None


class Received(Record):
    """A `decide` signal, or what was wrong with it."""

    arrival: int
    decision: Decision | None = None
    problem: str | None = None
    resumed: bool | None = None
    traceparent: str | None = None


class Carried(Record):
    """What continue-as-new takes along. Everything else is found again in SQL."""

    owner: str | None = None
    arrivals: int
    messages: list[Queued]
    decisions: list[Received]
    shown: dict[str, int]
    idle_seconds: float


class Start(Address):
    """The workflow's input. Without `user`, a new conversation belongs to its first sender."""

    user: Name | None = None
    carried: Carried | None = None


class Compacted(Record):
    bytes_before: int
    bytes_after: int
    spent: Spend = Spend()


class ModelRequest(Attemptable):
    message_id: str
    round: int
    start: Start | None = None
    message: Message | None = None
    user: str | None = None
    """Who asks, where no message says so."""
    halt: Halt | None = None
    compacted: Compacted | None = None
    traceparent: str | None = None
    workflow_id: str | None = None
    delegation: int | None = None
    """For a delegate's step: its number in the conversation that has `workflow_id`."""


class CallOutcome(Record):
    outcome: str
    """OK, AWAITING_CONFIRMATION, NEEDS_NO_CARD or an error code."""
    replayed: bool | None = None
    final: bool | None = None
    write: Write | None = None
    card: Confirmation | None = None
    approval: Decision | None = None
    """With `card`: an earlier run took this approval, and its commit must be seen through."""
    refusal: Refusal | None = None
    needs_no_card: bool | None = None


class Step(Record):
    """One model response: calls to make, or the end of the turn."""

    conversation: str
    seq: int
    round: int
    calls: tuple[PlannedCall, ...] = Field((), exclude_if=lambda calls: not calls)
    text: str | None = None
    writes: tuple[Write, ...] = Field((), exclude_if=lambda writes: not writes)
    notices: tuple[str, ...] = Field((), exclude_if=lambda notices: not notices)
    citations: list[Citation] | None = None
    turn: Turn | None = None
    outcome: CallOutcome | None = None
    """In place of `turn`, at the end of a delegate's work."""
    agent: str | None = None
    compact_first: bool | None = None
    idle_seconds: float | None = None
    local_seconds: float | None = None
    local_model_calls: bool | None = None
    unlabelled: bool | None = None
    """The worker cannot serve `labelled` types, since the application has the one dynamic activity."""
    regular: tuple[int, ...] = Field((), exclude_if=lambda positions: not positions)
    """The calls whose tools have lately been too slow for a local attempt."""
    local_delegates: tuple[int, ...] = Field((), exclude_if=lambda positions: not positions)
    """The calls whose delegates have `local_model_calls`."""


class CallRequest(Attemptable):
    conversation: str
    seq: int
    position: int
    tool: str
    call_id: str
    skip: bool | None = None
    decision: Decision | None = None
    """A card that is closed without one has expired."""
    message_id: str | None = None
    traceparent: str | None = None
    decision_traceparent: str | None = None
    workflow_id: str | None = None
    """The conversation's, where a delegate's workflow makes the call."""


class PlacedCall(Record):
    seq: int
    position: int
    call: PlannedCall


class OpenCard(Record):
    at: PlacedCall
    card: Confirmation
    approval: Decision | None = None


class InTurn(Record):
    message_id: str
    traceparent: str | None = None
    workflow_id: str | None = None
    """The conversation's, for another workflow that works in its turn."""


class DelegateRequest(InTurn):
    """The input of a delegate's workflow."""

    agent: str
    arguments: str
    """Scrubbed and clipped, for people to read."""
    number: int
    is_resumed: bool | None = None
    local_seconds: float | None = None
    """For its first model activity, where that is to be tried locally."""


class DelegateOutcome(Record):
    """How the call that asked it has ended, or else the cards that it waits at."""

    outcome: CallOutcome | None = None
    cards: tuple[OpenCard, ...] = Field((), exclude_if=lambda cards: not cards)
    writes: tuple[Write, ...] = Field((), exclude_if=lambda writes: not writes)


class ReviewRequest(Attemptable):
    address: Address
    received: Received


class Review(Record):
    """A decision that met no open card: it is refused, its turn is over, or its turn must be resumed."""

    refusal: Refusal | None = None
    turn: Turn | None = None
    resume: Message | None = None
    card_is_open: bool | None = None


class ReadTextRequest(Attemptable):
    message: Message
    sent_at: AwareDatetime
    start: Start | None = None
    is_busy: bool = False
    """Whether a turn is under way. The workflow sets this and `start`."""


class Reading(Record):
    """What a text channel's message is taken for. With no card, write or `miss`, it is a message."""

    digest: str
    approve: bool | None = None
    """None unless it is a yes or a no."""
    confirmation_id: str | None = None
    miss: Miss | None = None
    decided_write: str | None = None
    """The key of the write whose request for approval it has confirmed or withdrawn."""


class WriteTextRequest(Attemptable):
    """As much of a turn as its reply needs."""

    principal: Principal
    turn_id: Name
    text: str = ""
    notices: tuple[str, ...] = ()
    confirmation_ids: tuple[Name, ...] = ()
    answered: Name | None = None
    """The card that the user has just answered."""
    was_refused: bool = False
    miss: Miss | None = None
    decided_write: Name | None = None
    awaiting: tuple[Name, ...] = ()
    """The keys of the turn's writes that await approval."""


class TextReply(Record):
    text: str
    confirmations: list[Confirmation]


class SendRequest(Record):
    address: Address
    message: Message


class Found(Record):
    turn: Turn | None = None
    unfinished: Message | None = None


class JudgeRequest(Record):
    """A `decide` signal to a write's workflow, or what was wrong with it."""

    key: str
    decision: ApprovalDecision | None = None
    problem: str | None = None


class WriteStanding(Record):
    state: str
    seconds: float | None = None
    """Until something is due. None where nothing ever is."""
    commit: bool | None = None
    approval: ApprovalRequest | None = None


class Judged(Record):
    refusal: Refusal | None = None
    ready: WriteStanding | None = None
    """Where the commit is next, so that the workflow need not ask what is due."""
