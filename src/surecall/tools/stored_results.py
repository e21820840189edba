"""Keeping a write's result for its hooks. They get what the tool returned, never a copy for display."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cached_property
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from pydantic import (
    BaseModel,
    RootModel,
    Secret,
    SecretBytes,
    SecretStr,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import to_json

from surecall.api.errors import DefinitionError
from surecall.api.files import File
from surecall.base_models import Json
from surecall.tools import hints, stored_json
from surecall.tools.results.declared import fields_of, is_record
from surecall.tools.results.json_walk import is_readable
from surecall.tools.stored_json import lossless

_OBJECT = "$surecall:object"


class ResultType:
    """A tool's return annotation. Any object may be a result, so there need not be a way to rebuild it."""

    def __init__(self, annotation: Any, namespace: hints.Namespace, view: Any = None) -> None:
        self._view = view
        self._is_untyped = stored_json.is_untyped(annotation)
        self._annotation, self._namespace = annotation, namespace

    @cached_property
    def _adapter(self) -> TypeAdapter[Any] | None:
        with suppress(DefinitionError):
            return hints.adapter_for(self._annotation or Any, self._namespace, "the result")
        return None

    @cached_property
    def schema(self) -> Json:
        """For an operator's receipt, which has the field names that the tool's own receipts show."""
        # A type's own schema code can raise anything, as pydantic does for a "$ref" in a default. The worker
        # checks the receipt again, so a missing schema must not hold up the write.
        with suppress(Exception):
            return self._adapter and self._adapter.json_schema(by_alias=False)
        return None

    def keep(self, value: object) -> Json:
        """Raises ValueError where `restore` would give back something else."""
        if is_record(self._view) and not (is_record(type(value)) or is_readable(type(value))):
            # A plain object, such as an ORM row, is kept as its attributes, so that any worker can undo it.
            names = [name for name in getattr(value, "__dict__", ()) if not name.startswith("_")]
            names += [name for name in fields_of(self._view) if hasattr(value, name)]
            return {_OBJECT: ResultType(None, {}).keep({name: getattr(value, name) for name in names})}
        plain = _as_containers(value, File.as_json)
        to_json(plain)  # `lossless` would take an object that has no JSON form for its repr.
        stored = lossless(stored_json.tagged(plain) if self._is_untyped else value)
        json.dumps(stored, allow_nan=False, ensure_ascii=False).encode()
        back = self.restore(stored)
        if self._is_untyped or back is stored:
            is_changed = back != plain
        else:  # A file comes back without its bytes, and a value of another type as the declared one.
            name = attrgetter("name")
            is_changed = isinstance(value, type(back)) and _as_containers(back, name) != _as_containers(
                value, name
            )
        if is_changed:
            raise ValueError("it comes back changed")
        return stored

    def parse(self, stored: Json) -> Any:
        """Raises `ValidationError` where `stored` is not of this type."""
        if self._is_untyped or self._adapter is None:
            return stored_json.untagged(stored)
        return self._adapter.validate_json(json.dumps(stored), by_name=True, by_alias=True)

    def restore(self, stored: Json) -> Any:
        if isinstance(stored, dict) and stored.keys() == {_OBJECT}:
            return SimpleNamespace(**stored_json.untagged(stored[_OBJECT]))
        # The write has happened: a result that breaks its own annotation must not prevent the undo.
        with suppress(ValidationError):
            return self.parse(stored)
        return stored


def _as_containers(value: Any, of_file: Callable[[File], Any]) -> Any:
    """With no type to rebuild them by, records come back as dicts and tuples as lists."""
    if isinstance(value, Secret | SecretStr | SecretBytes):
        return value.get_secret_value()
    if isinstance(value, RootModel):
        return _as_containers(value.root, of_file)
    if is_dataclass(value):
        value = {it.name: getattr(value, it.name) for it in fields(value)}
    if isinstance(value, BaseModel | Mapping):
        return {name: _as_containers(item, of_file) for name, item in dict(value).items()}
    if isinstance(value, list | tuple):
        return [_as_containers(item, of_file) for item in value]
    return of_file(value) if isinstance(value, File) else value
