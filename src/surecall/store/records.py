"""The JSON inside sealed columns. Users' databases hold these: only add to them."""

from surecall.core import keys
from surecall.core.budget import Spend
from surecall.core.messages import Address, Message, Principal, Turn, Write
from surecall.core.model import Json, Record
from surecall.core.modes import Mode
from surecall.core.progress import Progress
from surecall.core.results import Effect, Result
from surecall.core.steps import PlannedCall


class Standing(Record):
    """What lasts from turn to turn."""

    spent: Spend = Spend()
    last_round: Spend = Spend()
    handed_off: bool = False
    failed_turns: int = 0
    context_tokens: int = 0
    compacted_tokens: int = 0
    """The size of the context just after it was last compacted."""


class StepState(Record):
    principal: Principal
    message_digest: str
    message: Message | None = None
    """In a turn's first step only."""
    asked_mode: Mode | None = None
    mode: Mode = Mode()
    progress: Progress = Progress()
    standing: Standing = Standing()
    on_fallback_model: bool = False
    stream: bool | None = None
    calls: tuple[PlannedCall, ...] = ()
    text: str | None = None
    writes: tuple[Write, ...] = ()
    notices: tuple[str, ...] = ()
    turn: Turn | None = None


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
    arguments: Json = None
    digest: str = ""
    """Of the arguments in canonical form."""
    resource: str | None = None
    intent: str = ""
    generation: int = 0

    @property
    def key(self) -> str:
        return keys.idempotency_key(self.intent, self.generation)

    @property
    def lock(self) -> str:
        return keys.resource_lock(self.principal.tenant, self.resource, self.tool, self.digest)

    @property
    def fingerprint(self) -> str:
        return f"{self.tool}:{self.digest[:16]}"


class Answer(Record):
    result: Result
    write: Write | None = None
    seconds: float = 0


class StoredPlan(Record):
    stored: Json = None
    digest: str
    shown: Json = None
    summary: str


class WriteRequest(Record):
    """Enough to retry or reconcile a write when its workflow is gone."""

    proposal: Proposal
    origin: str
    """The call that claimed the write. Any other call gets a replay."""
    summary: str
    plan: StoredPlan | None = None
    undoes: str | None = None


class WriteResult(Record):
    result: Result
    raw: Json = None
