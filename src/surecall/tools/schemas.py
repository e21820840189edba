"""Reading a JSON Schema, and rewriting one into the form that Gemini takes."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from surecall.api.errors import DefinitionError
from surecall.base_models import Json, JsonObject

_HOLD_NAMED = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
_SAME_VALUE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"}
_HOLD_SCHEMAS = _SAME_VALUE | {
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "contentSchema",
}
_NOISE = {"title", "discriminator", "$schema", "$id", "$anchor", "$comment", "$defs", "definitions"}
_NOTES = {"description", "default", "examples", "deprecated"}
MAX_PARTS = 100_000
"""With references written out. A few that each use the next twice make billions."""


def map_children(schema: JsonObject, change: Callable[[JsonObject], Json]) -> JsonObject:
    """Apply `change` to each subschema, never to data such as a default or a property's name."""

    def each(child: Json) -> Json:
        if isinstance(child, list):
            return [each(item) for item in child]
        return change(child) if isinstance(child, dict) else child

    changed = dict(schema)
    for keyword, held in schema.items():
        if keyword in _HOLD_NAMED:
            changed[keyword] = {name: each(child) for name, child in held.items()}
        elif keyword in _HOLD_SCHEMAS:
            changed[keyword] = each(held)
    return changed


def _children(schema: JsonObject) -> list[JsonObject]:
    found: list[JsonObject] = []
    map_children(schema, found.append)
    return found


def descendants(schema: JsonObject) -> Iterator[JsonObject]:
    yield schema
    for child in _children(schema):
        yield from descendants(child)


def references(root: JsonObject) -> dict[str, Json]:
    """The target of every `$ref`. Only the document itself is ever consulted."""
    resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(root))
    targets: dict[str, Json] = {}
    pending = [root]
    while pending:
        for schema in descendants(pending.pop()):
            if unsupported := schema.keys() & {"$id", "$schema", "$dynamicRef", "$recursiveRef"}:
                raise DefinitionError(f"the schema uses a nested {min(unsupported)}; use `$ref` into `$defs`")
            if (ref := schema.get("$ref")) is None or ref in targets:
                continue
            if not ref.startswith("#"):
                raise DefinitionError(
                    f"$ref {ref!r} is outside the schema and is never fetched; put it in `$defs`"
                )
            try:
                targets[ref] = resolver.lookup(ref).contents
            except Unresolvable:
                raise DefinitionError(f"$ref {ref!r} points at nothing; add it to `$defs`") from None
            if not isinstance(targets[ref], dict):
                raise DefinitionError(f"$ref {ref!r} must point at a schema object")
            pending.append(targets[ref])
    unchecked = dict(targets)
    for ref in targets:
        _refuse_empty_cycle({"$ref": ref}, unchecked, ())
    return targets


def _refuse_empty_cycle(schema: JsonObject, unchecked: dict[str, Json], trail: tuple[str, ...]) -> None:
    if (ref := schema.get("$ref")) in trail:
        raise DefinitionError(
            f"$ref {ref!r} is defined by itself; recurse only through a property or an item"
        )
    if ref in unchecked:
        _refuse_empty_cycle(unchecked.pop(ref), unchecked, (*trail, ref))
    for child in _children({keyword: schema[keyword] for keyword in schema.keys() & _SAME_VALUE}):
        _refuse_empty_cycle(child, unchecked, trail)


def for_gemini(root: JsonObject) -> JsonObject:
    """Without noise, and with references written out. One that recurs stays, with no sibling."""
    targets = references(root)
    recurring: list[str] = []
    parts = count()

    def rewrite(schema: JsonObject, trail: tuple[str, ...]) -> JsonObject:
        if next(parts) > MAX_PARTS:
            raise DefinitionError(
                f"with each `$ref` written out, the schema has over {MAX_PARTS:,} parts; use a simpler one"
            )
        kept = {keyword: held for keyword, held in schema.items() if keyword not in _NOISE}
        kept = map_children(kept, lambda child: rewrite(child, trail))
        if "const" in kept:
            kept["enum"] = [kept.pop("const")]
        if kept.get("format") == "decimal":
            del kept["format"]
        if (ref := kept.pop("$ref", None)) is None:
            return kept
        if ref in trail or ref in recurring:
            if ref not in recurring:
                recurring.append(ref)
            target = {"$ref": f"#/$defs/shape{recurring.index(ref) + 1}"}
        else:
            target = rewrite(targets[ref], (*trail, ref))
        clashes = any(kept[keyword] != target[keyword] for keyword in (kept.keys() & target.keys()) - _NOTES)
        if kept and ("$ref" in target or clashes):
            wrapper = "allOf" if "anyOf" in kept else "anyOf"
            return kept | {wrapper: [*kept.get(wrapper, ()), target]}
        return target | kept

    declared = rewrite(root, ())
    # Rewriting one definition may append another.
    for number, ref in enumerate(recurring, 1):
        declared.setdefault("$defs", {})[f"shape{number}"] = rewrite(targets[ref], ())
    return declared


def choices(schema: JsonObject) -> set[str]:
    """The texts that a declared schema offers, anywhere in it."""
    return {it for part in descendants(schema) for it in part.get("enum", ()) if isinstance(it, str)}
