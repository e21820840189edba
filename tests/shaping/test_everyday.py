"""Names that can label a credential or something ordinary."""

import pytest

from surecall.core.scrub import REDACTED, scrub, scrub_text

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
