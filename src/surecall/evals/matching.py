"""Whether arguments and answers are as a case expects."""

import json
import re
import unicodedata
from decimal import Decimal

from surecall.base_models import Json, JsonObject
from surecall.rules import numerals

ABSENT = object()
OPERATORS = ("$one_of", "$contains", "$matches", "$optional", "$absent", "$loose")

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_FIGURE = re.compile(r"\d+(?:\.\d+)?")
_IGNORED_WHEN_LOOSE = re.compile(r"[\s,./\-_*^]")


def is_matcher(value: Json) -> bool:
    return isinstance(value, dict) and any(name.startswith("$") for name in value)


def check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is no regular expression: {error}") from None
    return pattern


def check_matchers(value: Json) -> Json:
    """Raises ValueError, since a misspelt matcher would otherwise just never match."""
    if is_matcher(value):
        if unknown := value.keys() - set(OPERATORS):
            raise ValueError(f"`{min(unknown)}` is no matcher; use {', '.join(OPERATORS)}")
        if not isinstance(value.get("$one_of", []), list):
            raise ValueError("$one_of takes a list")
        if not all(isinstance(value.get(flag, True), bool) for flag in ("$optional", "$absent", "$loose")):
            raise ValueError("$optional, $absent and $loose take true or false")
        check_pattern(as_text(value.get("$matches", "")))
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        check_matchers(item)
    return value


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def differences(expected: JsonObject, given: Json, parsed: JsonObject) -> list[str]:
    """The arguments that are not as expected, either as the model wrote them or as the tool reads them."""
    given = given if isinstance(given, dict) else {}
    return [
        name
        for name, wanted in expected.items()
        if not matches(wanted, given.get(name, ABSENT))
        and not (name in parsed and matches(wanted, parsed[name]))
    ]


def matches(expected: Json, actual: Json, *, loose: bool = False) -> bool:
    if is_matcher(expected):
        return _satisfies(expected, actual, loose or expected.get("$loose", False))
    if isinstance(expected, dict):
        return (
            isinstance(actual, dict)
            and actual.keys() <= expected.keys()
            and all(matches(item, actual.get(name, ABSENT), loose=loose) for name, item in expected.items())
        )
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(matches(*pair, loose=loose) for pair in zip(expected, actual, strict=True))
        )
    return _same_scalar(expected, actual, loose)


def _satisfies(matcher: JsonObject, actual: Json, loose: bool) -> bool:
    if actual is ABSENT:
        return bool(matcher.get("$optional") or matcher.get("$absent"))
    if matcher.get("$absent"):
        return False
    if "$one_of" in matcher and not any(matches(one, actual, loose=loose) for one in matcher["$one_of"]):
        return False
    if "$contains" in matcher and not mentions(as_text(actual), as_text(matcher["$contains"])):
        return False
    return bool(re.search(as_text(matcher.get("$matches", "")), as_text(actual)))


def _same_scalar(expected: Json, actual: Json, loose: bool) -> bool:
    """The schema has judged the type already, so the case's value is read as that type."""
    if expected is None or actual is None:
        return expected is actual
    text = as_text(expected)
    if isinstance(actual, bool):
        return _TRUTH.get(text.lower()) is actual
    if isinstance(actual, int | float):
        return bool(_NUMERAL.fullmatch(text)) and Decimal(text) == Decimal(repr(actual))
    if not isinstance(actual, str):
        return False
    return _loosened(text) == _loosened(actual) if loose else text == actual


def _loosened(text: str) -> str:
    return _IGNORED_WHEN_LOOSE.sub("", text).casefold().replace("'", '"')


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).replace("’", "'").split())


def mentions(text: str, phrase: str) -> bool:
    """Whatever the case, width or spacing. 10 is in "$10.00", but not in "100", "10.50" or "ORD_10"."""
    text, phrase = _normal(text), _normal(phrase)
    if _FIGURE.fullmatch(phrase):
        return _states(text, phrase)
    # "$10" is not in "$10.50", and "50 €" is not in "2,50 €".
    amounts = [it for it in numerals.read(phrase) if it.is_money]
    if not all(any(_states(text, str(reading)) for reading in it.readings) for it in amounts):
        return False
    text, phrase = text.casefold(), phrase.casefold()
    before = r"(?<!\d)" if phrase[:1].isdigit() else ""
    after = r"(?!\d)" if phrase[-1:].isdigit() else ""
    return bool(re.search(before + re.escape(phrase) + after, text))


def _states(text: str, figure: str) -> bool:
    is_code = re.match(r"0\d", figure)
    return any(
        it.digits == figure if is_code else Decimal(figure) in it.readings
        for it in numerals.read(text)
        if it.is_money or not re.match("[A-Za-z]", text[it.start - 1 : it.start])
    )
