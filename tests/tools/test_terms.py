"""Mistakes in `approvals=` and `limits=` are found at import wherever they can be."""

from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel, SecretStr

from surecall import App, DefinitionError, Hidden, Limit, Masked, Pending, Rejected, Role, User
from tests.tools.declaring import CTX, declare, new_agent


class Plan(BaseModel):
    total: Decimal
    currency: str | None


class Pay:
    """Pay."""

    def prepare(self, amount: Decimal, currency: str | None = None) -> Plan:
        return Plan(total=amount, currency=currency)

    def commit(self, plan: Plan) -> Plan | Pending:
        return plan


def pay(**options):
    return declare(Pay, "action", resource="account", **options)


async def terms_of(tool, **raw):
    arguments = tool.parse(raw)
    return await tool.terms(CTX, arguments, (await tool.prepare(CTX, arguments)).stored)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"limits": [Limit(5, of="amount")]}, "`amount`, which is not a field of the plan"),
        (lambda: {"limits": [Limit(5, per="{payee}")]}, "per `payee`"),
        (lambda: {"limits": [Limit(5, per="users")]}, "use user, tenant, conversation"),
        (lambda: {"limits": [5]}, "list of limits"),
        (lambda: {"limits": [Limit(-1)]}, "0 or more"),
        (lambda: {"limits": [Limit(2.5)]}, "name the field"),
        (lambda: {"limits": [Limit(5, within=24)]}, "positive timedelta"),
        (lambda: {"limits": [Limit(5, otherwise=["manager"])]}, "no list of stages"),
        (
            lambda: {"limits": [Limit(5, otherwise=[Role("m", may_edit=["total"])])]},
            "`total`, which is not an",
        ),
        (
            lambda: {"approvals": [Role("m", escalate=Role("d", may_edit=["sum"]))]},
            "may_edit of d names `sum`",
        ),
        (lambda: {"approvals": [Role("m", may_edit="amount")]}, "give a list of arguments"),
        (lambda: {"approvals": [Role("m", count=0)]}, "1 or more"),
        (lambda: {"approvals": [User]}, "no list of stages"),
        (lambda: {"approvals": [User(), User()]}, "only once"),
        (lambda: {"approvals": lambda total: []}, "takes `total`, which is not available"),
    ],
)
def test_a_mistake_names_its_cause(options, message):
    with pytest.raises(DefinitionError, match=message):
        pay(**options())


def test_limits_of_one_name_must_count_alike_in_every_agent():
    first, second = new_agent(), new_agent()
    second.name = "other"
    first.action(Pay, resource="account", limits=[Limit(5, name="out")])
    second.action(Pay, resource="account", limits=[Limit(5, name="out", within=timedelta(days=1))])
    with pytest.raises(DefinitionError, match="two limits are named 'out'"):
        App([first, second])


async def test_a_custom_key_keeps_totals_apart_and_must_have_a_value():
    tool = pay(limits=[Limit(100, of="total", per="{ctx.principal.user}:{currency}")])
    euros, dollars = [(await terms_of(tool, amount="0.10", currency=it)).shares[0] for it in ("EUR", "USD")]
    assert (euros.subject, euros.amount, euros.bucket == dollars.bucket) == ("u1:EUR", Decimal("0.10"), False)
    with pytest.raises(Rejected, match="`currency` must be given"):
        await terms_of(tool, amount=1)


def test_only_a_reworded_action_stays_the_same_and_pending_is_no_part_of_its_result():
    before = pay()
    assert before.result_annotation is Plan
    assert pay(description="Send money.", approvals=[]).is_as(before.version, before.contract)
    assert not pay(summary="Pay {total}?").is_as(before.version, before.contract)


@pytest.mark.parametrize(
    ("annotation", "sent", "shown"),
    [
        (Decimal, "0.10", 0.1),
        (date, "2027-01-04", "2027-01-04"),
        (list[Plan], [{"total": 1, "currency": None}], [{"total": "1", "currency": None}]),
        (dict[str, int], {}, {}),
        (set[int], [1], [1]),
        (int | None, None, None),
        (bytes, "abc", "<3 bytes>"),
        (SecretStr, "hunter2", "**********"),
        (Annotated[str, Masked], "acct-77001234", "****1234"),
        (Annotated[str, Hidden], "doubtful", None),
    ],
)
async def test_staff_are_shown_an_argument_of_any_type(annotation, sent, shown):
    def note(value: annotation) -> None:
        """Note it."""

    tool = declare(note, "write", limits=[Limit(1, otherwise=[Role("manager")])])
    assert (await tool.terms(CTX, tool.parse({"value": sent}), None)).arguments.get("value") == shown


async def test_staff_can_be_asked_about_a_write_without_arguments():
    def ring() -> None:
        """Ring the bell."""

    tool = declare(ring, "write", limits=[Limit(1, otherwise=[Role("manager")])])
    assert (await tool.terms(CTX, tool.parse({}), None)).arguments == {}
