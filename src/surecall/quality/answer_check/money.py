"""The amounts that prose states and that results hold. Every value is in hundredths, without its sign."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from surecall.base_models import Json
from surecall.rules import numerals

_MACHINE_NUMBER = re.compile(r"-?([0-9]{1,40}(?:\.[0-9]{1,40})?)")
_TWO_DECIMALS = re.compile(r"[.,]\d\d\Z")
_MONEY_WORD = re.compile(
    r"(?i)(?:total|price|balance|refund|amount|cost|fee|charge|difference"
    r"|金额|余额|合计|总计|退款|价格)[^\d\n.]{0,12}\Z"
)
_ABOUT = re.compile(
    r"(?i)(?:about|around|roughly|approx\w*\.?|nearly|almost|over|under|above|below|than"
    r"|~|约|近|超过) ?\D{0,4}\Z"
)
_MINOR_KEY = re.compile(r"cents|minor|fen\b|pence")
_MONEY_KEY = re.compile(r"amount|price|total|balance|cost|fee|refund|charge|paid|due|value|tax|credit|limit")
_MAX_VALUES = 20_000


class Amount(NamedTuple):
    value: int
    text: str
    start: int
    end: int
    leeway: int
    otherwise: tuple[int, ...]
    """What else the same words may mean."""


def _hundredths(value: Decimal) -> int:
    return round(value * 100)


def stated(text: str) -> list[Amount]:
    """Numbers with a currency, and those with two decimals that follow a word such as "total"."""
    amounts = []
    read_to = 0
    for readings, start, end, digits, is_money, rounding in numerals.read(text):
        if not is_money and (
            start < read_to
            or not _TWO_DECIMALS.search(digits)
            or "%" in text[end : end + 2]
            or not _MONEY_WORD.search(text, max(0, start - 24), start)
        ):
            continue
        value, *otherwise = map(_hundredths, readings)
        rounded = value % 100 == 0 and _ABOUT.search(text, max(0, start - 16), start)
        leeway = max(_hundredths(rounding), max(100, value // 20) if rounded else 0)
        amounts.append(Amount(value, text[start:end], start, read_to := end, leeway, tuple(otherwise)))
    return amounts


def _in_text(text: str) -> list[int]:
    """A result's "12.500" is a decimal that a program wrote, whatever it would mean in a sentence."""
    if number := _MACHINE_NUMBER.fullmatch(text):
        return [_hundredths(Decimal(number[1]))]
    return [_hundredths(reading) for numeral in numerals.read(text) for reading in numeral.readings]


@dataclass
class Figures:
    """The numbers of one source. A column is one field down a list, such as the price of each item."""

    values: set[int] = field(default_factory=set)
    columns: dict[tuple[int, str], list[int]] = field(default_factory=dict)


def figures(value: Json) -> Figures:
    found = Figures()
    queue: list[tuple[Json, str, int]] = [(value, "", 0)]
    for node, key, row_of in queue:
        if isinstance(node, str):
            if node.isalpha():
                continue
            values = _in_text(node)
            found.values.update(values)
            if len(values) == 1 and _MONEY_KEY.search(key.lower()):
                found.columns.setdefault((row_of, key), []).extend(values)
        elif isinstance(node, dict) and len(queue) < _MAX_VALUES:
            queue.extend([(child, name, row_of) for name, child in node.items() if child])
        elif isinstance(node, list) and len(queue) < _MAX_VALUES:
            queue.extend([(child, key, id(node)) for child in node[:_MAX_VALUES]])
        elif type(node) in (int, float) and abs(node) < 1e15:
            for reading, hundredths in _readings(abs(node), key.lower()):
                found.values.add(hundredths)
                found.columns.setdefault((row_of, key + reading), []).append(hundredths)
    return found


def _readings(number: float, key: str) -> list[tuple[str, int]]:
    """Payment services often count in cents without saying so."""
    if _MINOR_KEY.search(key):
        return [("", round(number))]
    major = [("", round(number * 100))]
    return [*major, (" in cents", number)] if isinstance(number, int) and _MONEY_KEY.search(key) else major
