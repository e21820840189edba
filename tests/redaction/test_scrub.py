import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surecall.redaction.scrub import REDACTED, scrub, scrub_text

# Assembled here, so that secret scanners find nothing in the repository.
RANDOM = "aB3dE5fG7h" * 4
JWT = "ey" + "JhbGciOiJIUzI1NiJ9." + "ey" + "JzdWIiOiJ1MSJ9." + RANDOM
WORD = "hunter" + "2"
CARD = "4111" + "1111" * 3
GROUPED = "4111" + " 1111" * 3
PEM = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{RANDOM}\n-----END RSA " + "PRIVATE KEY-----"
KEYS = [
    prefix + RANDOM
    for prefix in ("sk_" + "live_", "sk" + "-proj-", "gh" + "p_", "AI" + "za", "xo" + "xb-", "wh" + "sec_")
]

SECRETS = [
    *[("use {} now", key) for key in [*KEYS, JWT, PEM, "AK" + "IA" + "ABCD2345" * 2]],
    ("sent Bearer {}.", RANDOM),
    ("sent Basic {} twice", base64.b64encode(b"u1:" + WORD.encode()).decode()),
    ("Authorization: {}\nAccept: text/html", "Token " + WORD),
    ("Cookie: {}\nHost: shop", "a=1; sid=" + WORD),
    ("postgresql://{}@db:5432/shop", "u1:p@" + WORD),
    ("https://shop.test/a?page=2&api_key={}&sort=asc", WORD),
    ("https://shop.test/a?key={}&page=2", RANDOM),
    ("https://shop.test/a?token={}", RANDOM),
    ("DB_PASSWORD={} DEBUG=1", "swordfish"),
    ("Login(user='u1', password='{}')", "two words"),
    ('failed: {{"clientSecret": "{}", "id": 1}}', 'a\\"b c'),
    ('body=\'{{\\"password\\": \\"{}\\"}}\'', WORD),
    ("My password is {}, please help", WORD),
    ("my password is {}", "swordfish"),
    ("change my password to {} please", WORD),
    ("Password: {}", "swordfish"),
    ("İ API key: {}", WORD),
    ("my PIN is {}.", "4821"),
    ("<ns:Password>{}</ns:Password>", WORD),
    ("exp 12/29 cvv {}", "123"),
    ("the security code is {}", "123"),
    ("我的密码是{}谢谢", WORD),
]


@pytest.mark.parametrize(("template", "secret"), SECRETS, ids=[template for template, _ in SECRETS])
def test_only_the_secret_is_removed_from_text(template, secret):
    assert scrub_text(template.format(secret)) == template.format(REDACTED)
    assert scrub({"notes": [template.format(secret)]}) == {"notes": [template.format(REDACTED)]}


@pytest.mark.parametrize(
    "number",
    [
        CARD,
        GROUPED,
        GROUPED.replace(" ", "-"),
        GROUPED.replace(" ", "\u00a0"),
        "3782 822463 " + "10005",
        "5555" * 3 + "4444",
    ],
)
@pytest.mark.parametrize(
    "template",
    [
        "{}",
        "pay with {}.",
        "我的卡号是{}谢谢",
        "用{}付款",
        "card #{}",
        "{} 12/29",
        "{} 123",
        "order 7, use {}",
        "Cancel my order. {} is what I paid with",
        "my number is {}",
        "12/2029 {}",
        "refund it at {}",
    ],
)
def test_card_numbers_keep_their_last_four(number, template):
    assert scrub_text(template.format(number)) == template.format("****" + number[-4:])


@pytest.mark.parametrize(
    "text",
    [
        "I forgot my password",
        "the password is wrong",
        "the password is wrong!",
        "Reset your password: https://shop.test/reset",
        "rolling pin 1200",
        "My password is not working, and the password was changed.",
        "The password is case-sensitive. Your password is 8 characters long.",
        "Forgot password: click the link",
        "I need my password to log in",
        "the secret is patience",
        "Basic information for the bearer of this letter",
        "max_tokens=4096 token_count: 1234567 token: USDC",
        "shipping: express, zip code: 19122, promo code is SAVE20",
        "sk-hynix-memory-module-kit",
        *[
            f"{label}{CARD}"
            for label in (
                "order ",
                "Order number is ",
                "order no. ",
                "#",
                "ORD-",
                "ORD_",
                "tracking: ",
                "order_id=",
                "订单号：",
                "0.",
                "+",
            )
        ],
        CARD[:-1] + "2",
        f"{CARD}abcdef",
        f"{CARD}.50",
        "9400 " + GROUPED + " 12",
        "12345678-4111-1111-1111-111111111111",
        "1798877060000 2027-01-02T08:04:20Z +49 151 1234 5678 4006381333931",
        f"https://shop.test/orders?page_token={JWT}&cursor={JWT}",
        "https://shop.test:8443/users/u1@shop.test",
    ],
)
def test_ordinary_text_is_kept(text):
    assert scrub_text(text) == text


@pytest.mark.parametrize(
    "key",
    [
        "password",
        "PassWORD",
        "db_passwd",
        "X-API-Key",
        "apikey",
        "accessToken",
        "REFRESH_TOKEN",
        "Authorization",
        "Set-Cookie",
        "private_key",
        "client_secret",
        "cvv2",
        "pin",
        "password_hash",
    ],
)
def test_secret_keys_lose_their_values_and_keep_their_structure(key):
    value = {"user": {key: "x", "list": [{key: {"a": [1, None, True]}}]}}
    assert scrub(value) == {"user": {key: REDACTED, "list": [{key: {"a": [REDACTED, None, True]}}]}}
    assert value["user"][key] == "x"


def test_cards_in_json():
    value = {
        "card": {"number": CARD},
        "note": int(CARD),
        "cardNumber": "1234" * 4,
        CARD: 1,
        "order": f"pay {CARD}",
    }
    assert scrub(value) == {
        "card": {"number": "****1111"},
        "note": "****1111",
        "cardNumber": "****1234",
        "****1111": 1,
        "order": "pay ****1111",
    }


def test_named_values_and_embedded_json():
    header = {"name": "Authorization", "value": "x"}
    assert scrub(header) == header | {"value": REDACTED}
    text = json.dumps({"body": json.dumps({"cvv": 123, "pan": int(CARD)})})
    assert json.loads(json.loads(scrub_text(text))["body"]) == {"cvv": REDACTED, "pan": "****1111"}


def test_identifiers_counts_and_cursors_are_kept():
    value = {
        "order_id": CARD,
        "trackingNumbers": [int(CARD)],
        "order": {"number": CARD},
        "next_page_token": JWT,
        "NextToken": RANDOM,
        "cursor": JWT,
        "input_tokens": 120,
        "session_tokens": 120,
        "token": "USDC",
        "has_password": True,
        "password_changed_at": "2027-01-02",
        "idempotency_key": RANDOM,
    }
    assert scrub(value) is value


def test_what_is_too_deep_to_read_is_removed():
    value = []
    value.append(value)
    assert scrub(value) == REDACTED


@pytest.mark.parametrize(
    "unit",
    [
        "password=",
        "password is ",
        "token=",
        "token:1,",
        "pin.",
        "eyJ",
        "1111 ",
        "ab12 4111 1111 1111 1111 ",
        "://a:",
        "sk-",
        'key="',
        "[",
        "-----BEGIN " + "PRIVATE KEY-----",
    ],
)
def test_repetitive_text_finishes(unit):
    once = scrub_text(unit * (200_000 // len(unit)))
    assert scrub_text(once) == once


FRAGMENTS = [
    *KEYS[:2],
    JWT,
    WORD,
    CARD,
    GROUPED,
    REDACTED,
    "password",
    "token",
    "cvv",
    "card",
    "order",
    "Bearer ",
    " is ",
    "://",
    *" =:\"'\\&,-@{}[]\n#卡",
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=10).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.recursive(
        TEXTS | st.integers(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
        max_leaves=5,
    )
)
def test_scrubbing_twice_changes_nothing_more(value):
    once = scrub(value)
    assert scrub(once) == once


def test_recorded_conversations_are_untouched(corpus):
    lines = (corpus / "retail" / "conversations.jsonl").read_text(encoding="utf-8").splitlines()
    assert lines
    for line in lines:
        turns = json.loads(line)["turns"]
        assert scrub(turns) == turns
