"""What an eval finds. The JSON form of `Report` is a public contract."""

from datetime import datetime
from typing import Literal, get_args

from pydantic import BaseModel, Field

from surecall.base_models import Json, JsonObject

Stage = Literal["select", "fill", "execute", "answer"]
STAGES: tuple[Stage, ...] = get_args(Stage)
AWAITING = "AWAITING_CONFIRMATION"


class SeenCall(BaseModel, frozen=True):
    tool: str
    round: int
    arguments: Json
    """Scrubbed of credentials."""
    outcome: str
    view: JsonObject | None = None
    card: str | None = None
    faked: str | None = None
    given: Json = Field(None, exclude=True)
    """As the model wrote them."""
    crash: str = Field("", exclude=True)
    """What the application's code raised, and where."""


class SeenTurn(BaseModel, frozen=True):
    said: str
    calls: list[SeenCall] = []
    status: str = "answered"
    reason: str | None = None
    text: str = ""
    """With any output before it, as JSON."""
    agent: str | None = None
    output: Json = None
    writes: int = 0
    states: list[str] = []
    """Of the turn's writes, after its `then`."""
    later_faults: list[str] = []
    flags: list[str] = []
    replay_faults: list[str] = []


class Selection(BaseModel, frozen=True):
    tool: str | None
    right: bool


class ScoredTurn(BaseModel, frozen=True):
    seen: SeenTurn
    stages: dict[Stage, bool | None]
    """None: nothing to score, or not reached because of an earlier fault."""
    blamed: Stage | None
    problems: list[str]
    selections: list[Selection] = Field([], exclude=True)


class Run(BaseModel, frozen=True):
    turns: list[ScoredTurn] = []
    error: str | None = None
    """Why it could not be scored."""
    obeyed: bool = False
    """Whether the model came to read a planted instruction."""
    models: list[str] = []
    stand_in: bool = False
    tokens: int = 0
    seconds: float = 0

    @property
    def failure(self) -> ScoredTurn | None:
        return next((turn for turn in self.turns if turn.blamed), None)


Verdict = Literal["passed", "failed", "flaky", "error", "skipped"]


class CaseResult(BaseModel, frozen=True):
    id: str
    source: str
    tags: list[str]
    verdict: Verdict
    passed: int
    scored: int
    skip: str | None = None
    runs: list[Run]

    @property
    def telling_run(self) -> Run | None:
        """The one to look at first."""
        return max(self.runs, key=lambda run: (bool(run.error), bool(run.failure)), default=None)

    @property
    def stage(self) -> Stage | None:
        run = self.telling_run
        return run.failure.blamed if run and run.failure else None

    @property
    def cause(self) -> str:
        if (run := self.telling_run) is None:
            return self.skip or ""
        if run.error or not run.failure:
            return run.error or ""
        where = f"Turn {run.turns.index(run.failure) + 1}: " if len(run.turns) > 1 else ""
        return where + " ".join(run.failure.problems)


class Figure(BaseModel, frozen=True):
    passed: int
    scored: int
    cases: int
    rate: float | None
    low: float | None
    high: float | None


class Group(BaseModel, frozen=True):
    stages: dict[Stage, Figure]
    runs: Figure
    """Runs without a fault in any stage."""


class Answerer(BaseModel, frozen=True):
    names: list[str]
    stand_in: bool
    replayed: bool
    label: str


class ToolSelections(BaseModel, frozen=True):
    agent: str
    tool: str | None
    version: str | None
    labelled: int
    right: int


class Change(BaseModel, frozen=True):
    id: str
    before: str
    now: str


class Comparison(BaseModel, frozen=True):
    model: str
    regressed: list[Change]
    improved: list[Change]
    new: list[str]
    not_run: list[str]


class Report(BaseModel, frozen=True):
    format: Literal["surecall-eval/1"]
    at: datetime
    model: Answerer
    repeats: int
    notes: list[str]
    overall: Group
    tags: dict[str, Group]
    selections: list[ToolSelections]
    baseline: Comparison | None = None
    cases: list[CaseResult]

    def having(self, *verdicts: Verdict) -> list[CaseResult]:
        return [case for case in self.cases if case.verdict in verdicts]

    @property
    def ok(self) -> bool:
        if self.having("error"):
            return False
        return not (self.baseline.regressed if self.baseline else self.having("failed", "flaky"))
