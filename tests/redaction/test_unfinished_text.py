import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surecall.redaction.scrub import scrub_text
from surecall.redaction.unfinished_text import showable

# Each text, and the part of it that must never show.
SECRETS = [
    ("4111 1111 1111 1111", "4111"),
    ("card 5555-5555-5555-4444", "5555"),
    ("378282246310005", "3782"),
    ("卡号是4111 1111 1111 1111", "4111"),
    ("your password is zwordfish.", "zw"),
    ("the password for u1 is now: Zq8!x", "Zq"),
    ('password="zw open sesame"', "zw"),
    ("<password>zw open sesame now</password>", "zw"),
    (f"<secret>zw{' apple river stone' * 8}</secret>", "zw"),
    ("PIN 9731", "97"),
    ("密码是zwordfish", "zw"),
    ("Authorization: Bearer zq8Zq8Zq8Zq8Zq8Zq8Zq8", "zq"),
    ("sk_live_" + "Zq8" * 8, "Zq"),
    ("AIza" + "Zq8" * 12, "Zq"),
    ("AQ." + "Zq8" * 12, "Zq"),
    ("eyJZq8Zq8Zq8.Zq8Zq8.Zq8", "Zq"),
    ("postgresql://zw:Zq8Zq8@db/shop", "zw"),
    ("https://shop.test/in?sig=" + "Zq8" * 8, "Zq"),
    ("-----BEGIN PRIVATE KEY-----\nZq8 Zq8\nZq8\n-----END PRIVATE KEY-----", "Zq"),
]
PROSE = st.lists(
    st.sampled_from(
        ["Your", "order", "ORD_123,", "is", "shipping.", "\n", "**Total:**", "$12.50,", "好的。"]
    ),
    max_size=8,
).map(" ".join)


def prefixes(text):
    return [showable(text[:end]) for end in range(len(text) + 1)]


@pytest.mark.parametrize(("secret", "telling"), SECRETS)
@settings(max_examples=25)  # For each secret, and each is cut at every character.
@given(before=PROSE, after=PROSE)
def test_no_part_of_a_secret_shows_wherever_the_text_breaks_off(secret, telling, before, after):
    text = f"{before}\n{secret}\n{after}"
    assert telling not in scrub_text(text)
    assert not [shown for shown in prefixes(text) if telling in shown]


@pytest.mark.parametrize("start", ["[", "\n [", "[null, ", "[-1, "])
def test_a_document_waits_for_its_end(start):
    text = start + '{"name": "Authorization", "value": "zw open sesame"}]'
    assert "zw" not in scrub_text(text.strip())
    assert not [shown for shown in prefixes(text) if "zw" in shown]


@given(PROSE)
def test_prose_is_never_shown_and_then_changed(prose):
    """A finished answer is stripped."""
    assert all(prose.strip().startswith(shown.rstrip(" ")) for shown in prefixes(f"\n{prose}\n"))


@pytest.mark.parametrize(
    "text", ["Paid to DE36 5001 0517 5407 3006 31 today.", "Sent to Pune, PIN 411001 today."]
)
def test_an_account_or_a_postcode_is_never_shown_masked(text):
    assert all(text.startswith(shown) for shown in prefixes(text))


@pytest.mark.parametrize(
    "text", ["Okay", "Sure,", "I'll look that up.", "Order ORD_123 has", "好的，我来查一下", "[Track it](x) "]
)
def test_ordinary_words_show_at_once(text):
    assert showable(text) == text
