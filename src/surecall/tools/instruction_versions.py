"""The default version of an agent's instructions."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from surecall.tools.canonical_json import digest
from surecall.tools.invocation import label


def version_of(instructions: str | Callable[..., Any]) -> str:
    """A function's text differs from user to user, so its source stands for it."""
    if isinstance(instructions, str):
        return _of_text(instructions)
    while isinstance(instructions, partial):
        instructions = instructions.func
    code: Any = instructions if inspect.isroutine(instructions) else type(instructions)
    return _of_code(getattr(code, "__func__", code))


@lru_cache(256)
def _of_text(text: str) -> str:
    return digest(text)[:12]


@lru_cache(256)
def _of_code(code: Any) -> str:
    with suppress(OSError, TypeError):
        return _of_text(inspect.getsource(code))
    return _of_text(label(code))
