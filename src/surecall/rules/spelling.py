"""When two spellings are one value, and which values a text names. A part of a word is never one."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cached_property
from itertools import groupby, pairwise

from surecall.rules import numerals

Value = str | int | float

# These scripts have no spaces, so each of their characters is a word.
_UNSPACED = "\u0e00-\u0eff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff"
_OPENING, _CLOSING = "\"'`*([{<¿¡«„“‘#", "\"'`*)]}>.,;:!?»”’…"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_IDLE_SPACE = re.compile(rf" (?:(?<=[{_UNSPACED}] )|(?=[{_UNSPACED}]))")
_NARROW: dict[int, str] = {it + 0xFEE0: chr(it) for it in range(0x21, 0x7F) if not chr(it).isalpha()}
# Lowering would make letters of the kelvin, ohm and angstrom signs, and so pass a look-alike.
_NARROW |= {ord(sign): f"\0{ord(sign)}" for sign in "\u212a\u2126\u212b"}
_PATH = re.compile(r"((?<![:/])/(?!/)\S*)")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,39})(?:\.[0-9]{1,40})?")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{2}0")
_ADDRESS = re.compile(r"[@\\]|/\D|[a-z\d]\.[a-z]{2}")
_FORMATTED = re.compile(r"[^\d-]{0,4}\d[\d.,' ]{0,24}\D{0,4}")
_PHONE = re.compile(r"\+?\(?\d{1,4}\)?(?:[-()]*\d){6,14}")
_GROUP = re.compile(r"\+?[A-Z\d]+|\d[\d-]*\d")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_SEPARATOR = re.compile(r"[,;|\t\n]")
_SHORTEST_CODE, _LONGEST_CODE = 6, 40
_BLOCK = 4


def folded(text: str) -> str:
    """With single spaces and in lower case, but for the path of a URL, where case names another page."""
    text = " ".join((text if text.isascii() else text.translate(_NARROW)).split())
    if "/" in text:
        text = "".join(part if at % 2 else part.lower() for at, part in enumerate(_PATH.split(text)))
    else:
        text = text.lower()
    return text if text.isascii() else _IDLE_SPACE.sub("", text)


def form(value: Value) -> str:
    """Equal for values that differ only in spacing, case and number format."""
    if not isinstance(value, str):
        return _plain(Decimal(str(value)))
    return _form(folded(value))


def _form(text: str) -> str:
    joined = text.replace(" ", "").removeprefix("#")
    if _NUMBER.fullmatch(joined):
        # Whoever gets `50.000` as text may read it as fifty thousand.
        return _plain(Decimal(joined)) if "." in joined and not _MAYBE_THOUSANDS.fullmatch(joined) else joined
    if " " in text and _ADDRESS.search(joined):
        return text.removeprefix("#")  # A space ends an address or a path: `bank.co m` is `bank.co`.
    return re.sub("[-()]", "", joined) if _PHONE.fullmatch(joined) else joined


def _plain(number: Decimal) -> str:
    text = f"{number:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _amounts(found: Iterable[numerals.Numeral]) -> Iterator[str]:
    """Each in its likeliest reading alone. With a leading zero, digits are a code."""
    return (_plain(it.readings[0]) for it in found if not re.match(r"0\d", it.digits))


def forms_of_field(value: Value) -> set[str]:
    """A record's field names one whole value, which may be an amount such as `$1,250.00`."""
    forms = {form(value)}
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        forms.add(_plain(Decimal(value)))
    elif isinstance(value, str) and _FORMATTED.fullmatch(value):
        whole = (it for it in numerals.read(value) if (it.start, it.end) == (0, len(value)))
        forms.update(_amounts(whole))
    return forms


def loosely(spelt: str) -> str:
    """What is left of a form once a system that stores it has tidied its punctuation."""
    return spelt if _NUMBER.fullmatch(spelt) else _NOT_ALPHANUMERIC.sub("", spelt).lower()


def remnants(value: Value) -> set[str]:
    """Loosely, what a system may keep of a value that it tidies, or splits into lines, items or words."""
    text = str(value)
    pieces = {text, *text.splitlines(), *_SEPARATOR.split(text), *text.split()}
    forms = {form(value), *map(form, pieces), *Prose(text).forms}
    return {*map(loosely, forms), *(loosely(_NOT_ALPHANUMERIC.sub("", it)) for it in pieces)}


def occurs(value: Value, text: str) -> bool:
    """A quick look in a long text that has been folded. It may name a source, and never trust one."""
    spelt = form(value)
    if len(spelt) >= _SHORTEST_CODE and spelt in text.replace(" ", "").replace(",", ""):
        return True
    sought, text = (folded(value), text) if isinstance(value, str) else (spelt, text.replace(",", ""))
    return sought in text and re.search(rf"(?<![a-z\d]){re.escape(sought)}(?![a-z\d])", text) is not None


def _core(word: str) -> str:
    return word.lstrip(_OPENING).rstrip(_CLOSING)


class Prose:
    """A text in which any run of whole words is a value."""

    def __init__(self, text: str) -> None:
        self._given = text
        self._text = folded(text)

    @cached_property
    def forms(self) -> set[str]:
        """Of its words, its numbers, and its codes that are written in groups."""
        text = self._given if self._given.isascii() else self._given.translate(_NARROW)
        words = [(it, _core(it[0])) for it in _WORD.finditer(text)]
        forms, in_blocks = set[str](), set[int]()
        for is_code, run in groupby(words, lambda word: bool(_GROUP.fullmatch(word[1]))):
            groups = list(run)
            forms.update(_codes([(it[0], core) for it, core in groups]) if is_code else ())
            # A block of an account number is no amount.
            for is_block, inner in groupby(groups, lambda word: _is_block(word[0][0])):
                if is_code and is_block and len(blocks := list(inner)) > 2:
                    in_blocks.update(it.start() for it, _ in blocks)
        whole = [(it, core) for it, core in words if it.start() not in in_blocks]
        forms.update(form(spelt) for spelt in {spelt for it, core in whole for spelt in (it[0], core)})
        if any(map(str.isnumeric, set(text))):
            starts = {it.end() - len(it[0].lstrip(_OPENING)) for it, _ in whole}
            ends = {it.start() + len(it[0].rstrip(_CLOSING)) for it, _ in whole}
            found = (it for it in numerals.read(text) if it.start in starts and it.end in ends)
            forms.update(_amounts(found))
        return forms - {""}

    @cached_property
    def pairs(self) -> list[str]:
        """Each two neighbouring words. A text that has a phrase has all of the phrase's pairs."""
        cores = filter(None, map(_core, _WORD.findall(self._text)))
        return list(dict.fromkeys(map(" ".join, pairwise(cores))))

    def names(self, value: Value) -> bool:
        """Reading a long text takes milliseconds, so that is left until the value may be in it."""
        spelt = form(value)
        may_be = not any(map(str.isalpha, spelt)) or spelt in self._text.replace(" ", "")
        return (may_be and spelt in self.forms) or self.has_phrase(Prose(str(value)))

    def has_phrase(self, phrase: "Prose") -> bool:
        """Whether it has just these words, and the same punctuation between them."""
        text, sought = self._text, phrase._text
        start = text.find(sought) if phrase.pairs else -1
        while start >= 0:
            if self._is_edge(start, -1, _OPENING) and self._is_edge(start + len(sought), 1, _CLOSING):
                return True
            start = text.find(sought, start + 1)
        return False

    def _is_edge(self, at: int, way: int, marks: str) -> bool:
        text = self._text
        while 0 < at < len(text) and len(_WORD.findall(text, at - 1, at + 1)) == 1:
            if (beside := text[at - (way < 0)]) not in marks:
                return beside == " "
            at += way
        return True


def _is_block(word: str) -> bool:
    return len(word := word.rstrip(_CLOSING)) == _BLOCK and not word.isalpha()


def _codes(groups: list[tuple[str, str]]) -> Iterator[str]:
    """`DE89 3704 0044` or `(555) 123-4567` as one value. A comma or a full stop ends it."""
    for first in range(len(groups)):
        code = ""
        for word, core in groups[first : first + _LONGEST_CODE]:
            if len(code := code + core) > _LONGEST_CODE:
                break
            if len(code) >= _SHORTEST_CODE and not code.isalpha():
                yield form(code)
            if not word.endswith((core, ")")):
                break
