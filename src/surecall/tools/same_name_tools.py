"""Whether two agents' tools of one name are one tool, which decides whether they share business keys."""

import inspect
from collections.abc import Iterable
from decimal import Decimal
from enum import Enum, IntEnum
from functools import partial
from types import CellType, CodeType
from typing import Any

_PLAIN = (str, bytes, int, float, Decimal, Enum, type(None), CodeType)


class Likeness(IntEnum):
    SAME = 0
    UNCLEAR = 1
    """The same code, around objects that may or may not stand for the same service."""
    DIFFERENT = 2


def likeness(one: Any, other: Any) -> Likeness:
    """Of what two tools were declared from. A factory makes new functions of the same code each time."""
    return _compare(one, other, set(), is_owner=True)


def _compare(one: Any, other: Any, seen: set[tuple[int, int]], *, is_owner: bool = False) -> Likeness:
    if one is other or (id(one), id(other)) in seen:
        return Likeness.SAME
    if isinstance(one, _PLAIN):
        return Likeness.SAME if one == other else Likeness.DIFFERENT
    if type(one).__qualname__ != type(other).__qualname__:
        return Likeness.DIFFERENT
    if inspect.ismethod(one):
        owners = _compare(one.__self__, other.__self__, seen, is_owner=True)
        return max(owners, _compare(one.__func__, other.__func__, seen))
    parts, other_parts = _parts(one, is_owner), _parts(other, is_owner)
    if parts is None or other_parts is None:
        return Likeness.UNCLEAR
    if len(parts) != len(other_parts):
        return Likeness.DIFFERENT
    seen.add((id(one), id(other)))
    return max(
        (_compare(*pair, seen) for pair in zip(parts, other_parts, strict=True)), default=Likeness.SAME
    )


def _parts(value: Any, is_owner: bool) -> list[Any] | None:
    """What makes it behave as it does. None for an object that a tool only uses."""
    if inspect.isfunction(value):
        captured = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
        return [value.__code__, *(value.__defaults__ or ()), *captured]
    if isinstance(value, partial):
        return [value.func, *value.args, *_values(value.keywords.items())]
    if inspect.isclass(value):
        return [value.__qualname__, *_values(it for it in vars(value).items() if not it[0].startswith("_"))]
    if isinstance(value, tuple):
        return list(value)
    return [type(value), *_values(vars(value).items())] if is_owner and hasattr(value, "__dict__") else None


def _values(named: Iterable[tuple[str, Any]]) -> list[Any]:
    return [value for _, value in sorted(named, key=lambda pair: pair[0])]
