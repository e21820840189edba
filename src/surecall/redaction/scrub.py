"""Removing credentials from text and JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from operator import is_

from surecall.base_models import Json, JsonObject
from surecall.redaction import known_secrets
from surecall.redaction.card_numbers import is_card_number, last_four
from surecall.redaction.credentials import REDACTED, Finder, finders_for, looks_like_token
from surecall.redaction.field_names import (
    Holds,
    holds,
    is_ambiguous,
    is_everyday,
    is_everyday_part,
    is_postcode,
    speaks_of_address,
)

__all__ = ["REDACTED", "exempt", "keeping_amounts", "scrub", "scrub_text"]

_SMALLEST_CARD = 10**11
_LARGEST_CARD = 10**19
_LONGEST_CACHED_KEY = 100
_MOST_PASSES = 8
_NUMBER = re.compile(r"\d(?:[ -]?\d){11,30}")
# These say nothing themselves: the "number" of an "order" is an identifier.
_TAKES_PARENT_MEANING = frozenset({"number", "items", "value", "after", "before", "next"})
_SENSITIVE = (Holds.SECRET, Holds.TOKEN, Holds.CARD)
_AMOUNT = re.compile(r"[+-]?\d{1,12}(?:\.\d+)?")
_KEEPS_AMOUNTS = ContextVar("keeps_amounts", default=False)


class _ExemptText(str):
    __slots__ = ()


class _ExemptInteger(int):
    __slots__ = ()


def exempt(value: Json) -> Json:
    """An equal string, integer or list of them that `scrub` leaves alone. The exemption is not stored."""
    if isinstance(value, list):
        return [exempt(item) for item in value]
    if type(value) is str:
        return _ExemptText(value)
    return _ExemptInteger(value) if type(value) is int else value


@contextmanager
def keeping_amounts() -> Iterator[None]:
    """For a confirmation, where the payee in {"name": "Top Secret", "value": 9000} must not hide the sum."""
    token = _KEEPS_AMOUNTS.set(True)
    try:
        yield
    finally:
        _KEEPS_AMOUNTS.reset(token)


def scrub_text(text: str) -> str:
    text = known_secrets.without(text)
    return _scrub_text(text, finders_for(text))


def scrub(value: Json) -> Json:
    """`value` without credentials. It is never changed in place, and is itself returned if clean."""
    texts: list[str] = []
    keys: set[object] = set()
    try:
        value = known_secrets.without(value)
        has_long_number = _survey([value], texts, keys)
        odd_keys = [key for key in keys if isinstance(key, str) and not _is_ordinary(key)]
        finders = finders_for("\n".join(texts + odd_keys))
        if not (finders or odd_keys or has_long_number):
            return value
        return _Scrubber(finders, frozenset(odd_keys)).scrub(value, Holds.OTHER)
    except RecursionError:
        return REDACTED


def _survey(values: Json, texts: list[str], keys: set[object]) -> bool:
    """Collects the strings and keys, so that one look at them clears most values."""
    has_long_number = False
    for value in values:
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, dict):
            keys.update(value)
            has_long_number |= _survey(value.values(), texts, keys)
        elif isinstance(value, list):
            has_long_number |= _survey(value, texts, keys)
        elif isinstance(value, (int, float)) and value >= _SMALLEST_CARD:
            has_long_number = True
    return has_long_number


def _is_ordinary(key: str) -> bool:
    return len(key) <= _LONGEST_CACHED_KEY and _is_ordinary_name(key)


@lru_cache(maxsize=4096)
def _is_ordinary_name(key: str) -> bool:
    return key != "value" and holds(key) not in _SENSITIVE and scrub_text(key) == key


class _Scrubber:
    def __init__(self, finders: dict[str, Finder], odd_keys: frozenset[str]) -> None:
        self._finders = finders
        self._renamed = {key: clean for key in odd_keys if (clean := scrub_text(key)) != key}

    def scrub(self, value: Json, meaning: Holds) -> Json:
        if isinstance(value, str):
            return value if type(value) is _ExemptText else self._string(value, meaning)
        if isinstance(value, dict):
            return self._object(value, meaning)
        if isinstance(value, list):
            items = [self.scrub(item, meaning) for item in value]
            return value if all(map(is_, items, value)) else items
        if value is None or isinstance(value, (bool, _ExemptInteger)):
            return value
        if meaning is Holds.SECRET:
            return REDACTED
        if isinstance(value, (int, float)) and _SMALLEST_CARD <= value < _LARGEST_CARD and value % 1 == 0:
            digits = str(int(value))
            is_id = meaning in (Holds.IDENTIFIER, Holds.CURSOR)
            if meaning is Holds.CARD or (not is_id and is_card_number(digits)):
                return last_four(digits)
        return value

    def _object(self, entries: JsonObject, parent: Holds, *, ambiguous: bool = False) -> JsonObject:
        result: JsonObject = {}
        changed = False
        for key, value in entries.items():
            is_harmless = ambiguous and is_everyday_part(str(key))
            meaning = Holds.OTHER if is_harmless else _meaning_of(key, entries, parent)
            if meaning in _SENSITIVE and parent is not Holds.SECRET and is_ambiguous(str(key)):
                clean = self._ambiguous(key, value, meaning)
            else:
                clean = self.scrub(value, meaning)
            if key in self._renamed:
                key, changed = self._renamed[key], True
                while key in result or key in entries:
                    key = f"{key} ({len(result)})"
            changed |= clean is not value
            result[key] = clean
        return result if changed else entries

    def _ambiguous(self, name: str, value: Json, meaning: Holds) -> Json:
        """Keeps what is plainly no credential, and treats the rest as the name says."""
        if isinstance(value, list):
            items = [self._ambiguous(name, item, meaning) for item in value]
            return value if all(map(is_, items, value)) else items
        if not isinstance(value, dict):
            is_short = isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 1_000)
            return self.scrub(value, Holds.OTHER if is_short and is_everyday(name, str(value)) else meaning)
        return self._object(value, meaning, ambiguous=True)

    def _string(self, text: str, meaning: Holds) -> str:
        if meaning not in (Holds.OTHER, Holds.ADDRESS):
            if meaning is Holds.SECRET or (meaning is Holds.TOKEN and looks_like_token(text)):
                return text if text in ("", REDACTED) else REDACTED
            if meaning is Holds.CURSOR and " " not in text and "://" not in text:
                return text
            if meaning is not Holds.TOKEN and _NUMBER.fullmatch(text):
                return last_four(text) if meaning is Holds.CARD else text
        return _scrub_text(text, self._finders)


def _meaning_of(key: object, entries: JsonObject, parent: Holds) -> Holds:
    if parent is Holds.SECRET or not isinstance(key, str):
        return parent
    if key == "value" and not (_KEEPS_AMOUNTS.get() and _is_amount(entries[key])):
        # Headers and settings often come as {"name": "Authorization", "value": ...}.
        name = entries.get("name") or entries.get("key")
        if isinstance(name, str) and holds(name) in _SENSITIVE:
            return holds(name)
    if key in _TAKES_PARENT_MEANING:
        return parent
    meaning = holds(key)
    if meaning is Holds.SECRET and _is_postcode(key, entries, parent):
        return Holds.OTHER
    return meaning


def _is_postcode(key: str, entries: JsonObject, parent: Holds) -> bool:
    if not isinstance(entries[key], str | int) or not is_postcode(key, str(entries[key])):
        return False
    others = [name for name in entries if isinstance(name, str) and name != key]
    is_address = parent is Holds.ADDRESS or any(map(speaks_of_address, others))
    return is_address and not any(holds(name) in _SENSITIVE for name in others)


def _is_amount(value: Json) -> bool:
    return isinstance(value, str | int | float) and _AMOUNT.fullmatch(str(value)) is not None


def _scrub_text(text: str, finders: dict[str, Finder]) -> str:
    if not finders:
        return text
    if text.startswith(("{", "[")) and (document := _scrub_embedded(text)) is not None:
        return document
    # Removing one secret can bare the next, as when it was the prefix that made a number look like an ID.
    for _ in range(_MOST_PASSES):
        lowered = text.lower()
        spans = [span for hint, find in finders.items() if hint in lowered for span in find(text)]
        if not spans or (scrubbed := _replace(text, spans)) == text:
            return text
        text, finders = scrubbed, finders_for(scrubbed)
    return REDACTED


def _scrub_embedded(text: str) -> str | None:
    """A string that is a JSON document stays one. None if it is not."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return None
    scrubbed = scrub(document)
    return text if scrubbed is document else json.dumps(scrubbed, ensure_ascii=text.isascii())


def _replace(text: str, spans: list[tuple[int, int, str]]) -> str:
    pieces, position = [], 0
    for start, end, replacement in sorted(spans, key=lambda span: (span[0], -span[1], span[2] != REDACTED)):
        if start >= position:
            pieces += [text[position:start], replacement]
        position = max(position, end)
    return "".join(pieces) + text[position:]
