"""Figures over a whole list, so that the model need not read every page, or do arithmetic."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from decimal import MAX_PREC, Decimal, localcontext
from itertools import islice

from surecall.base_models import Json, JsonObject
from surecall.redaction.scrub import scrub
from surecall.tools.results.markers import Aggregate, Sum

_MOST_FIELDS = 100
_MOST_DISTINCT = 10
_LONGEST_LABEL = 40
_LONGEST_PARENT = 200
_NUMBER = re.compile(r"[-+]?[0-9]{1,100}(?:\.[0-9]{1,100})?(?:[eE][-+]?[0-9]{1,3})?")


class Aggregated(dict[str, Json]):
    """A record that still knows which aggregates its type declares. No copy does."""

    __slots__ = ("aggregates", "kind")
    aggregates: Mapping[str, Aggregate]
    kind: type


def aggregate(shown: list[Json], exact: list[Json], name: str) -> JsonObject:
    """The declared figures, from the items as they were before scrubbing, and then counts."""
    holders: defaultdict[tuple[str, str], list[Aggregated]] = defaultdict(list)
    for item in exact:
        for prefix, record in _records(item):
            for field in record.aggregates if isinstance(record, Aggregated) else ():
                holders[prefix, field].append(record)  # type: ignore[arg-type]
    figures = {
        prefix + field: found
        for (prefix, field), records in holders.items()
        if (found := _declared(field, records, len(exact)))
    }
    return dict(scrub(figures)) | {field: it for field, it in _counted(shown, name) if field not in figures}


def _records(item: Json, prefix: str = "") -> Iterator[tuple[str, JsonObject]]:
    """An item and the objects within it, each with the start of its fields' dotted names."""
    if isinstance(item, dict):
        yield prefix, item
        for field, value in item.items():
            if isinstance(value, dict):
                yield from _records(value, f"{prefix}{field[:_LONGEST_PARENT]}.")


def _declared(field: str, records: list[Aggregated], total: int) -> JsonObject | None:
    # Nothing says that a charge's amount may be added to a refund's.
    if len({record.kind for record in records}) > 1:
        return None
    declared = records[0].aggregates[field]
    groups: defaultdict[tuple[str, ...], list[Decimal]] = defaultdict(list)
    for record in records:
        labels = [record.get(name) for name in declared.by]
        if None not in labels and "" not in labels and _NUMBER.fullmatch(number := str(record.get(field))):
            groups[tuple(map(_label, labels))].append(Decimal(number))
    if not groups:
        return None
    found = {", ".join(labels): _figures(numbers, declared) for labels, numbers in groups.items()}
    figures: JsonObject = {f"by_{'_and_'.join(declared.by)}": found} if declared.by else found[""]
    left_out = total - sum(map(len, groups.values()))
    return figures | {"items_left_out": left_out} if left_out else figures


def _figures(numbers: list[Decimal], declared: Aggregate) -> JsonObject:
    """As strings, because Gemini would round a number to a double."""
    with localcontext(prec=MAX_PREC):
        extremes = {"min": f"{min(numbers):f}", "max": f"{max(numbers):f}"}
        return {"sum": f"{sum(numbers):f}", **extremes} if isinstance(declared, Sum) else extremes


def _counted(items: list[Json], name: str) -> Iterator[tuple[str, JsonObject]]:
    """How often each value occurs, for the fields that have few."""
    columns: defaultdict[str, list[Json]] = defaultdict(list)
    for item in items:
        for prefix, record in _records(item if isinstance(item, dict) else {name: item}):
            for field, value in record.items():
                if value is not None and not isinstance(value, dict):
                    columns[prefix + field].append(value)
    for field, column in islice(columns.items(), _MOST_FIELDS):
        if counts := _counts(column):
            yield field, {"counts": counts}


def _counts(column: list[Json]) -> dict[str, int] | None:
    counts: Counter[str] = Counter()
    for value in column:
        if isinstance(value, list):
            return None
        counts[label := _label(value)] += 1
        if len(counts) > _MOST_DISTINCT or len(label) > _LONGEST_LABEL:
            return None
    return dict(counts.most_common()) if len(counts) < len(column) else None


def _label(value: Json) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
