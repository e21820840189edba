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
    ADDRESS = auto()
    OTHER = auto()


# Each is matched against the end of a name, so `password_changed_at` and `token_count` hold no secret.
_TOKEN = r"(?:access|refresh|auth|api|\bid|bearer|session|csrf|xsrf|security|secret|private|reset|bot) ?token"
REFERENCE = re.compile(r"^(?:booking|reservation|confirmation|shipment|parcel|receipt|claim|policy|rma)s?$")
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
    (Holds.IDENTIFIER, REFERENCE.pattern),
    (Holds.ADDRESS, r"\baddress(?:es)?$"),
]
_PATTERNS = [(holds, re.compile(pattern)) for holds, pattern in _MEANINGS]

# Some names of credentials are everyday words too. Only a value that is plainly the everyday thing is kept.
_EVERYDAY_NAME = re.compile(r"(?:^|.* (?=authori))(authori(?=[sz]ation$)|(?:cookie|credential|pin)(?=s?$))")
_STATUS = (
    r"(?i:(?:not[ _]|pre-?|un)?(?:approved|authori[sz]ed|declined|denied|rejected|granted|pending|required"
    r"|requested|expired|revoked|reversed|captured|voided|cancell?ed|failed|succeeded|verified|valid|invalid))"
)
_DEGREE = r"(?:(?:Ph|Psy|Pharm|Ed)\.?D\.?|[BM]\.?(?:Sc|Ed|Eng)\.?|(?:[A-Z]\.?){2,4}(?:-[A-Z]{1,2})?)"
_EVERYDAY_VALUES = {
    "authori": re.compile(rf"{_STATUS}|[A-Z]{{2,4}}-\d{{3,10}}"),
    "cookie": re.compile(r"[A-Za-z][a-z]{1,11}(?:,? (?:&|[A-Za-z][a-z]{1,11})){1,5}|\d{1,3}"),
    "credential": re.compile(rf"{_STATUS}|{_DEGREE}(?:, ?{_DEGREE}){{0,9}}"),
    "pin": re.compile(rf"{_STATUS}|-?\d{{1,3}}\.\d{{2,20}}(?:, ?-?\d{{1,3}}\.\d{{2,20}})?"),
}
_EVERYDAY_PART = re.compile(
    r"lat|latitude|lng|lon|longitude|status|amount|currency|(?:created|updated|expires) at"
)
# India calls a postcode a PIN. No postal zone starts with the pairs left out, and nobody lives at 123456.
_POSTCODE = re.compile(r"(?!10|29|35|54|55|65|66|8[6-9]|123456|(\d)\1{5})[1-9]\d\d ?\d{3}", re.ASCII)
_POSTAL = re.compile(
    r"\b(?:(?<!mail )(?<!ip )address(?:es)?|street|road|nagar|city|town|district|locality|postal|india"
    r"|shipping|delivery)\b"
)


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


@lru_cache(maxsize=4096)
def _everyday_values(name: str) -> re.Pattern[str] | None:
    found = _EVERYDAY_NAME.match(words_of(name))
    return _EVERYDAY_VALUES[found[1]] if found else None


def is_ambiguous(name: str) -> bool:
    """Whether a credential's name is also an everyday word, as "cookie" and "pin" are."""
    return _everyday_values(name[-_LONGEST_NAME:]) is not None


def is_everyday(name: str, value: str) -> bool:
    """Whether the value settles an ambiguous name, as in `authorization: approved`."""
    values = _everyday_values(name[-_LONGEST_NAME:])
    return bool(values and values.fullmatch(value))


def is_postcode(name: str, value: str) -> bool:
    """Whether a PIN could be an Indian postcode. What stands around it says whether it is one."""
    return name.lower() == "pin" and _POSTCODE.fullmatch(value) is not None


def speaks_of_address(text: str) -> bool:
    return _POSTAL.search(words_of(text)) is not None


def is_everyday_part(key: str) -> bool:
    """Whether a key inside an ambiguous name holds no secret, as a pin's latitude does not."""
    return bool(_EVERYDAY_PART.fullmatch(words_of(key)))
