"""The figures of a report, and the running totals behind them. docs/how-to/monitoring.md defines each."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, computed_field

from surecall.rules.budget import Spend

Source = Literal["gemini", "stand_in", "no_reply"]


class Ratio(BaseModel, frozen=True):
    count: int
    of: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def value(self) -> float | None:
        """None where nothing was measured."""
        return self.count / self.of if self.of else None


class Cost(BaseModel, frozen=True):
    """`dollars` covers the `priced` turns only, and is None where there are none."""

    tokens: int
    dollars: Decimal | None
    priced: Ratio


class Figures(BaseModel, frozen=True):
    turns: int
    calls: int
    selection: Ratio
    selection_in_evals: Ratio
    first_pass_arguments: Ratio
    succeeded: Ratio
    timed_out: Ratio
    p95_seconds: float | None
    """Of the calls in `succeeded.of`."""
    duplicates_blocked: Ratio
    rounds: Ratio
    cached: Ratio
    """Of the input tokens of the model's responses."""
    flagged: Ratio
    wrong_by_check: Ratio
    wrong_by_judge: Ratio
    wrong_by_feedback: Ratio
    cost: Cost
    judge_cost: Cost


class ToolFigures(Figures, frozen=True):
    tool: str
    version: str | None


class VersionFigures(Figures, frozen=True):
    """The turns that one agent ended under one version of its instructions."""

    agent: str
    version: str | None
    """None for turns that an older release recorded."""
    first_at: datetime
    last_at: datetime
    answered: Ratio
    """The rest stopped, needed clarification or were handed off."""


class AgentFigures(Figures, frozen=True):
    agent: str
    source: Source
    models: list[str]
    judges: list[str]
    tools: list[ToolFigures]
    versions: list[VersionFigures] = []
    """By the agent that answered, which a transfer changes, and then the oldest first."""


class Report(BaseModel, frozen=True):
    tenant: str | None
    since: datetime
    until: datetime
    evals: str | None
    """What the eval report says of the model that answered there."""
    agents: list[AgentFigures]


_RATIOS = [name for name, it in Figures.model_fields.items() if it.annotation is Ratio]


@dataclass
class Bill:
    tokens: int = 0
    dollars: Decimal = Decimal(0)
    priced: int = 0
    turns: int = 0

    def add(self, tokens: int, dollars: Decimal | None) -> None:
        self.tokens += tokens
        self.dollars += dollars or 0
        self.priced += dollars is not None
        self.turns += 1

    def cost(self) -> Cost:
        priced = Ratio(count=self.priced, of=self.turns)
        return Cost(tokens=self.tokens, dollars=self.dollars if self.priced else None, priced=priced)


@dataclass
class Tally:
    calls: int = 0
    ratios: dict[str, list[int]] = field(default_factory=lambda: {name: [0, 0] for name in _RATIOS})
    durations: Counter[float] = field(default_factory=Counter)
    bills: dict[str, Bill] = field(default_factory=lambda: defaultdict(Bill))

    def count(self, figure: str, count: int, of: int = 1) -> None:
        ratio = self.ratios[figure]
        ratio[0] += count
        ratio[1] += of

    def time(self, seconds: float) -> None:
        # Three significant digits bound the number of distinct values, however many calls there are.
        self.durations[float(f"{seconds:.3g}")] += 1

    def spend(self, spent: Spend, *, unpriced: bool) -> None:
        self.count("rounds", spent.rounds)
        self.bills["turns"].add(spent.tokens, None if unpriced else spent.dollars)

    def figures(self) -> Figures:
        return Figures(
            turns=self.bills["turns"].turns,
            calls=self.calls,
            p95_seconds=self._p95(),
            cost=self.bills["turns"].cost(),
            judge_cost=self.bills["judge"].cost(),
            **{name: Ratio(count=count, of=of) for name, (count, of) in self.ratios.items()},
        )

    def _p95(self) -> float | None:
        slower = self.durations.total() // 20
        for seconds in sorted(self.durations, reverse=True):
            if (slower := slower - self.durations[seconds]) < 0:
                return seconds
        return None
