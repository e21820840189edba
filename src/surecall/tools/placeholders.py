"""Recognising, in a call's arguments, what Surecall showed the model in place of a value."""

import re
from collections.abc import Container, Iterator

from surecall.base_models import Json
from surecall.redaction.scrub import REDACTED
from surecall.tools.argument_errors import Path, Problem

_ANYWHERE = re.compile(
    rf"{re.escape(REDACTED)}|\[in files\]"
    r"|\[cut: (?:circular reference|nested deeper than |(?:The result has )?(?:more than )?\d)"
    r"|<(?:unreadable \w+|integer of [\d,]+ bits|[\d,]+ bytes)>|\d more fields did not fit"
    r"|\*{4}\d{4}(?!\d)|[^@\s]\*{3}@[\w-]+\.\w"
)
# Within a text, a type's name in angle brackets is far more often markup, code or a key to press.
_WHOLE = re.compile(
    r"\*{4}(?:[^*].{3})?|\*{10}|<(?:_*[a-z_]*[A-Z]\w*|object|generator|coroutine|function|method|map|filter|zip)>",
    re.DOTALL,
)
_MARKUP = re.compile(
    r"^[ \t>]*\*+[ \t\r]*$|^\*{5,}[^*\n]+\*{5,}[ \t\r]*$"  # A rule, or a banner.
    r"|(?<!\*)(?:\*\*[^\s*][^*\n]*+(?<!\s)\*\*)++|\*{4}\w++\*{4}(?![\w*])",  # Bold, perhaps several in a row.
    re.MULTILINE,
)
# After a letter, stars are a censored word.
_STARS = re.compile(r"(?<![A-Za-z*])(?:\*{4}|\*{10})(?!\*|ing\b)")
_ADVICE = (
    "holds a mask or a placeholder, which stands for a value that was withheld from you and must not be "
    "used; leave the field out or write it without that part, do not guess the value, and tell the user if "
    "the call cannot be made without it"
)


def is_placeholder(text: str) -> bool:
    if _ANYWHERE.search(text) or _WHOLE.fullmatch(text.strip()):
        return True
    return "****" in text and _STARS.search(_MARKUP.sub(" ", text)) is not None


def placeholders(value: Json, offered: Container[str] = (), path: Path = ()) -> Iterator[Problem]:
    """Where the model passes one on. What the tool's own schema `offered` is meant as it stands."""
    if isinstance(value, str) and value not in offered and is_placeholder(value):
        yield Problem("withheld", path, _ADVICE)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from placeholders(name, offered, path)
            yield from placeholders(item, offered, (*path, name))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from placeholders(item, offered, (*path, index))
