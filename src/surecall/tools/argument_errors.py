"""Telling the model what is wrong with its arguments. No message quotes a value that it sent."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import jsonschema
import pydantic

from surecall.api.errors import InvalidArguments
from surecall.redaction.scrub import scrub_text
from surecall.tools.canonical_json import dumps
from surecall.tools.formats import FORMATS
from surecall.tools.keywords import lists

Path = tuple[str | int, ...]

_MAX_PROBLEMS = 5
_IDENTITY = re.compile(r"(?i)_*(tenant|user|principal|ctx)([_-]?(id|name))?")
_ADVICE = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be greater than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
    "minProperties": "must have at least {} fields",
    "maxProperties": "must have at most {} fields",
    "uniqueItems": "must not repeat an item",
    "pattern": "must match the pattern {}",
    "enum": "must be one of {}",
    "const": "must be {}",
    "oneOf": "fits several of its declared forms; send the fields of exactly one",
}


class Problem(NamedTuple):
    mistake: str
    path: Path
    advice: str


def refusal(problems: Iterable[Problem]) -> InvalidArguments | None:
    # One mistake may be reported by several keywords, so read a few more than are shown.
    distinct = {problem[:2]: problem for problem in islice(problems, 4 * _MAX_PROBLEMS)}
    return refuse(*list(distinct.values())[:_MAX_PROBLEMS]) if distinct else None


def refuse(*problems: Problem) -> InvalidArguments:
    message = " ".join(f"{_spell(path)}: {advice.rstrip('.')}." for _, path, advice in problems)
    # Without list positions, and whatever the order of the fields: the same mistake is the same kind.
    kind = min(
        f"{mistake}:{_spell([step for step in path if isinstance(step, str)])}"
        for mistake, path, _ in problems
    )
    return InvalidArguments(message, kind=kind)


def _spell(path: Sequence[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{_printable(step)}" for step in path)
    return "".join(steps).removeprefix(".") or "arguments"


def _printable(name: str) -> str:
    return repr(_clip(scrub_text(name[:500]), 64))[1:-1]


def _clip(text: str, limit: int = 300) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"


def names_identity(name: str) -> bool:
    return _IDENTITY.fullmatch(name) is not None


def unknown_field(path: Path, known: Iterable[str]) -> Problem:
    if names_identity(str(path[-1])):
        return Problem("identity", path, "identity comes from the session, never from arguments; remove it")
    fields = _clip(", ".join(known))
    advice = f"the fields are: {fields}" if fields else "there are no fields to send"
    return Problem("unknown", path, f"unknown field; remove it ({advice})")


def of_schema_error(error: jsonschema.ValidationError, within: Path = ()) -> Iterator[Problem]:
    path, keyword = (*within, *error.relative_path), str(error.validator)
    rule: Any = error.validator_value
    value: Any = error.instance
    schema: Any = error.schema
    if error.context:
        yield from _of_alternatives(error, path)
    elif keyword == "required":
        yield from (
            Problem("missing", (*path, name), "is required; add it") for name in rule if name not in value
        )
    elif keyword == "dependentRequired":
        for given in rule.keys() & value.keys():
            missing = (name for name in rule[given] if name not in value)
            yield from (
                Problem("missing", (*path, name), f"is required with {given}; add it") for name in missing
            )
    elif keyword == "additionalProperties":
        known = schema.get("properties", {})
        yield from (unknown_field((*path, name), known) for name in sorted(value) if not lists(schema, name))
    elif keyword == "type":
        yield _wrong_type(path, [rule], value)
    elif keyword == "format":
        yield Problem("format", path, f'must be a valid {rule}, such as "{FORMATS[rule].example}"')
    elif error.validator is None:
        yield Problem("forbidden", path, "holds something that is not allowed; follow the declaration")
    else:
        advice = _ADVICE.get(keyword, f"must satisfy the declared `{keyword}`: {{}}")
        yield Problem(keyword, path, advice.format(_clip(rule if isinstance(rule, str) else dumps(rule))))


def _of_alternatives(error: jsonschema.ValidationError, path: Path) -> Iterator[Problem]:
    """Explain the alternative that the model most likely meant."""
    branches: dict[object, list[jsonschema.ValidationError]] = {}
    for cause in error.context or ():
        branches.setdefault(cause.relative_schema_path[0] if cause.relative_schema_path else None, []).append(
            cause
        )
    wrong_types, candidates = [], []
    for causes in branches.values():
        types = [cause.validator_value for cause in causes if cause.validator == "type" and not cause.path]
        wrong_types += types
        if not types:
            candidates.append(causes)
    if not candidates:
        yield _wrong_type(path, wrong_types, error.instance)
        return
    for cause in min(
        candidates, key=lambda causes: (sum(c.validator == "const" for c in causes), len(causes))
    ):
        yield from of_schema_error(cause, path)


def _wrong_type(path: Path, rules: list[Any], value: object) -> Problem:
    wanted = dict.fromkeys(name for rule in rules for name in ([rule] if isinstance(rule, str) else rule))
    names = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
    return Problem(
        "type", path, f"must be of type {' or '.join(wanted)}, not {names.get(type(value), 'null')}"
    )


def of_pydantic_error(error: pydantic.ValidationError) -> Iterator[Problem]:
    for detail in error.errors(include_url=False):
        advice = detail["msg"].removeprefix("Value error, ")
        # The application's own validator may have quoted the value.
        if isinstance(sent := detail["input"], str) and len(sent) >= 8:
            advice = advice.replace(sent, "(the value sent)")
        yield Problem(detail["type"], detail["loc"], _clip(scrub_text(advice)))
