"""JSON Schema keywords whose stock versions are inexact, or slow on hostile input."""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from itertools import islice
from typing import Any

import jsonschema
from jsonschema.validators import extend
from pydantic_core import SchemaError, SchemaValidator, core_schema

from surecall.core.model import Json
from surecall.tools.formats import is_bounded
from surecall.tools.forms import dumps

NUMERIC = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")

_Keyword = Callable[[Any, Any, Json, Any], Iterator[jsonschema.ValidationError]]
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
    if type(value) in (int, float, Decimal) and Fraction(str(value)) % Fraction(str(step)):
        yield jsonschema.ValidationError("multipleOf")


def _also_for_text(keyword: _Keyword) -> _Keyword:
    """A number sent as a string obeys the same rule."""

    def judge(validator: Any, rule: Any, value: Json, schema: Any) -> Iterator[jsonschema.ValidationError]:
        if not isinstance(value, str):
            yield from keyword(validator, rule, value, schema)
            return
        try:
            number = Decimal(value)
        except InvalidOperation:
            return
        if is_bounded(value):
            yield from keyword(validator, Decimal(str(rule)), number, schema)
        else:
            yield jsonschema.ValidationError("out of range")

    return judge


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
    known = dialect.VALIDATORS | keywords
    numeric = {name: _also_for_text(known[name]) for name in NUMERIC if name in known}
    return extend(dialect, keywords | numeric)  # type: ignore[no-untyped-call]
