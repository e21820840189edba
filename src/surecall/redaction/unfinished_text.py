"""How much of a text that is still being written can be shown without showing part of a credential."""

import re

from surecall.redaction.card_numbers import IBAN_START
from surecall.redaction.credentials import may_introduce_secret
from surecall.redaction.scrub import scrub_text

_LABEL_REACH = 120
# A JSON document is scrubbed by its keys, which takes the whole of it.
_DOCUMENT = re.compile(r"""\{|\[\s*(?:[\[{"\d-]|null|true|false|\Z)""")
_PLAIN_WORD = re.compile(r"""[("*]{0,2}[A-Z]?[a-z]{0,15}(?:'[a-z]{1,2})?[.,!?]?""")
# These read the text backwards, from its end. Scripts that are written without spaces end a word too.
_WORD = r"[^\s\u0e00-\u0e7f\u3001-\u9fff\uff01-\uff0f\uff1a-\uffef]*+"
_LAST_WORD = re.compile(_WORD)
_LAST_VALUE = re.compile(rf"<?[^<>\n]*+>|{_WORD}\s*+{_WORD}")
_NUMBER = re.compile(r"(?:[\s.\u2010-\u2015-]{0,3}\d)*+")
# Part of an IBAN can pass for a card number until its last group arrives.
_MASKED_IBAN = re.compile(rf"{IBAN_START}[\w .-]{{0,24}}\*{{4}}[\w .-]{{0,26}}\Z")


def showable(unfinished: str) -> str:
    """The start of the scrubbed text, up to where later words could still reveal a secret."""
    unfinished = unfinished.lstrip()  # A finished answer is stripped, and only then scrubbed.
    if _DOCUMENT.match(unfinished):
        return ""
    text = scrub_text(unfinished)
    backwards = text[::-1]
    held = _end_of(_LAST_WORD, backwards, 0)
    value = max(held, _end_of(_LAST_VALUE, backwards, 0))
    if may_introduce_secret(text[-_LABEL_REACH - value :]):
        held = value
    elif _PLAIN_WORD.fullmatch(text, len(text) - held):
        held = 0
    # A card number is known only by its last digit, and is written in groups.
    held = _end_of(_NUMBER, backwards, held)
    if _MASKED_IBAN.search(text, max(0, len(text) - _LABEL_REACH)):
        held = max(held, len(text) - text.rindex("****"))
        held = max(held, _end_of(_NUMBER, backwards, held))
    shown = text[: len(text) - held]
    # Answers often end with a line break, and showing it would mean withdrawing all of the text.
    return shown.rstrip() if "\n" in shown[len(shown.rstrip()) :] else shown


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
