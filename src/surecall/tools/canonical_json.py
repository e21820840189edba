"""The JSON form by which values are compared, and its digest. Databases hold both, so neither may change."""

import dataclasses
import hashlib
import json
from collections import deque
from collections.abc import Callable, Mapping, Set
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from surecall.base_models import Json

# From 2**53 on, neighbouring integers share one double.
MAX_EXACT_INTEGER = 2**53 - 1

SECRETS = (Secret, SecretStr, SecretBytes)


def dumps(value: Json) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def digest(value: Json) -> str:
    return hashlib.sha256(dumps(value).encode(errors="surrogatepass")).hexdigest()


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else dumps(value)


def canonical(value: Any) -> Json:
    """Equal for values that mean the same."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, Decimal):
        return _canonical_decimal(value)
    if isinstance(value, datetime) and value.utcoffset() is not None and 1 < value.year < 9999:
        value = value.astimezone(UTC)
    if isinstance(value, SECRETS):
        return f"secret:{digest(canonical(value.get_secret_value()))}"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return convert(value, canonical)


def _canonical_decimal(value: Decimal) -> Json:
    """A JSON number where a double holds it exactly, else its digits. `normalize` would round."""
    if not value.is_finite():
        return str(value)
    if value.copy_abs() <= MAX_EXACT_INTEGER and Decimal(repr(float(value))) == value:
        return canonical(float(value))
    digits = format(value, "f")
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def convert(value: Any, each: Callable[[Any], Json]) -> Json:
    if isinstance(value, Enum):
        return each(value.value)
    if isinstance(value, RootModel):
        return each(value.root)
    if isinstance(value, BaseModel):
        return {name: each(item) for name, item in value}
    if dataclasses.is_dataclass(value):
        return {field.name: each(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {as_text(each(key)): each(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(each, value), key=dumps)
    if isinstance(value, list | tuple | deque):
        return [each(item) for item in value]
    return to_jsonable_python(value, fallback=str)
