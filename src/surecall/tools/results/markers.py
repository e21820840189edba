"""Marks that say how much of a field the model sees, and which figures it gets over a long list."""

import re
from collections.abc import Sequence
from enum import Enum, IntEnum, auto

from surecall.base_models import Json


class Marker(IntEnum):
    """Where several apply to one field, the greatest wins."""

    SHOWN = 0
    MASKED = 1
    HIDDEN = 2


class Exemption(Enum):
    """Apart from `Marker`, since it yields to every marker and never carries over to another type."""

    PLAIN = auto()


class Trust(Enum):
    """Apart from `Marker`, since a field that is masked can be untrusted too."""

    UNTRUSTED = auto()


Untrusted = Trust.UNTRUSTED
"""`Annotated[str, Untrusted]`: a stranger may have written the field, so it vouches for no value."""


class Identity(Enum):
    REFERENCE = auto()


Reference = Identity.REFERENCE
"""`Annotated[str, Reference]`: in the result of a write that may be pending, its `Pending.reference`."""
Plain = Exemption.PLAIN
"""`Annotated[str, Plain]`: the field is no credential, whatever it looks like, and is not scrubbed."""
Masked = Marker.MASKED
"""`Annotated[str, Masked]`: the model sees only a hint, such as the last four characters."""
Hidden = Marker.HIDDEN
"""`Annotated[str, Hidden]`: the model never sees the field."""


class Aggregate:
    def __init__(self, *, by: str | Sequence[str] = ()) -> None:
        """`by` names the fields, such as the currency, in which items must agree to be taken together."""
        self.by = (by,) if isinstance(by, str) else tuple(by)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(by={self.by!r})"


class Sum(Aggregate):
    """`Annotated[Decimal, Sum(by="currency")]`: a paged list gives the field's sum, minimum and maximum."""


class Range(Aggregate):
    """`Annotated[Decimal, Range(by="currency")]`: a paged list gives the field's minimum and maximum."""


_STARS = "****"
_SHORTEST_WITH_HINT = 9
_EMAIL = re.compile(r"([^@\s])[^@\s]{0,63}(@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8})")


def mask(value: Json) -> Json:
    if value is None:
        return None
    if isinstance(value, dict):
        return {key: mask(item) for key, item in value.items()}
    if isinstance(value, list):
        return [mask(item) for item in value]
    text = str(value)
    if email := _EMAIL.fullmatch(text):
        return f"{email[1]}***{email[2]}"
    # With a star in its hint, a mask could not be told from markup when the model passes it on.
    return _STARS + text[-4:] if len(text) >= _SHORTEST_WITH_HINT and "*" not in text[-4:] else _STARS
