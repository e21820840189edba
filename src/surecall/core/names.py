"""What a field's name says about its value."""

import re
from enum import Enum, auto
from functools import lru_cache

_LONGEST_NAME = 80
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


class Holds(Enum):
    SECRET = auto()
    TOKEN = auto()
    """A bare "token" or "pin": a credential only if the value looks like one."""
    CARD = auto()
    CURSOR = auto()
    IDENTIFIER = auto()
    OTHER = auto()


# Each is matched against the end of a name, so `password_changed_at` and `token_count` hold no secret.
_MEANINGS = [
    (
        Holds.CURSOR,
        r"cursor|\b(?:next|prev|previous|page|paging|pagination|continuation|sync|resume) ?(?:page ?)?token$",
    ),
    (Holds.OTHER, r"^(?:has|is|needs|requires?|forgot|use|uses|allow|accepts?)\b"),
    (
        Holds.SECRET,
        r"(?:pass ?words?|passwd|pass ?phrase|pass ?code|\bpwd|\b(?:db|user|smtp|admin) pass|secrets?|credentials?"
        r"|(?:api|access|secret|private|signing|encryption|auth|master|client|session|account|subscription) ?keys?"
        r"|(?:access|refresh|auth|api|id|bearer|session|csrf|xsrf|security|secret|private|reset|bot|github|slack) ?tokens?"
        r"|^(?:(?:http|proxy|x|headers?) )*authori[sz]ation|^(?:(?:set|http|session|auth|request|headers?) ?)*cookies?"
        r"|\bjwt|\bcvv|\bcvc|\bcvn|\bt?otp|security ?code|card ?verification (?:code|value)|\b(?:card|atm) pin)"
        r"(?: (?:value|hash|header|confirm|confirmation|pem|plain|string|base|code))?$",
    ),
    (Holds.TOKEN, r"\b(?:token|pin|auth|authori[sz]ation)$"),
    (Holds.CARD, r"(?:card|\bcc) ?(?:number|num|no)s?$|\bpan$|\bcredit ?card$"),
    (Holds.OTHER, r"(?:card|\bcc|payment|payment method|account) ?(?:id|ref|reference|number|no)?s?$"),
    (
        Holds.IDENTIFIER,
        r"\b(?:id|uuid|number|num|no|ref|reference|order|tracking|invoice|sku|upc|ean|gtin|isbn|imei|iban|barcode"
        r"|serial|code|hash|phone|mobile|tel|timestamp|ts|time|at|ms|ns|amount|total|sum|orderid)s?$",
    ),
]
_PATTERNS = [(holds, re.compile(pattern)) for holds, pattern in _MEANINGS]


def words_of(name: str) -> str:
    """`X-API-Key`, `xApiKey` and `x_api_key2` all give "x api key"."""
    return " ".join(_WORD.findall(name[-_LONGEST_NAME:])).lower()


def holds(name: str) -> Holds:
    return _holds(name[-_LONGEST_NAME:])


@lru_cache(maxsize=4096)
def _holds(name: str) -> Holds:
    # Splitting at capitals would break up a name such as "PassWORD", so it is also read without case.
    for words in (words_of(name), words_of(name.lower())):
        for meaning, pattern in _PATTERNS:
            if pattern.search(words):
                return meaning
    return Holds.OTHER
