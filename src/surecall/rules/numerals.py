"""The one reader of numbers and amounts in prose. The answer check and evals both use it."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from surecall.rules import currencies

_SCALE_WORDS = {
    1: "十 拾 십",
    2: "百 佰 백",
    3: "千 仟 천 k thousand thousands tsd tys mil mille mila тыс ribu rb nghìn",
    4: "万 萬 만",
    5: "l lakh lakhs lac lacs लाख",
    6: "m mm mi mn mln mio million millions millionen millón millones milhão milhões milione milioni miljoen "
    "milyon млн juta jt triệu",
    7: "cr crore crores करोड़",
    8: "亿 億 억",
    9: "b bi bn billion billions mrd mld md milliard milliards milliarde milliarden miliardi miljard млрд "
    "miliar mil_m mil_millones",
    10: "kcr thousand_crore",
    12: "兆 조 t tn trillion lakh_crore",
}
_POWERS = {word.replace("_", " "): power for power, words in _SCALE_WORDS.items() for word in words.split()}
_EASTERN = "".join(word for word in _POWERS if word >= "\u4e00")
_WESTERN = "|".join(sorted((word for word in _POWERS if word not in _EASTERN), key=len, reverse=True))
# Without a currency, these may as well be metres, litres or tonnes.
_ALSO_UNITS = ("k", "m", "mm", "l", "b", "t", "mi", "mil")

_DIGITS = re.compile(
    r"(?:\d(?<![\d_]\d)(?<!\d[.,]\d)"
    # Groups that are set apart by spaces or apostrophes, unless the first is the end of an ID, date or time.
    r"(?:(?<![A-Za-z#]\d)(?<!\w[-/:]\d)\d{0,2}(?:[ '٬]\d{3}){1,6}(?![\d%])|\d{0,39})"
    r"(?:[.,٫]\d{1,20}){0,8}|\.(?<=[$£€]\.)\d\d)(?!\d)"
)
_GROUPED = re.compile(r"\d{1,3}(?:(?:_\d{3})*|(?:_\d\d)*)_\d{3}|\d{1,4}(?:_\d{4}){1,3}|\d*")
_SCALE = re.compile(
    rf" ?(?P<eastern>[{_EASTERN}]{{1,3}})(?![克米瓦卡分])"
    rf"| ?(?P<western>(?i:{_WESTERN}))(?:(?![^\W\u3000-\ud7ff]|-\w)|(?={currencies.CODES}))"
)
_FRACTION = re.compile(
    r"(?:(?<=[元块圆圓塊])(?:(?P<tenths>\d)[角毛]钱?(?:(?P<last>\d)(?!\d)分?)?|零?(?P<fen>\d)分"
    r"|(?P<decimals>\d\d?)(?![\d\u4e00-\u9fff]|[.,]\d))"
    rf"|(?<=\d€)(?P<cents>\d\d)(?![\d.,]?\d)|(?: and)? (?P<named>\d\d?) ?(?:{currencies.HUNDREDTHS}))"
)
_CHARACTER_DIGITS = str.maketrans("一二两三四五六七八九", "1223456789")
# Only with a scale and a currency: these characters are in many ordinary words.
_IN_CHARACTERS = re.compile(
    r"(?<![\d十百千万亿億零几数])(?:十[一二三四五六七八九][万亿億]?|[一二两三四五六七八九][十百千万亿億])"
    r"[一二两三四五六七八九十百千万亿億零]{0,20}(?=[美日欧港]?[元圆円块])"
)
INDIRECT = re.compile(rf"\d(?:(?<![0-9])|(?= ?[^\W\d])(?:{_SCALE.pattern}))|{_IN_CHARACTERS.pattern}")
"""A number that a search for its value's digits would miss: `2.5 lakh`, or one in another script."""
_LONGEST_PREFIX = 10
_MOST_TERMS = 6


class Numeral(NamedTuple):
    readings: tuple[Decimal, ...]
    """What it may mean, without its sign, the likeliest first: `$1.859` is either 1859 or 1.859."""
    start: int
    end: int
    """The span includes the scale and the currency."""
    digits: str
    is_money: bool = False
    rounding: Decimal = Decimal(0)
    """How far the exact figure may be from one such as `$1.2M`."""


def read(text: str) -> Iterator[Numeral]:
    """`text` is in Unicode's form NFKC."""
    at, text = 0, _IN_CHARACTERS.sub(_as_digits, text)
    while found := _DIGITS.search(text, at):
        terms, end = _terms(text, found)
        before = currencies.BEFORE.search(text, max(0, found.start() - _LONGEST_PREFIX), found.start())
        after = currencies.AFTER.match(text, end)
        currency = "".join(it[0] for it in (before, after) if it)
        readings, rounding = _readings(terms, currency)
        if after:
            end = after.end()
            if after["hundredths"]:
                readings = [it / 100 for it in readings]
            elif fraction := _FRACTION.match(text, end):
                readings, end = [it + _fraction(fraction) for it in readings], fraction.end()
        if readings:
            start = before.start() if before else found.start()
            yield Numeral(tuple(readings), start, end, found[0], bool(currency), rounding)
        if not readings or (" " in found[0] and not currency):
            yield from _listed(found)
        at = end


def _as_digits(found: re.Match[str]) -> str:
    """三万五千 as 3万5千, and 十五 as 15. The length stays, so spans still fit the text."""
    return re.sub("^十", "1", found[0]).translate(_CHARACTER_DIGITS)


class _Term(NamedTuple):
    digits: str
    scale: str = ""

    @property
    def powers(self) -> list[int]:
        return [_POWERS[self.scale]] if self.scale in _POWERS else [_POWERS.get(it, 0) for it in self.scale]


def _terms(text: str, found: re.Match[str]) -> tuple[list[_Term], int]:
    """The parts of `3万5000` or `2 lakh 50 thousand`, and where they end."""
    terms: list[_Term] = []
    end, following = found.start(), found
    while len(terms) < _MOST_TERMS:
        scale = _SCALE.match(text, following.end())
        term = _Term(following[0], (scale["eastern"] or scale["western"]).lower() if scale else "")
        if terms and not _continues(terms[-1], term, text[end : following.start()]):
            break
        terms.append(term)
        end = (scale or following).end()
        if not scale or not (it := _DIGITS.match(text, end + (text[end : end + 1] in (" ", "零")))):
            break
        following = it
        if text[end] == "零":
            terms.append(_Term("0", "零"))
            end += 1
    return terms, end


def _continues(last: _Term, term: _Term, gap: str) -> bool:
    if last.scale == "零" or not gap:
        return last.scale == "零" or last.scale[-1] in _EASTERN
    # After a space it may be another number: "$2 million 3 years ago".
    if not term.scale:
        return last.scale[-1] in "천만억조" and 2 < len(term.digits.replace(",", "")) <= sum(last.powers)
    return last.digits.isdecimal() and sum(term.powers) < sum(last.powers) and term.scale not in _ALSO_UNITS


def _readings(terms: list[_Term], currency: str) -> tuple[list[Decimal], Decimal]:
    first, last = terms[0], terms[-1]
    if not first.scale:
        return _values(first.digits, currency), Decimal(0)
    values = [_values(term.digits, currency, is_scaled=True) for term in terms]
    if not all(values):
        return [], Decimal(0)
    parts: list[Decimal] = []
    for term, (value, *_) in zip(terms, values, strict=True):
        for power in term.powers:
            # In 1億2千3百万, the 万 multiplies all that came after the 億.
            while parts and parts[-1] < 10**power:
                value += parts.pop()
            value *= 10**power
        parts.append(value)
    readings = [sum(parts, Decimal(0))]
    if len(terms) == 1:
        readings += [it * 10 ** sum(first.powers) for it in values[0][1:]]
        if first.scale == "mil":  # A thousand in Spanish and Portuguese, and a million in English.
            readings.append(readings[0] * 1000)
        if first.scale in _ALSO_UNITS and not currency:
            readings += values[0]
    elif not last.scale and len(last.digits) == 1 and terms[-2].scale != "零":
        # 3万5 is 35,000 in Chinese, and 30,005 in Japanese.
        readings.insert(0, readings[0] + parts[-1] * (10 ** (terms[-2].powers[-1] - 1) - 1))
    places = -int(values[-1][0].as_tuple().exponent)
    return readings, Decimal(5).scaleb(sum(last.powers) - places - 1) if places and last.scale else Decimal(0)


def _values(digits: str, currency: str, *, is_scaled: bool = False) -> list[Decimal]:
    """Reads 1,234.50 and 1.234,50 alike. Nothing for a date, a version or the like."""
    if digits.isdecimal():
        return [Decimal(digits)]
    at = max(map(digits.rfind, ".,٫"))
    if at < 0:
        return [Decimal(re.sub(r"\D", "", digits))]
    mark, whole, fraction = digits[at], digits[:at], digits[at + 1 :]
    is_group = mark in whole
    grouped = re.sub(r"\D", "_", digits if is_group else whole)
    if not _GROUPED.fullmatch(grouped):
        return []
    if is_group:
        return [Decimal(grouped.replace("_", ""))]
    decimal = Decimal(f"{grouped.replace('_', '')}.{fraction}")
    if len(fraction) != 3 or not whole.isdecimal() or len(whole) > 3 or not int(whole[0]) or mark == "٫":
        return [decimal]
    # One mark and three digits, as in 12.500 or 12,500. The currency may tell which it is.
    thousands = Decimal(whole + fraction)
    if is_scaled or currencies.THOUSANDTHS.search(currency):
        return [decimal] if mark == "." else [thousands, decimal]
    if not currency:
        return [decimal, thousands] if mark == "." else [thousands]
    # A unit price may have a third decimal, but nobody writes that as a zero.
    may_be_decimal = int(fraction[-1]) and (mark == "." or "€" in currency)
    return [thousands, decimal] if may_be_decimal else [thousands]


def _fraction(found: re.Match[str]) -> Decimal:
    """What follows the unit in `12元5角`, `12€50` and `12 dollars and 50 cents`."""
    hundredths = found["fen"] or found["cents"] or found["named"]
    return Decimal("0." + (hundredths.zfill(2) if hundredths else "".join(filter(None, found.groups()))))


def _listed(found: re.Match[str]) -> Iterator[Numeral]:
    """`1,2,3` is three numbers, and `2 100` may be two."""
    for part in re.finditer(r"[^ ]+" if " " in found[0] else r"[^,]+", found[0]):
        if part[0] != found[0] and (values := _values(part[0], "")):
            yield Numeral(tuple(values), found.start() + part.start(), found.start() + part.end(), part[0])
