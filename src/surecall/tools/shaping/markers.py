"""Marks for fields that the model must not see whole."""

import re
from enum import IntEnum

from surecall.core.model import Json


class Marker(IntEnum):
    """Where several apply to one field, the greatest wins."""

    SHOWN = 0
    MASKED = 1
    HIDDEN = 2


Masked = Marker.MASKED
"""`Annotated[str, Masked]`: the model sees only a hint, such as the last four characters."""
Hidden = Marker.HIDDEN
"""`Annotated[str, Hidden]`: the model never sees the field."""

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
    return _STARS + text[-4:] if len(text) >= _SHORTEST_WITH_HINT else _STARS
