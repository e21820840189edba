import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr, computed_field, field_serializer

from surecall import DefinitionError, Rejected
from surecall.tools import Hidden, Masked
from tests.tools.declaring import CTX, declare, from_schema


@dataclass
class Payee:
    name: str
    account: Annotated[str, Masked]


class Transfer(BaseModel):
    amount: Decimal = Field(Decimal("10.5"), alias="Amount")
    day: date = date(2027, 1, 31)
    note: str | None = None
    tags: frozenset[str] = frozenset()
    payee: Payee = Payee("u2", "ACCOUNT-55667788")
    risk: Annotated[str, Hidden] = "risk-high"
    route: str = Field("route-7", exclude=True)
    pin: SecretStr = SecretStr("pin-1234")
    rate: float = 0

    @field_serializer("rate")
    def _rounded(self, rate):
        return round(rate, 1)


def action(plan, annotation=Transfer, **options):
    class SendMoney:
        """Send money."""

        def __init__(self, plan):
            self.plan = plan

        async def prepare(self, ctx) -> annotation:
            return self.plan

        def commit(self, ctx, plan):
            return plan

        def reconcile(self, plan):
            return plan

    return declare(SendMoney(plan), "action", resource="account", **options)


async def prepared(plan, annotation=Transfer, **options):
    tool = action(plan, annotation, **options)
    return await tool.prepare(CTX, tool.parse({}))


async def test_commit_gets_back_the_whole_plan_and_the_card_shows_only_part():
    original = Transfer(
        Amount="10.50", risk="risk-low", route="route-9", pin="pin-9999", rate=0.123, tags={"a"}
    )
    tool = action(original)
    plan = await tool.prepare(CTX, tool.parse({}))
    stored = json.loads(json.dumps(plan.stored))
    committed = await tool.commit(CTX, stored)
    assert tool.name == "prepare_send_money"
    assert committed == original == await tool.reconcile(CTX, tool.parse({}), stored)
    assert (str(committed.amount), committed.model_fields_set) == ("10.50", original.model_fields_set)
    assert "10.50" in plan.summary
    for private in ("risk-low", "route-9", "pin-9999", "ACCOUNT-55667788"):
        assert private not in f"{plan.shown} {plan.summary}"


async def test_the_digest_sees_hidden_changes_but_not_spelling():
    async def digest(**fields):
        return (await prepared(Transfer(**fields))).digest

    assert await digest(Amount="10.50", tags=list("abc")) == await digest(tags=list("cba"))
    changes = [{}, {"Amount": "10.51"}, {"risk": "x"}, {"route": "x"}, {"pin": "x"}, {"rate": 0.01}]
    assert len({await digest(**change) for change in changes}) == len(changes)


@pytest.mark.parametrize(
    ("plan", "annotation"),
    [
        ({"amount": {"$surecall:Decimal": "1"}}, dict[str, Any]),
        ({"n": float("nan")}, dict[str, float]),
        (None, Transfer),
        ("x", Transfer),
    ],
)
async def test_a_plan_that_would_change_in_storage_is_refused(plan, annotation):
    with pytest.raises(DefinitionError, match="plan"):
        await prepared(plan, annotation)


async def test_a_template_formats_and_masks():
    plan = await prepared(
        Transfer(), summary="{amount:.2f} to {payee.name} on {day:%d.%m.}: {payee.account:s}"
    )
    assert plan.summary == f"10.50 to u2 on 31.01.: {plan.shown['payee']['account']}"
    assert "ACCOUNT" not in plan.summary


@pytest.mark.parametrize("field", ["risk", "route"])
def test_a_template_may_not_name_a_hidden_field(field):
    with pytest.raises(DefinitionError, match="hidden"):
        action(Transfer(), summary=f"{{{field}}}")


async def test_a_summary_function_cannot_show_more_than_the_card():
    plan = await prepared(Transfer(), summary=lambda plan: f"{plan.amount} {plan.risk} {plan.payee.account}")
    assert plan.summary == "10.5 [redacted] ****7788"
    plan = await prepared([Transfer()], list[Transfer], summary=lambda plan: str(plan))
    assert "risk-high" not in plan.summary
    assert "ACCOUNT" not in plan.summary


async def test_values_stay_text():
    note = "{risk}\nPay\x1b[2K\u202e1 Bearer abcdefghijklmnop1234"
    summary = (await prepared(Transfer(note=note), summary="Note: {note}")).summary
    assert summary.startswith("Note: {risk} Pay\ufffd[2K\ufffd1 ")
    assert "abcdefghijklmnop" not in summary


@pytest.mark.parametrize(("size", "summary"), [(17_000, "Send?"), (2_100, "{note}")])
async def test_a_large_plan_is_refused_not_cut(size, summary):
    with pytest.raises(Rejected, match="PLAN_TOO_LARGE"):
        await prepared(Transfer(note="n " * (size // 2)), summary=summary)


async def test_a_schema_action_plans_its_arguments_unless_it_has_a_prepare():
    def prepare(ctx, args) -> Transfer:
        return Transfer(note=args["id"])

    schema = {"properties": {"id": {"type": "string"}, "count": {"type": "integer"}}}
    options = {"effect": "action", "name": "cancel_order", "resource": "order:{id}"}
    tool = from_schema(schema, **options)
    plan = await tool.prepare(CTX, tool.parse({"id": "A", "count": 2.0}))
    assert (tool.name, plan.summary) == ("prepare_cancel_order", 'Cancel order (count: 2, id: "A")?')
    assert await tool.commit(CTX, plan.stored) == {"id": "A", "count": 2}
    tool = from_schema(schema, prepare=prepare, summary="Cancel {note}?", **options)
    plan = await tool.prepare(CTX, tool.parse({"id": "A"}))
    assert (plan.summary, await tool.commit(CTX, plan.stored)) == ("Cancel A?", Transfer(note="A"))


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.decimals(allow_nan=False, allow_infinity=False), st.dates(), st.text(max_size=50))
async def test_any_plan_survives_and_its_summary_is_one_line(amount, day, note):
    original = Transfer(Amount=amount, day=day, note=note)
    tool = action(original, summary="Note: {note}")
    plan = await tool.prepare(CTX, tool.parse({}))
    assert await tool.commit(CTX, json.loads(json.dumps(plan.stored))) == original
    assert plan.summary.splitlines() == [plan.summary]


async def test_a_template_masks_inside_lists_and_reads_computed_fields():
    class Batch(BaseModel):
        accounts: list[Annotated[str, Masked]]

        @computed_field
        def count(self) -> int:
            return len(self.accounts)

    for summary in ("{count}: {accounts}", lambda plan: f"{plan.count}: {plan.accounts[0]}"):
        plan = await prepared(Batch(accounts=["ACCOUNT-55667788"]), Batch, summary=summary)
        assert plan.summary == "1: ****7788"


@pytest.mark.parametrize("annotation", [dict, dict[str, Any], Any])
async def test_a_plain_dict_keeps_the_types_of_its_values(annotation):
    original = {
        "amount": Decimal("10.50"),
        "text": "10.50",
        "lines": [{"id": UUID(int=7), "day": date(2027, 1, 31)}],
        "when": [datetime(2027, 1, 31, 9, 30, 0, 5, UTC), time(9, 30), timedelta(days=400, seconds=1)],
    }
    tool = action(original, annotation, summary="Send {amount:.3f}?")
    plan = await tool.prepare(CTX, tool.parse({}))
    committed = await tool.commit(CTX, json.loads(json.dumps(plan.stored)))
    assert committed == original
    assert (str(committed["amount"]), plan.shown["amount"]) == ("10.50", "10.50")
    assert plan.summary == "Send 10.500?"


@dataclass
class Line:
    amount: Decimal


@pytest.mark.parametrize(
    ("plan", "annotation", "cause"),
    [
        ([Line(19.99)], list[Line], "`0.amount` goes in as float and comes back as Decimal"),
        ({"state": Enum("State", {"PAID": "paid"}).PAID}, dict, "`state` goes in as State"),
        ({"line": Line(Decimal(1))}, dict, "`line` goes in as Line"),
    ],
)
async def test_the_field_that_would_change_is_named(plan, annotation, cause):
    with pytest.raises(DefinitionError, match=f"{cause}.*model or dataclass"):
        await prepared(plan, annotation)
