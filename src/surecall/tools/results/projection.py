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
from uuid import UUID

from pydantic import BaseModel, PydanticUserError, RootModel, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError
from typing_extensions import is_typeddict

from surecall.api.errors import DefinitionError
from surecall.base import Json, JsonObject
from surecall.redaction.scrub import exempt
from surecall.tools.results.aggregate import Aggregated
from surecall.tools.results.declared import (
    Field,
    aggregate_of,
    fields_of,
    is_exempt,
    is_record,
    marker_of,
    records_in,
    unwrap,
)
from surecall.tools.results.foreign import converter_of, native
from surecall.tools.results.markers import Aggregate, Marker, mask
from surecall.tools.results.plain import COMMON_SCALARS, Opaque, Walk, in_order, is_list, scalar

Sources = frozenset[Any]
_ABSENT = object()


class Misfit(Exception):
    """The value is not of its declared type. The text names fields and types, never content."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.path: list[str] = []

    @classmethod
    def expected(cls, wanted: str, value: object) -> "Misfit":
        return cls(f"expected {wanted}, got {type(value).__name__}")

    @classmethod
    def unreadable(cls, value: object) -> "Misfit":
        return cls(f"<{type(value).__name__}> cannot be read. {remedy_for(type(value))}")

    def __str__(self) -> str:
        return f"{'.'.join(['result', *reversed(self.path)])}: {self.args[0]}"


def remedy_for(kind: type) -> str:
    if issubclass(kind, Iterable) or hasattr(kind, "__aiter__"):
        return "Return a list: fetch a query's rows with `.all()`, or call `list(...)`."
    return "Convert it to a dict, or pass view= with a model, dataclass or TypedDict that names what to show."


class Unmatched(dict[str, Json]):
    """What is left of a dict that has none of its record's fields. Within a result, that is no error."""


class Shape:
    typed = True
    exact: type | None = None
    """Plain values of this very type fit as they are."""

    def cut(self, value: Any, walk: Walk) -> Json:
        raise NotImplementedError

    def describe(self, seen: list[Any]) -> Json:
        raise NotImplementedError


class _Anything(Shape):
    typed = False

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._list = _List([self], repeats=True)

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


class _Scalar(Shape):
    def __init__(self, kind: type, adapter: TypeAdapter[Any]) -> None:
        self.exact = kind
        self._name = kind.__name__
        self._adapter = adapter

    def cut(self, value: Any, walk: Walk) -> Json:
        if type(value) is not self.exact:
            value = native(value)
        if self.exact is str and isinstance(value, int | Decimal | UUID | Enum | bytes):
            return str(walk.scalar(value))
        if type(value) is not self.exact and not (self.exact is float and type(value) in (int, Decimal)):
            try:
                value = self._adapter.validate_python(value)
            except ValidationError:
                raise Misfit.expected(self._name, value) from None
        plain = walk.scalar(value if type(value) in COMMON_SCALARS else native(value))
        return self._dumped(value, walk) if isinstance(plain, Opaque) else plain

    def _dumped(self, value: object, walk: Walk) -> Json:
        """A class of the application's own, which tells pydantic how to write it."""
        try:
            dumped = self._adapter.dump_python(value, mode="json")
        except PydanticSerializationError:
            raise Misfit.unreadable(value) from None
        return _Anything(frozenset()).cut(dumped, walk)

    def describe(self, seen: list[Any]) -> Json:
        if self.exact and issubclass(self.exact, Enum):
            return {"one_of": [scalar(member) for member in self.exact]}
        return self._name


class _Choice(Shape):
    def __init__(self, choices: Iterable[object]) -> None:
        self._choices = [scalar(choice) for choice in choices]

    def cut(self, value: Any, walk: Walk) -> Json:
        if (plain := walk.scalar(native(value))) not in self._choices:
            raise Misfit(f"expected one of {self._choices}")
        return plain

    def describe(self, seen: list[Any]) -> Json:
        return {"one_of": self._choices}


class _Masked(Shape):
    def __init__(self, inner: Shape) -> None:
        self._inner = inner

    def cut(self, value: Any, walk: Walk) -> Json:
        return mask(self._inner.cut(value, walk))

    def describe(self, seen: list[Any]) -> Json:
        return {"masked": self._inner.describe(seen)}


class _Exempt(Shape):
    def __init__(self, inner: Shape) -> None:
        self._inner = inner
        self.typed = inner.typed

    def cut(self, value: Any, walk: Walk) -> Json:
        return exempt(self._inner.cut(value, walk))

    def describe(self, seen: list[Any]) -> Json:
        return {"plain": self._inner.describe(seen)}


class _List(Shape):
    def __init__(self, items: list[Shape], *, repeats: bool) -> None:
        self._items = items
        self._repeats = repeats
        self.typed = all(item.typed for item in items)

    def cut(self, value: Any, walk: Walk) -> Json:
        if not is_list(value) and not is_list(value := _contents(value)):
            raise (
                Misfit.unreadable(value) if isinstance(value, Iterator) else Misfit.expected("a list", value)
            )
        return walk.into(value, self._each)

    def _each(self, items: Any, walk: Walk) -> Json:
        walk.spend(len(items))
        if self._repeats:
            cut = self._items[0].cut
            return in_order(items, [cut(item, walk) for item in items])
        if len(items) != len(self._items):
            raise Misfit(f"expected {len(self._items)} items, got {len(items)}")
        return [shape.cut(item, walk) for shape, item in zip(self._items, items, strict=True)]

    def describe(self, seen: list[Any]) -> Json:
        return {"list" if self._repeats else "tuple": [item.describe(seen) for item in self._items]}


class OneOrMany(Shape):
    """A record view, which applies to each item if the result is a list."""

    def __init__(self, record: Shape) -> None:
        self._record = record
        self._list = _List([record], repeats=True)

    def cut(self, value: Any, walk: Walk) -> Json:
        # A named tuple is a sequence, and yet one record.
        if is_list(items := _contents(value)) and not hasattr(items, "_fields"):
            return self._list.cut(items, walk)
        return self._record.cut(value, walk)

    def describe(self, seen: list[Any]) -> Json:
        return self._record.describe(seen)


class _Dict(Shape):
    def __init__(self, values: Shape) -> None:
        self._values = values
        self.typed = values.typed

    def cut(self, value: Any, walk: Walk) -> Json:
        if not isinstance(value := native(_contents(value)), Mapping):
            raise Misfit.expected("a dict", value)
        return walk.into(value, self._entries)

    def _entries(self, mapping: Mapping[Any, Any], walk: Walk) -> Json:
        return {key: self._values.cut(item, walk) for key, item in walk.entries(mapping)}

    def describe(self, seen: list[Any]) -> Json:
        return {"dict": self._values.describe(seen)}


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
        shown = {name for name, _, shape in self._fields if not isinstance(shape, _Masked)}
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

    def likeness(self, value: object) -> int:
        """Ranks the members of a union. A wrong tag rules one out before any of its fields is walked."""
        found, value = 0, _by_key(value)
        for name, field, shape in self._fields:
            item = _read(value, name, field)
            if item is _ABSENT and field.required:
                return -1
            if item is not _ABSENT and isinstance(shape, _Choice) and not _fits(shape, item):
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
            if is_list(value := _by_key(value)) or isinstance(value, str | bytes | int | float | None):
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
        ranked = [
            (shape.likeness(value) if isinstance(shape, _Record) else 0, shape) for shape in self._members
        ]
        # A record of which the value has no field comes after the members that may hold it whole.
        for likeness, shape in sorted(ranked, key=lambda entry: (-entry[0], isinstance(entry[1], _Record))):
            try:
                if likeness >= 0:
                    return shape.cut(value, walk)
            except Misfit:
                # Nested unions can multiply the attempts, so a failed one draws on the walk's allowance.
                walk.spend(5)
        raise Misfit.expected("a member of the union", value)

    def describe(self, seen: list[Any]) -> Json:
        # Sorted, because typing's cache can hand back an equal union in another order.
        members = sorted((member.describe(seen) for member in self._members), key=str)
        return {"any_of": members + ["None"] * self._optional}


def _fits(shape: Shape, value: object) -> bool:
    try:
        shape.cut(value, Walk())
    except Misfit:
        return False
    return True


def _is_missing(value: Any) -> bool:
    """Such as pandas' NA and NaT."""
    return not hasattr(value, "__len__") and not hasattr(value, "to_dict") and native(value) is None


def _contents(value: Any) -> Any:
    if type(value) in (list, dict):
        return value
    return value.root if isinstance(value, RootModel) else _by_key(value)


def _by_key(value: Any) -> Any:
    """A row's attributes are not its columns. An object without keys is read by attribute, as it is."""
    kind = type(value)
    return value if hasattr(kind, "to_dict") and not hasattr(kind, "__getitem__") else native(value)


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
    dumped = model.model_dump(mode="json", include={name}, by_alias=False, warnings=False)
    if not isinstance(dumped, dict) or name not in dumped:
        return {}
    item = dumped[name]
    if isinstance(item, dict | list):
        return {name: shape.cut(item, walk)}
    if isinstance(shape, _Exempt):
        return {name: exempt(scalar(item))}
    return {name: mask(scalar(item)) if isinstance(shape, _Masked) else scalar(item)}


def _field_shape(name: str, field: Field, sources: Sources) -> Shape | None:
    namesakes = [
        other
        for source in sources
        for other_name, other in fields_of(source).items()
        if {other_name, *other.aliases} & {name, *field.aliases}
    ]
    marker = max(other.marker for other in [field, *namesakes])
    return _marked(field.annotation, marker, records_in(other.annotation for other in namesakes))


def _marked(annotation: Any, marker: Marker, sources: Sources) -> Shape | None:
    if marker is Marker.HIDDEN:
        return None
    shape = _compile(annotation, sources)
    if marker is Marker.MASKED:
        return _Masked(shape)
    return _Exempt(shape) if is_exempt(annotation) else shape


@lru_cache(maxsize=4096)
def _record_shape(record: Any, sources: Sources) -> Shape:
    return _Record(record, sources)


@lru_cache(maxsize=4096)
def _shape_of_instance(kind: Any, sources: Sources) -> Shape:
    return _marked(kind, marker_of(kind), sources) or _Nothing()


class _Nothing(Shape):
    def cut(self, value: Any, walk: Walk) -> Json:
        return None

    def describe(self, seen: list[Any]) -> Json:
        return "hidden"


def _compile(annotation: Any, sources: Sources, enclosing: tuple[Any, ...] = ()) -> Shape:
    annotation = unwrap(annotation)
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if isinstance(annotation, str | ForwardRef) or annotation in enclosing:
        # A recursive alias, such as JsonValue.
        return _Anything(sources | records_in(enclosing))
    if origin is Literal:
        return _Choice(arguments)
    if origin in (Union, UnionType):
        return _Union([unwrap(member) for member in arguments], sources, (*enclosing, annotation))
    if is_record(annotation):
        return _Anything(sources) if annotation is BaseModel else _record_shape(annotation, sources)
    if not isinstance(origin, type) or origin in (Any, object) or _is_foreign(origin):
        return _Anything(sources)
    inner = [_compile(item, sources, (*enclosing, annotation)) for item in arguments if item is not ...]
    if issubclass(origin, Mapping):
        return _Dict(inner[1]) if len(inner) == 2 and inner[1].typed else _Anything(sources)
    if issubclass(origin, Iterable) and not issubclass(origin, str | bytes | bytearray | Enum):
        return _List(
            inner or [_Anything(sources)], repeats=origin is not tuple or ... in arguments or not inner
        )
    try:
        return _Scalar(origin, TypeAdapter(origin))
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
    return _marked(annotation, marker, records_in([source])) or _Nothing()
