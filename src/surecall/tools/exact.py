"""Keeping a write's result for its hooks. They get what the tool returned, never a copy for display."""

import json
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json

from surecall.core.errors import DefinitionError
from surecall.core.model import Json
from surecall.tools import hints, untyped
from surecall.tools.forms import lossless


class ResultType:
    """A tool's return annotation. Any object may be a result, so there need not be a way to rebuild it."""

    def __init__(self, annotation: Any, namespace: hints.Namespace) -> None:
        self._is_untyped = untyped.is_untyped(annotation)
        self._annotation, self._namespace = annotation, namespace

    @cached_property
    def _adapter(self) -> TypeAdapter[Any] | None:
        with suppress(DefinitionError):
            return hints.adapter_for(self._annotation or Any, self._namespace, "the result")
        return None

    @cached_property
    def schema(self) -> Json:
        """For an operator's receipt, which has the field names that the tool's own receipts show."""
        with suppress(PydanticUserError):
            return self._adapter and self._adapter.json_schema(by_alias=False)
        return None

    def keep(self, value: object) -> Json:
        """Raises ValueError where `restore` would give back something else."""
        to_json(value)  # `lossless` would take an object that has no JSON form for its repr.
        stored = lossless(untyped.tagged(value) if self._is_untyped else value)
        json.dumps(stored, allow_nan=False, ensure_ascii=False).encode()
        with suppress(ValidationError):
            if not self._is_untyped and isinstance(value, type(back := self.parse(stored))) and back != value:
                raise ValueError("its type changes a value that is read back")
        return stored

    def parse(self, stored: Json) -> Any:
        """Raises `ValidationError` where `stored` is not of this type."""
        if self._is_untyped or self._adapter is None:
            return untyped.untagged(stored)
        return self._adapter.validate_json(json.dumps(stored), by_name=True, by_alias=True)

    def restore(self, stored: Json) -> Any:
        # The write has happened: a result that breaks its own annotation must not prevent the undo.
        with suppress(ValidationError):
            return self.parse(stored)
        return stored
