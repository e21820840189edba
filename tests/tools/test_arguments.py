import copy
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, SecretStr, model_validator
from typing_extensions import TypedDict

from surecall.api.errors import InvalidArguments
from tests.tools.declaring import declare, from_schema, refusal, taking, with_property

seeded = settings(derandomize=True, deadline=None, database=None)


class Reason(Enum):
    LATE = "late"
    BROKEN = "broken"


class Stars(IntEnum):
    ONE = 1
    FIVE = 5


class Line(BaseModel, extra="allow"):
    sku: str = Field(alias="SKU")
    price: Decimal = 10


@dataclass
class Box:
    width: int


class Tag(TypedDict):
    label: str


class Strict(BaseModel, strict=True):
    day: date
    size: float


class Rewritten(BaseModel):
    day: date

    @model_validator(mode="before")
    @classmethod
    def _copy(cls, data):
        return dict(data)


class All(BaseModel):
    of: "All | Some | None" = None
    op: Literal["all"]


class Some(BaseModel):
    of: "All | Some | None" = None
    op: Literal["some"]


Filter = Annotated[All | Some, Field(discriminator="op")]
AN_ID = "123e4567-e89b-42d3-a456-426614174000"


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (int, 5.0, 5),
        (int, 2**53 - 1, 2**53 - 1),
        (float, 5, 5.0),
        (Stars, 5.0, Stars.FIVE),
        (Literal[1, 5], 5.0, 5),
        (Reason, "late", Reason.LATE),
        (Decimal, 19.99, Decimal("19.99")),
        (Decimal, "19.99", Decimal("19.99")),
        (Decimal, "10000000000000001.01", Decimal("10000000000000001.01")),
        (Annotated[Decimal, Field(decimal_places=2, gt=0)], 0.07, Decimal("0.07")),
        (date, "2027-01-31", date(2027, 1, 31)),
        (datetime, "2027-01-31T09:30:00Z", datetime(2027, 1, 31, 9, 30, tzinfo=UTC)),
        (time, "09:30", time(9, 30)),
        (timedelta, "PT2H", timedelta(hours=2)),
        (UUID, AN_ID, UUID(AN_ID)),
        (int | str, "5", "5"),
        (int | None, None, None),
        (tuple[int, str], [1.0, "a"], (1, "a")),
        (dict[str, Any], {"any": [1]}, {"any": [1]}),
        (Box, {"width": 2.0}, Box(2)),
        (Strict, {"day": "2027-01-31", "size": 2.0}, Strict(day=date(2027, 1, 31), size=2.0)),
        (Rewritten, {"day": "2027-01-31"}, Rewritten(day=date(2027, 1, 31))),
        (Annotated[str, Field(pattern=r"^\p{L}+$")], "é", "é"),
    ],
)
def test_accepts(annotation, sent, expected):
    value = taking(annotation).parse({"value": sent}).values["value"]
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("annotation", "sent", "kind"),
    [
        (int, True, "type:value"),
        (int, "5", "type:value"),
        (int, 5.5, "type:value"),
        (int, None, "type:value"),
        (int | None, "5", "type:value"),
        (int, 1e16, "inexact:value"),
        (int, -(2**53) - 1, "inexact:value"),
        (float, float("nan"), "not_finite:value"),
        (float, float("inf"), "not_finite:value"),
        (str, 5, "type:value"),
        (str, "a\0b", "text:value"),
        (str, "\ud800", "text:value"),
        (bool, 1, "type:value"),
        (Stars, True, "enum:value"),
        (Literal[1, "a"], True, "enum:value"),
        (Reason, "LATE", "enum:value"),
        (date, 1_700_000_000, "type:value"),
        (date, "1700006400", "format:value"),
        (date, "2027-02-30", "format:value"),
        (datetime, "2027-01-31", "format:value"),
        (UUID, "123", "format:value"),
        *[
            (Decimal, bad, "format:value")
            for bad in ("NaN", "Infinity", "1e999999", "1e-999", "1_0", "1,5", "")
        ],
        (Decimal, True, "type:value"),
        (Annotated[Decimal, Field(gt=0)], "-1", "greater_than:value"),
        (Annotated[Decimal, Field(gt=0)], -1, "exclusiveMinimum:value"),
        (Annotated[str, Field(pattern=r"^A\d$")], "A1\n", "pattern:value"),
        (Line, {"SKU": "a", "gift": 1}, "unknown:value.gift"),
        (list[Box], [{"width": 1}, {"width": 1, "depth": 2}], "unknown:value.depth"),
        (Tag | None, {"label": "a", "colour": "b"}, "unknown:value.colour"),
        (Tag, {"label": "a", "tenant_id": "b"}, "identity:value.tenant_id"),
        (Box, {}, "missing:value.width"),
        (Filter, {"op": "some", "of": {"op": "all", "x": 1}}, "unknown:value.of.x"),
        (str, "x" * 300_000, "too_large:arguments"),
        (list[int], [0] * 30_000, "too_large:arguments"),
        (dict[str, Any], json.loads('{"a":' * 30 + "1" + "}" * 30), "too_deep:value"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_refuses(annotation, sent, kind):
    assert refusal(taking(annotation), {"value": sent}).kind == kind


@pytest.mark.parametrize("raw", [None, [], "{}", 5])
def test_arguments_must_be_an_object(raw):
    assert "JSON object" in refusal(taking(int), raw).message


def test_the_message_names_each_field_and_its_remedy():
    def refund(order_id: str, reason: Reason, count: int) -> None:
        """Refund."""

    message = refusal(declare(refund), {"reason": "x", "count": "2", "tenant": "b", "note": ""}).message
    assert "order_id: is required" in message
    assert 'reason: must be one of ["late","broken"]' in message
    assert "count: must be of type integer, not string" in message
    assert "tenant: identity comes from the session" in message
    assert "note: unknown field; remove it (the fields are: order_id, reason, count)" in message
    assert "string" in refusal(taking(int), {"value": 1e16}).message


def test_messages_are_short_and_never_echo_values():
    def quote(text):
        raise ValueError(f"{text} is not known")

    for annotation in (int, Reason, date, Annotated[str, AfterValidator(quote)]):
        assert "hunter2" not in refusal(taking(annotation), {"value": "hunter2-hunter2"}).message
    assert len(refusal(taking(int), {"k" * 900 + str(n): 1 for n in range(200)}).message) < 1000


def test_a_fault_in_a_validator_is_not_blamed_on_the_model():
    with pytest.raises(KeyError):
        taking(Annotated[str, AfterValidator(lambda text: {}[text])]).parse({"value": "a"})


def test_a_recursive_union_at_the_depth_limit_is_judged():
    def nested(leaf):
        for _ in range(18):
            leaf = {"of": leaf, "op": "some"}
        return {"value": leaf}

    schema = taking(Filter).parameters
    assert from_schema(schema).parse(nested({"op": "all"})).values["value"]["op"] == "some"
    assert refusal(taking(Filter), nested({"op": "all", "x": 1})).kind.endswith(".of.x")


@pytest.mark.parametrize(
    ("annotation", "spellings"),
    [
        (Decimal, [10, 10.0, "10.0", "10.00", "1e1"]),
        (Decimal, [0, "-0.00"]),
        (float, [5, 5.0]),
        (set[str], [["a", "b"], ["b", "a"]]),
        (datetime, ["2027-01-31T09:30:00Z", "2027-01-31T10:30:00+01:00"]),
        (Line, [{"SKU": "a"}, {"price": "10.0", "SKU": "a"}]),
        (UUID, [AN_ID, AN_ID.upper()]),
    ],
)
def test_equal_meaning_has_one_digest(annotation, spellings):
    tool = taking(annotation)
    assert len({tool.parse({"value": each}).digest for each in spellings}) == 1


def test_an_omitted_default_equals_the_explicit_one_and_is_never_shared():
    def search(limit: int = 10, tags: list[str] = [], fee: Decimal = Field(Decimal("1.5"))) -> None:  # noqa: B006, B008
        """Search."""

    tool = declare(search)
    tool.parse({}).values["tags"].append("x")
    assert tool.parse({}) == tool.parse({"tags": [], "fee": "1.50", "limit": 10.0})


def test_secrets_tell_calls_apart_without_being_spelt_out():
    first, second = (taking(SecretStr).parse({"value": text}) for text in ("hunter2", "hunter3"))
    assert first.digest != second.digest
    assert "hunter" not in json.dumps(first.canonical)


AMOUNT = taking(Decimal)
amounts = st.decimals(-(10**35), 10**35, places=6) | st.decimals(-5, 5, places=1)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["SKU", "price", "op", "of", "a"]), inner)
    ),
    max_leaves=8,
)
TOOLS = [taking(each) for each in (Line, Filter, Decimal, datetime, list[int], dict[str, Any], Stars | str)]


@seeded
@given(amounts, amounts, st.integers(0, 5))
def test_decimals_share_a_digest_exactly_when_equal(first, second, zeros):
    digest = AMOUNT.parse({"value": f"{first:f}"}).digest
    assert digest == AMOUNT.parse({"value": f"{first:f}" + "0" * zeros}).digest
    assert (digest == AMOUNT.parse({"value": f"{second:f}"}).digest) == (first == second)


@seeded
@given(st.decimals(-(10**12), 10**12, places=2))
def test_money_sent_as_a_number_is_exact(amount):
    assert AMOUNT.parse({"value": float(amount)}).values["value"] == amount


@seeded
@given(any_json)
def test_any_json_is_refused_or_parsed_repeatably_and_left_alone(value):
    before = repr(value)
    for tool in (*TOOLS, with_property({})):
        try:
            arguments = tool.parse({"value": value})
        except InvalidArguments as error:
            assert error.kind == refusal(tool, {"value": copy.deepcopy(value)}).kind
        else:
            assert json.loads(json.dumps(arguments.canonical, allow_nan=False)) == arguments.canonical
            assert tool.parse(json.loads(json.dumps({"value": value}, sort_keys=True))) == arguments
    assert repr(value) == before
