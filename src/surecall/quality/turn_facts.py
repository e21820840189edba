"""One record for each model response and each call, folded from a turn's audit events."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from surecall.base import Json, JsonObject
from surecall.store.database import Tx
from surecall.store.tables import audit

_FAULTS = ("TIMEOUT", "TOOL_FAILED")
_DUPLICATES = ("ALREADY_DONE", "IDEMPOTENCY_CONFLICT", "RESOURCE_BLOCKED")
_NOT_CARRIED_OUT = ("DECLINED", "EXPIRED", "SUPERSEDED", "STALE", "NOT_RUN")
_TIMED_OUT = "No result within"

_a = audit.c
EVENTS = sa.select(
    _a.event, _a.message_id, _a.call_id, _a.outcome, _a.trace_id, _a.response_id, _a.detail
).where(_a.event.in_(("model", "call", "card_shown", "write", "attempt_failed", "compaction")))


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

    def answer(self, row: Any, detail: JsonObject) -> None:
        verdicts = detail.get("verdicts", {})
        if row.outcome in _FAULTS:  # A guard that broke has refused nothing.
            verdicts = {layer: "failed" if it == "refused" else it for layer, it in verdicts.items()}
        if self.outcome is None:  # A compensation answers again, and its tries are not the call's.
            self.attempts, self.seconds = detail.get("tries", 0), detail["seconds"]
            self.trace_id, self.raw = row.trace_id or self.trace_id, detail.get("raw")
        self.outcome, self.version, self.writes = row.outcome, detail["version"], detail["effect"] != "read"
        self.verdicts |= verdicts
        self.started |= verdicts.get("rules") == "passed"
        self.timed_out |= row.outcome == "TIMEOUT"
        self.replayed |= bool(detail["view"].get("replayed"))

    def note(self, row: Any, detail: JsonObject) -> None:
        self.verdicts |= detail.get("verdicts", {})
        if row.event == "write":
            self.started = True
            self.timed_out |= str(detail.get("cause")).startswith(_TIMED_OUT)
        self.timed_out |= row.outcome == "TIMEOUT"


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
    calls: list[CallFacts]


@dataclass(slots=True)
class TurnFacts:
    responses: list[ResponseFacts] = field(default_factory=list)
    unpriced: bool = False

    @property
    def calls(self) -> list[CallFacts]:
        return [call for response in self.responses for call in response.calls]


def fold(tx: Tx, rows: Iterable[Any], *, keep_raw: bool) -> TurnFacts:
    """`rows` are one turn's `EVENTS`, in order."""
    turn = TurnFacts()
    for row in rows:
        detail = tx.open(row.detail)
        if not keep_raw:
            detail.pop("raw", None)
        calls = turn.responses[-1].calls if turn.responses else []
        if row.event == "model":
            turn.responses.append(_response(row, detail))
            turn.unpriced |= detail["unpriced"]
        elif row.event == "compaction":
            spent = detail["spent"]
            turn.unpriced |= spent["tokens"] > 0 and not float(spent["dollars"])
        elif row.event == "call":
            response = next(it for it in reversed(turn.responses) if it.step == detail["step"])
            response.calls[detail["position"]].answer(row, detail)
        elif call := next((it for it in calls if it.call_id == row.call_id and not it.outcome), None):
            call.note(row, detail)
    return turn


def _response(row: Any, detail: JsonObject) -> ResponseFacts:
    return ResponseFacts(
        step=detail["step"],
        outcome=row.outcome,
        trace_id=row.trace_id,
        response_id=row.response_id,
        model=detail.get("model"),
        stand_in=detail.get("stand_in", False),
        seconds=detail["spent"]["seconds"],
        tokens=detail["spent"]["tokens"],
        calls=[CallFacts(call["id"], call["tool"], row.trace_id) for call in detail.get("calls", ())],
    )
