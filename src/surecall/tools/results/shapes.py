"""The shapes that need no other type's fields: each checks a value, and cuts it to JSON."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import RootModel, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError

from surecall.base_models import Json
from surecall.redaction.scrub import exempt
from surecall.tools.results.json_walk import COMMON_SCALARS, Opaque, Walk, in_order, is_list, scalar
from surecall.tools.results.markers import mask
from surecall.tools.results.third_party import native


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


class ScalarShape(Shape):
    def __init__(self, kind: type, adapter: TypeAdapter[Any], untyped: Shape) -> None:
        self.exact = kind
        self._name = kind.__name__
        self._adapter = adapter
        self._untyped = untyped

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
        return self._untyped.cut(dumped, walk)

    def describe(self, seen: list[Any]) -> Json:
        if self.exact and issubclass(self.exact, Enum):
            return {"one_of": [scalar(member) for member in self.exact]}
        return self._name


class ChoiceShape(Shape):
    def __init__(self, choices: Iterable[object]) -> None:
        self._choices = [scalar(choice) for choice in choices]

    def cut(self, value: Any, walk: Walk) -> Json:
        if (plain := walk.scalar(native(value))) not in self._choices:
            raise Misfit(f"expected one of {self._choices}")
        return plain

    def describe(self, seen: list[Any]) -> Json:
        return {"one_of": self._choices}


class MaskedShape(Shape):
    def __init__(self, inner: Shape) -> None:
        self._inner = inner

    def cut(self, value: Any, walk: Walk) -> Json:
        return mask(self._inner.cut(value, walk))

    def describe(self, seen: list[Any]) -> Json:
        return {"masked": self._inner.describe(seen)}


class ExemptShape(Shape):
    def __init__(self, inner: Shape) -> None:
        self._inner = inner
        self.typed = inner.typed

    def cut(self, value: Any, walk: Walk) -> Json:
        return exempt(self._inner.cut(value, walk))

    def describe(self, seen: list[Any]) -> Json:
        return {"plain": self._inner.describe(seen)}


class UntrustedShape(Shape):
    def __init__(self, inner: Shape, name: str) -> None:
        self.inner = inner
        self._name = name
        self.typed = inner.typed

    def cut(self, value: Any, walk: Walk) -> Json:
        return self.noted(self.inner.cut(value, walk), walk)

    def noted(self, data: Json, walk: Walk) -> Json:
        if data not in (None, "", [], {}):
            walk.untrusted.add(self._name)
        return data

    def describe(self, seen: list[Any]) -> Json:
        return self.inner.describe(seen)


class ListShape(Shape):
    def __init__(self, items: list[Shape], *, repeats: bool) -> None:
        self._items = items
        self._repeats = repeats
        self.typed = all(item.typed for item in items)

    def cut(self, value: Any, walk: Walk) -> Json:
        if not is_list(value) and not is_list(value := contents(value)):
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
        self._list = ListShape([record], repeats=True)

    def cut(self, value: Any, walk: Walk) -> Json:
        # A named tuple is a sequence, and yet one record.
        if is_list(items := contents(value)) and not hasattr(items, "_fields"):
            return self._list.cut(items, walk)
        return self._record.cut(value, walk)

    def describe(self, seen: list[Any]) -> Json:
        return self._record.describe(seen)


class DictShape(Shape):
    def __init__(self, values: Shape) -> None:
        self._values = values
        self.typed = values.typed

    def cut(self, value: Any, walk: Walk) -> Json:
        if not isinstance(value := native(contents(value)), Mapping):
            raise Misfit.expected("a dict", value)
        return walk.into(value, self._entries)

    def _entries(self, mapping: Mapping[Any, Any], walk: Walk) -> Json:
        return {key: self._values.cut(item, walk) for key, item in walk.entries(mapping)}

    def describe(self, seen: list[Any]) -> Json:
        return {"dict": self._values.describe(seen)}


class NothingShape(Shape):
    def cut(self, value: Any, walk: Walk) -> Json:
        return None

    def describe(self, seen: list[Any]) -> Json:
        return "hidden"


def contents(value: Any) -> Any:
    if type(value) in (list, dict):
        return value
    return value.root if isinstance(value, RootModel) else by_key(value)


def by_key(value: Any) -> Any:
    """A row's attributes are not its columns. An object without keys is read by attribute, as it is."""
    kind = type(value)
    return value if hasattr(kind, "to_dict") and not hasattr(kind, "__getitem__") else native(value)
