"""Reading type hints."""

import dataclasses
import inspect
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType, SimpleNamespace, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import SchemaError, core_schema
from typing_extensions import is_typeddict

from surecall.api.errors import DefinitionError
from surecall.base_models import Json, JsonObject
from surecall.tools import callables, schemas
from surecall.tools.canonical_json import canonical
from surecall.tools.invocation import Function, label
from surecall.tools.results.declared import unwrap

Namespace = dict[str, Any]


def namespace_of(fn: Function) -> Namespace:
    """The names that `fn`'s annotations may use, with those of the functions still defining it."""
    *outer, function = callables.layers(fn)
    module = getattr(function, "__globals__", {})
    names: Namespace = {}
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals is module and function.__qualname__.startswith(f"{frame.f_code.co_qualname}."):
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    for method in filter(inspect.ismethod, outer):
        names |= inspect.getmembers_static(type(method.__self__), inspect.isclass)
    return {**module, **names}


def hint_of(fn: Function, name: str, namespace: Namespace) -> Any:
    """The resolved annotation of a parameter or of "return", or None if there is none."""
    written = getattr(callables.layers(fn)[-1], "__annotations__", {})
    if name not in written:
        return None
    holder = SimpleNamespace(__annotations__={name: written[name]})
    try:
        return get_type_hints(holder, namespace, include_extras=True)[name]
    except (NameError, TypeError, AttributeError, SyntaxError) as error:
        raise DefinitionError(
            f"the `{name}` annotation of {callables.name_of(fn)} cannot be resolved ({error}); "
            "define or import the type before the tool, outside `if TYPE_CHECKING`"
        ) from None


def adapter_for(annotation: Any, namespace: Namespace, role: str) -> TypeAdapter[Any]:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        adapter.rebuild(_types_namespace=namespace)
    except (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, ImportError) as error:
        raise unsupported(role, error) from None
    return adapter


def refuse_tables(adapter: TypeAdapter[Any], role: str) -> None:
    """SQLModel neither converts nor validates the fields of a `table=True` class."""
    for model in _models_in(adapter.core_schema):
        if getattr(model, "model_config", {}).get("table"):
            raise DefinitionError(
                f"{role} uses the table model {model.__name__}, whose fields SQLModel does not validate; "
                "use a model without table=True, and build the row from it in your code"
            )


def _models_in(schema: object) -> Iterator[type]:
    if isinstance(schema, dict):
        if schema.get("type") == "model" and "cls" in schema:
            yield schema["cls"]
        schema = list(schema.values())
    if isinstance(schema, list | tuple):
        for part in schema:
            yield from _models_in(part)


def unsupported(role: str, error: Exception) -> DefinitionError:
    cause = re.split(r"\. |\n", str(error))[0]
    return DefinitionError(
        f"{role} has an unsupported type ({cause}); use JSON types, enums, dates, decimals, "
        "or models, dataclasses and TypedDicts of them"
    )


class StableSchema(GenerateJsonSchema):
    """The same in every process."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def encode_default(self, dft: Any) -> Any:
        return canonical(dft) if isinstance(dft, set | frozenset) else super().encode_default(dft)

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        generated = super().default_schema(schema)
        if '"$ref"' in json.dumps(generated.get("default")):
            del generated["default"]  # It is data, but pydantic would follow it as a reference.
        return generated

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        bounds = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
        stated: dict[str, Any] = dict(schema)
        number = {word: canonical(float(stated[key])) for key, word in bounds.items() if key in stated}
        return {"anyOf": [{"type": "number", **number}, {"type": "string", "format": "decimal"}]}


def contract_of(annotation: Any, namespace: Namespace) -> Json:
    """A result's or a plan's shape, for the version. Prose is left out: the model never reads it."""
    if annotation is None:
        return None
    try:
        schema = adapter_for(annotation, namespace, "the result").json_schema(schema_generator=StableSchema)
        return without_prose(schemas.for_gemini(schema))
    except (DefinitionError, PydanticUserError):  # A result may be any object; its name is all there is.
        return label(annotation)


def without_prose(schema: JsonObject) -> JsonObject:
    bare = {key: held for key, held in schema.items() if key != "description"}
    return schemas.map_children(bare, without_prose)


def without(annotation: Any, kind: type) -> Any:
    """None where `kind` was all of it."""
    if kind not in (members := alternatives(annotation)):
        return annotation
    bare = unwrap(annotation)
    rest = [it for it in (get_args(bare) if len(members) > 1 else ()) if alternatives(it) != [kind]]
    return Union[*(without(it, kind) for it in rest)] if rest else None


def may_have(annotation: Any, path: Sequence[str], namespace: Namespace) -> bool:
    """As `has_path`, but also where the type does not name its fields."""
    is_open = any(
        it in (None, Any) or (get_origin(it) or it) in (dict, Mapping)
        for it in alternatives(annotation)
        if it is not type(None)
    )
    return is_open or has_path(annotation, path, namespace)


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union, or the one type, beneath any wrappers."""
    bare = unwrap(annotation)
    if get_origin(bare) in (Union, UnionType):
        return [member for each in get_args(bare) for member in alternatives(each)]
    return [bare]


def has_path(annotation: Any, path: Sequence[str], namespace: Namespace) -> bool:
    """Whether `path` leads through the stored fields of models, dataclasses and TypedDicts."""
    if not path:
        return True
    for member in alternatives(annotation):
        kind, fields = get_origin(member) or member, {}
        if inspect.isclass(kind) and issubclass(kind, BaseModel):
            fields = {name: field.annotation for name, field in kind.model_fields.items()}
        elif dataclasses.is_dataclass(kind) or is_typeddict(kind):
            fields = get_type_hints(kind, localns=namespace | vars(sys.modules[kind.__module__]))
        if path[0] in fields and has_path(fields[path[0]], path[1:], namespace):
            return True
    return False
