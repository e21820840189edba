"""Limits on what a turn or a conversation may use."""

from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal

from pydantic import BaseModel, Field, PositiveInt

from surecall.base_models import Record


class Spend(Record):
    rounds: int = 0
    calls: int = 0
    seconds: float = 0
    tokens: int = 0
    dollars: Decimal = Decimal(0)

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            rounds=self.rounds + other.rounds,
            calls=self.calls + other.calls,
            seconds=self.seconds + other.seconds,
            tokens=self.tokens + other.tokens,
            dollars=self.dollars + other.dollars,
        )


class Budget(BaseModel, frozen=True, extra="forbid"):
    """Limits for a turn or a conversation. `None` is no limit. `time` leaves out waiting for a person."""

    rounds: PositiveInt | None = None
    calls: PositiveInt | None = None
    time: timedelta | None = Field(None, gt=timedelta(0))
    tokens: PositiveInt | None = None
    dollars: Decimal | None = Field(None, gt=0)

    def over(self, defaults: "Budget") -> "Budget":
        """Setting one limit leaves the other defaults in force."""
        return defaults.model_copy(update={name: getattr(self, name) for name in self.model_fields_set})

    @classmethod
    def tightest(cls, budgets: Iterable["Budget | None"]) -> "Budget":
        """The lowest of each limit."""
        given = set(filter(None, budgets))
        if len(given) < 2:
            return given.pop() if given else cls()
        limits = {name: [getattr(it, name) for it in given] for name in cls.model_fields}
        return cls(**{name: min(filter(None, limits[name]), default=None) for name in limits})

    def reached(self, spent: Spend) -> str | None:
        """The first limit that `spent` has reached."""
        for name, limit, used in (
            ("rounds", self.rounds, spent.rounds),
            ("calls", self.calls, spent.calls),
            ("time", self.time and self.time.total_seconds(), spent.seconds),
            ("tokens", self.tokens, spent.tokens),
            ("dollars", self.dollars, spent.dollars),
        ):
            if limit and used >= limit:
                return name
        return None

    def near(self, spent: Spend, last_round: Spend) -> str | None:
        """The limit that leaves room for an answer but not for tools and an answer.

        The last round is the estimate for each of those two.
        """
        two_rounds = Spend(rounds=1, tokens=2 * last_round.tokens, dollars=2 * last_round.dollars)
        return self.reached(spent + two_rounds)

    def calls_left(self, spent: Spend) -> float:
        return float("inf") if self.calls is None else max(self.calls - spent.calls, 0)

    def seconds_left(self, spent: Spend) -> float:
        return float("inf") if self.time is None else self.time.total_seconds() - spent.seconds


DEFAULT_TURN_BUDGET = Budget(rounds=30, calls=200, time=timedelta(minutes=5), tokens=4_000_000)
