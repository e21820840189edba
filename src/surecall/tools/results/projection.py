"""Cutting a value to a declared type. Each type is compiled once, into a tree of shapes.

`sources` are the records that the value may have come from. Their markers carry over to fields of the
same name, so that neither a view nor a base class can uncover a field.
"""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache
from types import NoneType, UnionType
from typing import Any, ForwardRef, Literal, Union, get_args, get_origin

from pydantic import BaseModel, PydanticUserError, RootModel, TypeAdapter
from typing_extensions import is_typeddict

from surecall.api.errors import DefinitionError
from surecall.base_models import Json, JsonObject
from surecall.redaction.scrub import exempt
from surecall.tools.results.aggregate import Aggregated
from surecall.tools.results.declared import (
    Field,
    aggregate_of,
    fields_of,
    is_exempt,
    is_record,
    is_untrusted,
    marker_of,
    records_in,
    unwrap,
)
from surecall.tools.results.json_walk import COMMON_SCALARS, Opaque, Walk, is_list, scalar
from surecall.tools.results.markers import Aggregate, Marker, mask
from surecall.tools.results.shapes import (
    ChoiceShape,
    DictShape,
    ExemptShape,
    ListShape,
    MaskedShape,
    Misfit,
    NothingShape,
    ScalarShape,
    Shape,
    Unmatched,
    UntrustedShape,
    by_key,
)
from surecall.tools.results.third_party import converter_of, native

Sources = frozenset[Any]
_ABSENT = object()


class _Anything(Shape):
    typed = False

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._list = ListShape([self], repeats=True)

    def cut(self, value: Any, walk: Walk) -> Json:
        kind: Any = type(value)
        if kind is dict:
            return walk.into(value, self._entries)
        if kind is list:
            return self._list.cut(value, walk)
        if kind in COMMON_SCALARS or isinstance(value, Enum):
            return walk.scalar(value)
        if is_record(kind):
            return _shape_of_instance(kind, self._sources).cut(value, walk)
        if isinstance(plain := native(value), Mapping):
            return walk.into(plain, self._entries, value)
        if is_list(plain):
            return self._list.cut(plain, walk)
        if isinstance(plain := walk.scalar(plain), Opaque):
            raise Misfit.unreadable(value)
        return plain

    def _entries(self, mapping: Mapping[Any, Any], walk: Walk) -> Json:
        entries = walk.entries(mapping)
        if not self._sources:
            return {key: item if walk.keeps(item) else self.cut(item, walk) for key, item in entries}
        shapes = ((key, item, self._inherited.get(key, self)) for key, item in entries)
        return {key: shape.cut(item, walk) for key, item, shape in shapes if shape}

    @cached_property
    def _inherited(self) -> dict[str, Shape | None]:
        names = {name for source in self._sources for name in fields_of(source)}
        return {name: _field_shape(name, Field(Any), self._sources) for name in names}

    def describe(self, seen: list[Any]) -> Json:
        return "any"


class _Record(Shape):
    def __init__(self, record: Any, sources: Sources) -> None:
        self.kind = get_origin(record) or record
        self._record = record
        self._sources = sources

    @cached_property
    def _fields(self) -> list[tuple[str, Field, Shape]]:
        """Compiled on first use, since a record may contain itself."""
        shapes = (
            (name, field, _field_shape(name, field, self._sources))
            for name, field in fields_of(self._record).items()
        )
        return [(name, field, shape) for name, field, shape in shapes if shape]

    @cached_property
    def _aggregates(self) -> dict[str, Aggregate]:
        fields = fields_of(self._record)
        shown = {name for name, _, shape in self._fields if not isinstance(_bare(shape), MaskedShape)}
        found = {name: it for name, field in fields.items() if (it := aggregate_of(field.annotation))}
        for name, declared in found.items():
            place = f"{self.kind.__name__}.{name} has {declared!r}"
            if _compile(fields[name].annotation, frozenset()).exact not in (int, float, Decimal, str):
                raise DefinitionError(f"{place}, and is no number. Mark an int, float or Decimal field.")
            for needed in (name, *declared.by):
                if needed not in fields or fields[needed].marker:
                    raise DefinitionError(
                        f"{place}, but the model sees no `{needed}` there. "
                        "Use fields of the same type that are neither Hidden nor Masked."
                    )
        # The result's own type may conceal what its view names.
        return {name: declared for name, declared in found.items() if shown >= {name, *declared.by}}

    def rank(self, value: object) -> int:
        """Ranks the members of a union. A wrong tag rules one out before any of its fields is walked."""
        found, value = 0, by_key(value)
        for name, field, shape in self._fields:
            item = _read(value, name, field)
            if item is _ABSENT and field.required:
                return -1
            if item is not _ABSENT and isinstance(_bare(shape), ChoiceShape) and not _fits(shape, item):
                return -1
            found += item is not _ABSENT
        return found

    def cut(self, value: Any, walk: Walk) -> Json:
        kind = type(value)
        if kind is not dict and kind is not self.kind and kind not in self._sources:
            if isinstance(value, RootModel):
                return self.cut(value.root, walk)
            if is_record(kind):
                return _record_shape(self._record, self._sources | {kind}).cut(value, walk)
            if isinstance(value, Iterator):
                raise Misfit.unreadable(value)
            if is_list(value := by_key(value)) or isinstance(value, str | bytes | int | float | None):
                raise Misfit.expected(self.kind.__name__, value)
        return walk.into(value, self._each_field)

    def _each_field(self, value: Any, walk: Walk) -> Json:
        """A field that the value lacks is left out. Its default is the type's word, and not the tool's."""
        walk.spend(len(self._fields))
        result: JsonObject = {}
        is_model = type(value) is not dict and isinstance(value, BaseModel)
        entries = vars(value) if is_model else value if type(value) is dict else {}
        serialized = _serialized_fields(value.__class__) if is_model else ()
        for name, field, shape in self._fields:
            if (item := entries.get(name, _ABSENT)) is _ABSENT:
                item = _read(value, name, field)
            try:
                if name in serialized:
                    result |= _as_serialized(value, name, shape, walk)
                elif type(item) is shape.exact and walk.keeps(item):
                    result[name] = item
                elif item is not _ABSENT:
                    result[name] = shape.cut(item, walk)
                elif field.required:
                    raise Misfit("is missing")
            except Misfit as misfit:
                misfit.path.append(name)
                raise
        if self._aggregates:
            result = Aggregated(result)
            result.kind, result.aggregates = self.kind, self._aggregates
        if result or not self._is_unlike(value):
            return result
        if isinstance(value, Mapping):
            return Unmatched()
        raise Misfit.expected(self.kind.__name__, value)

    def _is_unlike(self, value: Any) -> bool:
        """Whether it holds something, and yet none of the record's fields, hidden ones included."""
        fields = fields_of(self._record)
        if not fields or (isinstance(value, Mapping) and not value):
            return False
        return all(_read(value, name, field) is _ABSENT for name, field in fields.items())

    def describe(self, seen: list[Any]) -> Json:
        if self._record in seen:
            return {"recursive": seen.index(self._record)}
        inside = [*seen, self._record]
        described = {"fields": {name: shape.describe(inside) for name, _, shape in self._fields}}
        aggregates = {name: repr(declared) for name, declared in self._aggregates.items()}
        return described | {"aggregates": aggregates} if aggregates else described


class _Union(Shape):
    def __init__(self, members: list[Any], sources: Sources, enclosing: tuple[Any, ...]) -> None:
        self._optional = NoneType in members
        members = [member for member in members if member is not NoneType]
        # A dict does not say which member it is, so it gets the markers of them all.
        shared = sources | records_in(members) if len(members) > 1 else sources
        self._members = [_compile(member, shared, enclosing) for member in members]
        self._by_class = {
            member: _compile(member, sources)
            for member in members
            if isinstance(member, type) and member not in (dict, list) and not is_typeddict(member)
        }
        self.exact = self._members[0].exact
        self.typed = all(member.typed for member in self._members)

    def cut(self, value: Any, walk: Walk) -> Json:
        if self._optional and (value is None or _is_missing(value)):
            return None
        if len(self._members) == 1:
            return self._members[0].cut(value, walk)
        for kind in type(value).__mro__:
            if kind in self._by_class:
                return self._by_class[kind].cut(value, walk)
        ranked = [(shape.rank(value) if isinstance(shape, _Record) else 0, shape) for shape in self._members]
        # A record of which the value has no field comes after the members that may hold it whole.
        for rank, shape in sorted(ranked, key=lambda entry: (-entry[0], isinstance(entry[1], _Record))):
            try:
                if rank >= 0:
                    return shape.cut(value, walk)
            except Misfit:
                # Nested unions can multiply the attempts, so a failed one draws on the walk's allowance.
                walk.spend(5)
        raise Misfit.expected("a member of the union", value)

    def describe(self, seen: list[Any]) -> Json:
        # Sorted, because typing's cache can hand back an equal union in another order.
        members = sorted((member.describe(seen) for member in self._members), key=str)
        return {"any_of": members + ["None"] * self._optional}


def _bare(shape: Shape) -> Shape:
    return shape.inner if isinstance(shape, UntrustedShape) else shape


def _fits(shape: Shape, value: object) -> bool:
    try:
        shape.cut(value, Walk())
    except Misfit:
        return False
    return True


def _is_missing(value: Any) -> bool:
    """Such as pandas' NA and NaT."""
    return not hasattr(value, "__len__") and not hasattr(value, "to_dict") and native(value) is None


def _read(value: Any, name: str, field: Field) -> Any:
    for key in (name, *field.aliases):
        item = value.get(key, _ABSENT) if isinstance(value, Mapping) else getattr(value, key, _ABSENT)
        if item is not _ABSENT:
            return item
    return _ABSENT


@lru_cache(maxsize=4096)
def _serialized_fields(model: Any) -> frozenset[str]:
    return frozenset(name for name, field in fields_of(model).items() if field.serialized)


def _as_serialized(model: BaseModel, name: str, shape: Shape, walk: Walk) -> JsonObject:
    if isinstance(shape, UntrustedShape):
        return {
            key: shape.noted(it, walk) for key, it in _as_serialized(model, name, shape.inner, walk).items()
        }
    dumped = model.model_dump(mode="json", include={name}, by_alias=False, warnings=False)
    if not isinstance(dumped, dict) or name not in dumped:
        return {}
    item = dumped[name]
    if isinstance(item, dict | list):
        return {name: shape.cut(item, walk)}
    if isinstance(shape, ExemptShape):
        return {name: exempt(scalar(item))}
    return {name: mask(scalar(item)) if isinstance(shape, MaskedShape) else scalar(item)}


def _field_shape(name: str, field: Field, sources: Sources) -> Shape | None:
    namesakes = [
        other
        for source in sources
        for other_name, other in fields_of(source).items()
        if {other_name, *other.aliases} & {name, *field.aliases}
    ]
    marker = max(other.marker for other in [field, *namesakes])
    shape = _marked(field.annotation, marker, records_in(other.annotation for other in namesakes))
    is_marked = any(is_untrusted(other.annotation) for other in [field, *namesakes])
    return UntrustedShape(shape, name) if shape and is_marked else shape


def _marked(annotation: Any, marker: Marker, sources: Sources) -> Shape | None:
    if marker is Marker.HIDDEN:
        return None
    shape = _compile(annotation, sources)
    if marker is Marker.MASKED:
        return MaskedShape(shape)
    return ExemptShape(shape) if is_exempt(annotation) else shape


@lru_cache(maxsize=4096)
def _record_shape(record: Any, sources: Sources) -> Shape:
    return _Record(record, sources)


@lru_cache(maxsize=4096)
def _shape_of_instance(kind: Any, sources: Sources) -> Shape:
    return _marked(kind, marker_of(kind), sources) or NothingShape()


def _compile(annotation: Any, sources: Sources, enclosing: tuple[Any, ...] = ()) -> Shape:
    annotation = unwrap(annotation)
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if isinstance(annotation, str | ForwardRef) or annotation in enclosing:
        # A recursive alias, such as JsonValue.
        return _Anything(sources | records_in(enclosing))
    if origin is Literal:
        return ChoiceShape(arguments)
    if origin in (Union, UnionType):
        return _Union([unwrap(member) for member in arguments], sources, (*enclosing, annotation))
    if is_record(annotation):
        return _Anything(sources) if annotation is BaseModel else _record_shape(annotation, sources)
    if not isinstance(origin, type) or origin in (Any, object) or _is_foreign(origin):
        return _Anything(sources)
    inner = [_compile(item, sources, (*enclosing, annotation)) for item in arguments if item is not ...]
    if issubclass(origin, Mapping):
        return DictShape(inner[1]) if len(inner) == 2 and inner[1].typed else _Anything(sources)
    if issubclass(origin, Iterable) and not issubclass(origin, str | bytes | bytearray | Enum):
        return ListShape(
            inner or [_Anything(sources)], repeats=origin is not tuple or ... in arguments or not inner
        )
    try:
        return ScalarShape(origin, TypeAdapter(origin), _Anything(frozenset()))
    except PydanticUserError:
        return _Anything(sources)


def _is_foreign(kind: type) -> bool:
    """A class that pydantic knows keeps its own checks and its own written form."""
    return converter_of(kind) is not None and not hasattr(kind, "__get_pydantic_core_schema__")


def shape_of(annotation: Any, source: Any = Any) -> Shape:
    """The shape of `annotation`, for values that were declared as `source`."""
    # A card's summary shapes a marked field on its own, and there the mark means nothing.
    if (declared := aggregate_of(annotation)) and not _compile(annotation, frozenset()).exact:
        raise DefinitionError(
            f"{declared!r} goes on a field of a model, dataclass or TypedDict. Move it there."
        )
    marker = max(marker_of(annotation), marker_of(source))
    return _marked(annotation, marker, records_in([source])) or NothingShape()
