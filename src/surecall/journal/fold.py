"""One record for each model response and each call, folded from a turn's journal entries."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from surecall.base_models import Json
from surecall.journal.entries import (
    AttemptFailed,
    CallAnswered,
    CardShown,
    ContextCompacted,
    JournalEntry,
    ModelResponded,
    ReadsPreloaded,
    WriteChanged,
)

FOLDED = tuple(
    it.KIND
    for it in (
        ModelResponded,
        ReadsPreloaded,
        CallAnswered,
        CardShown,
        WriteChanged,
        AttemptFailed,
        ContextCompacted,
    )
)
_FAULTS = ("TIMEOUT", "TOOL_FAILED")
_DUPLICATES = ("ALREADY_DONE", "IDEMPOTENCY_CONFLICT", "RESOURCE_BLOCKED")
_NOT_CARRIED_OUT = (
    "DECLINED",
    "EXPIRED",
    "SUPERSEDED",
    "STALE",
    "NOT_RUN",
    "AWAITING_APPROVAL",
    "LIMIT_EXCEEDED",
    "LIMIT_NEEDS_VALUE",
    "NEEDS_USER",
    "PAUSED",
    "SIMULATED",
)


@dataclass(slots=True)
class CallFacts:
    call_id: str
    tool: str
    trace_id: str | None
    version: str | None = None
    writes: bool = False
    verdicts: dict[str, str] = field(default_factory=dict)
    outcome: str | None = None
    seconds: float | None = None
    attempts: int = 0
    started: bool = False
    timed_out: bool = False
    replayed: bool = False
    raw: Json = None

    @property
    def ran(self) -> bool:
        """Whether the tool's own code was reached. An action that nobody approved has not run."""
        if self.is_blocked_duplicate or self.outcome in _NOT_CARRIED_OUT:
            return False
        return self.started or self.timed_out or self.outcome in _FAULTS

    @property
    def is_blocked_duplicate(self) -> bool:
        return self.replayed or self.outcome in _DUPLICATES

    def answer(self, entry: CallAnswered, *, keep_raw: bool) -> None:
        verdicts = entry.verdicts
        if entry.outcome in _FAULTS:  # A guard that broke has refused nothing.
            verdicts = {layer: "failed" if it == "refused" else it for layer, it in verdicts.items()}
        if self.outcome is None:  # A compensation answers again, and its tries are not the call's.
            self.attempts, self.seconds = entry.tries or 0, entry.seconds
            self.trace_id, self.raw = entry.trace_id or self.trace_id, entry.raw if keep_raw else None
        self.outcome, self.version, self.writes = entry.outcome, entry.version, entry.effect != "read"
        self.verdicts |= verdicts
        self.started |= verdicts.get("rules") == "passed"
        self.timed_out |= entry.outcome == "TIMEOUT"
        self.replayed |= bool(entry.view.get("replayed"))

    def note(self, entry: CardShown | WriteChanged | AttemptFailed) -> None:
        self.verdicts |= entry.verdicts
        if isinstance(entry, WriteChanged):
            self.started = True
            self.timed_out |= entry.timed_out
        self.timed_out |= entry.outcome == "TIMEOUT"


@dataclass
class ResponseFacts:
    """No `model`: none replied, and `outcome` says why."""

    step: int
    outcome: str
    trace_id: str | None
    response_id: str | None
    model: str | None
    stand_in: bool
    seconds: float
    tokens: int
    input_tokens: int
    cached_tokens: int
    calls: list[CallFacts]
    agent: str | None
    parent_call_id: str | None
    version: str | None
    thoughts: str
    queries: list[str]
    urls: list[str]
    code: list[str]


@dataclass(slots=True)
class TurnFacts:
    responses: list[ResponseFacts] = field(default_factory=list)
    unpriced: bool = False
    preloaded: list[CallFacts] = field(default_factory=list)
    by_step: dict[int, list[CallFacts]] = field(default_factory=dict)
    """The model's calls, and the preloaded ones."""

    @property
    def calls(self) -> list[CallFacts]:
        """Those that the model chose."""
        return [call for response in self.responses for call in response.calls]


def fold(entries: Iterable[JournalEntry], *, keep_raw: bool) -> TurnFacts:
    """`entries` are one turn's, in order. Only the kinds in `FOLDED` count."""
    turn = TurnFacts()
    for entry in entries:
        match entry:
            case ModelResponded():
                turn.responses.append(_response(entry))
                turn.by_step[entry.step] = turn.responses[-1].calls
                turn.unpriced |= entry.unpriced
            case ReadsPreloaded():
                turn.by_step[entry.step] = _calls(entry)
                turn.preloaded += turn.by_step[entry.step]
            case ContextCompacted():
                turn.unpriced |= entry.spent.tokens > 0 and not entry.spent.dollars
            case CallAnswered():
                turn.by_step[entry.step][entry.position].answer(entry, keep_raw=keep_raw)
            case CardShown() | WriteChanged() | AttemptFailed() if turn.by_step:
                # With delegates, several responses have open calls at once.
                unanswered = (it for each in reversed(turn.by_step.values()) for it in each if not it.outcome)
                if call := next((it for it in unanswered if it.call_id == entry.about.call_id), None):
                    call.note(entry)
    return turn


def _response(entry: ModelResponded) -> ResponseFacts:
    return ResponseFacts(
        step=entry.step,
        outcome=str(entry.outcome),
        trace_id=entry.trace_id,
        response_id=entry.response_id,
        model=entry.model,
        stand_in=entry.stand_in,
        seconds=entry.spent.seconds,
        tokens=entry.spent.tokens,
        input_tokens=entry.usage.input_tokens,
        cached_tokens=entry.usage.cached_tokens,
        calls=_calls(entry),
        agent=entry.agent,
        parent_call_id=entry.parent_call_id,
        version=entry.version,
        thoughts=entry.thoughts,
        queries=entry.queries,
        urls=entry.urls,
        code=entry.code,
    )


def _calls(entry: ModelResponded | ReadsPreloaded) -> list[CallFacts]:
    return [CallFacts(call.id, call.tool, entry.trace_id) for call in entry.calls]
