"""Reading amounts from prose and from results. Every value is in hundredths, without its sign."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from surecall.core.model import Json

_CODES = "USD|EUR|GBP|CNY|RMB|JPY|CAD|AUD|HKD|TWD|SGD|INR|CHF"
_DIGITS = r"\d(?<![\d_]\d)(?<!\d[.,]\d)\d{0,14}(?:[.,]\d{1,20}){0,6}(?!\d)"
_NUMBER = re.compile(_DIGITS)
_BEFORE = re.compile(rf"(?:[$€£¥₹₩]|{_CODES}|人民币) ?-?\Z")
_AFTER = re.compile(
    rf"(?P<scale>[kK]\b| ?(?:thousand|million|billion|万|千|亿))? ?"
    rf"(?P<unit>(?:{_CODES}|dollars?|euros?|yuan|bucks)(?![a-z])|[€元]|块钱|[美欧日港]元|英镑"
    r"|(?P<cents>cents?\b|¢|美分))?"
)
_SCALES = {"k": 1e3, "thousand": 1e3, "千": 1e3, "万": 1e4, "million": 1e6, "亿": 1e8, "billion": 1e9}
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


def _value(digits: str) -> float | None:
    """Reads 1,234.50 and 1.234,50 alike. None for a date, a version or the like."""
    last = max(digits.rfind("."), digits.rfind(","))
    if last < 0:
        return float(digits)
    mark, whole, fraction = digits[last], digits[:last], digits[last + 1 :]
    if len(fraction) == 3 and (mark in whole or (mark == "," and "." not in whole)):
        whole, fraction = digits, "0"
    elif mark in whole:
        return None
    return float(f"{whole.replace(',', '').replace('.', '')}.{fraction}")


def _numbers(text: str) -> Iterator[tuple[re.Match[str], re.Match[str], int]]:
    for found in _NUMBER.finditer(text):
        after = _AFTER.match(text, found.end())
        assert after, "every part of it is optional"
        if (value := _value(found[0])) is not None:
            scale = _SCALES[after["scale"].strip().lower()] if after["scale"] else 1
            yield found, after, round(value * scale * (1 if after["cents"] else 100))


def stated(text: str) -> list[Amount]:
    """Numbers with a currency, and those with two decimals that follow a word such as "total"."""
    amounts = []
    for found, after, value in _numbers(text):
        start, end = found.span()
        sign = _BEFORE.search(text, max(0, start - 5), start)
        if sign or after["unit"]:
            start = sign.start() if sign else start
            end = after.end() if after["unit"] else max(end, after.end("scale"))
        elif (
            found[0][-3:-2] != "."
            or "%" in text[end : end + 2]
            or not _MONEY_WORD.search(text, max(0, start - 24), start)
        ):
            continue
        rounded = value % 100 == 0 and _ABOUT.search(text, max(0, start - 16), start)
        amounts.append(Amount(value, text[start:end], start, end, max(100, value // 20) if rounded else 0))
    return amounts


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
            values = [value for _, _, value in _numbers(node)]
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
