import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated, Any, Generic, Literal, NotRequired, TypedDict, TypeVar

import pytest
from pydantic import BaseModel, Field, JsonValue, RootModel, SecretStr, computed_field, field_serializer
from sqlalchemy.orm import registry
from sqlmodel import Field as Column
from sqlmodel import SQLModel

from surecall.api.errors import DefinitionError
from surecall.tools.results import MAX_DEPTH, Hidden, Masked, Shaper, to_json

T = TypeVar("T")
FULL = {"name": "u1", "email": "u1@shop.test", "risk": "high"}
SHOWN = {"name": "u1", "email": "u***@shop.test"}


class Model(BaseModel, extra="allow"):
    name: str
    email: Annotated[str, Masked] | None
    risk: Annotated[str, Hidden]


class Child(Model):
    margin: int = 7


@dataclass
class Data:
    name: str
    email: "Annotated[str, Masked]"
    risk: Annotated[str, Hidden]


class Typed(TypedDict):
    name: str
    email: NotRequired[Annotated[str, Masked]]
    risk: Annotated[str, Hidden]


class Base(SQLModel, registry=registry()):
    pass


class Row(Base, table=True):
    name: str = Column(primary_key=True)
    email: Annotated[str, Masked] = Column(index=True)
    risk: Annotated[str, Hidden] = Column(default="")


class Unmarked(BaseModel):
    name: str
    email: str
    risk: str


@dataclass
class Box(Generic[T]):
    content: T


class Node(BaseModel):
    children: list["Node"] = []


def data_of(annotation, value, view=None):
    shaped = Shaper(annotation, view).shape(value, "seed")
    assert shaped.problem is None
    return shaped.data


@pytest.mark.parametrize("kind", [Model, Data, Typed, Row])
def test_markers_hold_at_any_depth_and_the_rest_is_dropped(kind):
    more = FULL | {"margin": 7}
    for value in (kind(**FULL), more, SimpleNamespace(**more), Child(**more, other=1)):
        assert data_of(dict[str, list[kind | int | None]], {"a": [value, 1, None]}) == {"a": [SHOWN, 1, None]}
        assert data_of(Box[kind], Box(value)) == {"content": SHOWN}
    assert Shaper(kind).shape(kind(**FULL), "seed").raw == FULL


@pytest.mark.parametrize("kind", [Model, Data, Row])
@pytest.mark.parametrize("annotation", [None, dict, dict[str, Any], JsonValue])
def test_an_instance_keeps_its_markers_in_an_untyped_tool(kind, annotation):
    assert not Shaper(annotation).typed
    assert data_of(annotation, {"user": kind(**FULL)}) == {"user": SHOWN}


def test_a_view_type_cannot_uncover_a_field():
    assert data_of(None, Model(**FULL), view=Unmarked) == SHOWN
    assert data_of(list[Typed], [FULL], view=list[Unmarked]) == [SHOWN]
    assert data_of(Box[Typed], Box(FULL), view=Box[dict]) == {"content": SHOWN}


def test_a_view_function_is_shaped_by_its_return_type():
    def first(rows: "NotImported") -> Typed:  # noqa: F821
        return rows[0]

    assert data_of(None, [FULL], view=first) == SHOWN


def test_what_pydantic_withholds_stays_withheld():
    class Account(BaseModel):
        iban: str
        note: str = Field(exclude=True)
        full_name: str = Field(alias="fullName")

        @field_serializer("iban")
        def shorten(self, iban):
            return iban[:2]

        @computed_field
        def length(self) -> Annotated[int, Hidden]:
            return len(self.iban)

    account = Account(iban="DE001234", note="n", fullName="u1")
    assert data_of(Account, account) == {"iban": "DE", "full_name": "u1"}


def test_a_dict_takes_the_union_member_that_its_tag_names():
    class Paid(TypedDict):
        state: Literal["paid"]
        amount: Decimal

    class Held(TypedDict):
        state: Literal["held"]

    assert data_of(Paid | Held, {"state": "held", "amount": 1}) == {"state": "held"}
    assert data_of(Paid | Held, {"state": "paid", "amount": 1.5}) == {"state": "paid", "amount": "1.5"}


def test_root_models_and_masked_lists():
    phones = RootModel[list[Annotated[str, Masked]]]
    for annotation in (phones, None):
        assert data_of(annotation, phones(["+15550100123", "1234"])) == ["****0123", "****"]


@pytest.mark.parametrize(
    ("annotation", "view", "value", "cause"),
    [
        (Model, None, {"email": "private"}, "result.name: is missing"),
        (Model, None, {"name": {"a": "private"}}, "result.name: expected str, got dict"),
        (list[Model], None, "private", "expected a list, got str"),
        (Model, None, None, "expected Model, got NoneType"),
        (None, lambda value: value["missing"], {"a": "private"}, "The view raised KeyError"),
    ],
)
def test_a_misfit_shows_nothing(annotation, view, value, cause):
    shaper = Shaper(annotation, view)
    shaped = shaper.shape(value, "seed")
    assert (shaped.data, shaped.pages, shaped.raw) == (None, {}, value)
    assert cause in shaped.problem
    assert "private" not in shaped.summary + shaped.problem
    with pytest.raises(ValueError, match=cause):
        shaper.display(value)


async def fetch(value):
    return value


@dataclass
class Unresolved:
    field: "Missing"  # noqa: F821


@pytest.mark.parametrize("view", [fetch, lambda: 1, "name", ["name"], dict, SimpleNamespace, Unresolved])
def test_an_unusable_view_is_refused(view):
    with pytest.raises(DefinitionError):
        Shaper(None, view)


def test_the_schema_follows_the_visible_shape():
    assert Shaper(Data).schema == Shaper(Row).schema != Shaper(Unmarked).schema
    assert json.dumps(Shaper(Node).schema)


def test_display_is_whole_and_scrubbed():
    value = {"users": [Model(**FULL)] * 60, "password": "x"}
    assert Shaper(None).display(value) == {"users": [SHOWN] * 60, "password": "[redacted]"}


def test_values_that_json_lacks():
    cycle = []
    cycle.append(cycle)
    pairs = [
        (Decimal("1.10"), "1.10"),
        (date(2027, 1, 2), "2027-01-02"),
        (b"\xff\x00", "<2 bytes>"),
        ([float("nan"), float("-inf")], ["NaN", "-Infinity"]),
        ({10, 9}, [9, 10]),
        ({1: "a", "1": "b", None: "c"}, {"1": "a", "1 (1)": "b", "null": "c"}),
        ("a\ud800", "a\ufffd"),
        ([2**53, 2**53 + 1], [2**53, str(2**53 + 1)]),
        (cycle, ["[cut: circular reference]"]),
        (SecretStr("x"), "**********"),
    ]
    for value, expected in pairs:
        assert to_json(value) == data_of(None, value) == expected
    assert to_json([1, SimpleNamespace(secret="x")]) == [1, "<SimpleNamespace>"]


def test_deep_nesting_is_cut():
    value = {}
    for _ in range(5_000):
        value = {"children": [value]}
    for plain in (to_json(value), data_of(Node, value)):
        assert f"deeper than {MAX_DEPTH}" in json.dumps(plain)


def test_ref_keys_are_renamed_for_the_model():
    assert data_of(None, [{"$ref": "a", "_ref": {"$ref": "b"}}]) == [{"__ref": "a", "_ref": {"_ref": "b"}}]


def test_recorded_results_pass_unchanged(corpus):
    lines = (corpus / "retail" / "conversations.jsonl").read_text(encoding="utf-8").splitlines()
    rounds = [step for line in lines for turn in json.loads(line)["turns"] for step in turn["rounds"]]
    outputs = {call["output"] for step in rounds for call in step["calls"] if "output" in call}
    assert outputs
    for output in [*outputs, *(json.loads(text) for text in outputs if text.startswith("{"))]:
        assert data_of(None, output) == output
