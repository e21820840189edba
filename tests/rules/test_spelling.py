"""Which values a text or a field names."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surecall.rules import spelling
from surecall.rules.spelling import Prose


def names(text, value):
    return Prose(text).names(value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Write to <Ann@Home.example>.", "ann@home.example"),
        ("Pay $1,250.00, please", 1250),
        ("Pay 1.250,50 €", "1250.5"),
        ("pay 50.", 50.0),
        ("pay 50", "50.00"),
        ("pay 1.250 KWD", 1.25),
        ("Ship to 4 St. Mary Road, c/o Ann.", "4 st. mary road,  c/o ann"),
        ("It is DE89 3704 0044 0532 0130 00.", "DE89370400440532013000"),
        ("It is de89370400440532013000", "DE89 3704 0044 0532 0130 00"),
        ("Call (555) 123-4567 now", "5551234567"),
        ("Order W123", "#W123"),
        ("Send it to (12  Harbour Road, Leeds).", "12 harbour road, leeds"),
        ("See HTTPS://Home.example/Docs?x=1.", "https://home.example/Docs?x=1"),
        ("请给ORD-1退款５０元", 50),
        ("请给ORD-1退款50元", "ord-1"),
        ("地址改成北京市朝阳区8号，谢谢", "北京市朝阳区 8 号"),
    ],
)
def test_a_whole_value_is_named_however_it_is_spelt(text, value):
    assert names(text, value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Write to ann@home.example", "home.example"),
        ("Write to ann@home.example", "toann@home.example"),
        ("Write to ann@home.example.org now", "to ann@home.example"),
        ("Write to kim@home.example", "\u212aim@home.example"),
        ("Write to ann@strasse.example", "ann@straße.example"),
        ("Pay $1,250.00", 250),
        ("Write to ann@bank.com", "ann@bank.co m"),
        ("Open bank.com", "bank.co m"),
        ("Delete /tmp/old", "/ tmp/old"),
        ("Pay 50", "50.000"),
        ("Pay 1.250 €", 1.25),
        ("Pay 50", -50),
        ("Take -50", 50),
        ("Order ORD-1250", 1250),
        ("Code 0050", "50"),
        ("It is DE89 3704 0044 0532 0130 00", 3704),
        ("Pay 10, 20000", "1020000"),
        ("At 112 Harbour Road", "12 Harbour Road"),
        ("See https://home.example/Docs", "https://home.example/docs"),
        ("See https://home.example/docs", "https://home.example/docs?q=secret"),
        ("Well ?", "#"),
    ],
)
def test_a_part_or_a_look_alike_is_not(text, value):
    assert not names(text, value)


def test_a_field_names_its_amount_and_none_of_its_words():
    assert "1250" in spelling.forms_of_field("$1,250.00")
    assert spelling.forms_of_field("1.250") == {"1.250", "1.25"}
    assert spelling.forms_of_field("Flat 12") == {"flat12"}


@given(st.lists(st.text("abc@-_7", min_size=1, max_size=6), min_size=1, max_size=8), st.data())
def test_every_run_of_words_is_named_and_none_with_a_letter_more(words, data):
    start = data.draw(st.integers(0, len(words) - 1))
    run = " ".join(words[start : data.draw(st.integers(start + 1, len(words)))])
    assert names(f"({' '.join(words)}).", run.upper())
    assert not names(" ".join(words), f"{run}z")


@given(st.text(max_size=60), st.one_of(st.text(max_size=20), st.integers(), st.floats()))
def test_any_text_can_be_searched_for_any_value(text, value):
    assert isinstance(names(text, value) and spelling.occurs(value, spelling.folded(text)), bool)
    assert spelling.form(value) in spelling.forms_of_field(value)
