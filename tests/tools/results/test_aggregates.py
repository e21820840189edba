"""Figures over a paged list: counts always, and sums only where the result's type declares them."""

import json
from dataclasses import dataclass, make_dataclass
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, create_model

from surecall import DefinitionError, Hidden, Masked, Range, Sum
from surecall.tools.hints import contract_of
from surecall.tools.plans import Planner
from surecall.tools.results import Shaper


class Payment(BaseModel):
    amount: Annotated[Decimal, Sum(by="币种")] | None
    币种: str | None
    note: str = ""


@dataclass
class Bare:
    amount: Decimal


def rows(*currencies, **more):
    return [{"amount": Decimal("1.50"), "币种": code, **more} for code in currencies * 60]


def figures(value, annotation=None, view=None):
    shaped = Shaper(annotation, view).shape(value, "seed")
    assert all(page["aggregate"] == shaped.data["aggregate"] for page in shaped.pages.values())
    return shaped.data["aggregate"]


def each(total):
    return {"sum": total, "min": "1.50", "max": "1.50"}


@pytest.mark.parametrize("field", ["currency", "币种", "waehrung"])
def test_nothing_is_added_up_unasked(field):
    found = figures([{"amount": 10.5, "total": n, field: "CNY" if n % 2 else "USD"} for n in range(60)])
    assert found == {"amount": {"counts": {"10.5": 60}}, field: {"counts": {"USD": 30, "CNY": 30}}}


@pytest.mark.parametrize(
    ("annotation", "view", "make"),
    [(list[Payment], None, dict), (None, Payment, SimpleNamespace), (None, None, Payment)],
)
@pytest.mark.parametrize("note", ["", "password=hunter2"])
def test_a_declared_sum_is_given_for_each_group(annotation, view, make, note):
    found = figures([make(**row) for row in rows("USD", "JPY", "JPY", note=note)], annotation, view)
    assert found["amount"] == {"by_币种": {"USD": each("90.00"), "JPY": each("180.00")}}
    assert "hunter2" not in json.dumps(found)


def test_a_nested_record_a_range_and_several_groups():
    class Line(TypedDict):
        price: Payment
        quantity: Annotated[int, Sum()]
        balance: Annotated[float, Range(by=["account", "live"])]
        account: str
        live: bool

    lines = [
        {"price": row, "quantity": 2, "balance": n / 10, "account": "A", "live": True}
        for n, row in enumerate(rows("EUR"))
    ]
    found = Shaper(dict[str, list[Line]]).shape({"lines": lines}, "seed").data["lines"]["aggregate"]
    assert found["price.amount"] == {"by_币种": {"EUR": each("90.00")}}
    assert found["quantity"] == {"sum": "120", "min": "2", "max": "2"}
    assert found["balance"] == {"by_account_and_live": {"A, true": {"min": "0.0", "max": "5.9"}}}


def test_items_without_an_amount_or_a_group_are_left_out_and_counted():
    odd = [
        {"amount": 7, "币种": None},
        {"amount": None, "币种": "USD"},
        {"amount": Decimal("NaN"), "币种": "USD"},
    ]
    found = figures(rows("USD") + odd, list[Payment])
    assert found["amount"] == {"by_币种": {"USD": each("90.00")}, "items_left_out": 3}


def test_sums_come_from_exact_values_and_show_no_credential():
    class Charge(TypedDict):
        amount: Annotated[Decimal, Sum(by="card")]
        card: str

    cards = ["4000000000024242", "4242424242424242"]
    found = figures([{"amount": "1.50", "card": card} for card in cards * 60], list[Charge])
    assert list(found["amount"]["by_card"].values()) == [each("90.00")] * 2
    assert not any(card in json.dumps(found) for card in cards)


@pytest.mark.parametrize("marker", [Hidden, Masked])
def test_no_sum_survives_the_loss_of_its_groups(marker):
    source = make_dataclass("Source", [("amount", Decimal), ("币种", Annotated[str, marker])])
    assert "sum" not in json.dumps(figures(rows("USD", "JPY"), list[source], Payment))
    assert "sum" not in json.dumps(figures(rows("USD", "JPY"), list[Payment], Bare))


def test_records_of_different_types_are_not_added_together():
    refund = create_model("Refund", __base__=Payment)
    assert "sum" not in json.dumps(
        figures([kind(**row) for row in rows("USD") for kind in (Payment, refund)])
    )


@pytest.mark.parametrize(
    ("amount", "currency", "cause"),
    [
        (Annotated[int, Sum(by="curency")], str, "sees no `curency`"),
        (Annotated[int, Sum(by="currency")], Annotated[str, Hidden], "sees no `currency`"),
        (Annotated[int, Sum(), Masked], str, "sees no `amount`"),
        (list[Annotated[int, Sum()]], str, "is no number"),
        (Annotated[int, Sum], str, "Call Sum"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(amount, currency, cause):
    with pytest.raises(DefinitionError, match=cause):
        Shaper(list[make_dataclass("Row", [("amount", amount), ("currency", currency)])])


def test_a_sum_outside_a_record_is_refused():
    with pytest.raises(DefinitionError, match="goes on a field"):
        Shaper(list[Annotated[int, Sum()]])


async def test_a_plan_may_use_a_type_that_declares_a_sum():
    planner = Planner("Pay", Payment, {}, "Pay {amount}?", None)
    assert (await planner.keep(Payment(**rows("USD")[0]))).summary == "Pay 1.50?"


def test_declaring_a_sum_keeps_the_tools_version():
    plain, summed = (create_model("Row", amount=(kind, ...)) for kind in (int, Annotated[int, Sum()]))
    assert contract_of(list[plain], {}) == contract_of(list[summed], {})


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.integers(-(10**20), 10**20), st.sampled_from(["USD", "CNY"])), min_size=1))
def test_sums_are_exact(entries):
    payments = [{"amount": Decimal(cents) / 100, "币种": code} for cents, code in entries * 51]
    found = figures(payments, list[Payment])["amount"]["by_币种"]
    assert {code: Decimal(it["sum"]) * 100 for code, it in found.items()} == {
        code: 51 * sum(cents for cents, its in entries if its == code) for _, code in entries
    }
