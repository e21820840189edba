"""Names that can label a credential or something ordinary."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stdnum import iban, luhn

from surecall.redaction.scrub import REDACTED, scrub, scrub_text

NUMBER = "5105" + "1051" + "0510" + "5100"
CODE = "ABCDEFGH12345678XY"


@pytest.mark.parametrize(
    "value",
    [
        {"authorization": "approved"},
        {"authorization": {"status": "approved", "amount": 12, "currency": "EUR"}},
        {"return_authorization": "RMA-48213"},
        {"cookie": "chocolate chip", "cookies": 12},
        {"credentials": "MD, PhD"},
        {"credentials": ["RN", "M.D."]},
        {"pin": {"lat": 1, "lng": 2}},
        {"pin": [52.52, 13.41]},
        {"booking": NUMBER},
        {"link": f"https://shop.test/track?code={CODE}"},
        "Your return authorization: RMA-48213.",
        "Box(cookie='chocolate chip')",
        f"booking {NUMBER}",
        f"Your reservation is {NUMBER}.",
    ],
)
def test_the_everyday_meaning_is_kept(value):
    assert scrub(value) is value


@pytest.mark.parametrize(
    ("name", "secret"),
    [
        ("authorization", "Bearer swordfish"),
        ("authorization", "swordfish"),
        ("cookie", "sid=abc"),
        ("cookie", "qhzkwpdmxnvbtrls"),
        ("cookie", "swordfish"),
        ("session_cookie", "swordfish"),
        ("credentials", "admin swordfish"),
        ("credentials", "u1:swordfish"),
        ("pin", "4821"),
        ("pin", 123),
        ("pin", 4821.0),
        ("password", "approved"),
    ],
)
def test_the_credential_still_goes(name, secret):
    assert scrub({name: secret}) == {name: REDACTED}
    assert scrub({name: {"new": secret}}) == {name: {"new": REDACTED}}
    assert str(secret) not in scrub_text(f"sent {name}='{secret}'")


def test_a_secret_beside_or_around_everyday_parts_still_goes():
    assert scrub({"pin": {"status": "set", "code": 4821}}) == {"pin": {"status": "set", "code": REDACTED}}
    assert scrub({"credentials": {"github_at": "abc"}}) == {"credentials": {"github_at": REDACTED}}
    assert scrub({"secrets": {"cookie": "swordfish"}}) == {"secrets": {"cookie": REDACTED}}


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("https://shop.test/done?code={}", CODE),
        ("https://tracker.test/oauth/callback?code={}", CODE),
        ("https://tracker.test/?code={}&state=1", CODE),
        ("https://shop.test/api/track?code={}", "aB3dE5fG7h" * 3),
    ],
)
def test_a_code_that_may_sign_someone_in_still_goes(url, code):
    assert scrub_text(url.format(code)) == url.format(REDACTED)


@pytest.mark.parametrize("text", ["The card for my booking is {}", "to pay for the reservation: {}"])
def test_a_card_for_a_booking_is_still_masked(text):
    assert scrub_text(text.format(NUMBER)) == text.format("****5100")


def account(country, digits):
    return country + iban.calc_check_digits(f"{country}00{digits}") + digits


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(
    layout=st.sampled_from(
        [("DE", "", 2), ("AT", "", 0), ("ES", "2100", 0), ("FR", "", 7), ("MT", "MALT0110", 3)]
    ),
    digits=st.text("0123456789", min_size=14, max_size=14),
    gap=st.sampled_from([" ", "-", "\u00a0", ""]),
    case=st.sampled_from([str.upper, str.lower]),
    frame=st.sampled_from(["{}", "Pay my card to {}.", "IBAN:{} 100 EUR", "账号{}。"]),
)
def test_an_iban_with_a_card_number_inside_is_kept(layout, digits, gap, case, frame):
    country, bank, rest = layout
    card = f"4{digits}" + luhn.calc_check_digit(f"4{digits}")
    text = frame.format(case(iban.format(account(country, bank + card + "7" * rest), gap)))
    assert scrub({"note": text, "card": text}) == {"note": text, "card": text}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DE37 5001 0517 5407 3006 31", "DE37 ****3006 31"),
        ("BE68 5390 0754 7034 5105 1051 0510 5100", "BE68 5390 0754 7034 ****5100"),
        ("DE36 5001 0517 5407 3006 31 or 5105 1051 0510 5100", "DE36 5001 0517 5407 3006 31 or ****5100"),
    ],
)
def test_only_a_valid_iban_shelters_its_digits(text, expected):
    assert scrub_text(text) == expected


@pytest.mark.parametrize(
    "value",
    [
        "PIN 560001",
        "12 MG Road, Bengaluru, Karnataka, PIN: 560001.",
        "Near SBI ATM, Pune, pin: 411001",
        "Send the card to 4 Bank Street, Chennai\nPIN 600 001",
        "The address is 7 Anna Nagar, and the PIN is 600040",
        "Address(city='Pune', pin='411001')",
        "PIN code: 110001",
        {"address": "Pune, PIN 411001"},
        {"city": "Pune", "pin": 411001},
        {"shipping_address": {"PIN": "411001"}},
    ],
)
def test_an_indian_postcode_is_kept(value):
    assert scrub(value) is value


@pytest.mark.parametrize(
    "value",
    [
        "my PIN is 482913",
        "The PIN is 482913",
        "UPI PIN 482913",
        "I live on MG Road. New PIN: 482913",
        "user u1, PIN 482913",
        "pin=482913",
        "pin: 482913",
        "Pune, PIN 4829",
        "Pune, PIN 4829135",
        {"pin": "482913"},
        {"email_address": {"x": 1}, "pin": "482913"},
        {"city": "Pune", "atm_pin": "482913"},
        {"city": "Pune", "password": "x", "pin": "482913"},
    ],
)
def test_a_pin_of_six_digits_still_goes(value):
    assert "4829" not in str(scrub(value))


def test_a_gemini_key_of_the_newer_form_goes():
    key = "AQ." + "Ab8RN6_x-9" * 5
    assert scrub_text(f"Try {key}. See FAQ.{'x' * 30}") == f"Try {REDACTED}. See FAQ.{'x' * 30}"
