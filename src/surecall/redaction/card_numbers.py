"""Telling card numbers from the other long numbers in a text."""

import re
from collections.abc import Iterator

from stdnum import iban, luhn

from surecall.redaction.field_names import REFERENCE, Holds, holds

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
IBAN_START = r"(?<![A-Za-z0-9])[A-Za-z]{2} ?[0-9]{2}"
_IBAN_LENGTHS = range(15, 35)
_IBAN_LIKE = re.compile(rf"(?=({IBAN_START}(?:{_GAP}?[A-Za-z0-9]){{11,31}}))")
_IBAN_GROUP = re.compile(r"[A-Za-z0-9]+")
_IBAN_REACH = 100


def last_four(number: str) -> str:
    return "****" + "".join(_GROUP.findall(number))[-4:]


def is_card_number(digits: str, *, called_a_card: bool = False) -> bool:
    if not digits.isascii():
        digits = "".join(str(int(digit)) for digit in digits)
    # Visa's 13-digit numbers count only where named, since barcodes and phone numbers look the same.
    if not _ISSUED.fullmatch(digits) and not (called_a_card and 13 <= len(digits) <= 19):
        return False
    return luhn.is_valid(digits)


def card_numbers(text: str) -> Iterator[tuple[int, int]]:
    """Where each card number starts and ends."""
    for candidate in _CANDIDATE.finditer(text):
        groups = list(_GROUP.finditer(text, *candidate.span()))
        if next(_cards_among(groups, called_a_card=True), None) is None:
            continue
        start = candidate.start()
        if end := _end_of_iban(text, start):
            groups = [group for group in groups if group.start() >= end]
            yield from _cards_among(groups, called_a_card=False)
            continue
        before = text[max(0, start - _LOOK_BACK) : start]
        # An escaped line break, as in a repr, is no ID prefix.
        before = before.replace("\\n", "\n").replace("\\t", "\t")
        called_a_card = bool(_CALLED_A_CARD.search(before))
        if called_a_card or not _is_something_else(before, candidate, groups):
            yield from _cards_among(groups, called_a_card=called_a_card)


def _end_of_iban(text: str, inside: int) -> int | None:
    """Where the valid IBAN around a position ends. One in ten has groups that pass for a card number."""
    for found in _IBAN_LIKE.finditer(text, max(0, inside - _IBAN_REACH), inside + _IBAN_REACH):
        if found.start() > inside:
            break
        compact = ""
        for group in _IBAN_GROUP.finditer(text, *found.span(1)):
            compact += group[0]
            fits = group.end() > inside and len(compact) in _IBAN_LENGTHS
            # National checks are left out: they load modules, and would mask more accounts and no more cards.
            if fits and iban.is_valid(compact, check_country=False):
                return group.end()
    return None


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
