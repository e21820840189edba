"""What a write takes of a limit, and the exact arithmetic of that. Ledgers hold these records."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Context, Decimal, Inexact, InvalidOperation
from functools import reduce

from surecall.base_models import JsonObject, Record
from surecall.rules.quorum import Stage

_MOST_DIGITS = 40
"""On either side of the point."""
_EXACTLY = Context(prec=4 * _MOST_DIGITS, traps=[Inexact, InvalidOperation])


class Share(Record):
    """What one write would take of one limit."""

    name: str
    maximum: Decimal
    within: timedelta | None = None
    otherwise: tuple[Stage, ...] = ()
    of: str | None = None
    bucket: str
    """Names the total that it counts towards: the limit's, for one user, tenant or other key."""
    subject: str
    """That key, for people to read."""
    amount: Decimal

    @property
    def limit(self) -> str:
        """One total can have a lower maximum that escalates, and a higher one that refuses."""
        return f"{self.name} <= {self.maximum.normalize(_EXACTLY):f}"

    def fits(self, used: Decimal) -> bool:
        return total([used, self.amount]) <= self.maximum

    def left(self, used: Decimal) -> Decimal:
        return max(less(self.maximum, [used]), Decimal(0))


class Terms(Record):
    """What a tool's `approvals` and `limits` say of one plan."""

    stages: tuple[Stage, ...] = ()
    shares: tuple[Share, ...] = ()
    are_declared: bool = False
    """False where the tool has neither option, and so the usual stages."""
    arguments: JsonObject | None = None
    """As staff are shown them. None where no staff can be asked."""

    @property
    def may_involve_staff(self) -> bool:
        return any(it.role for it in self.stages) or any(it.otherwise for it in self.shares)

    @property
    def amounts(self) -> dict[str, Share]:
        """One for each total, in the order in which they are locked."""
        return {it.bucket: it for it in sorted(self.shares, key=lambda it: (it.bucket, it.amount))}


def amount_of(value: object) -> Decimal | None:
    """None for what cannot count. As zero, a missing amount that means "all of it" would pass any limit."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    try:
        amount = Decimal(str(value))
    except InvalidOperation:
        return None
    if not amount.is_finite() or amount < 0:
        return None
    is_sane = amount.adjusted() < _MOST_DIGITS and int(amount.as_tuple().exponent) >= -_MOST_DIGITS
    return amount if is_sane else None


def total(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(_EXACTLY.add, amounts, Decimal(0))


def less(used: Decimal, amounts: Iterable[Decimal]) -> Decimal:
    return _EXACTLY.subtract(used, total(amounts))


def fits_at(share: Share, used: Decimal, taken: Iterable[tuple[datetime, Decimal]]) -> datetime | None:
    """When enough of `taken`, oldest first, will have left the window. None is never."""
    if share.within is None or not share.fits(Decimal(0)):
        return None
    for at, amount in taken:
        if share.fits(used := less(used, [amount])):
            return at + share.within
    return None
