"""What callers send to a conversation and get back. The JSON form of each is a public contract."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StrictBool,
    StringConstraints,
    model_validator,
)

from surecall.api.citations import Citation
from surecall.api.file_refs import FileRef, excess
from surecall.api.mode import Mode
from surecall.api.origins import Origin
from surecall.base_models import Input, Json, Record

MAX_MESSAGE_CHARACTERS = 32_000
MAX_WORKFLOW_ID_BYTES = 1_000
RUN_MESSAGE_ID = "run"


def _printable(name: str) -> str:
    if not name.strip() or not name.isprintable():
        raise ValueError("must be printable text, and not blank")
    return name


def _spelt(name: object) -> object:
    """Row IDs are often numbers or UUIDs."""
    return str(name) if type(name) is int or isinstance(name, UUID) else name


Name = Annotated[str, StringConstraints(max_length=200), AfterValidator(_printable), BeforeValidator(_spelt)]
Attribute = Annotated[str, StringConstraints(max_length=500)]
Traceparent = Annotated[str, StringConstraints(max_length=200)]
"""The W3C header of the request that sends a message or a decision."""


class Principal(Input):
    """Who is speaking, as your backend has authenticated them. Identity is the tenant and the user.

    The tenant, the user, each role and each attribute's name are 1 to 200 printable characters.
    There may be 250 roles and 20 attributes, and an attribute's value is a string of up to 500 characters.
    """

    tenant: Name
    user: Name
    # Identity providers put up to 200 groups in a token.
    roles: tuple[Name, ...] = Field((), max_length=250, exclude_if=lambda roles: not roles)
    attributes: dict[Name, Attribute] = Field({}, max_length=20, exclude_if=lambda found: not found)

    def __hash__(self) -> int:
        return hash((self.tenant, self.user))


class Address(Input):
    """Which conversation."""

    agent: Name
    tenant: Name
    conversation_id: Name

    @property
    def workflow_id(self) -> str:
        return "/".join(["surecall", *map(_escape, (self.agent, self.tenant, self.conversation_id))])

    @model_validator(mode="after")
    def _fits_temporal(self) -> Self:
        if len(self.workflow_id.encode()) > MAX_WORKFLOW_ID_BYTES:
            raise ValueError(
                f"agent, tenant and conversation ID together exceed {MAX_WORKFLOW_ID_BYTES} bytes"
            )
        return self


def _escape(part: str) -> str:
    return part.replace("%", "%25").replace("/", "%2F")


MessageKind = Literal["user", "notice", "hand_off", "reply", "hand_back"]


class Message(Input):
    """One thing said in a conversation.

    A `notice` comes from your application, and the model answers it. `hand_off`, `reply` and `hand_back`
    come from the staff member named in `author`, and the model does not answer them. After a `hand_back`
    it answers what the user wrote meanwhile, unless staff have.
    """

    principal: Principal
    message_id: Name
    text: Annotated[str, StringConstraints(min_length=0)]
    files: tuple[FileRef, ...] = Field((), exclude_if=lambda files: not files)
    """The client has stored their bytes, for this conversation and this principal."""
    kind: MessageKind = Field("user", exclude_if=lambda kind: kind == "user")
    origin: Literal["untrusted"] | None = None
    """Set where the text is a third party's, such as a forwarded email. It then vouches for no value."""
    author: Name | None = None
    mode: Mode | None = None
    stream: StrictBool = Field(False, exclude_if=lambda stream: not stream)
    """Whether readers get the model's text while it is generated."""
    is_run: StrictBool = Field(False, exclude_if=lambda is_run: not is_run)
    """Whether this is a job with no user present. It is the conversation's only message."""
    traceparent: Traceparent | None = None

    @model_validator(mode="after")
    def _sensible(self) -> Self:
        if not (self.text.strip() or self.files):
            raise ValueError("the message is empty; send some text")
        if self.files and self.from_staff:
            raise ValueError(f"a {self.kind} message cannot have files")
        if too_much := excess(self.files):
            raise ValueError(f"it has {too_much}; send them in several messages")
        if len(self.text) > MAX_MESSAGE_CHARACTERS:
            raise ValueError(
                f"the message is too long: {len(self.text):,} characters, and the limit is "
                f"{MAX_MESSAGE_CHARACTERS:,}; shorten or split it"
            )
        if self.is_run and self.kind != "user":
            raise ValueError(f"a {self.kind} message cannot be a run")
        if self.from_staff and self.author is None:
            raise ValueError(f"a {self.kind} message needs an author")
        return self

    @property
    def id_name(self) -> str:
        """What its sender calls the ID by which a repeat is recognised."""
        return "run_id" if self.is_run else "message_id"

    @property
    def from_staff(self) -> bool:
        return self.kind not in ("user", "notice")


class Decision(Input):
    """The `decide` signal. Sending one `decision_id` twice is one decision."""

    principal: Principal
    confirmation_id: Name
    approve: StrictBool
    decision_id: Name | None = None
    traceparent: Traceparent | None = None


class CardState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    DECLINED = "declined"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"
    CHANGED = "changed"
    STALE = "stale"
    DENIED = "denied"
    BLOCKED = "blocked"


class Confirmation(BaseModel, frozen=True):
    """A card that waits for the user. `id` is the single-use token; the model never sees it."""

    id: str
    tool: str
    summary: str
    plan: Json
    expires_at: datetime
    warnings: list[str] = []
    """Plain sentences to show with the card, such as that the same thing has just been done."""
    origins: dict[str, Origin] = Field({}, exclude_if=lambda origins: not origins)
    """Where each argument came from. Empty while the conversation has no untrusted content."""


class Write(BaseModel, frozen=True):
    """What the ledger says about a write of this turn. Trust this over the model's words."""

    tool: str
    key: str
    state: str
    """The ledger's state, such as `succeeded`, `failed`, `unknown`, `awaiting_approval` or `pending`."""
    summary: str
    receipt: Json = None
    code: str | None = Field(None, exclude_if=lambda code: code is None)
    """Why a write that awaited approval failed, such as `APPROVAL_DENIED` or `STALE`."""
    reason: str | None = Field(None, exclude_if=lambda reason: reason is None)
    """What the approver who denied it wrote."""


class Flag(BaseModel, frozen=True):
    """Something in an answer that nothing supports. `text` quotes the answer."""

    kind: Literal["amount", "identifier", "false_success"]
    text: str


Status = Literal["answered", "awaiting_confirmation", "needs_clarification", "stopped", "handed_off"]


class Turn(BaseModel, frozen=True):
    """The answer to one message, or the cards that it waits at.

    `text` is for the user; `flags`, `reason` and `detail` are for you.
    """

    message_id: str
    status: Status
    text: str = ""
    confirmations: list[Confirmation] = []
    writes: list[Write] = []
    notices: list[str] = []
    """Sentences for the user about earlier writes whose state has changed since."""
    flags: list[Flag] = []
    reason: str | None = None
    detail: str | None = None
    agent: str | None = Field(None, exclude_if=lambda agent: agent is None)
    """The agent that has the conversation, once there has been a transfer."""
    output: Json = Field(None, exclude_if=lambda output: output is None)
    """The answer as JSON, where the agent has an `output` type and the model's answer fits it."""
    citations: list[Citation] = Field([], exclude_if=lambda citations: not citations)
    """The pages that Gemini's search or URL context drew on in this turn."""

    def for_user(self) -> Self:
        """Without `flags` and `detail`, which can tell of your systems and your staff's notes."""
        return self.model_copy(update={"flags": [], "detail": None})


class TextTurn(Turn, frozen=True):
    """What became of a message from a text channel."""

    reply: str
    """All that the user must be sent, open cards included. It is empty where there is nothing to say."""
    taken_as: Literal["message", "approval", "decline", "nothing"]
    """`nothing` is a yes or a no that did not count."""


class Refusal(Record):
    reason: str
    message: str


class Verdict(Record):
    """What became of a decision."""

    refusal: Refusal | None = None
    turn: Turn | None = None


class Working(Record):
    """An update's answer where the request is accepted but not finished. Repeat it to get the outcome."""

    status: Literal["working"] = "working"
    message_id: str | None = None
    """From `cancel`: the turn that is being stopped. Name it in the repeat."""


class Cancel(Input):
    """The `cancel` update. Without `message_id`, it stops whichever turn is running."""

    principal: Principal
    message_id: Name | None = None


class Snapshot(BaseModel, frozen=True):
    """The `state` query."""

    status: Literal["idle", "working", "awaiting_confirmation"]
    user: str | None = None
    message_id: str | None = None
    confirmations: list[Confirmation] = []
    queued: int = 0
    last_turn: Turn | None = None
