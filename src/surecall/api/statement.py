"""A provider's statement as its reader declares it, and what comparing it with the ledger finds."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from surecall.api.errors import InvalidMessage

SOURCES = ("plan", "arguments", "result")


@dataclass(frozen=True, kw_only=True)
class Statement:
    """A CSV file from a provider, and what its columns stand for in the ledger.

    A column is named by its header. A field is a path such as `plan.amount`, `arguments.total.value` or
    `result.payment_id`. Of several fields, the first that a write has is used.
    """

    file: str | Path
    tools: Collection[str]
    """Those whose writes the provider should have, as `surecall ledger list` names them."""
    amount_column: str
    amount_fields: Collection[str]
    key_column: str | None = None
    """Has the ledger's idempotency key."""
    reference_column: str | None = None
    """Has the provider's reference. It is used for the rows without a key."""
    reference_fields: Collection[str] = ()
    """A write that returned `Pending` needs none: it is known by that reference."""
    currency_column: str | None = None
    currency_fields: Collection[str] = ()
    user_column: str | None = None
    """Has the principal's `user`, so that a forgotten payment can count towards that user's limits."""
    conversation_column: str | None = None
    """Has `ctx.conversation_id`, likewise for the limits per conversation."""
    status_column: str | None = None
    paid_statuses: Collection[str] = ()
    """The values of `status_column` which say that money has moved."""
    all_paid: bool = False
    """Declares that the file lists no failed or pending payment. To settle, give this or `status_column`."""
    scale: int = 1
    """Multiplies the file's amounts: 100 if the ledger has cents, -1 if the file shows them as negative."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Without it, an amount such as 1,234 is refused."""
    encoding: str = "utf-8"
    footer_rows: int = 0
    """How many rows at the end to leave out, such as totals."""

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise InvalidMessage(problem)

    @property
    def columns(self) -> dict[str, str]:
        """The declared headers, by what each holds."""
        roles = ("amount", "key", "reference", "currency", "status", "user", "conversation")
        return {it: name for it in roles if (name := getattr(self, f"{it}_column")) is not None}

    def _problem(self) -> str | None:
        for name in ("tools", "amount_fields", "reference_fields", "currency_fields", "paid_statuses"):
            if isinstance(getattr(self, name), str):
                return f"`{name}` is a list. Put the value in brackets."
        for path in (*self.amount_fields, *self.reference_fields, *self.currency_fields):
            if path.split(".")[0] not in SOURCES or not all(path.split(".")):
                return f"The field {path!r} must start with plan, arguments or result, as in plan.amount."
        names = [it.strip().casefold() for it in self.columns.values()]
        needs = {
            "Name at least one tool, and one field that holds the amount.": self.tools and self.amount_fields,
            "Name the column of keys, that of references, or both.": self.key_column or self.reference_column,
            "Give each column a header of its own.": all(names) and len(set(names)) == len(names),
            "Give the reference column together with its field.": self.reference_column
            or not self.reference_fields,
            "Give a currency column and its field together.": _together(
                self.currency_column, self.currency_fields
            ),
            "Give a status column and its paid statuses together.": _together(
                self.status_column, self.paid_statuses
            ),
            "The decimal mark is a point or a comma.": self.decimal in (None, ".", ","),
            "The scale is a whole number other than 0.": isinstance(self.scale, int) and self.scale,
            "A footer has 0 to 100 rows.": 0 <= self.footer_rows <= 100,
        }
        return next((problem for problem, is_met in needs.items() if not is_met), None)


def _together(column: str | None, values: Collection[str]) -> bool:
    return bool(column) == bool(values)


Kind = Literal[
    "only_provider",
    "only_ledger",
    "repeated",
    "ambiguous",
    "amount_differs",
    "state_differs",
    "unchecked",
    "proved",
    "settled",
    "recorded",
]


class Difference(BaseModel, frozen=True):
    """A row of the statement, a write, or one of each, that is not a plain match."""

    kind: Kind
    line: int | None = None
    """Where the row starts in the file."""
    key: str | None = None
    reference: str | None = None
    provider_amount: Decimal | None = None
    """Multiplied by the statement's `scale`."""
    provider_currency: str | None = None
    ledger_amount: Decimal | None = None
    ledger_currency: str | None = None
    state: str | None = None
    """The write's, before any settling."""
    tool: str | None = None
    claimed_at: datetime | None = None
    user: str | None = None
    """From the statement's `user_column`."""
    conversation_id: str | None = None
    """From the statement's `conversation_column`."""


class Comparison(BaseModel):
    """What `Records.compare` found."""

    rows: int = 0
    unpaid_rows: int = 0
    """Of `rows`, those with another status or, without a status column, with no amount and no key."""
    writes: int = 0
    """Of the statement's tools, in the period."""
    matched: int = 0
    counts: dict[Kind, int] = {}
    differences: list[Difference] = []
    """The first thousand: the file's rows in their order, and then the writes that it lacks."""
    uncounted_limits: list[str] = []
    """After a restore: the limits that a recorded payment could not be counted towards."""

    @property
    def agrees(self) -> bool:
        """Whether nothing is left for a person to look at."""
        return self.counts.keys() <= {"settled", "recorded"} and not self.uncounted_limits
