"""Telling card numbers from the other long numbers in a text."""

import re
from collections.abc import Iterator

from surecall.core.names import REFERENCE, Holds, holds

_ISSUED = re.compile(
    r"4\d{15}(?:\d{3})?"  # Visa
    r"|(?:5[0-8]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard, Maestro
    r"|3[47]\d{13}"  # American Express
    r"|(?:30[0-5]|3[689]\d)\d{11}(?:\d\d)?"  # Diners Club
    r"|(?:35(?:2[89]|[3-8]\d)|220[0-4]|6\d{3})\d{12,15}"  # JCB, Mir, Discover, UnionPay, RuPay
)
_GAP = r"(?:[ \t\u00a0\u2009\u202f\u3000]{1,2}| ?[-\u2010-\u2015] ?|\.)"
_CANDIDATE = re.compile(
    rf"\d(?<!\d\d)\d{{3}}(?:\d{{9,15}}|{_GAP}\d{{6}}{_GAP}\d{{4,5}}|{_GAP}\d{{4}}{_GAP}\d{{8}}|\d{{4}}{_GAP}\d{{8}}"
    rf"|(?:{_GAP}\d{{4}}(?!\d)){{2,}}+(?:{_GAP}\d{{1,3}}(?!\d))?)(?!\d)"
)
_GROUP = re.compile(r"\d+")
_LOOK_BACK = 48
_CALLED_A_CARD = re.compile(
    r"(?:(?<![a-z])(?:(?:credit|debit)?card|cc|pan|visa|mastercard|amex)(?:[\W_]{0,3}(?:number|num|no|is))*|卡号?[是为]?)"
    r"[\W_]{0,6}$",
    re.IGNORECASE,
)
_PART_OF_SOMETHING_ELSE = re.compile(
    r"(?:[A-Za-z0-9][-_]?|\d\.|[+$€£¥]|# ?|(?:单号|订单|编号)[是为:： ]{0,3})\Z"
)
_CONTINUES = re.compile(r"(?!exp|cv[vc])[a-z]|[-_][a-z0-9]|\.\d", re.IGNORECASE)
_LABEL = re.compile(
    r"(?<![a-z])(?!(?:my|the|this|new|your|our) )([a-z][\w-]*(?: (?:number|no|id)\b)?)"
    r"(?:(?<=no)\.| is| was)?[ \t\"'\\:=\[(/*>]{1,8}\Z",
    re.IGNORECASE,
)
_SPEAKS_OF_PAYING = re.compile(r"card|visa|amex|\b(?:cc|pay|paid|charg|bill|use)", re.IGNORECASE)
_DOUBLED = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)


def last_four(number: str) -> str:
    return "****" + "".join(_GROUP.findall(number))[-4:]


def is_card_number(digits: str, *, called_a_card: bool = False) -> bool:
    if not digits.isascii():
        digits = "".join(str(int(digit)) for digit in digits)
    # Visa's 13-digit numbers count only where named, since barcodes and phone numbers look the same.
    if not _ISSUED.fullmatch(digits) and not (called_a_card and 13 <= len(digits) <= 19):
        return False
    luhn = sum(map(int, digits[::-2])) + sum(_DOUBLED[int(digit)] for digit in digits[-2::-2])
    return luhn % 10 == 0


def card_numbers(text: str) -> Iterator[tuple[int, int]]:
    """Where each card number starts and ends."""
    for candidate in _CANDIDATE.finditer(text):
        groups = list(_GROUP.finditer(text, *candidate.span()))
        if next(_cards_among(groups, called_a_card=True), None) is None:
            continue
        before = text[max(0, candidate.start() - _LOOK_BACK) : candidate.start()]
        # An escaped line break, as in a repr, is no ID prefix.
        before = before.replace("\\n", "\n").replace("\\t", "\t")
        called_a_card = bool(_CALLED_A_CARD.search(before))
        if called_a_card or not _is_something_else(before, candidate, groups):
            yield from _cards_among(groups, called_a_card=called_a_card)


def _is_something_else(before: str, candidate: re.Match[str], groups: list[re.Match[str]]) -> bool:
    if _PART_OF_SOMETHING_ELSE.search(before[-8:]) or _CONTINUES.match(candidate.string, candidate.end()):
        return True
    # Postal tracking numbers come in five or more groups of four, and start with a 9.
    if len(groups) > 4 and candidate[0].startswith("9"):
        return True
    label = _LABEL.search(before)
    # "The card for my booking is ..." gives a card, not a booking.
    if label and REFERENCE.match(label[1].lower()) and _SPEAKS_OF_PAYING.search(before):
        return False
    return label is not None and holds(label[1]) in (Holds.IDENTIFIER, Holds.CURSOR)


def _cards_among(groups: list[re.Match[str]], *, called_a_card: bool) -> Iterator[tuple[int, int]]:
    """A card's groups may run on into an expiry date, a security code or another card."""
    first = 0
    while first < len(groups):
        for count in (4, 5):
            run = groups[first : first + count]
            if is_card_number("".join(group[0] for group in run), called_a_card=called_a_card):
                yield run[0].start(), run[-1].end()
                first += count - 1
                break
        first += 1
