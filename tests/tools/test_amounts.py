from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter
from sqlalchemy.orm import registry
from sqlmodel import Field as Column
from sqlmodel import SQLModel

from surecall import DefinitionError
from tests.tools.declaring import refusal, taking, with_property
from tests.tools.test_plans import action, prepared


class Apart(SQLModel, registry=registry()):
    """Keeps the table out of the shared metadata."""


class Payout(Apart):
    amount: Decimal = Column(gt=0)


class PayoutRow(Payout, table=True):
    id: int | None = Column(default=None, primary_key=True)


class Batch(BaseModel):
    rows: dict[str, list[PayoutRow]]


@dataclass
class Wrapped:
    batch: Batch | None


@pytest.mark.parametrize("annotation", [PayoutRow, PayoutRow | None, list[PayoutRow], Batch, Wrapped])
def test_a_table_model_is_refused_in_parameters_and_plans(annotation):
    with pytest.raises(DefinitionError, match=r"a parameter .* PayoutRow.* without table=True"):
        taking(annotation)
    with pytest.raises(DefinitionError, match=r"the plan .* PayoutRow.* without table=True"):
        action(None, annotation)


def test_a_non_table_model_is_converted_and_validated():
    tool = taking(Payout)
    assert tool.parse({"value": {"amount": "5"}}).values["value"].amount == Decimal(5)
    assert "value.amount" in refusal(tool, {"value": {"amount": "-5"}}).message


LIMITS = Field(ge=Decimal("0.1"), lt=40, multiple_of=Decimal("0.01"))
BOUNDS = {"minimum": 0.1, "exclusiveMaximum": 40, "multipleOf": 0.01}


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (taking, Annotated[Decimal, LIMITS]),
        (taking, Annotated[Decimal | None, LIMITS]),
        (taking, Annotated[Decimal, BeforeValidator(lambda value: value), LIMITS]),
        (with_property, {"type": ["number", "string"], **BOUNDS}),
        (with_property, {"type": "string", "format": "decimal", **BOUNDS}),
        (with_property, {"anyOf": [{"type": "number", **BOUNDS}, {"type": "string"}]}),
        (with_property, TypeAdapter(Annotated[Decimal, LIMITS]).json_schema()),
    ],
)
def test_bounds_hold_for_a_decimal_sent_as_a_string(make, shape):
    tool = make(shape)
    for text in ("0.1", "19.99", "39.990"):
        assert Decimal(tool.parse({"value": text}).values["value"]) == Decimal(text)
    for text in ("-5", " -5", "0.09", "40", "4e1", "1.005", "NaN", "-Infinity", "1e999999999"):
        assert refusal(tool, {"value": text}).message.startswith("value: ")


def test_bounds_leave_words_and_the_declaration_alone():
    schema = {"anyOf": [{"type": "number", "minimum": 1}, {"type": "string"}]}
    tool = with_property(schema)
    assert tool.parse({"value": "all"}).values == {"value": "all"}
    assert tool.parameters["properties"]["value"] == schema


@pytest.mark.parametrize(
    ("value", "spec", "shown"),
    [
        (Decimal("13.335"), ".2f", "13.335"),
        (Decimal("0.004"), ".2f", "0.004"),
        (Decimal("1234.500"), "*>10,.2f", "**1,234.50"),
        (Decimal("0.125"), ".1%", "12.5%"),
        (Decimal("0.125"), ".0%", "0.125"),
        (19.99, ".2f", "19.99"),
        (2.675, ".2f", "2.675"),
        (1234567.5, "g", "1234567.5"),
        (0.1234567, "f", "0.1234567"),
        (1234, ".1e", "1234"),
        (1234, ",", "1,234"),
        (255, "x", "ff"),
        ("ORD_123", ".5", "ORD_123"),
        ("ORD", "_<5.5s", "ORD__"),
    ],
)
async def test_a_format_never_loses_part_of_the_value(value, spec, shown):
    @dataclass
    class Holder:
        held: type(value)

    assert (await prepared(Holder(value), Holder, summary=f"{{held:{spec}}}")).summary == shown
