"""Valid JSON Schemas that Gemini refuses. What is invalid or badly named never gets past its declaration."""

from collections.abc import Iterator

from surecall.base_models import Json, JsonObject
from surecall.lint.fields import fields_of, types_of
from surecall.lint.findings import Flaw, listed
from surecall.tools.tool import Tool

# Google publishes no figure, so this one is set far above ordinary use.
_MOST_CHOICES = 1_000


def rejected_schema(tool: Tool) -> Iterator[Flaw]:
    fields = fields_of(tool)
    shapeless = [
        field.path
        for field in fields
        if any(
            "array" in types_of(form) and not form.keys() & {"items", "prefixItems"} for form in field.forms
        )
    ]
    if shapeless:
        yield Flaw(f"An array does not say what it holds: {listed(shapeless)}.", "Give it `items`.")
    if undefined := [
        name
        for form in (tool.parameters, *(form for field in fields for form in field.forms))
        if "properties" in form and not form.keys() & {"allOf", "anyOf", "oneOf"}
        for name in form.get("required", ())
        if name not in form["properties"]
    ]:
        yield Flaw(
            f"A required property is not defined: {listed(undefined)}.",
            "Add it to `properties`, or remove it from `required`.",
        )
    definitions = tool.parameters.get("$defs", {})
    if any(name in _always_reached(name, definitions) for name in definitions):
        yield Flaw(
            "A shape contains itself through required properties, and Gemini allows only optional cycles.",
            "Give the recursive field a default, or remove it from `required`.",
        )
    if (choices := sum(len(field.choices) for field in fields)) > _MOST_CHOICES:
        yield Flaw(
            f"Its enums hold {choices:,} values. Under ANY, VALIDATED or an allowlist, Gemini refuses a "
            "schema with too many states.",
            "Take a string and verify it in check=, and offer a read that finds the value.",
        )


def _always_reached(start: str, definitions: JsonObject) -> set[str]:
    reached: set[str] = set()
    pending = [start]
    while pending:
        found = set(_required_references(definitions[pending.pop()])) - reached
        reached |= found
        pending += found
    return reached


def _required_references(schema: Json) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        yield schema["$ref"].rpartition("/")[2]
    inner = [
        held for name, held in schema.get("properties", {}).items() if name in schema.get("required", ())
    ]
    inner += [part for keyword in ("allOf", "anyOf", "oneOf") for part in schema.get(keyword, ())]
    for part in (*inner, schema.get("items")):
        yield from _required_references(part)
