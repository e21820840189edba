"""An edit is its editor's approval only of a plan that they know."""

from decimal import Decimal

import pytest
from pydantic import BaseModel

from surecall import Agent, Role, anyone
from tests.activities.calls.treasury import Bank, Treasury
from tests.helpers.commands import CommandLine


class Replacement(BaseModel):
    order: str
    quantity: int
    amount: Decimal


@pytest.fixture
async def t(surecall):
    t, agent = Treasury(surecall, Bank()), Agent("treasury", instructions="Pay.", authorize=anyone)

    @agent.action(resource="order:{order}", approvals=[Role("manager", may_edit=["quantity"])])
    class Replace:
        """Pay for broken items."""

        async def prepare(self, order: str, quantity: int) -> Replacement:
            return Replacement(order=order, quantity=quantity, amount=quantity * 450)

        async def commit(self, plan: Replacement) -> None:
            t.bank.pay(plan.order, plan.amount)

    async with surecall.worker(agent):
        await t.ask("prepare_replace", quantity=1)
        yield t


async def test_an_edit_that_changes_more_than_it_names_waits_for_its_editor(
    t, temporal_server, monkeypatch, capsys
):
    edited = await t.approve(await t.own_request(), t.ann, edit={"quantity": 3})
    assert (edited.state, edited.plan["amount"], edited.approved_by) == ("waiting", "1350", [])
    assert edited.may_decide

    cli = CommandLine(monkeypatch, capsys, t.surecall.settings.database_url)
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_server.address)
    ann = "--tenant", t.tenant, "--user", "m1", "--role", "manager"
    said = (await cli("approvals", "approve", edited.id, *ann, "--edit", "quantity=2")).out
    assert "you have not approved it" in said
    assert t.paid == []
    await cli("approvals", "approve", said.split()[0], *ann)
    assert t.paid == [900]


async def test_after_a_preview_the_edit_is_an_approval(t):
    request, edit = await t.own_request(), {"quantity": 3}
    preview = await t.approve(request, t.ann, edit=edit, preview=True)
    done = await t.approve(request, t.ann, edit=edit, edited_id=preview.id)
    assert (done.approved_by, t.paid) == (["m1"], [1_350])
