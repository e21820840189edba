"""Validating the model's arguments against a JSON Schema."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any

import jsonschema
from jsonschema.validators import validator_for
from referencing import Registry

from surecall.api.errors import DefinitionError
from surecall.api.origins import Origin
from surecall.base_models import Json, JsonObject
from surecall.tools import argument_errors, keywords, schemas
from surecall.tools.argument_errors import Path, Problem, refuse
from surecall.tools.canonical_json import MAX_EXACT_INTEGER, canonical, digest
from surecall.tools.defaults import Default, complete, with_defaults
from surecall.tools.formats import FORMAT_CHECKER
from surecall.tools.patterns import Native, matcher

MAX_DEPTH = 20
MAX_VALUES = 20_000
MAX_CHARACTERS = 256_000

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Arguments:
    """Arguments that have passed the schema."""

    values: dict[str, Any] = field(repr=False)
    """Python values by name. A signature's defaults are filled in; see `Sent` for a JSON Schema's."""
    canonical: Json = field(repr=False)
    """Plain JSON, equal for calls that mean the same."""
    digest: str
    origins: Mapping[str, Origin] = field(default_factory=dict)
    """Where they have been traced."""

    @classmethod
    def of(cls, values: dict[str, Any]) -> "Arguments":
        form = canonical(complete(values))
        return cls(values, form, digest(form))


def _plain_copy(raw: Json) -> JsonObject:
    """A copy within the limits, in which whole numbers are integers."""
    values = characters = 0

    def visit(value: Json, path: Path) -> Json:
        nonlocal values, characters
        values += 1
        characters += len(value) if isinstance(value, str) else 0
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values and {MAX_CHARACTERS:,} characters"
            raise refuse(Problem("too_large", (), f"too large; send at most {limits}"))
        if len(path) > MAX_DEPTH:
            raise refuse(Problem("too_deep", path[:1], f"too deep; nest at most {MAX_DEPTH} levels"))
        if isinstance(value, dict) and all(isinstance(name, str) for name in value):
            return {visit(name, path): visit(item, (*path, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [visit(item, (*path, index)) for index, item in enumerate(value)]
        return _plain_scalar(value, path)

    if not isinstance(raw, dict):
        raise refuse(Problem("type", (), "must be a JSON object of named fields"))
    copied: JsonObject = visit(raw, ())
    return copied


def _plain_scalar(value: Json, path: Path) -> Json:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        if _UNSTORABLE.search(value):
            raise refuse(Problem("text", path, "holds a NUL or half a surrogate pair; send plain text"))
        return value
    if not isinstance(value, int | float):
        raise refuse(Problem("type", path, "must be a JSON value"))
    if isinstance(value, float) and not math.isfinite(value):
        raise refuse(Problem("not_finite", path, "must be a finite number"))
    if abs(value) > MAX_EXACT_INTEGER:
        advice = f"numbers beyond {MAX_EXACT_INTEGER} lose digits on the way; send it as a string, if allowed"
        raise refuse(Problem("inexact", path, advice))
    return canonical(value)


@lru_cache(maxsize=1024)
def _check_schema(dialect: Any, text: str) -> None:
    """A third of the cost of declaring a tool, and tests declare the same tools again and again."""
    dialect.check_schema(json.loads(text), format_checker=None)


class Schema:
    """A checked JSON Schema for a tool's arguments."""

    def __init__(self, document: JsonObject, *, from_types: bool = False) -> None:
        try:
            root = json.loads(json.dumps(document, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"parameters is not plain JSON ({error}); pass a JSON Schema") from None
        if not isinstance(root, dict) or root.setdefault("type", "object") != "object":
            raise DefinitionError('parameters must be a JSON Schema with "type": "object"')
        if not isinstance(root.get("$schema", ""), str):
            raise DefinitionError("`$schema` must be the URL of a JSON Schema dialect; correct or remove it")
        dialect: Any = validator_for(root, default=jsonschema.Draft202012Validator)
        try:
            _check_schema(dialect, json.dumps(root))
            self._root = {key: held for key, held in root.items() if key not in ("$schema", "$id")}
            self._targets = schemas.references(self._root)
        except jsonschema.SchemaError as error:
            raise DefinitionError(f"the schema is invalid at {error.json_path}: {error.message}") from None
        # An empty registry cannot retrieve anything.
        self._validator = keywords.with_exact_keywords(dialect)(
            self._root, registry=Registry(), format_checker=FORMAT_CHECKER
        )
        self.declared = schemas.for_gemini(self._root)
        self._compile_patterns(Native if from_types else str)

    def _compile_patterns(self, kind: type[str]) -> None:
        parts = [part for each in (self._root, *self._targets.values()) for part in schemas.descendants(each)]
        for part in parts:
            if "pattern" in part:
                part["pattern"] = kind(part["pattern"])
                matcher(part["pattern"])
            if "patternProperties" in part:
                part["patternProperties"] = {kind(key): it for key, it in part["patternProperties"].items()}
        for pattern in (pattern for part in parts for pattern in part.get("patternProperties", ())):
            matcher(pattern)
            if any("unevaluatedProperties" in part for part in parts):
                try:
                    re.compile(pattern)
                except re.error:
                    raise DefinitionError(
                        f"`unevaluatedProperties` cannot be judged beside the pattern {pattern!r}; "
                        "use `additionalProperties`"
                    ) from None

    def share_bounds_with_text(self) -> None:
        """Generators write a decimal as "a bounded number, or text". The text must not escape the bounds."""
        for schema in schemas.descendants(self._root):
            offered = schema.get("anyOf") or schema.get("oneOf") or ()
            branches = [branch for branch in offered if isinstance(branch, dict)]
            numbers = [branch for branch in branches if branch.get("type") == "number"]
            for branch in branches if len(numbers) == 1 else ():
                if branch.get("type") == "string" and not branch.keys() & {"enum", "const"}:
                    for keyword in keywords.NUMERIC:
                        if keyword in numbers[0]:
                            branch.setdefault(keyword, numbers[0][keyword])

    def checked(self, raw: Json, *, close: bool = False) -> JsonObject:
        """A valid copy of `raw`. With `close`, unlisted fields are refused and defaults are noted."""
        value = _plain_copy(raw)
        defaults: list[Default] = []
        errors = chain.from_iterable(map(argument_errors.of_schema_error, self._validator.iter_errors(value)))
        unknown = self._unlisted([self._root], value, (), defaults) if close else ()
        with keywords.one_validation():
            if refusal := argument_errors.refusal(chain(unknown, errors)):
                raise refusal
        noted: JsonObject = with_defaults(value, defaults)
        return noted

    def defaults_of(self, value: JsonObject) -> list[Default]:
        """What the schema gives for the fields that `value`, valid or not, leaves out."""
        defaults: list[Default] = []
        with keywords.one_validation():
            list(self._unlisted([self._root], canonical(value), (), defaults))
        return defaults

    def fields(self, path: Sequence[str] = ()) -> list[str]:
        """The fields that the object at `path` may have."""
        found = [self._root]
        for step in path:
            found = [
                part["properties"][step] for part in self._parts(found) if step in part.get("properties", ())
            ]
        return list(dict.fromkeys(name for part in self._parts(found) for name in part.get("properties", ())))

    def _fits(self, schema: Json, value: Json) -> bool:
        return bool(self._validator.evolve(schema=schema).is_valid(value))

    def _parts(self, held: Sequence[Json], value: Json = ...) -> Iterator[JsonObject]:
        """The schemas that together describe `value`; without one, those that might."""
        for schema in held:
            if not isinstance(schema, dict):
                continue
            yield schema
            more = [self._targets.get(schema.get("$ref", "")), *schema.get("allOf", ())]
            for keyword in ("anyOf", "oneOf"):
                branches = schema.get(keyword, ())
                more += [b for b in branches if value is not ... and self._fits(b, value)] or branches
            if "if" in schema and value is not ...:
                more.append(schema.get("then" if self._fits(schema["if"], value) else "else"))
            elif "if" in schema:
                more += [schema.get("then"), schema.get("else")]
            for keyword in ("dependentSchemas", "dependencies"):
                more += [
                    part for name, part in schema.get(keyword, {}).items() if value is ... or name in value
                ]
            yield from self._parts(more, value)

    def _unlisted(
        self, held: Sequence[Json], value: Json, path: Path, defaults: list[Default]
    ) -> Iterator[Problem]:
        """Fields that no part lists, noting omitted defaults on the way.

        Adding `additionalProperties: false` instead would break `allOf` and change what `oneOf` means.
        """
        if not held or not isinstance(value, dict | list):
            return
        parts = list(self._parts(held, value))
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._unlisted(
                    [_item(part, index) for part in parts], item, (*path, index), defaults
                )
            return
        known = [
            name for part in parts for name in chain(part.get("properties", ()), part.get("required", ()))
        ]
        closed = self._is_closed(parts, value, top=not path)
        for name in sorted(value):
            listed = name in known or any(keywords.lists(part, name) for part in parts)
            if not listed and (closed or (not path and argument_errors.names_identity(name))):
                yield argument_errors.unknown_field((*path, name), dict.fromkeys(known))
            elif isinstance(value[name], dict | list):
                inner = [schema for part in parts for schema in _property(part, name)]
                yield from self._unlisted(inner, value[name], (*path, name), defaults)
        for part in parts:
            for name, schema in part.get("properties", {}).items():
                if name not in value:
                    defaults += [Default(path, name, it) for it in self._default(schema, (*path, name))]

    def _is_closed(self, parts: list[JsonObject], value: JsonObject, *, top: bool) -> bool:
        if any(part.keys() & {"additionalProperties", "unevaluatedProperties"} for part in parts):
            return False
        for part in parts:
            for branch in () if "properties" in part else part.get("anyOf", ()):
                inner = list(self._parts([branch], value))
                free = not any(each.keys() & {"properties", "required"} for each in inner)
                if free and self._fits(branch, value):
                    return False
        # Generators write `"properties": {}` both for no arguments and for a free-form field.
        return any(part.get("properties") or (top and "properties" in part) for part in parts)

    def _default(self, schema: Json, path: Path) -> Iterator[Json]:
        """The default, complete with its own defaults. One that breaks its schema is only a note."""
        if not isinstance(schema, dict):
            return
        stated = self._targets.get(schema.get("$ref", ""), {}) | schema
        if "default" not in stated or len(path) > MAX_DEPTH:
            return
        default = canonical(stated["default"])
        # Stored digests leave out a null that only `nullable` allows, and null is what a check gets anyway.
        if default is None and stated.get("nullable") and "null" not in stated.get("type", ()):
            return
        inner: list[Default] = []
        if self._fits(schema, default) and not list(self._unlisted([schema], default, path, inner)):
            yield complete(with_defaults(default, [it._replace(path=it.path[len(path) :]) for it in inner]))


def _item(schema: JsonObject, index: int) -> Json:
    leading, rest = schema.get("prefixItems", ()), schema.get("items")
    if isinstance(rest, list):  # Before draft 2020-12.
        leading, rest = rest, schema.get("additionalItems")
    return leading[index] if index < len(leading) else rest


def _property(schema: JsonObject, name: str) -> list[Json]:
    found = [held for pattern, held in schema.get("patternProperties", {}).items() if matcher(pattern)(name)]
    if name in schema.get("properties", ()):
        found.append(schema["properties"][name])
    return found or [schema.get("additionalProperties")]
