"""The JSON form from which a plan or a result is rebuilt. Without a type, a tag says what "1.50" was."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, get_args, get_origin
from uuid import UUID

from pydantic import BaseModel, RootModel, TypeAdapter

from surecall.api.files import File
from surecall.base_models import Json
from surecall.tools.canonical_json import SECRETS, convert
from surecall.tools.results.declared import unwrap

_TAGS = {kind: f"$surecall:{kind.__name__}" for kind in (Decimal, date, datetime, time, timedelta, UUID)}
_READERS: dict[str, TypeAdapter[Any]] = {tag: TypeAdapter(kind) for kind, tag in _TAGS.items()}


def lossless(value: Any) -> Json:
    """Every field by its Python name, whatever aliases, serializers and exclusions say."""
    if isinstance(value, SECRETS):
        return lossless(value.get_secret_value())
    if isinstance(value, File):
        return value.as_json()
    if isinstance(value, BaseModel) and not isinstance(value, RootModel):
        # An unset field stays unset, or a commit that sends `exclude_unset` would overwrite it.
        fields, given = type(value).model_fields, value.model_fields_set
        return {
            name: lossless(item)
            for name, item in value
            if name in given or name not in fields or item != fields[name].default
        }
    return convert(value, lossless)


def is_untyped(annotation: Any) -> bool:
    bare = unwrap(annotation or Any)
    if (get_origin(bare) or bare) in (dict, Mapping):
        bare = get_args(bare)[-1] if get_args(bare) else Any
    return bare in (Any, object)


def tagged(value: Any) -> Any:
    """With each value that JSON lacks beside the name of its type."""
    if tag := _TAGS.get(type(value)):
        return {tag: lossless(value)}
    if isinstance(value, dict):
        return {name: tagged(item) for name, item in value.items()}
    return [tagged(item) for item in value] if isinstance(value, list) else value


def untagged(value: Json) -> Any:
    if isinstance(value, dict):
        if len(value) == 1 and (tag := next(iter(value))) in _READERS:
            return _READERS[tag].validate_python(value[tag])
        return {name: untagged(item) for name, item in value.items()}
    return [untagged(item) for item in value] if isinstance(value, list) else value
