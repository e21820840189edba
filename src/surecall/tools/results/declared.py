"""Reading annotations: which fields a type declares, and how they are marked."""

import dataclasses
import inspect
import sys
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from types import UnionType
from typing import Annotated, Any, Final, Literal, NotRequired, Required, TypeVar, get_args, get_origin

from pydantic import AliasChoices, BaseModel, PlainSerializer, PydanticUserError, TypeAdapter, WrapSerializer
from pydantic.fields import FieldInfo
from typing_extensions import ReadOnly, get_type_hints, is_protocol, is_typeddict

from surecall.api.errors import DefinitionError
from surecall.tools.results.json_walk import is_readable
from surecall.tools.results.markers import Aggregate, Marker, Plain, Range, Reference, Sum, Untrusted
from surecall.tools.results.third_party import converter_of

_WRAPPERS = (Annotated, Required, NotRequired, ReadOnly, Final)


@dataclasses.dataclass(frozen=True, slots=True)
class Field:
    annotation: Any
    marker: Marker = Marker.SHOWN
    required: bool = True
    aliases: tuple[str, ...] = ()
    serialized: bool = False
    """The model has its own serializer for the field, which may be there to withhold something."""


def unwrap(annotation: Any) -> Any:
    """The type beneath `Annotated`, `NotRequired`, `NewType` and aliases."""
    while (inner := _beneath(annotation)) is not annotation:
        annotation = inner
    return type(None) if annotation is None else annotation


def _beneath(annotation: Any) -> Any:
    origin = get_origin(annotation)
    if origin in _WRAPPERS:
        return get_args(annotation)[0]
    if type(alias := origin or annotation).__name__ == "TypeAliasType":
        return _substitute(
            alias.__value__, dict(zip(alias.__type_params__, get_args(annotation), strict=False))
        )
    if isinstance(annotation, TypeVar):
        return annotation.__bound__ or Any
    if isinstance(annotation, type) and getattr(annotation, "__pydantic_root_model__", False):
        return fields_of(annotation)["root"].annotation
    return getattr(annotation, "__supertype__", annotation)


def _substitute(annotation: Any, arguments: Mapping[Any, Any]) -> Any:
    if isinstance(annotation, TypeVar):
        return arguments.get(annotation, annotation)
    if arguments and get_origin(annotation) and (open_ := getattr(annotation, "__parameters__", ())):
        return annotation[tuple(arguments.get(parameter, parameter) for parameter in open_)]
    return annotation


def is_record(annotation: Any) -> bool:
    """Whether it is a pydantic model, dataclass, TypedDict or named tuple."""
    kind = get_origin(annotation) or annotation
    return isinstance(kind, type) and (
        issubclass(kind, BaseModel)
        or dataclasses.is_dataclass(kind)
        or is_typeddict(kind)
        or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
    )


def _parts(annotation: Any, seen: list[Any]) -> Iterator[Any]:
    """The annotation and all that it is made of, without entering records."""
    if any(annotation is other for other in seen):
        return
    seen.append(annotation)
    yield annotation
    if (inner := _beneath(annotation)) is not annotation:
        yield from _parts(inner, seen)
    elif not is_record(annotation) and get_origin(annotation) is not Literal:
        for argument in get_args(annotation):
            yield from _parts(argument, seen)


def records_in(annotations: Iterable[Any]) -> frozenset[Any]:
    parts = (part for annotation in annotations for part in _parts(annotation, []))
    return frozenset(part for part in parts if _beneath(part) is part and is_record(part))


def opaque_class_in(annotation: Any) -> type | None:
    """A class outside any record that declares no fields, such as a plain SQLAlchemy model or a cursor."""
    seen: list[Any] = []
    for part in _parts(annotation, seen):
        kind = get_origin(part) or part
        if _beneath(part) is not part or not isinstance(kind, type) or kind in (Any, object, UnionType):
            continue
        if converter_of(kind):  # Its arguments, such as an array's dtype, are no part of its value.
            seen += get_args(part)
        if issubclass(kind, Iterator | AsyncIterable) and not is_readable(kind):
            return kind
        # An interface may well be implemented by a record.
        if is_record(kind) or is_readable(kind) or inspect.isabstract(kind) or is_protocol(kind):
            continue
        try:
            TypeAdapter(kind)
        except PydanticUserError:
            return kind
    return None


def _marks(annotation: Any) -> Iterator[object]:
    return (mark for part in _parts(annotation, []) for mark in getattr(part, "__metadata__", ()))


def is_exempt(annotation: Any) -> bool:
    return any(mark is Plain for mark in _marks(annotation))


def is_untrusted(annotation: Any) -> bool:
    return any(mark is Untrusted for mark in _marks(annotation))


def untrusted_names(annotation: Any) -> set[str]:
    """Of the fields that are marked, in the records within it."""
    pending, seen, names = [annotation], set[Any](), set[str]()
    for part in pending:
        for record in records_in([part]) - seen:
            seen.add(record)
            with suppress(NameError):  # Shaping a value of that type fails, and says why.
                pending += (field.annotation for field in fields_of(record).values())
                names.update(name for name, it in fields_of(record).items() if is_untrusted(it.annotation))
    return names


def is_reference(annotation: Any) -> bool:
    return any(mark is Reference for mark in _marks(annotation))


def aggregate_of(annotation: Any) -> Aggregate | None:
    for mark in _marks(annotation):
        if mark is Sum or mark is Range:
            raise DefinitionError('Call Sum and Range, as in `Annotated[Decimal, Sum(by="currency")]`.')
        if isinstance(mark, Aggregate):
            return mark
    return None


def marker_of(annotation: Any) -> Marker:
    """A marker inside a list, dict or union counts for the whole field."""
    found = Marker.SHOWN
    for part in _parts(annotation, []):
        origin = get_origin(part)
        if origin is Annotated:
            found = max([found, *(mark for mark in part.__metadata__ if isinstance(mark, Marker))])
        elif (
            isinstance(origin, type)
            and issubclass(origin, Mapping)
            and any(map(marker_of, get_args(part)[:1]))
        ):
            # Masked keys would collide.
            return Marker.HIDDEN
    return found


@cache
def fields_of(record: Any) -> dict[str, Field]:
    """Raises NameError if an annotation cannot be resolved, since it might hold a marker."""
    kind = get_origin(record) or record
    if issubclass(kind, BaseModel):
        return _model_fields(kind)
    arguments = dict(zip(getattr(kind, "__parameters__", ()), get_args(record), strict=False))
    for base in getattr(kind, "__orig_bases__", ()):
        arguments = (
            dict(zip(getattr(get_origin(base), "__parameters__", ()), get_args(base), strict=False))
            | arguments
        )
    hints = get_type_hints(kind, localns=_names_for(kind), include_extras=True)
    hints = {name: _substitute(hint, arguments) for name, hint in hints.items()}
    if is_typeddict(kind):
        return {
            name: Field(
                hint,
                marker_of(hint),
                name in kind.__required_keys__ and not _is_optional_key(hint),
            )
            for name, hint in hints.items()
        }
    if dataclasses.is_dataclass(kind):
        required = {
            field.name: field.default is field.default_factory is dataclasses.MISSING
            for field in dataclasses.fields(kind)
        }
    else:
        required = {name: name not in kind._field_defaults for name in kind._fields}
    return {name: Field(hint := hints.get(name, Any), marker_of(hint), it) for name, it in required.items()}


def _is_optional_key(hint: Any) -> bool:
    """`__required_keys__` misses a `NotRequired` in a postponed annotation."""
    origin: object = get_origin(hint)
    return origin is NotRequired


def _names_for(kind: type) -> dict[str, Any] | None:
    """A class defined in a function can still refer to itself."""
    return None if hasattr(sys.modules.get(kind.__module__), kind.__name__) else {kind.__name__: kind}


def _model_fields(model: type[BaseModel]) -> dict[str, Field]:
    if not model.__pydantic_complete__:
        model.model_rebuild()
    decorators = model.__pydantic_decorators__
    serialized = {name for found in decorators.field_serializers.values() for name in found.info.fields}
    every = bool(decorators.model_serializers) or "*" in serialized
    fields = {
        name: _model_field(info, every or name in serialized) for name, info in model.model_fields.items()
    }
    for name, computed in model.model_computed_fields.items():
        getter = getattr(computed.wrapped_property, "fget", None) or computed.wrapped_property.func  # type: ignore[attr-defined]
        hint = get_type_hints(getter, include_extras=True).get("return", Any)
        fields[name] = Field(hint, marker_of(hint), required=False, serialized=every or name in serialized)
    return fields


def _model_field(info: FieldInfo, serialized: bool) -> Field:
    annotation = info.rebuild_annotation()
    read_as = info.validation_alias
    aliases = [info.alias, *(read_as.choices if isinstance(read_as, AliasChoices) else [read_as])]
    return Field(
        annotation,
        Marker.HIDDEN if info.exclude else marker_of(annotation),
        info.is_required(),
        tuple(dict.fromkeys(alias for alias in aliases if isinstance(alias, str))),
        serialized or any(isinstance(mark, PlainSerializer | WrapSerializer) for mark in _marks(annotation)),
    )
