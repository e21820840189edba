"""Any Python value as strict JSON."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set, ValuesView
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from typing import Any
from uuid import UUID

import pydantic_core
from pydantic import AnyUrl, BaseModel, NameEmail, Secret, SecretBytes, SecretStr

from surecall.core.attachments import File
from surecall.core.model import Json, JsonObject
from surecall.tools.shaping.attached import FileJson

MAX_DEPTH = 32
MAX_VALUES = 10_000_000

_LARGEST_EXACT = 2**53
_LONGEST_INTEGER_BITS = 10_000
_SURROGATE = re.compile("[\ud800-\udfff]")
_BINARY = (bytes, bytearray, memoryview)
_ADDRESSES = (IPv4Address, IPv4Network, IPv6Address, IPv6Network, AnyUrl, NameEmail, PurePath)
_AS_TEXT = (UUID, Fraction, complex, *_ADDRESSES)


class Opaque(str):
    """The `<TypeName>` that stands for an object whose content cannot be read."""

    __slots__ = ()


class Walk:
    """One pass over a value. It stops at cycles, at the depth limit, and when shared parts multiply."""

    __slots__ = ("_path", "remaining")

    def __init__(self) -> None:
        self._path: set[int] = set()
        self.remaining = MAX_VALUES

    def into(self, container: object, convert: Callable[[Any, "Walk"], Json]) -> Json:
        path, identity = self._path, id(container)
        if identity in path:
            return "[cut: circular reference]"
        if len(path) >= MAX_DEPTH:
            return f"[cut: nested deeper than {MAX_DEPTH} levels]"
        if self.remaining < 0:
            return f"[cut: more than {MAX_VALUES:,} values]"
        path.add(identity)
        try:
            converted = convert(container, self)
        finally:
            path.remove(identity)
        self.remaining -= len(converted) + 1 if isinstance(converted, dict | list) else 1
        return converted


def to_json(value: object) -> Json:
    """Everything in `value`, marked fields included. Never raises."""
    return _convert(value, Walk())


def encode(value: Json) -> bytes:
    """Compact UTF-8, the form in which sizes are measured."""
    return pydantic_core.to_json(value)


def is_list(value: object) -> bool:
    if isinstance(value, list):
        return True
    return isinstance(value, Sequence | Set | ValuesView) and not isinstance(value, (str, *_BINARY))


def in_order(items: Iterable[object]) -> Iterable[object]:
    """A set's order differs between processes, and plans are compared across them."""
    if not isinstance(items, set | frozenset):
        return items
    return sorted(items, key=lambda item: (0, item) if isinstance(item, int) else (1, encode(to_json(item))))


def with_text_keys(mapping: Mapping[Any, Any]) -> Mapping[str, Any]:
    """Keys that would collide, such as 1 and "1", are numbered so that no entry is lost."""
    for key in mapping:
        if type(key) is not str or not key.isascii():
            break
    else:
        return mapping
    renamed: JsonObject = {}
    for key, item in mapping.items():
        plain = [scalar(part) for part in key] if type(key) is tuple else scalar(key)
        name = plain if isinstance(plain, str) else encode(plain).decode()
        while name in renamed:
            name = f"{name} ({len(renamed)})"
        renamed[name] = item
    return renamed


def scalar(value: object) -> Json:
    """`value` as a JSON scalar, or a file's reference. An unknown object gives its type, never its repr."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Enum):
        return scalar(value.value if isinstance(value.value, str | int | float | Decimal) else value.name)
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", str.__str__(value))
    if isinstance(value, int):
        if value.bit_length() > _LONGEST_INTEGER_BITS:
            return f"<integer of {value.bit_length():,} bits>"
        # Gemini reads every number as a double.
        return int(value) if abs(value) <= _LARGEST_EXACT else str(int(value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(Decimal(value))
    if isinstance(value, Decimal):
        return format(value, "f") if abs(value.adjusted()) < 100 else str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return pydantic_core.to_jsonable_python(value)
    if isinstance(value, _BINARY):
        return f"<{memoryview(value).nbytes:,} bytes>"
    if isinstance(value, SecretStr | SecretBytes | Secret):
        return "**********"
    if isinstance(value, File):
        return FileJson(value)
    return scalar(str(value)) if isinstance(value, _AS_TEXT) else Opaque(f"<{type(value).__name__}>")


def only_opaque(value: Json) -> Opaque | None:
    """A stand-in from `value`, if it holds nothing but stand-ins."""
    if not isinstance(value, dict | list):
        return value if isinstance(value, Opaque) else None
    found = None
    for item in value.values() if isinstance(value, dict) else value:
        if (found := only_opaque(item)) is None:
            break
    return found


def is_readable(kind: type) -> bool:
    """Whether its instances are scalars or containers, rather than opaque objects."""
    scalars = (Enum, int, float, Decimal, date, time, timedelta, SecretStr, SecretBytes, Secret, type(None))
    return issubclass(kind, (Iterable, *scalars, *_AS_TEXT))


def is_plain(value: Any) -> bool:
    """Whether `value` is a JSON scalar as it stands. Most are, so every walk asks this first."""
    kind = type(value)
    if kind is str:
        return bool(value.isascii())
    if kind is int or kind is float:
        return bool(-_LARGEST_EXACT <= value <= _LARGEST_EXACT)
    return value is None or kind is bool


def _convert(value: Any, walk: Walk) -> Json:
    try:
        if type(value) is dict:
            return walk.into(value, _object)
        if type(value) is list:
            return walk.into(value, _array)
        if isinstance(value, str | Decimal | date | Enum):
            return scalar(value)
        if isinstance(value, BaseModel):
            return walk.into(value, _model)
        if isinstance(value, Mapping):
            return walk.into(value, _object)
        if dataclasses.is_dataclass(type(value)) or (isinstance(value, tuple) and hasattr(value, "_fields")):
            return walk.into(value, _record)
        return walk.into(value, _array) if is_list(value) else scalar(value)
    except Exception:
        return f"<unreadable {type(value).__name__}>"


def _object(mapping: Mapping[Any, Any], walk: Walk) -> Json:
    return {
        key: item if is_plain(item) else _convert(item, walk) for key, item in with_text_keys(mapping).items()
    }


def _array(items: Iterable[object], walk: Walk) -> Json:
    return [item if is_plain(item) else _convert(item, walk) for item in in_order(items)]


def _model(model: Any, walk: Walk) -> Json:
    if type(model).__pydantic_root_model__:
        return _convert(model.root, walk)
    fields = {name: getattr(model, name, None) for name in type(model).__pydantic_fields__}
    return _object(fields | (getattr(model, "__pydantic_extra__", None) or {}), walk)


def _record(record: Any, walk: Walk) -> Json:
    names = (
        record._fields if issubclass(type(record), tuple) else [f.name for f in dataclasses.fields(record)]
    )
    return _object({name: getattr(record, name, None) for name in names}, walk)
