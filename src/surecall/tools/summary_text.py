"""Setting values into a card's sentence, so that none can hide, imitate or push away the rest.

The application's own words are trusted. Values come from the model, and so from anybody whose text it read.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

from surecall.base_models import Json
from surecall.redaction.scrub import REDACTED
from surecall.tools.canonical_json import as_text, dumps

LONGEST_IN_PLACE = 120
_PREVIEW = 40
_WORDS_IN_A_NAME = 4
_MARKS_ON_A_LETTER = 4
_RECOGNISABLE_START = 12

_JOINERS = "\u200c\u200d"  # Persian and emoji need them, and they reorder nothing.
_BLANKS = re.compile(r"[\s\u115f\u1160\u2800\u3164\uffa0\U0001d159]+")
_ENDS_A_QUOTE = re.compile(
    r"[\\\"“”„‟″‶‴‷ʺ˝ˮ˶〃״＂〝〞〟❝❞❠⹂\U0001f676-\U0001f678]|['‘’‚‛′‵`´ʹʻʼʽˈ׳＇](?=\W?['‘’‚‛′‵`´ʹʻʼʽˈ׳＇])"
)
_BLOT = "\ua000"  # A rare letter that has no case.
_BLOTS = re.compile(f"({_BLOT}(?: *{_BLOT})*)")
_MAY_BE_AN_ID = re.compile(r"[#+]?\w(?:[\w@.:/+-]*\w)?", re.ASCII)
_SPLIT_NUMBER = re.compile(r"(?<![^ ])[\d.,]*\d \d[\d.,]*(?![^ ])")
_IN_A_NAME = " -_.,/@#&+*%'’:，、"
# In a script without spaces, each character counts as a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_SEVERAL_WORDS = re.compile(f"[ {_UNSPACED}]")
# Unassigned characters have no direction here, and may be right-to-left in a newer Unicode.
_RIGHT_TO_LEFT = ("R", "AL", "AN", "")


class Value(NamedTuple):
    shown: Json
    as_json: bool = False


Piece = str | Value


def sentence(pieces: Sequence[Piece]) -> str:
    """One line. A value that could pass for more than itself is quoted, and a long one moves to the end."""
    parts = [piece for piece in pieces if piece != ""]
    own = _inert(" ".join(part for part in parts if isinstance(part, str)))
    is_alone = sum(isinstance(part, Value) for part in parts) == 1
    last = max((at for at, part in enumerate(parts) if not isinstance(part, str) or _words(part)), default=0)
    line: list[str] = []
    moved: list[str] = []
    for at, part in enumerate(parts):
        if isinstance(part, str):
            line.append(_inert(part))
            continue
        after = parts[at + 1] if at + 1 < len(parts) else ""
        around = "".join(line[-1:])[-1:] + (after[0] if isinstance(after, str) and after else "")
        place = _Place(own, around, is_followed=at < last, is_alone=is_alone)
        text = place.json(part.shown) if part.as_json else place.readable(part.shown)
        if isinstance(part.shown, str) and text == part.shown and _continues_a_number(parts, at):
            text = place.quoted(text)
        if place.is_followed and len(text) > LONGEST_IN_PLACE:
            mark = f"[{len(moved) + 1}]"
            moved.append(f" {mark} {place._replace(around='').json(part.shown)}")
            text = place.quoted(_tidy(as_text(part.shown))[:_PREVIEW] + "…") + mark
        line.append(text)
    return "".join(line + moved)


def _continues_a_number(parts: Sequence[Piece], at: int) -> bool:
    """Whether this value and its neighbour, such as 1 and 500, would read as one amount."""
    for start in (at - 2, at):
        match parts[max(start, 0) : start + 3]:
            case [Value(left), " ", Value(right)]:
                if _SPLIT_NUMBER.search(f"{as_text(left).split(' ')[-1]} {as_text(right).split(' ')[0]}"):
                    return True
    return False


class _Place(NamedTuple):
    """Where a value stands in its sentence."""

    own: str
    """The application's words."""
    around: str
    """The character on each side."""
    is_followed: bool
    is_alone: bool

    def json(self, value: Json) -> str:
        if isinstance(value, dict):
            return "{" + ",".join(f"{self.json(key)}:{self.json(value[key])}" for key in sorted(value)) + "}"
        if isinstance(value, list):
            return f"[{','.join(map(self.json, value))}]"
        return self._replace(around="").quoted(_tidy(value)) if isinstance(value, str) else dumps(value)

    def readable(self, value: Json) -> str:
        if value is None or value == []:
            return "none"
        if isinstance(value, list):
            within = self._replace(own=f"{self.own},", around="", is_alone=False)
            return ", ".join(within.readable(it) if isinstance(it, str) else self.json(it) for it in value)
        if not isinstance(value, str):
            return self.json(value)
        text = _tidy(value)
        return self._isolated(text) if text == REDACTED or self._is_plain(text) else self.quoted(text)

    def quoted(self, text: str) -> str:
        escaped = self._isolated(_ENDS_A_QUOTE.sub(r"\\\g<0>", text))
        return escaped if self.around in ('""', "“”") else f'"{escaped}"'

    def _isolated(self, text: str) -> str:
        """Otherwise a right-to-left name changes places with the amount beside it."""
        has_letters = any(map(str.isalpha, text))
        return f"\u2068{text}\u2069" if _has_rtl(text) or (has_letters and _has_rtl(self.own)) else text

    def _is_plain(self, text: str) -> bool:
        """Whether a reader sees where `text` ends. In doubt it is quoted, which costs nothing."""
        words = _words(text)
        echoes = not _words(self.own).isdisjoint(words)
        if self.is_alone and not self.is_followed and self.around not in ('""', "“”"):
            return not (echoes and _SEVERAL_WORDS.search(text)) and not _mixes_alphabets(text)
        if not all(map(_is_in_names, text)) or _ENDS_A_QUOTE.search(text) or re.search("[.:] ", text):
            return False
        if not _SEVERAL_WORDS.search(text) or self.around in ("()", "（）"):
            return True
        if echoes or _mixes_alphabets(text) or set(text) & set(self.own) & set(",，、/:"):
            return False
        is_name = len(_WORD.findall(text)) <= _WORDS_IN_A_NAME and not any(map(str.isnumeric, text))
        return is_name or not self.is_followed


def blotted(value: str) -> str:
    """Free text with each character inked out. Given that, a summary function shows its own words."""
    if _MAY_BE_AN_ID.fullmatch(value):
        return value  # The function may look it up.
    return re.sub("[^ ]", _BLOT, value)


def aligned(text: str, outline: str) -> list[Piece] | None:
    """`text`, with a value wherever `outline` has blots. None where the two differ in anything else."""
    first, *rest = _BLOTS.split(outline)
    if not text.startswith(first):
        return None
    pieces: list[Piece] = [first]
    at = len(first)
    for number, (blots, own) in enumerate(zip(rest[::2], rest[1::2], strict=True), 1):
        if number == len(rest) // 2:
            end = len(text) - len(own) if text.endswith(own) else -1
        else:  # A value is as long as its blots, unless the function has cut it by its content.
            end = at + len(blots) if text.startswith(own, at + len(blots)) else text.find(own, at)
        if end < at:
            return None
        pieces += [Value(text[at:end]) if end > at else "", own]
        at = end + len(own)
    return pieces if at == len(text) else None


def pieces_of(text: str, values: Iterable[str]) -> list[Piece]:
    """`text`, which a function wrote, split where it repeats one of `values` or the start of one."""
    text = _BLANKS.sub(" ", text)
    folded = _folded(text)
    is_value = [False] * len(text)
    for value in {_folded(_BLANKS.sub(" ", value).strip()) for value in values} - {""}:
        at = -1
        while (at := folded.find(value[:_RECOGNISABLE_START], at + 1)) >= 0:
            pairs = zip(value, folded[at:], strict=False)
            end = at + sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            if len(value) >= _RECOGNISABLE_START or not (_splits_word(text, at) or _splits_word(text, end)):
                is_value[at:end] = [True] * (end - at)
    runs = groupby(zip(is_value, text, strict=True), key=lambda pair: pair[0])
    return [(Value if found else str)("".join(pair[1] for pair in run)) for found, run in runs]


def _folded(text: str) -> str:
    """Without case and underscores, and of the same length."""
    return "".join(character.upper()[0].lower()[0] for character in text.replace("_", " "))


def _splits_word(text: str, at: int) -> bool:
    return at > 0 and len(pair := text[at - 1 : at + 1]) == 2 and _WORD.fullmatch(pair) is not None


def _words(text: str) -> set[str]:
    """As a reader takes them: without case, accents or stylised letters."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    return set(_WORD.findall("".join(it for it in letters if unicodedata.category(it) not in ("Mn", "Cf"))))


def _is_in_names(character: str) -> bool:
    category = unicodedata.category(character)
    return category[0] in "LMN" or category == "Sc" or character in _IN_A_NAME + _JOINERS


def _mixes_alphabets(text: str) -> bool:
    """Cyrillic and Greek have letters that look like Latin ones."""
    cased = (it for it in unicodedata.normalize("NFKD", text) if it.lower() != it.upper())
    return len({unicodedata.name(letter, "").partition(" ")[0] for letter in cased}) > 1


def _has_rtl(text: str) -> bool:
    return not text.isascii() and any(unicodedata.bidirectional(it) in _RIGHT_TO_LEFT for it in text)


def _tidy(value: str) -> str:
    """Without padding, and without accents that would pile up over the line above or the word before."""
    tidied, marks = [], _MARKS_ON_A_LETTER
    for character in _inert(_BLANKS.sub(" ", value)):
        marks = marks + 1 if unicodedata.category(character) in ("Mn", "Me", "Cf") else 0
        tidied.append("\ufffd" if marks > _MARKS_ON_A_LETTER else character)
    return "".join(tidied)


def _inert(text: str) -> str:
    """One line in which nothing moves the cursor, reorders text or hides."""
    if text.isprintable():
        return text

    def show(character: str) -> str:
        if character.isspace():
            return " "
        unseen = unicodedata.category(character) in ("Cc", "Cf", "Cs") and character not in _JOINERS
        return "\ufffd" if unseen else character

    return "".join(map(show, text))
