"""Identifiers that no result, user message or instruction holds."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from surecall.quality.answer_check import money
from surecall.quality.answer_check.evidence import Evidence

MAX_IDENTIFIERS = 60
_DIGIT_OR_AT = re.compile(r"[\d@]")
_TOKEN = re.compile(r"[A-Za-z0-9]+(?:[_.@+,:/-][A-Za-z0-9]+)*")
_EMAIL = re.compile(r"[^@]+@[a-z0-9-]+\.[a-z.-]+")
_PIECE = re.compile(r"[A-Za-z0-9]+(?:[_-][A-Za-z0-9]+)*")
_MASK = re.compile(
    r"(?i)(?:[*•]{2}|x{3}|\.{3}|(?:ending|ends)(?: in| with)?|last (?:4|four)[a-z ]{0,16}"
    r"|尾号[为是]?|后四位[为是]?)[ :*-]{0,5}\Z"
)
_X_MASKED = re.compile(r"(?:x{2,}-?)+(\d{2,6})")
_LABEL = re.compile(r"(?i)(?:#|\b(?:id|number|no\.|code|reference|ref)(?: is)?|[单编账]号[为是]?)[ :]{0,3}\Z")
_EXAMPLE = re.compile(
    r"(?i)(?:e\.g\.|for example|such as|(?<!would )(?<!'d )(?<!looks )like|format|例如|比如)[^.\n]{0,20}\Z"
)
_MEASURE = re.compile(
    r"\d+(?:[-x]\d+)?-?[a-z]+(?:-[a-z]+)*|\d{1,4}-\d{1,4}|\d{4}-\d\d?-\d\d?(?:t\d+)?|mid-\d{4}"
)
_UNIT = re.compile(r" ?(?:%|points|miles|steps|mah|items|units|hours|积分|件|个)", re.IGNORECASE)
_PREFIXED = re.compile(r"[a-z]+[-_]?(\d{5,})")
_SEPARATORS = re.compile(r"[-_ ]")


class Identifier(NamedTuple):
    text: str
    key: str
    masked: bool = False

    def is_in(self, text: str) -> bool:
        """Whole: 1234 is not in 12345, though a masked 2345 is."""
        key = self.key
        at = text.find(key)
        while at >= 0:
            before, after = text[at - 1 : at], text[at + len(key) : at + len(key) + 1]
            runs_on = after.isdigit() or (after.isascii() and after.isalpha() and not key.isdigit())
            if not runs_on and (self.masked or not before.isdigit()):
                return True
            at = text.find(key, at + 1)
        return False


def find(text: str) -> Iterator[Identifier]:
    position = 0
    while hit := _DIGIT_OR_AT.search(text, position):
        start = hit.start()
        while (
            start > position
            and text[start - 1].isascii()
            and (text[start - 1].isalnum() or text[start - 1] in "_.+-")
        ):
            start -= 1
        token = _TOKEN.search(text, start)
        if token is None:
            return
        position = max(token.end(), hit.end())
        if "@" in token[0] and _EMAIL.fullmatch(token[0].lower()):
            if not _follows(_EXAMPLE, text, token.start()) and text[token.start() - 1 : token.start()] != "*":
                yield Identifier(token[0], token[0].lower())
        elif len(token[0]) > 1 and not token[0].replace(",", "").replace(".", "", 1).isdigit():
            yield from filter(None, (_read(text, it) for it in _PIECE.finditer(text, *token.span())))
        elif token[0].isdigit() and (found := _read(text, token)):
            yield found


def _follows(pattern: re.Pattern[str], text: str, at: int) -> bool:
    return bool(pattern.search(text, max(0, at - 32), at))


def _read(text: str, piece: re.Match[str]) -> Identifier | None:
    key, (start, end) = piece[0].lower(), piece.span()
    digits = sum(map(str.isdigit, key))
    if not digits or len(key) < 3:
        return None
    if masked := _X_MASKED.fullmatch(key):
        return Identifier(piece[0], masked[1], masked=True)
    if len(key) <= 6 and _follows(_MASK, text, start):
        return Identifier(piece[0], key, masked=True)
    if text[end : end + 3] in ("***", "...") and text[end + 3 : end + 8].strip("*.")[:1].isdigit():
        return None  # The head of a number whose middle is hidden.
    if key.isdigit():
        shaped = digits >= 5 and not _UNIT.match(text, end)
    else:
        shaped = digits >= 3 and not _MEASURE.fullmatch(key)
    if not (shaped or _follows(_LABEL, text, start)):
        return None
    return Identifier(piece[0], key)


def _given_without_prefix(identifier: Identifier, evidence: Evidence) -> bool:
    """The user typed 20931, and the answer calls it INV-20931."""
    found = _PREFIXED.fullmatch(identifier.key)
    if found is None:
        return False
    alone = re.compile(rf"(?<![a-z0-9_-]){found[1]}(?!\d)")
    return any(isinstance(source.value, str) and alone.search(source.text) for source in evidence)


def unsupported(text: str, evidence: Evidence) -> list[str]:
    distinct = {it.key: it for it in islice(find(text), MAX_IDENTIFIERS)}
    left = [it for it in distinct.values() if not any(it.is_in(source.text) for source in evidence)]
    if not left:
        return []
    amounts = {amount.text for amount in money.stated(text)}
    left = [
        it
        for it in left
        if not any(it.text in amount for amount in amounts)
        and not _follows(_EXAMPLE, text, text.rfind(it.text))
    ]
    left = [it for it in left if not _given_without_prefix(it, evidence)]
    # People and models regroup long numbers: 4155550123, 415-555-0123.
    joined = [_SEPARATORS.sub("", source.text) for source in evidence] if left else []
    return [
        it.text for it in left if not any(map(it._replace(key=_SEPARATORS.sub("", it.key)).is_in, joined))
    ]
