"""Figures over a whole list, so that the model need not read every page, or do arithmetic."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import MAX_PREC, Decimal, localcontext
from functools import lru_cache

from surecall.core.model import Json, JsonObject
from surecall.core.names import words_of

_MOST_FIELDS = 100
_MOST_DISTINCT = 10
_LONGEST_LABEL = 40
_LONGEST_PARENT = 200
_DECIMAL = re.compile(r"-?[0-9]{1,40}(?:\.[0-9]{1,40})?")
_CURRENCY = re.compile(r"\b(?:currency|currencies|ccy|curr?|unit$|asset$|denomination)\b")
_AMOUNT = re.compile(
    r"\b(?:amount|amt|total|subtotal|price|cost|balance|fee|tax|discount|refund|refunded|refundable|paid|due"
    r"|net|gross|cent|charge|credit|debit|revenue|quantity|qty|count|point|rate|ratio|percent|pct)s?\b"
)
_NOT_AN_AMOUNT = re.compile(
    r"\b(?:id|number|no|num|code|ref|reference|sku|zip|phone|account|card|version|status|type|year|month|day"
    r"|date|time|timestamp|ts|at|created|updated|lat|latitude|lon|lng|longitude)s?$"
)
# A level, or a figure for each unit: it has a range, but its sum means nothing.
_LEVEL = re.compile(
    r"\b(?:balances?(?! (?:due|change|delta))|bal|unit (?:price|cost|amount)|unitprice|price each|per"
    r"|rate|ratio|percent|percentage|pct|apr|apy|fx|yield|average|avg|mean|median|min|minimum|max"
    r"|maximum|limit|running|cumulative|ytd|score|rating|temperature|bid|ask|open|high|low|close|nav)s?\b"
)
_UNNAMED = ("amount", "value")
_OPAQUE = re.compile(r"<\w+>")
_UNSEEN = ("", "an object whose fields cannot be listed")
_NOT_SUMMED = {"not_summed": "The items may differ in currency or unit. Do not add them up."}


def loses_currency(whole: Json, shown: Json) -> bool:
    """Whether the result may mix currencies that `shown` no longer tells apart."""
    before, after = Counter(_currencies(whole)), Counter(_currencies(shown))
    if before.pop(_UNSEEN, 0) > after.pop(_UNSEEN, 0) and not after:
        return True
    distinct = Counter(field for field, _ in before)
    return any(distinct[field] > 1 for field, _ in before - after)


def _currencies(value: Json) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for field, item in value.items():
            if _names_currency(field):
                yield field, str(item)
            else:
                yield from _currencies(item)
    elif isinstance(value, list):
        rows = [item for item in value if isinstance(item, dict)]
        # A row without the field may be in a default currency of its own.
        for field, present in Counter(field for row in rows for field in row).items():
            if present < len(rows) and _names_currency(field):
                yield field, "None"
        for item in value:
            yield from _currencies(item)
    elif isinstance(value, str) and _OPAQUE.fullmatch(value):
        yield _UNSEEN


@lru_cache(maxsize=4096)
def _names_currency(field: str) -> bool:
    return _CURRENCY.search(words_of(field)) is not None


def aggregate(items: list[Json], name: str, *, may_sum: bool) -> JsonObject:
    """Sum, least and greatest of each amount, and counts for fields with few values. Amounts come first."""
    rows = [_flat(item) if isinstance(item, dict) else {name: item} for item in items]
    fields = list(dict.fromkeys(field for row in rows for field in row))
    currencies = [field for field in fields if _names_currency(field)]
    # Rows are summed together only if they agree in every field that names a currency.
    labels = [_currency_label(row, currencies) for row in rows] if currencies else None
    amounts: JsonObject = {}
    counts: JsonObject = {}
    for field in fields[:_MOST_FIELDS]:
        column = [row.get(field) for row in rows]
        holds_amounts = _holds_amounts(field, column)
        if holds_amounts and not may_sum:
            amounts[field] = _NOT_SUMMED
        elif holds_amounts:
            # The "amount" in a list of "balances" is a balance.
            adds_up = not _LEVEL.search(words_of(name if field in _UNNAMED else field))
            amounts[field] = _by_currency(column, labels, adds_up) if labels else _figures(column, adds_up)
        elif found := _counts(column):
            counts[field] = {"counts": found}
    return amounts | counts


def _flat(row: JsonObject) -> JsonObject:
    if dict not in map(type, row.values()):
        return row
    flat: JsonObject = {}
    for field, value in row.items():
        if isinstance(value, dict):
            flat |= {f"{field[:_LONGEST_PARENT]}.{inner}": item for inner, item in _flat(value).items()}
        else:
            flat[field] = value
    return flat


def _currency_label(row: JsonObject, currencies: list[str]) -> str:
    if len(currencies) == 1:
        return str(row.get(currencies[0]) or "unknown")
    named = sorted(row.keys() & currencies) if len(currencies) < _MOST_FIELDS else sorted(row)
    return ", ".join(f"{field}={row[field]}" for field in named) or "unknown"


def _holds_amounts(field: str, column: list[Json]) -> bool:
    words = words_of(field)
    present = [value for value in column if value is not None]
    if not present or _NOT_AN_AMOUNT.search(words):
        return False
    if not all(
        _DECIMAL.fullmatch(value) if isinstance(value, str) else not isinstance(value, (bool, list, dict))
        for value in present
    ):
        return False
    # A whole number under an unfamiliar name may well be an identifier.
    return bool(_AMOUNT.search(words)) or any("." in str(value) for value in present)


def _by_currency(column: list[Json], labels: list[str], adds_up: bool) -> JsonObject:
    groups: defaultdict[str, list[Json]] = defaultdict(list)
    for label, value in zip(labels, column, strict=True):
        if value is not None:
            groups[label].append(value)
    return {"by_currency": {label: _figures(values, adds_up) for label, values in groups.items()}}


def _figures(column: list[Json], adds_up: bool) -> JsonObject:
    """As strings, because Gemini would round a number to a double."""
    numbers = [Decimal(str(value)) for value in column if value is not None]
    with localcontext(prec=MAX_PREC):
        extremes = {"min": f"{min(numbers):f}", "max": f"{max(numbers):f}"}
        return {"sum": f"{sum(numbers):f}", **extremes} if adds_up else extremes


def _counts(column: list[Json]) -> dict[str, int] | None:
    counts: Counter[str] = Counter()
    for value in column:
        if value is None:
            continue
        if isinstance(value, list | float):
            return None
        label = str(value).lower() if isinstance(value, bool) else str(value)
        counts[label] += 1
        if len(counts) > _MOST_DISTINCT or len(label) > _LONGEST_LABEL:
            return None
    return dict(counts.most_common()) if len(counts) < counts.total() else None
