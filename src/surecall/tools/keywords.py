"""JSON Schema keywords whose stock versions are inexact, or slow on hostile input."""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from itertools import islice
from typing import Any

import jsonschema
from jsonschema.validators import extend
from pydantic_core import SchemaError, SchemaValidator, core_schema

from surecall.core.model import Json
from surecall.tools.forms import dumps

_ERRORS_PER_REFERENCE = 5
_VERDICTS: ContextVar[dict[tuple[str, int], tuple[Json, list[jsonschema.ValidationError]]]] = ContextVar(
    "verdicts"
)


@functools.cache
def matcher(pattern: str) -> Callable[[str], object]:
    """Rust's engine runs in linear time, and its `$` lets no trailing newline through."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:  # Look-around and back-references need Python's.
        return re.compile(re.sub(r"(?<!\\)\$$", r"\\Z", pattern)).search


def _pattern(_: Any, pattern: str, value: Json, __: Any) -> Iterator[jsonschema.ValidationError]:
    if isinstance(value, str) and not matcher(pattern)(value):
        yield jsonschema.ValidationError("pattern")


def _multiple_of(_: Any, step: float, value: Json, __: Any) -> Iterator[jsonschema.ValidationError]:
    # As decimals: in binary, 19.99 is no multiple of 0.01.
    if type(value) in (int, float) and Fraction(str(value)) % Fraction(str(step)):
        yield jsonschema.ValidationError("multipleOf")


def _unique_items(_: Any, unique: bool, value: Json, __: Any) -> Iterator[jsonschema.ValidationError]:
    # The stock keyword compares every pair of objects.
    if unique and isinstance(value, list) and len(set(map(dumps, value))) < len(value):
        yield jsonschema.ValidationError("uniqueItems")


@contextmanager
def one_validation() -> Iterator[None]:
    """Inside, no value may change: each is judged against each `$ref` once."""
    token = _VERDICTS.set({})
    try:
        yield
    finally:
        _VERDICTS.reset(token)


@functools.cache
def with_exact_keywords(dialect: Any) -> Any:
    def ref(validator: Any, target: str, value: Json, schema: Any) -> Iterator[jsonschema.ValidationError]:
        # Otherwise a recursive union costs double for each level of nesting.
        verdicts, key = _VERDICTS.get(), (target, id(value))
        if key not in verdicts:
            errors = dialect.VALIDATORS["$ref"](validator, target, value, schema)
            verdicts[key] = value, list(islice(errors, _ERRORS_PER_REFERENCE))  # Holding `value` pins its id.
        yield from map(jsonschema.ValidationError.create_from, verdicts[key][1])

    keywords = {"pattern": _pattern, "multipleOf": _multiple_of, "uniqueItems": _unique_items, "$ref": ref}
    return extend(dialect, keywords)  # type: ignore[no-untyped-call]
