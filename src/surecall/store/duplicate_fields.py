"""Storing a value once, where a record has it in two places.

A record's `COPIES` maps the path of each possible copy to the path of its original. What was left out is
noted in the stored JSON itself, so reading does not depend on the release that wrote it.
"""

from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from surecall.base_models import Json, JsonObject

Model = TypeVar("Model")

_SAME = "$same"
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def dumps(value: Json) -> bytes:
    copies = getattr(type(value), "COPIES", {})
    if any(reduce(lambda it, name: it and getattr(it, name), path.split("."), value) for path in copies):
        value = leave_out(_adapter(type(value)).dump_python(value, mode="json"), copies)
    return to_json(value)


def loads(model: type[Model], data: bytes) -> Model:
    adapter: TypeAdapter[Model] = _adapter(model)
    if hasattr(model, "COPIES") and _SAME.encode() in data:
        return adapter.validate_python(restore(from_json(data)))
    return adapter.validate_json(data)


def leave_out(record: JsonObject, copies: Mapping[str, str]) -> JsonObject:
    """Changes `record`, and returns it."""
    for copy, original in copies.items():
        (holder, name), (source, its_name) = _place(record, copy), _place(record, original)
        value, same = holder.get(name), source.get(its_name)
        # Python takes 1, 1.0 and True for equal, and ignores the order of keys.
        if value and value == same and to_json(value) == to_json(same):
            holder[name] = None
            record.setdefault(_SAME, {})[copy] = original
    return record


def restore(record: JsonObject) -> JsonObject:
    """Changes `record`, and returns it."""
    for copy, original in record.pop(_SAME, {}).items():
        (holder, name), (source, its_name) = _place(record, copy), _place(record, original)
        holder[name] = source[its_name]
    return record


def _place(record: Json, path: str) -> tuple[JsonObject, str]:
    *parents, name = path.split(".")
    for parent in parents:
        record = record.get(parent) or {}
    return record, name
