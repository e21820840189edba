"""What a journal entry can be found by.

Only what the user or the model was shown is taken. A raw result and a stored plan have hidden fields.
"""

import re
import unicodedata
from collections.abc import Iterator
from enum import IntEnum

from surecall.base_models import Json
from surecall.redaction.scrub import REDACTED, scrub_text

MAX_VALUE_CHARACTERS = 100
MIN_WORD_CHARACTERS = 4


class Source(IntEnum):
    """Where a term stood. The index stores these numbers, and the lowest names a match."""

    CONVERSATION = 1
    USER = 2
    APPROVAL = 3
    REFERENCE = 4
    VALUE = 5


Term = tuple[str, Source]

_PUNCTUATION = " \"'`“”‘’«».,;:!?#()[]<>*"
# ASCII, since Chinese and Japanese put no space around an ID.
_WORD = re.compile(r"\w+(?:[-.@+]\w+)*", re.ASCII)
_MARK_OF_ID = re.compile(r"[\d@]")
_TIME_OR_SUM = re.compile(r"\d{4}-\d\d-\d\d(?:[t ]\d\d:[\d:.+z-]+)?|-?\d+\.\d\d?")
_VALUES = {
    "model": ["calls.arguments"],
    "call": ["view.data"],
    "card_shown": ["card.plan"],
    "approval": ["request.plan", "edit"],
}
_NAMES = {"approval": ("request.id", Source.APPROVAL), "write": ("reference", Source.REFERENCE)}

OF_WRITES = ("write", "approval", "resolved")
OF_TURNS = ("message", "model", "call", "card_shown")


def normal(text: str) -> str:
    """The form in which a term is indexed and looked for. Stored indexes depend on it."""
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return folded.strip(_PUNCTUATION) or folded


def of_entry(event: str, detail: Json) -> Iterator[Term]:
    for path in _VALUES.get(event, ()):
        yield from of_value(_at(detail, path))
    if event in _NAMES and (name := _at(detail, _NAMES[event][0])):
        yield normal(name), _NAMES[event][1]
    if event == "message":
        yield from _words(normal(scrub_text(_at(detail, "message.text") or "")))


def of_value(value: Json) -> Iterator[Term]:
    """Of JSON that has been scrubbed: each short value as a whole, and the words that can be IDs."""
    unread = [value]
    while unread:
        match part := unread.pop():
            case dict():
                unread += [*part.values(), *filter(_MARK_OF_ID.search, part)]
            case list():
                unread += part
            case bool():
                pass
            case str() | int() if part != REDACTED and not _TIME_OR_SUM.fullmatch(text := normal(str(part))):
                if 0 < len(text) <= MAX_VALUE_CHARACTERS:
                    yield text, Source.VALUE
                yield from _words(text)


def _words(text: str) -> Iterator[Term]:
    for spaced in filter(_MARK_OF_ID.search, text.split()):
        for word in {spaced.strip(_PUNCTUATION), *_WORD.findall(spaced)}:
            is_id = _MARK_OF_ID.search(word) and not _TIME_OR_SUM.fullmatch(word)
            if is_id and MIN_WORD_CHARACTERS <= len(word) <= MAX_VALUE_CHARACTERS:
                yield word, Source.VALUE


def _at(value: Json, path: str) -> Json:
    for name in path.split("."):
        value = [it.get(name) for it in value] if isinstance(value, list) else value and value.get(name)
    return value
