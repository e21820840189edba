"""Templates over fields, such as "order:{order.id}"."""

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from string import Formatter
from typing import Any, NamedTuple

from surecall.api.errors import DefinitionError

CONTEXT_FIELDS = ("principal.tenant", "principal.user", "agent", "conversation_id", "message_id")

_PRECISION_AND_TYPE = re.compile(r"(\.\d+)?([a-zA-Z%]?)\Z")


class Slot(NamedTuple):
    path: tuple[str, ...]
    spec: str

    def __str__(self) -> str:
        return ".".join(self.path)


class Template:
    def __init__(self, text: str, role: str) -> None:
        try:
            pieces = list(Formatter().parse(text))
        except ValueError as error:
            raise DefinitionError(
                f"{role} is not a valid template ({error}); double a literal brace"
            ) from None
        if not text.strip():
            raise DefinitionError(f"{role} is blank; write a template or leave it out")
        self.pieces: list[str | Slot] = []
        for literal, name, spec, conversion in pieces:
            self.pieces.append(literal)
            if name is None:
                continue
            if not name or conversion or "[" in name or "{" in (spec or ""):
                raise DefinitionError(f"{role} may hold only field names, as in {{order_id}} or {{order.id}}")
            self.pieces.append(Slot(tuple(name.split(".")), spec or ""))
        self.slots = [piece for piece in self.pieces if isinstance(piece, Slot)]

    def render(self, fill: Callable[[Slot], str]) -> str:
        return "".join(fill(piece) if isinstance(piece, Slot) else piece for piece in self.pieces)


def is_of_context(slot: Slot) -> bool:
    is_attribute = slot.path[:-1] == ("ctx", "principal", "attributes")
    return is_attribute or str(slot) in (f"ctx.{name}" for name in CONTEXT_FIELDS)


def follow(value: Any, path: Sequence[str]) -> Any:
    """The value at `path`, or None where an optional part is absent."""
    for step in path:
        value = value.get(step) if isinstance(value, Mapping) else getattr(value, step, None)
    return value


def loses_part(value: object, spec: str) -> bool:
    """Whether the format would round a number or cut a text."""
    precision, kind = _PRECISION_AND_TYPE.findall(spec)[0]
    if isinstance(value, str | Enum):
        return bool(precision) and format(value, precision) != format(value)
    if not isinstance(value, int | float | Decimal) or (isinstance(value, int) and kind in "bcdnoxX"):
        return False
    # Without padding and grouping, what the format writes can be read back.
    written = format(value, precision + kind.replace("n", "g"))
    exact = Decimal(str(value)) if isinstance(value, float) else Decimal(value)
    return Decimal(written.replace("%", "e-2")) != exact
