"""Which text is an answer, and which card it is for."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surecall.rules.sentences import BUILT_IN, CHINESE, ENGLISH, Catalogue, as_typed
from surecall.rules.typed_answers import Listing, TypedAnswer, answer_in, card_meant, listed
from tests.manual.pages import PAGES

NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)
YES, NO = TypedAnswer(True), TypedAnswer(False)


def at(seconds):
    return NOON + timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("text", "expected"),
    [(it, YES) for it in ("yes", " YES \r\n", "Yes.", "yes .", "ｙｅｓ．", "\u200eYes\u200e", "Y", "confirm")]
    + [(it, NO) for it in ("no", "No.", "\u3000Ｎ")]
    + [(it, TypedAnswer(True, 2)) for it in ("yes 2", "Yes2.", "ｙｅｓ\u3000２", "y   2")]
    + [("no 12", TypedAnswer(False, 12))]
    + [
        (it, None)
        for it in ("yes?", "yes？", "yes but", "yes...", "yes…", "yes!", "ok", "yes no", "not yes", ".")
    ]
    + [
        (it, None)
        for it in ("yes 1 2", "yes 1?", "yes 1.5", "yes -1", "yes 1000", "2", "yes\n> Refund?", "确认")
    ]
    + [(it, None) for it in ('"yes"', "уеs", "\u202eyes", "y e s", "yes " * 8_000)],
    ids=lambda it: ascii(it)[:20],
)
def test_only_a_whole_yes_or_no_is_an_answer(text, expected):
    assert answer_in(text, ENGLISH) == expected


def test_chinese_answers():
    read = [answer_in(it, CHINESE) for it in ("确认。", "是的", "Yes", "不是", "不同意", "确认２", "拒绝 1")]
    assert read == [YES, YES, YES, NO, NO, (True, 2), (False, 1)]
    assert not any(
        answer_in(it, CHINESE) for it in ("确认？", "确认吗", "是不是", "不确定", "是的，但是", "好")
    )


def test_digits_can_be_the_words():
    digits = Catalogue({}, {"en": {"yes": ["1"], "no": ["2"]}}).of(None)
    assert [answer_in(it, digits) for it in ("1", "2", "1 2", "12", "yes")] == [
        YES,
        NO,
        (True, 2),
        None,
        None,
    ]


@pytest.mark.parametrize("language", BUILT_IN)
def test_the_manual_lists_the_words(language):
    words = (BUILT_IN[language].yes, BUILT_IN[language].no)
    row = " | ".join(", ".join(f"`{as_typed(word)}`" for word in it) for it in words)
    assert f"| {row} |" in PAGES["text-channels.md"].read_text(encoding="utf-8")


def test_a_card_that_is_merely_left_over_takes_no_bare_answer():
    _, second = listed([Listing("a"), Listing("b")], 0, at(0))
    assert card_meant(YES, at(5), [second]) == "number_needed"
    assert card_meant(TypedAnswer(True, 1), at(5), [second]) == "number_needed"
    (alone,) = listed([second], 2, at(10))
    assert card_meant(YES, at(5), [alone]) == "number_needed"
    assert card_meant(YES, at(10), [alone]) == card_meant(TypedAnswer(True, 2), at(5), [alone]) == alone


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["open", "open", "close first", "close last", "write", "write"]), max_size=10)
)
def test_an_answer_decides_only_what_a_reply_had_offered_by_then(steps):
    cards, offers, last_number = [], {}, 0
    for now, step in enumerate(steps):
        if step == "open":
            cards.append(Listing(f"card-{now}"))
        elif step == "write":
            cards = listed(cards, last_number, at(now))
            last_number = max([last_number, *(it.number or 0 for it in cards)])
            for card in cards:
                offers.setdefault((card.confirmation_id, card.number if len(cards) > 1 else None), now)
        else:
            cards = cards[1:] if step == "close first" else cards[:-1]
    numbers = [number for _, number in offers if number]
    assert len(numbers) == len(set(numbers))
    for sent in range(-1, len(steps)):
        for number in (None, *range(last_number + 2)):
            offered = [it for it in cards if offers.get((it.confirmation_id, number), sent + 1) <= sent]
            meant = card_meant(TypedAnswer(True, number), at(sent), cards)
            expected = offered if number is not None or len(cards) == 1 else []
            assert ([meant] if isinstance(meant, Listing) else []) == expected
