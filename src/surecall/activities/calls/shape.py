"""Shaping a result where it costs least: in place when it is small, and otherwise on a thread."""

import secrets

from pydantic import BaseModel

from surecall.activities.runtime import logger
from surecall.tools import invoke
from surecall.tools.results import Shaped, Shaper

_SMALL_VALUES = 500
_SMALL_TEXT = 20_000


async def shape(shaper: Shaper, value: object) -> Shaped:
    if isinstance(value, Shaped):
        return value
    seed = secrets.token_hex(16)
    # A large result takes seconds, a view is the application's code, and heartbeats must go on meanwhile.
    is_slow = shaper.runs_view or not _is_small(value)
    shaped: Shaped = await invoke(shaper.shape, value, seed) if is_slow else shaper.shape(value, seed)
    if shaped.too_large:
        logger.warning("A tool's result was left out. %s", shaped.problem)
    elif shaped.problem:
        logger.warning("A tool's result does not fit its type or view. `surecall audit export` says why.")
    if shaped.file_problems:
        logger.warning("A file in a tool's result was left out. %s", shaped.file_problems[0])
    return shaped


def _is_small(value: object) -> bool:
    """Looks at no more than a small result holds. Other objects may load their fields when asked."""
    found, text = [value], 0
    for item in found:
        if isinstance(item, str):
            text += len(item)
        elif isinstance(item, list | tuple | dict | BaseModel):
            inner = vars(item) if isinstance(item, BaseModel) else item
            if len(found) + len(inner) > _SMALL_VALUES or hasattr(type(item), "__table__"):
                return False
            found.extend(inner.values() if isinstance(inner, dict) else inner)
        elif type(item).__module__ not in ("builtins", "decimal", "datetime") or isinstance(
            item, set | frozenset | range | bytes
        ):
            return False
    return text <= _SMALL_TEXT
