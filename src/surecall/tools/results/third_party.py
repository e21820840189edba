"""Rows, tables and other packages' values as built-in ones. None of those packages is imported."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from enum import Enum
from functools import lru_cache
from operator import attrgetter, methodcaller
from typing import Any

from pydantic import BaseModel

from surecall.tools.results.limits import require_count

Converter = Callable[[Any], Any]


def native(value: Any) -> Any:
    """The built-in equivalent of `value`, or else itself. What it contains may still be foreign."""
    kind: Any = type(value)
    convert = converter_of(kind)
    return convert(value) if convert else value


@lru_cache(maxsize=4096)
def converter_of(kind: type) -> Converter | None:
    for base in kind.__mro__:
        if known := _KNOWN.get(f"{str(base.__module__).partition('.')[0]}.{base.__name__}"):
            return known
    is_record = issubclass(kind, BaseModel) or is_dataclass(kind) or hasattr(kind, "_fields")
    if is_record or issubclass(kind, Mapping | str | int | float | Enum):
        return None
    # What `dict()` itself takes, such as a database driver's row.
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__") and not hasattr(kind, "to_dict"):
        return lambda row: dict(row) or row
    # The objects of Stripe's and many other SDKs.
    return methodcaller("to_dict") if callable(getattr(kind, "to_dict", None)) else None


def _named(names: Iterable[Any], cells: Iterable[Any]) -> dict[Any, Any]:
    names, cells = list(names), list(cells)
    row = dict(zip(names, cells, strict=True))
    return row if len(row) == len(names) else dict(zip(_distinct(names), cells, strict=True))


def _distinct(names: list[Any]) -> Iterable[Any]:
    """A join can repeat a column's name. Each is numbered, so that a view cannot take the wrong one."""
    uses, seen = Counter(names), Counter[Any]()
    for name in names:
        seen[name] += 1
        yield f"{name} ({seen[name]})" if uses[name] > 1 else name


def _numpy_array(array: Any) -> Any:
    require_count(array.size)
    if array.dtype.kind in "biu" or array.dtype.char == "d":
        return array.tolist()
    return list(array) if array.ndim else native(array[()])


def _numpy_time(moment: Any) -> Any:
    """`item()` gives a bare integer for a unit that Python's own types lack."""
    if not isinstance(item := moment.item(), int):
        return item
    coarser = moment.astype(f"{moment.dtype.char}8[us]")
    return coarser.item() if "s]" in moment.dtype.name and coarser == moment else str(moment)


def _cells(column: Any) -> list[Any]:
    """pandas writes NaN for whatever is missing, and `tolist` would add digits to a float32."""
    require_count(len(column))
    cells = column.array if "float32" in str(column.dtype).lower() else column.tolist()
    return [None if missing else cell for cell, missing in zip(cells, column.isna().tolist(), strict=True)]


def _has_labels(table: Any) -> bool:
    require_count(max(table.size, len(table)))
    return any(name is not None for name in table.index.names) or list(table.index) != list(range(len(table)))


def _data_frame(frame: Any) -> list[dict[Any, Any]]:
    """The index is a column like any other, unless it only numbers the rows."""
    if _has_labels(frame):
        frame = frame.reset_index(allow_duplicates=True)
    names = list(_distinct(list(frame.columns)))
    columns = [_cells(column) for _, column in frame.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _listed(values: Any) -> list[Any]:
    require_count(len(values))
    return list(values)


# By top-level package and class. The nearest base class decides.
_KNOWN: dict[str, Converter] = {
    "sqlite3.Row": lambda row: _named(row.keys(), row),
    "asyncpg.Record": lambda row: _named(row.keys(), row),
    "sqlalchemy.Row": lambda row: _named(row._fields, row),
    "psycopg.Range": str,
    "psycopg.Multirange": list,
    "psycopg2.Range": str,
    "zoneinfo.ZoneInfo": str,
    "numpy.ndarray": _numpy_array,
    "numpy.matrix": lambda matrix: _numpy_array(matrix.A),
    "numpy.MaskedConstant": lambda _: None,
    "numpy.generic": methodcaller("item"),
    # The shortest digits that give this number, so that a float32's 19.99 stays 19.99.
    "numpy.floating": lambda number: float(str(number)),
    "numpy.datetime64": _numpy_time,
    "numpy.timedelta64": _numpy_time,
    "numpy.void": lambda row: _named(row.dtype.names, row) if row.dtype.names else row.item(),
    "pandas.DataFrame": _data_frame,
    "pandas.Series": lambda it: _named(it.index, _cells(it)) if _has_labels(it) else _cells(it),
    "pandas.Index": _listed,
    "pandas.ExtensionArray": _listed,
    "pandas.NAType": lambda _: None,
    "pandas.NaTType": lambda _: None,
    "pandas.Period": str,
    "pandas.Interval": str,
    "bson.ObjectId": str,
    "bson.Decimal128": methodcaller("to_decimal"),
    "bson.Binary": lambda binary: binary.as_uuid() if binary.subtype == 4 else bytes(binary),
    "bson.DBRef": methodcaller("as_doc"),
    "bson.Regex": attrgetter("pattern"),
    "bson.DatetimeMS": methodcaller("as_datetime"),
    "bson.Timestamp": lambda stamp: {"time": stamp.as_datetime(), "inc": stamp.inc},
}
