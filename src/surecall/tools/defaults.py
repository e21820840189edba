"""A JSON Schema's defaults, which code can look up but never passes on as if they had been sent."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from surecall.base_models import Json

_Path = tuple[str | int, ...]


class Default(NamedTuple):
    path: _Path
    """Of the object that leaves the field out."""
    name: str
    value: Json


class Defaulted(dict[str, Any]):
    """`fields[name]` gives the default of a field that is absent. Iterating, `in` and JSON leave it out."""

    def __init__(
        self, fields: Mapping[str, Any] | Iterable[Any] = (), defaults: Mapping[str, Json] = {}
    ) -> None:
        super().__init__(fields)
        self.defaults = dict(defaults)

    def __missing__(self, name: str) -> Json:
        return self.defaults[name]

    def copy(self) -> Self:
        return type(self)(self, self.defaults)


class Sent(Defaulted):
    """Arguments as the model sent them. Given no fallback, `get` and `pop` find defaults too."""

    def get(self, name: str, *fallback: Any) -> Any:
        return super().get(name, *fallback or [self.defaults.get(name)])

    def pop(self, name: str, *fallback: Any) -> Any:
        return super().pop(name, *fallback or [self[name]])


def with_defaults(value: Any, defaults: Iterable[Default], kind: type[Defaulted] = Sent) -> Any:
    """`value`, in which each object that leaves out a default is of `kind`. Of two, the first counts."""
    by_path: dict[_Path, dict[str, Json]] = {}
    for path, name, default in defaults:
        by_path.setdefault(path, {}).setdefault(name, default)

    def visit(item: Any, path: _Path) -> Any:
        if type(item) is list:
            return [visit(each, (*path, index)) for index, each in enumerate(item)]
        if type(item) not in (dict, Defaulted, Sent):
            return item
        fields = {name: visit(each, (*path, name)) for name, each in item.items()}
        return kind(fields, by_path[path]) if path in by_path else fields

    return visit(value, ()) if by_path else value


def complete(value: Any) -> Any:
    """A copy with every default filled in: what the call means."""
    if type(value) is list:
        return [complete(item) for item in value]
    if type(value) not in (dict, Defaulted, Sent):
        return value
    absent = {name: it for name, it in getattr(value, "defaults", {}).items() if name not in value}
    return {name: complete(item) for name, item in {**value, **absent}.items()}
