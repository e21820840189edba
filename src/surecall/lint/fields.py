"""A tool's arguments as a flat list, however its schema nests them."""

from collections.abc import Iterator
from dataclasses import dataclass

from surecall.base_models import Json, JsonObject
from surecall.redaction.field_names import words_of
from surecall.tools.tool import Tool


@dataclass(frozen=True)
class Field:
    path: str
    """Such as `lines[].amount`."""
    words: str
    """Of its own name, or of its list's."""
    forms: list[JsonObject]
    """One schema for each alternative of a union."""

    @property
    def is_top(self) -> bool:
        return not ("." in self.path or self.path.endswith("[]"))

    @property
    def choices(self) -> list[Json]:
        return [choice for form in self.forms for choice in form.get("enum", ()) if choice is not None]

    def open_forms(self, *kinds: str) -> list[JsonObject]:
        """The alternatives of these JSON types that list no values."""
        return [form for form in self.forms if "enum" not in form and types_of(form).intersection(kinds)]


def types_of(schema: JsonObject) -> set[str]:
    stated = schema.get("type", ())
    return {stated} if isinstance(stated, str) else set(stated)


def fields_of(tool: Tool) -> list[Field]:
    """A recursive shape is entered once."""
    definitions = dict(tool.parameters.get("$defs", {}))

    def forms_of(schema: Json) -> list[JsonObject]:
        if not isinstance(schema, dict):
            return []
        forms = [{key: schema[key] for key in schema.keys() - {"$ref", "allOf", "anyOf", "oneOf"}}]
        target = definitions.pop(schema.get("$ref", "").rpartition("/")[2], None)
        unions = [[part] for part in (target, *schema.get("allOf", ()))]
        for union in (*unions, schema.get("anyOf", ()), schema.get("oneOf", ())):
            if branches := [form for branch in union for form in forms_of(branch)]:
                forms = [_merged(form, branch) for form in forms for branch in branches]
        return forms

    def within(forms: list[JsonObject], path: str, words: str) -> Iterator[Field]:
        for form in forms:
            inner = [
                (
                    f"{path}.{name}" if path else name,
                    words_of(name) if name.isascii() else name.lower(),
                    schema,
                )
                for name, schema in form.get("properties", {}).items()
            ]
            inner += [(f"{path}[]", words, form["items"])] if "items" in form else []
            for inner_path, inner_words, schema in inner:
                yield (field := Field(inner_path, inner_words, forms_of(schema)))
                yield from within(field.forms, inner_path, inner_words)

    return list(within(forms_of(tool.parameters), "", ""))


def _merged(form: JsonObject, other: JsonObject) -> JsonObject:
    properties = other.get("properties", {}) | form.get("properties", {})
    return other | form | ({"properties": properties} if properties else {})
