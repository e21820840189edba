"""Values of other packages, on the real ones. Each is imported only by the tests that need it."""

import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from re import Pattern
from re import compile as pattern
from types import SimpleNamespace
from typing import Annotated, TypedDict
from uuid import UUID
from xml.etree.ElementTree import fromstring

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from surecall import DefinitionError, Hidden
from surecall.tools.results import Shaper, to_json

QUERY = "select 'ORD_1' as order_id, 40 as paid, 15 as refunded"
ROW = {"order_id": "ORD_1", "paid": 40, "refunded": 15}


class Totals(BaseModel):
    paid: int = 0
    refunded: int = 0


@dataclass
class DataTotals:
    paid: int = 0
    refunded: int = 0


class MaybeTotals(TypedDict, total=False):
    paid: int
    refunded: int


def shown(value, annotation=None, view=None):
    shaped = Shaper(annotation, view).shape(value, "seed")
    assert shaped.problem is None
    return shaped.data


def problem(value, annotation=None, view=None):
    shaped = Shaper(annotation, view).shape(value, "seed")
    assert shaped.data is None
    return shaped.problem


def from_sqlite(query):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        return connection.execute(query).fetchall()


def from_alchemy(query):
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as connection:
        return connection.execute(sa.text(query)).all()


def from_pandas(query):
    import pandas as pd

    with closing(sqlite3.connect(":memory:")) as connection:
        return pd.read_sql(query, connection)


@pytest.mark.parametrize("fetch", [from_sqlite, from_alchemy, from_pandas])
def test_rows_keep_their_column_names(fetch):
    rows = fetch(QUERY)
    one = rows[0] if isinstance(rows, list) else rows.iloc[0]
    assert to_json(rows) == shown(rows) == shown(rows, list) == shown(rows, list[dict]) == [ROW]
    assert shown(one, type(one)) == shown(one, dict) == ROW
    assert shown(rows, view=Totals) == shown(rows, list[Totals]) == [{"paid": 40, "refunded": 15}]
    assert shown(one, view=Totals) == shown(one, Totals | str | None) == {"paid": 40, "refunded": 15}


@pytest.mark.parametrize("fetch", [from_sqlite, from_alchemy, from_pandas])
def test_a_column_is_neither_lost_to_its_namesake_nor_taken_for_an_attribute(fetch):
    twice = fetch("select 1 as paid, 2 as paid")
    assert shown(twice) == [{"paid (1)": 1, "paid (2)": 2}]
    assert "none of its type's fields" in problem(twice, view=Totals)
    view = TypedDict("View", {"name": str, "count": int, "keys": int})  # noqa: UP013
    rows = fetch("select 'n' as name, 3 as count, 4 as keys")
    assert shown(rows[0] if isinstance(rows, list) else rows.iloc[0], view=view) == {
        "name": "n",
        "count": 3,
        "keys": 4,
    }


def test_a_row_that_is_declared_a_tuple_stays_one():
    assert shown(from_sqlite(QUERY), list[tuple[str, int, int]]) == [["ORD_1", 40, 15]]


@pytest.mark.parametrize("view", [Totals, DataTotals, MaybeTotals])
@pytest.mark.parametrize(
    "value",
    [
        [(40, 15)],
        (40, 15),
        {"error": "Timed out"},
        [{"error": "Timed out"}],
        iter([ROW]),
        object(),
        KeyError(),
    ],
)
def test_a_value_with_none_of_a_views_fields_does_not_fit(view, value):
    assert problem(value, view=view)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.dictionaries(st.sampled_from(["paid", "refunded", "error"]), st.integers(1, 9)),
    st.sampled_from([Totals, DataTotals, MaybeTotals]),
    st.sampled_from([dict, SimpleNamespace]),
)
def test_no_default_is_ever_filled_in(fields, kind, make):
    for shaper in (Shaper(kind), Shaper(None, kind)):
        assert (shaper.shape(make(**fields), "seed").data or {}).items() <= fields.items()


def test_what_is_empty_or_sparse_is_shown_as_it_is():
    assert shown({}, view=Totals) == {}
    assert shown([{"paid": 1}, {"other": 1}], view=Totals) == [{"paid": 1}, {}]
    assert shown(Totals(), view=Totals) == {"paid": 0, "refunded": 0}
    assert shown({"error": "Timed out"}, Totals | dict[str, str]) == {"error": "Timed out"}


@pytest.mark.parametrize("odd", [object(), iter([1]), fromstring("<paid>40</paid>"), print])
def test_an_unreadable_part_is_an_error_and_never_a_placeholder(odd):
    assert f"<{type(odd).__name__}> cannot be read" in problem({"id": 1, "parts": [odd]})


@pytest.mark.parametrize("annotation", [Iterator[int], AsyncIterator[int], sqlite3.Cursor, sa.CursorResult])
def test_a_type_that_could_never_be_read_is_refused_at_import(annotation):
    with pytest.raises(DefinitionError, match="Return a list"):
        Shaper(annotation)


def test_a_class_that_pydantic_can_write_is_written():
    assert shown(pattern("a+"), Pattern) == "a+"


def test_to_dict_uncovers_no_marked_field_and_a_view_still_reads_attributes():
    @dataclass
    class Marked:
        paid: Annotated[int, Hidden]

        def to_dict(self):
            return vars(self)

    class Sdk:
        paid = 40

        def to_dict(self):
            return {"Paid": 40}

    assert shown(Marked(1)) == {}
    assert problem(Marked(1), dict[str, int])
    assert (shown(Sdk(), Sdk), shown(Sdk(), view=Totals)) == ({"Paid": 40}, {"paid": 40})


def test_stripe_objects():
    import stripe

    class View(BaseModel):
        id: str
        metadata: dict[str, str]
        cancel: bool = False

    fields = {"id": "re_1", "object": "refund", "amount": 1500, "metadata": {"order": "A"}}
    refund = stripe.Refund.construct_from(fields, "unused")
    page = stripe.ListObject.construct_from({"object": "list", "data": [fields]}, "unused")
    assert to_json(refund) == shown(refund) == shown(refund, stripe.Refund | None) == fields
    assert shown(page, stripe.ListObject[stripe.Refund]) == {"object": "list", "data": [fields]}
    assert shown(page.data, list[stripe.Refund], View) == [{"id": "re_1", "metadata": {"order": "A"}}]
    assert "none of its type's fields" in problem(page, view=Totals)


def test_numpy_values():
    import numpy as np

    for value, expected in [
        (np.int64(2**60), str(2**60)),
        (np.bool_(True), True),
        (np.float32(19.99), 19.99),
        (np.float64("nan"), "NaN"),
        (np.array(7), 7),
        (np.array([[19.99]], "float32"), [[19.99]]),
        (np.array(["a"]), ["a"]),
        (np.ma.array([1.5, 2], "float32", mask=[0, 1]), [1.5, None]),
        (np.array([("A", 2)], [("id", "U1"), ("paid", "i4")]), [{"id": "A", "paid": 2}]),
        (np.array(["2027-01-02T03:04", "NaT"], "datetime64[ns]"), ["2027-01-02T03:04:00", None]),
        (np.datetime64(1, "ns"), "1970-01-01T00:00:00.000000001"),
        (np.timedelta64(10**9, "ns"), "PT1S"),
        (np.timedelta64(2, "M"), "2 months"),
    ]:
        assert to_json(value) == shown(value) == shown(value, type(value)) == expected
    assert shown({np.int64(1): np.int32(2)}) == {"1": 2}
    assert shown({"paid": np.int64(40)}, Totals) == {"paid": 40}
    assert shown(np.arange(2), list[int]) == shown(np.arange(2), np.typing.NDArray[np.int64]) == [0, 1]


def test_pandas_values():
    import pandas as pd

    frame = pd.DataFrame(
        {
            "shop": pd.Categorical(["A", "B"]),
            "paid": pd.array([40, None], "Int64"),
            "fee": pd.array([19.99, None], "float32"),
            "day": pd.to_datetime(["2027-01-02", None]),
            "note": ["x", None],
        }
    )
    rows = [
        {"shop": "A", "paid": 40, "fee": 19.99, "day": "2027-01-02T00:00:00", "note": "x"},
        {"shop": "B", "paid": None, "fee": None, "day": None, "note": None},
    ]
    for value, expected in [
        (frame, rows),
        (frame.set_index("shop"), rows),
        (frame[1:], [{"index": 1} | rows[1]]),
        (frame[:0], []),
        (frame["paid"], [40, None]),
        (frame.groupby("shop")["paid"].sum(), {"A": 40, "B": 0}),
        (frame["shop"].unique(), ["A", "B"]),
        (frame.columns[:1], ["shop"]),
        (pd.Period("2027-01"), "2027-01"),
        (pd.Timedelta(days=1), "P1D"),
        (pd.NA, None),
        (pd.NaT, None),
    ]:
        assert to_json(value) == shown(value) == shown(value, type(value)) == expected
    assert shown([pd.NaT, pd.Timestamp("2027-01-02")], list[datetime | None]) == [None, rows[0]["day"]]
    assert problem(pd.NaT, date)


def test_mongo_values():
    import bson

    class View(BaseModel):
        id: str = Field(alias="_id")
        amount: Decimal

    id, key = "65a000000000000000000001", UUID(int=1)
    stored = {
        "_id": bson.ObjectId(id),
        "amount": bson.Decimal128("19.90"),
        "count": bson.Int64(3),
        "key": bson.Binary.from_uuid(key),
        "owner": bson.DBRef("users", bson.ObjectId(id)),
        "seen": bson.Timestamp(0, 1),
    }
    document = bson.decode(bson.encode(stored))
    assert shown(document) == {
        "_id": id,
        "amount": "19.90",
        "count": 3,
        "key": str(key),
        "owner": {"_ref": "users", "$id": id},
        "seen": {"time": "1970-01-01T00:00:00+00:00", "inc": 1},
    }
    assert shown(document, view=View) == {"id": id, "amount": "19.90"}
    assert shown(document["_id"], bson.ObjectId) == id


def test_postgresqls_ranges_and_time_zones_are_text():
    from zoneinfo import ZoneInfo

    from psycopg.types.multirange import Multirange
    from psycopg.types.range import Range

    row = {"during": Range(1, 5), "free": Multirange([Range(7, 9)]), "zone": ZoneInfo("UTC")}
    assert shown([row]) == [{"during": "[1, 5)", "free": ["[7, 9)"], "zone": "UTC"}]
