"""What a field's name says about its value."""

import re
from enum import Enum, auto
from functools import lru_cache

_LONGEST_NAME = 80
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


class Holds(Enum):
    SECRET = auto()
    TOKEN = auto()
    """A bare "token": a credential only if the value looks like one."""
    CARD = auto()
    CURSOR = auto()
    IDENTIFIER = auto()
    OTHER = auto()


# Each is matched against the end of a name, so `password_changed_at` and `token_count` hold no secret.
_TOKEN = r"(?:access|refresh|auth|api|\bid|bearer|session|csrf|xsrf|security|secret|private|reset|bot) ?token"
_MEANINGS = [
    (
        Holds.CURSOR,
        r"cursors?$|(?:next|prev|previous|page|paging|pagination|continuation|sync|resume) ?token$",
    ),
    (Holds.OTHER, r"idempotency token$"),
    (
        Holds.SECRET,
        rf"(?:{_TOKEN}|pass ?words?|passwd|pass ?phrase|pass ?code|\bpwd|\b(?:db|user|smtp|admin) pass"
        r"|secrets?|credentials?|\bjwt|\b(?:cvv|cvc|cvn|t?otp)(?: code| number)?"
        r"|(?:api|access|secret|private|signing|encryption|auth|master|client|session|account|subscription)"
        r" ?keys?|^(?:(?:http|proxy|x|headers?) )*authori[sz]ation"
        r"|^(?:(?:set|http|session|auth|request|headers?) ?)*cookies?"
        r"|security ?code|card ?verification (?:code|value))"
        r"(?: (?:value|hash|header|confirm|confirmation|pem|plain|string|base))?$|\bpin$",
    ),
    (Holds.TOKEN, rf"\b(?:token|auth|authori[sz]ation)$|{_TOKEN}s$"),
    (Holds.CARD, r"(?:card|\bcc) ?(?:number|num|no)s?$|\bpan$"),
    (Holds.OTHER, r"^(?:number|num|no)s?$|(?:card|\bcc|account) ?(?:id|ref|reference|number|no)?s?$"),
    (
        Holds.IDENTIFIER,
        r"\b(?:id|uuid|number|num|no|ref|reference|order|tracking|invoice|transaction|ticket|sku|upc|ean|gtin"
        r"|isbn|imei|iban|barcode|serial|code|hash|phone|mobile|tel|timestamp|ts|ms|ns|amount|total|sum"
        r"|orderid)s?$|\w at$",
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
