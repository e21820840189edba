import pytest
from hypothesis import given
from hypothesis import strategies as st

from surecall.journal.search_terms import normal, of_entry, of_value
from surecall.redaction.scrub import REDACTED

IDS = st.builds(
    "{}{}{}".format, *map(st.sampled_from, (["ORD", "pi", "Inv"], ["", "_", "-"])), st.integers(10, 10**15)
)


def in_message(text):
    return {term for term, _ in of_entry("message", {"message": {"text": text}})}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Where is ORD_125?", "ord_125"),
        ("请退款ORD_125谢谢", "ＯＲＤ＿１２５"),
        ("It is (#10045).", "10045"),
        ("It is 10045", " #10045\n"),
        ("See https://shop.example/orders/A-77?x=1", "a-77"),
        ("Invoice INV/2026/001, please", "inv/2026/001"),
        ("I am Ann@Shop.example.", "ann@shop.example"),
        ("Order STRAẞE-12", "strasse-12"),
    ],
)
def test_an_id_is_found_as_people_write_it(text, wanted):
    assert normal(wanted) in in_message(text)


def test_prose_sums_dates_and_credentials_are_no_terms():
    assert in_message("Refund 15.00 of 2 by 2026-01-05. Card 4111111111111111, password: hunter2!x9") <= {
        "1111"
    }


def test_values_count_whole_at_any_depth():
    value = {"pnr": "QWERTY", "items": [{"no": 7, "gift": True, "price": 1.5}], "ORD_9": REDACTED}
    assert {term for term, _ in of_value(value)} == {"qwerty", "7", "ord_9"}


@given(IDS, st.sampled_from([" ", " (", "\n", "退", ', "']))
def test_case_and_surroundings_do_not_matter(id, around):
    assert normal(id.swapcase()) in {term for term, _ in of_value(f"About {around}{id}{around}")}
