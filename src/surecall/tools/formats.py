"""The string formats that are enforced, each with an example for the error message."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from jsonschema import FormatChecker
from pydantic import AnyUrl, TypeAdapter

MAX_DECIMAL_DIGITS = 60


class Format(NamedTuple):
    example: str
    shape: str
    parse: Callable[[str], object] = str

    def accepts(self, value: object) -> bool:
        if not isinstance(value, str):
            return True
        if not re.fullmatch(self.shape, value, re.ASCII):
            return False
        self.parse(value)
        return True


def is_bounded(text: str) -> bool:
    """Whether a decimal is finite, and small enough to compute with."""
    if len(text) > 2 * MAX_DECIMAL_DIGITS:
        return False
    number = Decimal(text)
    return number.is_finite() and abs(number.adjusted()) <= MAX_DECIMAL_DIGITS


def _bounded_decimal(text: str) -> None:
    if not is_bounded(text):
        raise ValueError("out of range")


_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d:\d\d(:\d\d(\.\d+)?)?([Zz]|[+-]\d\d:\d\d)?"
_HOST = r"[^\s@.,;:<>()/]+(\.[^\s@.,;:<>()/]+)"

FORMATS = {
    "date": Format("2027-01-31", _DATE, date.fromisoformat),
    "date-time": Format(
        "2027-01-31T09:30:00Z", f"{_DATE}[Tt ]{_TIME}", lambda text: datetime.fromisoformat(text.upper())
    ),
    "time": Format("09:30:00", _TIME, lambda text: time.fromisoformat(text.upper())),
    "duration": Format("P1DT2H", r"-?P[\dYMWDTHS.]+", TypeAdapter(timedelta).validate_python),
    "uuid": Format("123e4567-e89b-42d3-a456-426614174000", r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"),
    "email": Format("name@example.com", rf"[^\s@,;<>]+@{_HOST}+"),
    "hostname": Format("example.com", r"(?i)[a-z\d][a-z\d-]{0,62}(\.[a-z\d][a-z\d-]{0,62})*\.?"),
    "uri": Format("https://example.com/page", r"\S+", AnyUrl),
    "ipv4": Format("192.0.2.1", r"\S+", IPv4Address),
    "ipv6": Format("2001:db8::1", r"\S+", IPv6Address),
    "decimal": Format("19.99", r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?", _bounded_decimal),
}

FORMAT_CHECKER = FormatChecker(formats=())
for _name, _format in FORMATS.items():
    FORMAT_CHECKER.checks(_name, raises=ValueError)(_format.accepts)
