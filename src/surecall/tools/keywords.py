"""JSON Schema keywords whose stock versions are inexact, read patterns as Python does, or are slow."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from itertools import islice
from typing import Any

import jsonschema
from jsonschema.validators import extend

from surecall.base_models import Json, JsonObject
from surecall.tools.canonical_json import dumps
from surecall.tools.formats import is_bounded
from surecall.tools.patterns import matcher

NUMERIC = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")

_Keyword = Callable[[Any, Any, Json, Any], Iterator[jsonschema.ValidationError]]
_ERRORS_PER_REFERENCE = 5
_MAY_REFUSE_NULL = ("type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf")
_VERDICTS: ContextVar[dict[tuple[str, int], tuple[Json, list[jsonschema.ValidationError]]]] = ContextVar(
    "verdicts"
)


def _pattern(_: Any, pattern: str, value: Json, __: Any) -> Iterator[jsonschema.ValidationError]:
    if isinstance(value, str) and not matcher(pattern)(value):
        yield jsonschema.ValidationError("pattern")


def lists(schema: JsonObject, name: str) -> bool:
    """Whether an object schema describes this field."""
    patterns = schema.get("patternProperties", ())
    return name in schema.get("properties", ()) or any(matcher(pattern)(name) for pattern in patterns)


def _pattern_properties(
    validator: Any, rules: JsonObject, value: Json, _: Any
) -> Iterator[jsonschema.ValidationError]:
    for pattern, rule in rules.items() if isinstance(value, dict) else ():
        for name in filter(matcher(pattern), value):
            yield from validator.descend(value[name], rule, path=name, schema_path=pattern)


def _additional_properties(
    validator: Any, rule: Json, value: Json, schema: JsonObject
) -> Iterator[jsonschema.ValidationError]:
    others = [name for name in value if not lists(schema, name)] if isinstance(value, dict) else []
    if rule is False and others:
        yield jsonschema.ValidationError("additionalProperties")
    for name in others if isinstance(rule, dict) else ():
        yield from validator.descend(value[name], rule, path=name)


def _unless_nullable(keyword: _Keyword) -> _Keyword:
    """OpenAPI 3.0, and Gemini's own schemas, allow null by `nullable: true`."""

    def judge(validator: Any, rule: Any, value: Json, schema: Any) -> Iterator[jsonschema.ValidationError]:
        if value is not None or schema.get("nullable") is not True:
            yield from keyword(validator, rule, value, schema)

    return judge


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

    known = dialect.VALIDATORS | {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "multipleOf": _multiple_of,
        "uniqueItems": _unique_items,
        "$ref": ref,
    }
    known |= {name: _also_for_text(known[name]) for name in NUMERIC if name in known}
    known |= {name: _unless_nullable(known[name]) for name in _MAY_REFUSE_NULL if name in known}
    return extend(dialect, known)  # type: ignore[no-untyped-call]
