"""Any Python value as strict JSON."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set, ValuesView
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from typing import Any
from uuid import UUID

import pydantic_core
from pydantic import AnyUrl, BaseModel, NameEmail, Secret, SecretBytes, SecretStr

from surecall.api.files import File
from surecall.base_models import Json, JsonObject
from surecall.tools.results.attached import FileJson
from surecall.tools.results.limits import MAX_DEPTH, MAX_RAW_BYTES, MAX_VALUES, TooLarge, survey
from surecall.tools.results.third_party import converter_of, native

COMMON_SCALARS = frozenset({str, int, float, bool, type(None), Decimal, date, datetime, UUID})

_LARGEST_EXACT = 2**53
_LONGEST_INTEGER_BITS = 10_000
_SURROGATE = re.compile("[\ud800-\udfff]")
_BINARY = (bytes, bytearray, memoryview)
_SIZED = (str, *_BINARY)
_LISTS = (Sequence, Set, ValuesView)
_ADDRESSES = (IPv4Address, IPv4Network, IPv6Address, IPv6Network, AnyUrl, NameEmail, PurePath)
_AS_TEXT = (UUID, Fraction, complex, *_ADDRESSES)


class Opaque(str):
    """The `<TypeName>` that stands for an object whose content cannot be read."""

    __slots__ = ()


class Walk:
    """One pass over a value. It cuts cycles and deep nesting, and raises `TooLarge` at the limits.

    Each part is counted before it is converted, so a refusal costs the same however large the value is.
    """

    def __init__(self) -> None:
        self._path: set[int] = set()
        self._values, self._bytes = MAX_VALUES, MAX_RAW_BYTES
        self.untrusted: set[str] = set()
        """The names of the untrusted fields that held something."""

    def spend(self, values: int = 0, characters: int = 0) -> None:
        self._values -= values
        self._bytes -= characters
        if self._values < 0 or self._bytes < 0:
            raise TooLarge

    def into(self, container: object, convert: Callable[[Any, "Walk"], Json], origin: object = None) -> Json:
        """`origin` is the foreign value that `container` was made from."""
        path, identity = self._path, id(container if origin is None else origin)
        if identity in path:
            return "[cut: circular reference]"
        if len(path) >= MAX_DEPTH:
            return f"[cut: nested deeper than {MAX_DEPTH} levels]"
        path.add(identity)
        try:
            return convert(container, self)
        finally:
            path.remove(identity)

    def entries(self, mapping: Mapping[Any, Any]) -> Iterable[tuple[str, Any]]:
        self.spend(len(mapping))
        for key in mapping:
            if type(key) is not str or not self.keeps(key):
                return _with_text_keys(mapping, self).items()
        return mapping.items()

    def keeps(self, value: Any) -> bool:
        """Whether `value` is a JSON scalar as it stands. Most are, so every walk asks this first."""
        kind = type(value)
        if kind is str:
            if not value.isascii():
                return False
            self._bytes -= len(value)
            if self._bytes < 0:
                raise TooLarge
            return True
        if kind is int or kind is float:
            return bool(-_LARGEST_EXACT <= value <= _LARGEST_EXACT)
        return value is None or kind is bool

    def scalar(self, value: object) -> Json:
        if isinstance(value, _SIZED):
            self.spend(0, value.nbytes if isinstance(value, memoryview) else len(value))
            return scalar(value)
        if isinstance(plain := scalar(value), str):
            self.spend(0, len(plain))
        return plain


def to_json(value: object) -> Json:
    """Everything in `value`, marked fields included. Never raises."""
    try:
        return whole(value)
    except TooLarge as error:
        return f"[cut: {error}]"


def whole(value: object) -> Json:
    """As `to_json`, but raises `TooLarge`."""
    survey(value)
    return _convert(value, Walk())


def encode(value: Json) -> bytes:
    """Compact UTF-8, the form in which sizes are measured."""
    return pydantic_core.to_json(value)


def is_list(value: object) -> bool:
    return isinstance(value, _LISTS) and not isinstance(value, _SIZED)


def in_order(items: Iterable[object], converted: list[Json]) -> list[Json]:
    """A set's order differs between processes, and plans are compared across them."""
    if isinstance(items, set | frozenset):
        converted.sort(key=lambda item: (0, item) if isinstance(item, int) else (1, encode(item)))
    return converted


def _with_text_keys(mapping: Mapping[Any, Any], walk: Walk) -> Mapping[str, Any]:
    """Keys that would collide, such as 1 and "1", are numbered so that no entry is lost."""
    renamed: JsonObject = {}
    for key, item in mapping.items():
        plain = [walk.scalar(native(it)) for it in key] if type(key) is tuple else walk.scalar(native(key))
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
    if isinstance(value, Decimal):
        return format(value, "f") if abs(value.adjusted()) < 100 else str(value)
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", str.__str__(value))
    if isinstance(value, int):
        if value.bit_length() > _LONGEST_INTEGER_BITS:
            return f"<integer of {value.bit_length():,} bits>"
        # Gemini reads every number as a double.
        return int(value) if abs(value) <= _LARGEST_EXACT else str(int(value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(Decimal(value))
    if isinstance(value, timedelta):
        return pydantic_core.to_jsonable_python(value)
    if isinstance(value, _BINARY):
        return f"<{memoryview(value).nbytes:,} bytes>"
    if isinstance(value, SecretStr | SecretBytes | Secret):
        return "**********"
    if isinstance(value, File):
        return FileJson(value)
    return scalar(str(value)) if isinstance(value, _AS_TEXT) else Opaque(f"<{type(value).__name__}>")


def is_readable(kind: Any) -> bool:
    """Whether its instances are scalars or containers, rather than opaque objects."""
    scalars = (Enum, int, float, Decimal, date, time, timedelta, SecretStr, SecretBytes, Secret, type(None))
    return issubclass(kind, (Mapping, *_LISTS, *scalars, *_AS_TEXT)) or converter_of(kind) is not None


def _convert(value: Any, walk: Walk) -> Json:
    try:
        kind = value.__class__  # Not `type`, since a lazy proxy answers for what it stands for.
        if kind in COMMON_SCALARS or issubclass(kind, (Enum, File)):
            return walk.scalar(value)
        if kind is dict or kind is list:
            return walk.into(value, _object if kind is dict else _array)
        if issubclass(kind, BaseModel):
            return walk.into(value, _model)
        if dataclasses.is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
            return walk.into(value, _record)
        if isinstance(plain := native(value), Mapping):
            return walk.into(plain, _object, value)
        return walk.into(plain, _array, value) if is_list(plain) else walk.scalar(plain)
    except TooLarge:
        raise
    except Exception:
        return f"<unreadable {type(value).__name__}>"


def _object(mapping: Mapping[Any, Any], walk: Walk) -> Json:
    return {key: item if walk.keeps(item) else _convert(item, walk) for key, item in walk.entries(mapping)}


def _array(items: Sequence[object], walk: Walk) -> Json:
    walk.spend(len(items))
    return in_order(items, [item if walk.keeps(item) else _convert(item, walk) for item in items])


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
