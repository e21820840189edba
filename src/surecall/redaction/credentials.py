"""Finding credentials in text, by their form or by the label in front of them.

Each finder yields (start, end, replacement). It runs only on text that holds one of its hints, and every
pattern is bounded or consumes what it scans, so time is linear.
"""

import base64
import re
from collections.abc import Callable, Iterator
from functools import partial

from surecall.redaction.card_numbers import card_numbers, last_four
from surecall.redaction.field_names import Holds, holds, is_everyday, is_postcode, speaks_of_address

REDACTED = "[redacted]"

Spans = Iterator[tuple[int, int, str]]
Finder = Callable[[str], Spans]

_NAME_HINTS = (
    *("pass", "pwd", "secret", "key", "token", "auth", "cookie", "credential", "jwt"),
    *("cv", "otp", "pin", "code", "card", "cc_n"),
)
_NAME = re.compile(r"[A-Za-z0-9_-]*")
_NAME_BACKWARDS = re.compile(r"([A-Za-z0-9_-]*)(?: ([A-Za-z]+))?")
_LONGEST_NAME = 40
_SEPARATOR = re.compile(
    r"""(?:\\{0,7}["']|\*\*|\])?[ \t]{0,8}(?P<sign>=>|:=|=(?!=)|[:：](?!:)|%3[Dd])(?:\*\* )?[ \t]{0,8}"""
    r"|(?: for [\w@.-]{1,40}(?: account)?)?(?P<verb> is| was|'s| to)(?: now| still)?:? {1,4}| ",
    re.IGNORECASE,
)
_VALUE = re.compile(
    r"""(?P<escape>\\{1,7})(?P<mark>["'])(?P<escaped>(?:(?!(?<!\\)(?P=escape)(?P=mark)).)*+)"""
    r"""|b?"(?P<double>(?:[^"\\\n]|\\.)*+)|b?'(?P<single>(?:[^'\\\n]|\\.)*+)|[“‘`](?P<curly>[^”’`\n]*+)"""
    r"""|(?P<list>\[["'][^\]\n]*+\]?)"""
    r"""|(?P<bare>(?:(?![&;,][\w.%\[\]-]{1,40}=)[^\s"'\u3000-\u9fff\uff00-\uffef])++)"""
)
_ELEMENT = re.compile(r">([^<>\n]++)</")
_GLANCE = 256
_REST_OF_HEADER = re.compile(r"[^\r\n]*+")
_END_OF_CLAUSE = re.compile(r"[ \t]{0,8}(?:$|[\r\n\"']|and\b|but\b)")
_PLAIN_WORDS = re.compile(r"[^\W\d_][a-zà-ÿ]*(?:[-/’][a-zà-ÿ]+)*|[A-Z]+")
_DESCRIBES = re.compile(
    r"\w+(?:ed|ing|ble|ly)|\w+-sensitive|(?:in|un)?(?:correct|valid|secure|safe|known|set|active|clear)"
    r"|wrong|right|bad|good|fine|okay|weak|strong|short|long|old|new|empty|blank|lost|gone|stolen|broken|hidden"
    r"|forgotten|reset|sent|same|different|mandatory|optional|necessary|private|secret|temporary|simple|easy"
    r"|hard|here|there|what|that|this|mine|ready|useless|false|true|null|none|work|login|continue|proceed"
    r"|below|above|important|anyone|them|mismatch|case|stuck",
    re.IGNORECASE,
)
_NOTHING = frozenset({"", "null", "none", "nil", "true", "false", "undefined"})
_CARD_VALUE = re.compile(r"\d(?:[ -]?\d){11,18}(?!\d)")
_HEADER = re.compile(r"(?:authori[sz]ation|cookie)$", re.IGNORECASE)
_SCHEME = re.compile(
    r"(?:bearer|basic|token|digest|negotiate|apikey|oauth|aws4\S{0,20}) \S|[^\s=]{1,80}=", re.IGNORECASE
)
_SIX_DIGITS = re.compile(r"""[\\"']{0,8}(\d{3} ?\d{3})(?![\w-])""")
_OF_A_SECRET_PIN = re.compile(
    r"\b(?:my|your|his|her|new|old|current|temporary|enter|use|account|atm|upi|debit|bank(?:ing)?|sim|wallet"
    r"|security|secret|unlock|verification)[ '-]*\Z"
    r"|\b(?:card|cvv|log ?in|user(?:name)?|password)\b(.{0,40})\Z",
    re.IGNORECASE | re.DOTALL,
)
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def looks_like_token(value: str) -> bool:
    return (
        len(value) >= 6
        and " " not in value
        and not value.isdecimal()
        and (len(value) >= 16 or not _PLAIN_WORDS.fullmatch(value))
    )


def _labelled(hint: str, text: str) -> Spans:
    """Values after a name that holds `hint`: `password=...`, `"apiKey": "..."`, "my PIN is ..."."""
    lowered = text.lower()
    if len(lowered) != len(text):
        lowered = text.translate(_ASCII_LOWER)
    position = 0
    while (at := lowered.find(hint, position)) >= 0:
        position = _end_of(_NAME, text, at)
        if hint == "card" and lowered.startswith(" number", position):
            position += len(" number")
        if (element := _ELEMENT.match(text, position)) and holds(
            _name_ending(text, at, position)
        ) is Holds.SECRET:
            yield *element.span(1), REDACTED
        separator = _SEPARATOR.match(text, position)
        if not separator:
            continue
        name = _name_ending(text, at, position)
        meaning = holds(name)
        if meaning is Holds.CARD and separator["sign"]:
            start = separator.end() + text.startswith(('"', "'"), separator.end())
            if number := _CARD_VALUE.match(text, start):
                yield *number.span(), last_four(number[0])
        elif meaning in (Holds.SECRET, Holds.TOKEN) and (span := _secret_after(name, separator)):
            yield *span, REDACTED
            position = span[1]


def _secret_after(name: str, separator: re.Match[str]) -> tuple[int, int] | None:
    text, start = separator.string, separator.end()
    if separator["sign"] == ":" and _HEADER.search(name) and _SCHEME.match(text, start):
        return start, _end_of(_REST_OF_HEADER, text, start)
    if _is_postcode(name, separator):
        return None
    # A value is judged by its start, and read to its end only when all of it will go.
    glance = _VALUE.match(text, start, start + _GLANCE)
    if not glance or not _is_secret(name, separator, glance, text[slice(*_extent(glance))]):
        return None
    return _extent(_VALUE.match(text, start) or glance)


def _is_postcode(name: str, separator: re.Match[str]) -> bool:
    """As an address has it, in "Bengaluru, PIN 560001". "My PIN is 560001" is a secret."""
    text, at = separator.string, separator.start() - len(name)
    digits = _SIX_DIGITS.match(text, separator.end())
    if not digits or not is_postcode(name, digits[1]):
        return False
    before = text[max(0, at - 2 * _LONGEST_NAME) : at]
    if (owner := _OF_A_SECRET_PIN.search(before)) and not speaks_of_address(owner[1] or ""):
        return False
    ends_address = name != "pin" or before.rstrip().endswith(",")
    return (ends_address and separator[0].strip() in ("", ":", "：")) or speaks_of_address(before)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _name_ending(text: str, hint_at: int, end: int) -> str:
    """The name around a hint, with the word before it where that changes its meaning, as in "API key"."""
    before = _NAME_BACKWARDS.match(text[max(0, hint_at - _LONGEST_NAME) : hint_at][::-1])
    assert before
    name = before[1][::-1] + text[hint_at:end]
    if before[2] and holds(name) is not Holds.SECRET:
        longer = f"{before[2][::-1]} {name}"
        if holds(longer) in (Holds.SECRET, Holds.CURSOR):
            return longer
    return name


def _extent(value: re.Match[str]) -> tuple[int, int]:
    start, end = value.span(value.lastgroup or 0)
    if value["bare"] is None:
        return start, end
    return start, start + len(value["bare"].rstrip(".,;:?)}]>"))


def _is_secret(name: str, separator: re.Match[str], match: re.Match[str], value: str) -> bool:
    if value.lower() in _NOTHING or REDACTED.startswith(value[:9]) or value[0] == "{" == match[0][0]:
        return False
    if is_everyday(name, value):
        return False
    if holds(name) is Holds.TOKEN:
        return looks_like_token(value) and bool(separator["sign"] or (separator["verb"] and len(value) >= 16))
    if separator["sign"] and (match["bare"] is None or separator["sign"] not in ":："):
        return True
    # What is left may be prose, such as "Forgot password: click here" or "the password is wrong".
    if _DESCRIBES.fullmatch(value[:40].rstrip("!")) or value.startswith(("http://", "https://")):
        return False
    is_password = "pass" in name.lower()
    if not separator["sign"] and not separator["verb"]:
        if value.isdecimal():
            return len(value) >= 3 and bool(re.search(r"PIN|(?i:cv[vc]|otp|code)", name))
        return is_password and len(value) >= 6 and bool(re.search(r"[A-Za-z]\d|\d[A-Za-z]{3}", value[:80]))
    if match["bare"] is None:
        return True
    if not _PLAIN_WORDS.fullmatch(value):
        return len(value) >= 3 and any(character.isalnum() and character < "\u0250" for character in value)
    if len(value) < 4 or (separator["verb"] or "").lower() == " to":
        return False
    ends_clause = len(match["bare"]) > len(value) or _END_OF_CLAUSE.match(match.string, match.end())
    return bool(ends_clause and (is_password or (separator["sign"] and not _HEADER.search(name))))


_CURSOR_LABEL = re.compile(r"""([\w-]+(?: token)?)(?: is)?[\\"' ]{0,4}[:= ][\\"' ]{0,4}\Z""")


def _by_form(pattern: str, accept: Callable[[str], object] = bool) -> Finder:
    compiled = re.compile(pattern, re.ASCII)

    def find(text: str) -> Spans:
        for match in compiled.finditer(text):
            start, end = match.span("secret")
            if start < end and accept(match["secret"]):
                label = _CURSOR_LABEL.search(text[max(0, start - _LONGEST_NAME) : start])
                if not label or holds(label[1]) is not Holds.CURSOR:
                    yield start, end, REDACTED

    return find


def _is_basic_login(encoded: str) -> bool:
    try:
        login = base64.b64decode(encoded.rstrip("=") + "==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _is_random(key: str) -> bool:
    """Tells a key from a slug such as "sk-hynix-memory-module-upgrade"."""
    return any(len(part) >= 10 for part in re.split("[-_]", key)) or (key != key.lower() and len(key) > 30)


def _prefixed(pattern: str) -> Finder:
    return _by_form(rf"(?<![A-Za-z0-9])(?P<secret>{pattern})", _is_random)


def _cards(text: str) -> Spans:
    for start, end in card_numbers(text):
        yield start, end, last_four(text[start:end])


_SIGNED_URL = _by_form(
    r"(?i)[?&](?:key|sig|signature|x-amz-signature|x-goog-signature|code)=(?P<secret>[\w%+/=.~-]{16,})"
)
_TRACKING_URL = re.compile(r"(?i:track|trace|shipment|parcel)\S*[?&]code=\Z")
_SIGN_IN_URL = re.compile(r"auth|callback|log-?in|sign-?in|verif|reset|invite|magic|state=", re.IGNORECASE)
_TRACKING_CODE = re.compile(r"[A-Z0-9-]{16,35}")
_URL_REACH = 200


def _url_secrets(text: str) -> Spans:
    """A `code` parameter signs someone in, unless both the address and the value are a parcel's."""
    for start, end, replacement in _SIGNED_URL(text):
        if _TRACKING_CODE.fullmatch(text, start, end):
            before = text[max(0, start - _URL_REACH) : start].split()[-1]
            after = text[end : end + _URL_REACH].partition(" ")[0]
            if _TRACKING_URL.search(before) and not _SIGN_IN_URL.search(before + after):
                continue
        yield start, end, replacement


_BY_HINT: dict[str, Finder] = {
    **{hint: partial(_labelled, hint) for hint in _NAME_HINTS},
    "bearer": _by_form(r"(?i)\bbearer(?: {1,4}|%20)(?P<secret>[\w.~+/=-]*[\w=])", looks_like_token),
    "basic ": _by_form(r"(?i)\bbasic (?P<secret>[a-z0-9+/]{4,}={0,2})", _is_basic_login),
    "eyj": _by_form(r"(?<![\w-])(?P<secret>eyJ[\w-]{5,}+\.[\w-]*+\.[\w-]*+(?:\.[\w-]++){0,2})"),
    "-----begin": _by_form(
        r"(?s)(?P<secret>-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?!-----).)*+(?:-----END [A-Z0-9 ]{0,50}-----)?)"
    ),
    "://": _by_form(r"""://(?P<secret>[^\s/:@"'\[]{0,256}:(?!\d+[/?,])[^\s/"']{1,512}|[\w-]{20,256})@"""),
    "=": _url_secrets,
    "k_": _prefixed(r"[sr]k_(?:live|test|prod)_\w{10,}|gsk_[A-Za-z0-9]{40,}"),
    "sk-": _prefixed(r"sk-[\w-]{20,}"),
    "whsec_": _prefixed(r"whsec_[\w+/=]{16,}"),
    "_secret_": _prefixed(r"(?:pi|seti)_[A-Za-z0-9]{8,40}_secret_\w{8,}"),
    "gh": _prefixed(r"gh[pousr]_[A-Za-z0-9]{20,}"),
    "pat": _prefixed(r"github_pat_\w{20,}|glpat-[\w-]{20,}|shpat_[a-f0-9]{32}"),
    "xox": _prefixed(r"xox[abeprs]-[\w-]{10,}"),
    "hooks.slack": _by_form(r"hooks\.slack\.com/services/(?P<secret>[\w/]{20,})"),
    "akia": _prefixed(r"AKIA[A-Z0-9]{16}\b"),
    "asia": _prefixed(r"ASIA[A-Z2-7]{16}\b"),
    "aiza": _prefixed(r"AIza[\w-]{30,}"),
    "aq.": _prefixed(r"AQ\.[\w.-]{29,}[\w-]"),
    "ya29.": _prefixed(r"ya29\.[\w.-]{20,}"),
    "gocspx-": _prefixed(r"GOCSPX-[\w-]{20,}"),
    "sg.": _prefixed(r"SG\.[\w-]{16,40}\.[\w-]{16,}"),
    "npm_": _prefixed(r"npm_[A-Za-z0-9]{36,}"),
    "hf_": _prefixed(r"hf_[A-Za-z0-9]{30,}"),
    "pypi-": _prefixed(r"pypi-AgE[\w-]{40,}"),
    "密码": _by_form(r"密码 ?[是为:：=]{1,2} ?(?P<secret>(?!\[redacted)[!-~]{4,})"),
}
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_SHORTEST_CARD = b"0" * 13


def may_introduce_secret(text: str) -> bool:
    """Whether `text` holds a word after which a value of any form could be a secret."""
    return any(map(text.lower().__contains__, (*_NAME_HINTS, "bearer", "basic ", "密码")))


def finders_for(text: str) -> dict[str, Finder]:
    """The finders that could match in `text`, by their hints."""
    lowered = text.lower()
    finders = {hint: _BY_HINT[hint] for hint in filter(lowered.__contains__, _BY_HINT)}
    if not text.isascii() or _SHORTEST_CARD in text.encode().translate(_DIGITS_AS_ZERO, b" \t.-"):
        finders[""] = _cards
    return finders
