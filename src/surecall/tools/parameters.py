"""A tool's parameters, from a function's signature or from a JSON Schema."""

import inspect
import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Protocol

from pydantic import Field, PydanticUserError, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import core_schema
from typing_extensions import TypedDict

from surecall.api.context import Context
from surecall.api.errors import DefinitionError
from surecall.api.messages import Principal
from surecall.base_models import Json, JsonObject
from surecall.redaction.scrub import scrub
from surecall.tools import argument_errors, hints
from surecall.tools.arguments import Arguments, Schema
from surecall.tools.binding import Call, is_context, named_parameters_of
from surecall.tools.defaults import Defaulted, with_defaults
from surecall.tools.invocation import Function, label
from surecall.tools.results import Shaper, to_json


class Parameters(Protocol):
    names: list[str]
    declared: JsonObject

    def parse(self, raw: Json) -> Arguments: ...

    def has(self, path: Sequence[str]) -> bool: ...

    def shown(self, arguments: Arguments) -> JsonObject:
        """By name and with their defaults, concealed as a card's plan is."""

    def as_sent(self, name: str) -> str:
        """The key under which the model sends that argument."""


class SchemaParameters:
    def __init__(self, document: JsonObject) -> None:
        self._schema = Schema(document)
        self._schema.share_bounds_with_text()
        self.names = self._schema.fields()
        self.declared = self._schema.declared

    def parse(self, raw: Json) -> Arguments:
        return Arguments.of(self._schema.checked(raw, close=True))

    def with_defaults(self, plan: Any, kind: type[Defaulted]) -> Any:
        """A plan made from the arguments answers for their defaults as they did."""
        if not isinstance(plan, dict):
            return plan
        return with_defaults(plan, self._schema.defaults_of(plan), kind)

    def has(self, path: Sequence[str]) -> bool:
        return path[-1] in self._schema.fields(path[:-1])

    def shown(self, arguments: Arguments) -> JsonObject:
        return dict(scrub(arguments.canonical))

    def as_sent(self, name: str) -> str:
        return name


class _ClosedSchema(hints.StableSchema):
    """Every object with named fields refuses others, whatever its own configuration says."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        if issubclass(schema["cls"], Principal):
            raise DefinitionError("the model would choose the Principal; take `ctx` and use `ctx.principal`")
        return _closed(super().model_schema(schema))

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        if issubclass(schema["cls"], Context):
            raise DefinitionError("the model would choose the Context; take it as a parameter of its own")
        generated = _closed(super().dataclass_schema(schema))
        if generated.get("description", "").startswith(f"{schema['cls'].__name__}("):
            del generated["description"]
        return generated

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> JsonSchemaValue:
        return _closed(super().typed_dict_schema(schema))

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        # A tag with a default may be omitted, and a callable discriminator may allow overlap.
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        generated = super().dict_schema(schema)
        if "patternProperties" in generated:
            generated["additionalProperties"] = False
        return generated

    def generator_schema(self, schema: core_schema.GeneratorSchema) -> JsonSchemaValue:
        raise DefinitionError("an Iterable parameter would be validated only as it is read; use a list")

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        factory: Any = schema.get("default_factory")
        if factory and not schema.get("default_factory_takes_data") and _varies(factory):
            raise DefinitionError(
                f"the default_factory {label(factory)} gives a new value each time, so a repeated call "
                "would not be recognised; default to None and make the value in the tool"
            )
        return super().default_schema(schema)


def _record_of(fields: dict[str, Any]) -> Any:
    return TypedDict("Arguments", fields)  # type: ignore[operator]


def _varies(factory: Function) -> bool:
    return label(factory) in ("now", "utcnow", "today", "time") or factory() != factory()


def _closed(schema: JsonSchemaValue) -> JsonSchemaValue:
    return schema | {"additionalProperties": False} if "properties" in schema else schema


class TypedParameters:
    """The declared schema is enforced first, so pydantic's coercions never widen what is accepted."""

    def __init__(self, fn: Function, role: str, docs: Mapping[str, str]) -> None:
        self.namespace = hints.namespace_of(fn)
        signature = named_parameters_of(fn, role)
        fields, supplied = {}, {}
        for parameter in signature:
            name = parameter.name
            if is_context(fn, parameter, self.namespace):
                supplied[name] = "ctx"
            else:
                fields[name] = self._field(parameter, hints.hint_of(fn, name, self.namespace))
        self.call = Call(fn, signature, supplied)
        self.names = list(fields)
        self._fields = fields
        self._adapter = hints.adapter_for(_record_of(fields), self.namespace, "a parameter")
        hints.refuse_tables(self._adapter, "a parameter")
        try:
            document = self._adapter.json_schema(schema_generator=_ClosedSchema)
        except PydanticUserError as error:
            raise hints.unsupported("a parameter", error) from None
        self._keys: dict[str, str] = dict(zip(fields, document["properties"], strict=True))
        self.notes: list[str] = []
        """Where a parameter is described twice, the text for which the schema has no room."""
        for name, (key, schema) in zip(fields, document["properties"].items(), strict=True):
            if docs.get(name):
                kept = schema.setdefault("description", docs[name])
                shared = document.get("$defs", {}).get(schema.get("$ref", "").removeprefix("#/$defs/"), {})
                self.notes += [
                    f"{key}: {it}" for it in (docs[name], shared.get("description", kept)) if it != kept
                ]
        self._schema = Schema(document, from_types=True)
        self.declared = self._schema.declared

    def _field(self, parameter: inspect.Parameter, hint: Any) -> Any:
        role = f"parameter `{parameter.name}`"
        if parameter.name == "self" and hint is None:
            raise DefinitionError(
                "this is an unbound method; register it from an instance: agent.read(obj.method)"
            )
        if hint in (None, Any, object):
            raise DefinitionError(f"{role} has no type; annotate it, as in `{parameter.name}: str`")
        if isinstance(parameter.default, FieldInfo):
            return Annotated[hint, parameter.default]
        if parameter.default is parameter.empty:
            return hint
        try:
            default = hints.adapter_for(hint, self.namespace, role).validate_python(parameter.default)
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise DefinitionError(
                f"the default of {role} breaks its type ({cause}); change one of them"
            ) from None
        return Annotated[hint, Field(default=default)]

    def parse(self, raw: Json) -> Arguments:
        text = json.dumps(self._schema.checked(raw))
        try:
            return Arguments.of(self._adapter.validate_json(text, extra="forbid"))
        except ValidationError as error:
            raise argument_errors.refusal(argument_errors.of_pydantic_error(error)) or error from None

    def has(self, path: Sequence[str]) -> bool:
        first, *rest = path
        return first in self._fields and hints.has_path(self._fields[first], rest, self.namespace)

    @cached_property
    def _shaper(self) -> Shaper:
        return Shaper(_record_of(self._fields))

    def shown(self, arguments: Arguments) -> JsonObject:
        """An amount stays the number that was sent."""
        shown: JsonObject = self._shaper.display(arguments.values)
        for name, value in arguments.values.items():
            if isinstance(value, Decimal) and shown.get(name) == to_json(value):
                shown[name] = arguments.canonical[name]
        return shown

    def as_sent(self, name: str) -> str:
        return self._keys[name]
