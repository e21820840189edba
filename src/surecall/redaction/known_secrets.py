"""Credentials whose exact value the running activity has been given, whatever they look like."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from itertools import islice
from types import ModuleType
from urllib.parse import quote

from pydantic import Secret, SecretBytes, SecretStr

from surecall.base_models import Json
from surecall.redaction.credentials import REDACTED, looks_like_token
from surecall.redaction.field_names import Holds, holds

SHORTEST = 8
"""A shorter value would be found in ordinary text."""
_DEEPEST = 4
_MOST_VALUES = 1_000
_SCHEMES = ("Bearer ", "Basic ", "Token ")

# An activity's tasks and threads each have a copy of its context, and share the one set.
_KNOWN: ContextVar[set[str] | None] = ContextVar("surecall_known_secrets", default=None)


def begin() -> None:
    """What is noted from now on lasts as long as the current task and those that it starts."""
    _KNOWN.set(set())


def note(holder: object) -> None:
    """`holder` is a credential, or has some: in a secret type, or under a name that says so."""
    if (known := _KNOWN.get()) is not None:
        for secret in _credentials_in(holder):
            known.update(it for it in _spellings(secret) if len(it) >= SHORTEST)


def are_in(value: Json) -> bool:
    return without(value) is not value


def without(value: Json) -> Json:
    """`value` itself, where it holds none of them."""
    if not (known := _KNOWN.get()):
        return value
    return _without(value, sorted(known, key=len, reverse=True))


def _without(value: Json, secrets: list[str]) -> Json:
    clean: Json = value
    if isinstance(value, str):
        for secret in filter(value.__contains__, secrets):
            clean = clean.replace(secret, REDACTED)
    elif isinstance(value, list):
        clean = [_without(item, secrets) for item in value]
    elif isinstance(value, dict):
        clean = {_without(key, secrets): _without(item, secrets) for key, item in value.items()}
    return value if clean == value else clean


def _spellings(secret: str) -> Iterator[str]:
    """As it is, and as a header, a URL or JSON would have it."""
    for form in {secret, *(secret.removeprefix(scheme) for scheme in _SCHEMES)}:
        yield from (form, quote(form, safe="", errors="replace"), json.dumps(form)[1:-1])


def _credentials_in(holder: object) -> Iterator[str]:
    """The nearest values first, since a connection pool can lead to a great many."""
    waiting = deque([(holder, Holds.SECRET if isinstance(holder, str | bytes) else Holds.OTHER, 0)])
    room = _MOST_VALUES
    while waiting:
        value, meaning, depth = waiting.popleft()
        if isinstance(value, Secret | SecretStr | SecretBytes):
            value, meaning = value.get_secret_value(), Holds.SECRET
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        if isinstance(value, str):
            if meaning is Holds.SECRET or (meaning is Holds.TOKEN and looks_like_token(value)):
                yield value
        elif depth < _DEEPEST:
            for name, item in islice(_members(value), room):
                room -= 1
                waiting.append((item, holds(name) if isinstance(name, str) else meaning, depth + 1))


def _members(value: object) -> Iterable[tuple[object, object]]:
    """Only what is held. A property could run a query."""
    if isinstance(value, dict):
        return list(islice(value.items(), _MOST_VALUES))
    if isinstance(value, list | tuple):
        names = getattr(value, "_fields", None)
        return zip(names, value, strict=True) if names else ((None, it) for it in value)
    if isinstance(value, type | ModuleType):
        return ()
    with suppress(TypeError):
        return list(vars(value).items())
    return [(it.name, getattr(value, it.name, None)) for it in fields(value)] if is_dataclass(value) else ()
