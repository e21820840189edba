from dataclasses import dataclass
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated

import pytest

from surecall import Hidden, Masked
from surecall.tools.shaping import Shaper


@dataclass
class Amount:
    amount: Decimal


@dataclass
class Payment(Amount):
    currency: str


@dataclass
class HiddenCurrency(Amount):
    currency: Annotated[str, Hidden]


@dataclass
class MaskedCurrency(Amount):
    currency: Annotated[str, Masked]


@dataclass
class Settled(Amount):
    settlement_currency: str


def rows(*currencies, **more):
    return [{"amount": Decimal("1.50"), "currency": code, **more} for code in currencies * 60]


def figures(value, annotation, view=None):
    shaped = Shaper(annotation, view).shape(value, "seed")
    (found,) = {str(page["aggregate"]["amount"]) for page in (shaped.data, *shaped.pages.values())}
    return found


LOSING = [
    (list[HiddenCurrency], None),
    (list[MaskedCurrency], None),
    (list[Amount], None),
    (list[Settled], None),
    (list[Payment], list[Amount]),
    (None, lambda found: [{"amount": row["amount"]} for row in found]),
]


@pytest.mark.parametrize(("annotation", "view"), LOSING)
def test_amounts_are_not_summed_once_their_currencies_cannot_be_told_apart(annotation, view):
    found = figures(rows("USD", "JPY", settlement_currency="EUR"), annotation, view)
    assert found.startswith("{'not_summed'")
    assert "JPY" not in found


@pytest.mark.parametrize(("annotation", "view"), LOSING)
def test_amounts_in_one_currency_are_summed_without_it(annotation, view):
    assert "'sum': '90.00'" in figures(rows("USD", settlement_currency="EUR"), annotation, view)


def test_a_row_that_names_no_currency_may_be_in_another():
    assert "not_summed" in figures([*rows("JPY"), {"amount": Decimal(1)}], list[Amount])


def test_plain_objects_are_summed_only_where_their_currency_is_shown():
    objects = [SimpleNamespace(**row) for row in rows("USD", "JPY")]
    assert "not_summed" in figures(objects, list[Amount])
    assert "'JPY': {'sum': '90.00'" in figures(objects, list[Payment])
