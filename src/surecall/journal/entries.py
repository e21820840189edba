"""The kinds of thing that happen in a conversation.

An entry's own fields are stored as they were given, and are the `detail` of the audit trail. Users'
databases hold them, so only add fields, with defaults. To add a kind, subclass `JournalEntry`, and give it a
case in `projection` if the conversation's user is to see it.
"""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, ClassVar, TypedDict
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, SkipValidation

from surecall.api.approvals import ApprovalRequest
from surecall.api.events import Event
from surecall.api.messages import Address, Confirmation, Decision, Flag, Message, Turn, Write
from surecall.api.mode import Mode
from surecall.base_models import Json, JsonObject
from surecall.rules.budget import Spend
from surecall.rules.call_errors import Grounds
from surecall.rules.usage import Usage

Verdicts = dict[str, str]
"""Of `schema`, `authorization` and `rules`, as far as they were reached: passed or refused."""

KINDS: dict[str, type["JournalEntry"]] = {}


@dataclass(frozen=True, slots=True)
class Subject:
    """Whom and what an entry is about. This much is never encrypted, so that it can be searched."""

    address: Address
    user: str | None
    message_id: str | None = None
    call_id: str | None = None
    tool: str | None = None
    key: str | None = None


def address_of(workflow_id: str) -> Address:
    agent, tenant, conversation_id = map(unquote, workflow_id.split("/")[1:])
    return Address.model_construct(agent=agent, tenant=tenant, conversation_id=conversation_id)


def searchable(text: str) -> str:
    """The model chooses names and IDs, and PostgreSQL refuses NUL."""
    return text[:200].replace("\0", "\ufffd")


class JournalEntry(BaseModel):
    model_config = ConfigDict(defer_build=True)

    KIND: ClassVar[str]
    IS_AUDITED: ClassVar[bool] = True
    """Whether the audit trail, the logs and the metrics get it."""
    COPIES: ClassVar[dict[str, str]] = {}
    """See `store.copies`."""
    NOT_EXPORTED: ClassVar[tuple[str, ...]] = ()
    """Fields that are no part of the audit trail's documented form."""

    about: SkipValidation[Subject]
    outcome: str | None = None
    response_id: str | None = None
    # The journal fills these in.
    id: int | None = None
    at: datetime | None = None
    trace_id: str | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        KINDS[cls.KIND] = cls

    def detail(self) -> JsonObject:
        return self.model_dump(mode="json", include=self.model_fields_set - _COMMON)


_COMMON = set(JournalEntry.model_fields)


class MessageReceived(JournalEntry):
    KIND = "message"
    message: Message


class ProposedCall(BaseModel, frozen=True):
    id: str
    tool: str
    arguments: Json
    """Scrubbed."""


class ModelResponded(JournalEntry):
    """The outcome is `calls` or `answer`, or else a failure's code, with its `cause` and no `model`."""

    KIND = "model"
    agent: str | None = None
    """The one that was asked. Like `version`, it is None where an older release wrote the entry."""
    version: str | None = None
    """Of that agent's instructions."""
    parent_call_id: str | None = None
    """Of a delegate: the call that asked it."""
    model: str | None = None
    stand_in: bool = False
    mode: Mode | None = None
    usage: Usage = Usage()
    cause: str | None = None
    step: int
    spent: Spend
    unpriced: bool
    text: str = ""
    calls: list[ProposedCall] = []
    thoughts: str = ""
    queries: list[str] = []
    """What Gemini's own tools searched for. `urls` has what they opened, and `code` what they ran."""
    urls: list[str] = []
    code: list[str] = []

    def detail(self) -> JsonObject:
        return super().detail() | ({} if self.cause is not None else {"response_id": self.response_id})


class ReadsPreloaded(JournalEntry):
    """Calls that Surecall made itself, before the conversation's first model call."""

    KIND = "preload"
    agent: str
    parent_call_id: str | None = None
    """Of a delegate: the call that asked it."""
    step: int
    calls: list[ProposedCall]


class CallNotes(Grounds, total=False):
    """The fields of `CallAnswered` that are gathered while the call runs."""

    verdicts: Verdicts
    tries: int
    raw: Json


class CallAnswered(JournalEntry):
    """A compensation answers its call a second time."""

    KIND = "call"
    COPIES: ClassVar[dict[str, str]] = {"write.receipt": "view.data"}
    NOT_EXPORTED = ("write",)
    verdicts: Verdicts = {}
    tries: int | None = None
    """None for a call that no activity of its own has answered."""
    raw: Json = None
    """What a read returned."""
    cause: str | None = None
    blocked_by: str | None = None
    done_by: str | None = None
    conflicts_with: str | None = None
    plan_now: Json = None
    limit: str | None = None
    step: int
    position: int
    effect: str
    version: str | None
    """None where the model made the tool's name up."""
    seconds: float
    view: JsonObject
    """What the model is told."""
    write: Write | None = None


class Transferred(JournalEntry):
    KIND = "transfer"
    previous: str
    agent: str


class CardShown(JournalEntry):
    KIND = "card_shown"
    card: Confirmation
    version: str
    verdicts: Verdicts


class CardClosed(JournalEntry):
    KIND = "card_closed"
    confirmation_id: str
    decision: Decision | None


class TypedDecision(BaseModel):
    """A yes or a no from a text channel, under the channel's ID for it."""

    id: str
    approve: bool
    sent_at: datetime


class DecisionRefused(JournalEntry):
    """Where it is about a call, it has also closed that call's card."""

    KIND = "refusal"
    confirmation_id: str | None = None
    decision: Decision | None = None
    problem: str | None = None
    """Why the signal was no decision at all."""
    typed: TypedDecision | None = None
    """In place of `decision`, where it met no card."""


class ApprovalChanged(JournalEntry):
    """The outcome is `requested`, `approved` by one person, `edited`, `escalated`, or how it ended."""

    KIND = "approval"
    request: ApprovalRequest
    """As it stands afterwards."""
    role: str | None = None
    """Whose turn it was."""
    by: str | None = None
    reason: str | None = None
    edit: JsonObject | None = None
    plan_before: Json = None


class ControlChanged(JournalEntry):
    """The outcome is `pause`, `shadow` or `resume`. It belongs to no conversation."""

    KIND = "control"
    mode: str
    by: str
    reason: str


class Evidence(TypedDict, total=False):
    """The fields of `WriteChanged` that come with a finding."""

    cause: str
    timed_out: bool
    by: str | None
    operator: bool
    reason: str | None
    problem: str
    reference: str


class WriteChanged(JournalEntry):
    """A claim, with its `fence`, or a finding. The outcome is the ledger's state after it."""

    KIND = "write"
    COPIES: ClassVar[dict[str, str]] = {"raw": "receipt.data"}
    NOT_EXPORTED = ("timed_out",)
    fence: int | None = None
    parent: str | None = None
    """Of a step or its undo: the key of the write that it is part of."""
    verdicts: Verdicts = {}
    event: str | None = None
    ignored: str | None = None
    """In place of `event`, for a finding that left the state as it was."""
    cause: str | None = None
    timed_out: bool = False
    by: str | None = None
    operator: bool = False
    reason: str | None = None
    problem: str | None = None
    reference: str | None = None
    raw: Json = None
    receipt: JsonObject | None = None


class IncidentNotes(TypedDict, total=False):
    cause: str
    undo: str


class IncidentRaised(JournalEntry):
    KIND = "incident"
    cause: str | None = None
    undo: str | None = None
    """The key of the compensation that failed."""


class IncidentAcknowledged(JournalEntry):
    KIND = "acknowledgement"
    by: str
    reason: str


class AttemptFailed(JournalEntry):
    KIND = "attempt_failed"
    model: str | None = None
    cause: str
    verdicts: Verdicts = {}


class TurnEnded(JournalEntry):
    KIND = "turn"
    turn: Turn
    spent: Spend
    checked: bool
    """Whether the answer check has run."""
    flags: list[Flag]


class FeedbackGiven(JournalEntry):
    KIND = "feedback"
    by: str
    right: bool | None = None
    tools: list[str] | None = None


class AnswerJudged(JournalEntry):
    KIND = "judge"
    model: str
    stand_in: bool
    reason: str
    tokens: int
    dollars: Decimal | None


class ContextCompacted(JournalEntry):
    KIND = "compaction"
    bytes_before: int
    bytes_after: int
    spent: Spend


class HistoryImported(JournalEntry):
    KIND = "import"
    messages: int
    trusted: bool


class Erased(JournalEntry):
    """The tombstone, from under which a conversation's entries can be deleted."""

    KIND = "erased"
    audit_rows: int
    writes: int


class WriteResolved(JournalEntry):
    """Late news of a write, for a conversation that last heard something else of it."""

    KIND, IS_AUDITED = "resolved", False
    write: Write
    awaits_receipt: bool = False
    """The user hears of it only from the entry that completes it."""
    completes: int | None = None
    """The ID of the entry whose `write` this one replaces."""


class TextShown(JournalEntry):
    """The end of a step's text: what its readers had not been sent when the step was stored."""

    KIND, IS_AUDITED = "text_shown", False
    step: int
    text: str


class TextWithdrawn(JournalEntry):
    KIND, IS_AUDITED = "text_withdrawn", False
    message_id: str | None
    step: int


class OlderEvents(JournalEntry):
    """Events that 0.2.0 stored as such. A migration has no keys with which to take them apart."""

    KIND, IS_AUDITED = "older_events", False
    events: list[Event]
