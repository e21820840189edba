"""A result past the limits is refused at a cost that does not depend on its size."""

import tracemalloc
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TypedDict

import pytest

from surecall.tools.results import MAX_RAW_BYTES, MAX_VALUES, Shaper, to_json

MEGABYTE = "x" * 1_000_000


class Note(TypedDict):
    text: str


def refused(value, annotation=None, view=None):
    """Also checks that little memory was used for it."""
    shaper = Shaper(annotation, view)
    tracemalloc.start()
    try:
        shaped = shaper.shape(value, "seed")
        assert tracemalloc.get_traced_memory()[1] < 40_000_000
    finally:
        tracemalloc.stop()
    assert (shaped.data, shaped.pages, shaped.raw) == (None, {}, {"_cut": shaped.problem})
    assert "16,000,000 bytes or 1,000,000 values" in shaped.problem
    return shaped.too_large


@pytest.mark.parametrize(
    "make",
    [
        lambda: MEGABYTE * 40,
        lambda: "é" * 40_000_000,
        lambda: {"blob": bytes(40_000_000)},
        lambda: {MEGABYTE * 40: 1},
        lambda: [{"text": MEGABYTE}] * 500,
        lambda: [{"id": 1, "paid": 2}] * 600_000,
        lambda: {"a": [{"b": [MEGABYTE] * 10}] * 50},
        lambda: {f"{n}{MEGABYTE}" for n in range(40)},
        lambda: range(10**12),
        lambda: "中" * (MAX_RAW_BYTES // 3 + 1),
    ],
)
def test_any_form_of_bulk_is_refused(make):
    assert refused(make())


def test_so_is_what_only_a_view_reads_or_makes():
    assert refused([SimpleNamespace(text=MEGABYTE)] * 500, view=Note)
    assert refused(500, view=lambda count: [MEGABYTE] * count)


def test_arrays_and_tables_are_refused_by_their_size():
    import numpy as np
    import pandas as pd

    assert refused(np.broadcast_to(0.5, (10_000, 10_000)))
    assert refused(pd.DataFrame({"id": np.zeros(MAX_VALUES + 1, "int8")}))


def test_reading_stops_at_the_limit():
    class Rows(Sequence):
        read = 0

        def __len__(self):
            return 500

        def __getitem__(self, index):
            self.read += 1
            return [MEGABYTE][index // len(self)]

    assert refused(rows := Rows())
    assert rows.read == 17


def test_a_cycle_is_counted_once():
    shop = {}
    shop["orders"] = [{"shop": shop} for _ in range(40)]
    assert Shaper(None).shape(shop, "seed").data == {"orders": [{"shop": "[cut: circular reference]"}] * 40}


def test_the_limit_itself_is_allowed():
    text = " " * (MAX_RAW_BYTES - len('""'))
    assert Shaper(None).shape(text, "seed").raw == text
    assert Shaper(None).shape(text + " ", "seed").too_large


def test_a_misfit_is_not_too_large_and_other_readers_say_why():
    assert not Shaper(Note).shape(1, "seed").too_large
    assert to_json([MEGABYTE] * 20).startswith("[cut: The result has more than")
    with pytest.raises(ValueError, match="Filter, limit or summarise"):
        Shaper(None).display([MEGABYTE] * 20)
