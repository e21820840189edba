import json
from dataclasses import dataclass
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surecall.redaction.scrub import scrub
from surecall.tools.results import MAX_DATA_BYTES, MAX_RAW_BYTES, PAGE_ITEMS, Hidden, Masked, Shaper

seeded = settings(derandomize=True, max_examples=60, deadline=None)
SECRET = "sk_" + "live_" + "aB3dE5fG7h" * 3


@dataclass
class Payment:
    note: str
    fee: Annotated[int, Hidden] = 987_654_321
    balance: Annotated[int, Masked] = 123_456_789


def shape(value, seed="seed"):
    shaped = Shaper(None).shape(value, seed)
    assert shaped.problem is None
    return shaped


def size(value):
    return len(json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode())


def joined(value, pages):
    """`value` with every page, at any depth, read to its end."""
    if isinstance(value, dict) and "next_cursor" in value:
        items = list(value["items"])
        while value["next_cursor"]:
            value = pages[value["next_cursor"]]
            items += value["items"]
        assert len(items) == value["total"]
        value = items
    if isinstance(value, dict):
        return {key: joined(item, pages) for key, item in value.items()}
    return [joined(item, pages) for item in value] if isinstance(value, list) else value


def test_a_long_list_becomes_a_page_with_counts():
    rows = [{"order_id": n, "zip": 19122 + n, "amount": n / 10, "paid": n < 20} for n in range(120)]
    shaped = shape(rows)
    assert shaped.data["items"] == rows[:PAGE_ITEMS]
    assert shaped.data["aggregate"] == {"paid": {"counts": {"false": 100, "true": 20}}}
    assert "50 of 120" in shaped.summary
    assert "read_more" in shaped.summary
    assert shape(rows[:PAGE_ITEMS]).data == rows[:PAGE_ITEMS]


@pytest.mark.parametrize("value", [None, 3, "paid", [], [1, 2], {"status": "paid"}])
def test_a_whole_result_has_no_summary(value):
    assert shape(value).summary is None


def test_cursors_follow_the_seed_and_survive_scrubbing():
    rows = list(range(500))
    cursors = list(shape(rows).pages)
    assert cursors == list(shape(rows).pages) == scrub(cursors)
    assert not set(cursors) & set(shape(rows, "other").pages)


def test_what_cannot_be_paged_is_cut_and_says_so():
    shaped = shape({"text": "é" * 100_000, "map": {f"k{n}": n for n in range(20_000)}, "status": "paid"})
    assert shaped.data["status"] == "paid"
    assert shaped.data["text"].endswith("[cut: 100,000 characters in all]")
    assert "more fields did not fit" in shaped.data["map"]["_cut"]
    assert "cut" in shaped.summary
    assert size(shaped.data) <= MAX_DATA_BYTES


def repeated(values, counts):
    return st.builds(lambda value, count: value * count, values, st.sampled_from(counts))


LEAVES = st.one_of(
    st.none(),
    st.integers(),
    st.floats(),
    st.decimals(),
    st.binary(),
    st.sets(st.dates(), max_size=2),
    repeated(st.text(st.characters(), max_size=3), [1, 900, 15_000]),
    repeated(st.lists(st.text(max_size=20), max_size=2), [51, 400]),
    st.builds(
        lambda count, item: dict.fromkeys(range(count), item),
        st.sampled_from([30, 600]),
        st.sampled_from([1, "x" * 300, [0] * 51]),
    ),
)
KEYS = st.sampled_from(["$ref", "_cut", 1, None, "k" * 40_000]) | st.text(max_size=3)


@seeded
@given(
    st.recursive(
        LEAVES,
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
        max_leaves=8,
    )
)
def test_anything_becomes_strict_json_within_the_limits(value):
    shaped = shape(value)
    assert size(shaped.raw) <= MAX_RAW_BYTES
    for data in (shaped.data, *shaped.pages.values()):
        assert size(data) <= MAX_DATA_BYTES
        assert '"$ref":' not in json.dumps(data)


@seeded
@given(st.integers(0, 130), st.sampled_from([0, 700, 9_000]), st.sampled_from([0, 60]), st.integers(1, 3))
def test_pages_join_up_to_the_whole(count, width, inner, lists):
    rows = [{"n": n, "text": "x" * width, "inner": list(range(inner))} for n in range(count)]
    value = {f"list{n}": rows for n in range(lists)}
    shaped = shape(value)
    assert joined(shaped.data, shaped.pages) == value


@seeded
@given(st.text(max_size=10), st.integers(1, 130), st.sampled_from([None, list[Payment]]))
def test_planted_secrets_never_reach_the_model(text, count, annotation):
    shaped = Shaper(annotation).shape([Payment(f"{text} {SECRET}")] * count, "seed")
    seen = json.dumps([shaped.data, shaped.pages, shaped.summary])
    assert "****6789" in seen
    for planted in (SECRET[8:], "987654321", "fee", "123456789", '"sum"'):
        assert planted not in seen
    assert shaped.raw[0]["fee"] == 987_654_321
    assert SECRET not in json.dumps(shaped.raw)


def test_a_counted_value_never_becomes_a_ref_key():
    assert shape([{"keyword": "$ref"}] * 60).data["aggregate"] == {"keyword": {"counts": {"_ref": 60}}}
