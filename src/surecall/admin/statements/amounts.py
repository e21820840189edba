"""Amounts as banks and spreadsheets write them. One that could mean two numbers is refused."""

import re
import unicodedata
from decimal import Decimal

ROUNDED = re.compile(r"-?\d([.,]\d+)?E\+\d+", re.IGNORECASE)
"""How a spreadsheet saves a long number, without its last digits."""
_PLAIN = re.compile(r"-?[0-9]{1,18}(\.[0-9]{2})?")
# A code such as EUR, or a symbol with its country, as in HK$ or French $US. Every symbol is $ by then.
_CURRENCY = re.compile(r"[A-Z]{3}|\$(?:US|GB|CA|AU)|[A-Z]{0,2}\$|[元円]")
_SIGNED = re.compile(r"\((?P<a>.+)\)|-(?P<b>.+)|(?P<c>.+)-|\+?(?P<positive>.+)")
_MARKS = str.maketrans("−–’", "--'")
# Groups of three digits, or India's of two before the last three.
_WHOLE = (
    r"[0-9]{{0,18}}|[1-9][0-9]{{0,2}}(?P<x>[{} '])"
    r"(?:(?:[0-9]{{3}}(?P=x)){{0,4}}|(?:[0-9]{{2}}(?P=x)){{1,6}})[0-9]{{3}}"
)
_NUMBERS = {
    mark: re.compile(rf"(?P<whole>{_WHOLE.format(grouping)})(?:[{mark}](?P<fraction>[0-9]{{1,18}}))?")
    for mark, grouping in (".,", ",.")
}


def amount_of(text: str, decimal: str | None) -> Decimal:
    """Raises ValueError with what to do, to follow the quoted amount."""
    if decimal != "," and _PLAIN.fullmatch(text):
        return Decimal(text)
    if ROUNDED.fullmatch(text):
        raise ValueError("may have been rounded by a spreadsheet. Use the file as the provider sent it.")
    plain = unicodedata.normalize("NFKC", text[:100]).translate(_MARKS)
    plain = "".join("$" if unicodedata.category(it) == "Sc" else it for it in plain)
    readings: set[Decimal] = set()
    if (signed := _SIGNED.fullmatch(_without_currency(plain))) and signed.lastgroup:
        digits, sign = signed[signed.lastgroup].strip(), "" if signed["positive"] else "-"
        for mark in decimal or _NUMBERS:
            if digits and (number := _NUMBERS[mark].fullmatch(digits)):
                whole, fraction = re.sub(r"\D", "", number["whole"]), number["fraction"] or ""
                readings.add(Decimal(f"{sign}{whole}.{fraction}"))
    if len(readings) > 1:
        raise ValueError(
            "could have a decimal mark or a thousands separator. Give --decimal . or --decimal ,"
        )
    if not readings:
        how = (
            f"with the decimal mark {decimal!r}. Check --decimal and" if decimal else "in plain digits. Check"
        )
        raise ValueError(f"is not a number {how} --amount-column, or leave out totals with --footer-rows.")
    return readings.pop()


def _without_currency(text: str) -> str:
    """It may stand on either side of a sign, but never among the digits."""
    found = _CURRENCY.search(text)
    if found is None:
        return text.strip()
    before, after = text[: found.start()], text[found.end() :]
    is_inside = all(any(map(str.isdigit, it)) for it in (before, after))
    return text if is_inside else (before + after).strip()
