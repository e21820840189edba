"""A write that waits is neither taken for another nor made twice, and shows each person only their part."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from surecall import Agent, ApprovalRefused, Context, Hidden, Limit, Masked, Outcome, Pending, Role, anyone
from surecall.workflows.payloads import write_workflow_id
from tests.activities.calls.treasury import Bank, Treasury
from tests.helpers.waiting import until


class Payee(BaseModel):
    name: str
    account: Annotated[str, Masked]
    score: Annotated[str, Hidden]


class Withdrawal(BaseModel):
    account: str
    amount: int


def office(bank, description="Wire money."):
    async def wire(
        order: str,
        payee: Payee,
        amount: Annotated[Decimal, Field(alias="sum")],
        speed: str = "slow",
    ) -> str:
        bank.pay(order, amount)
        return "ok"

    class Withdraw:
        """Take money out of a pool."""

        async def prepare(self, ctx: Context, order: str, amount: int) -> Withdrawal:
            return Withdrawal(account=ctx.principal.user, amount=amount)

        async def commit(self, plan: Withdrawal) -> str:
            return "ok"

    class Send:
        """Send money."""

        async def prepare(self, order: str) -> Withdrawal:
            return Withdrawal(account=order, amount=5)

        async def commit(self, plan: Withdrawal) -> Pending:
            bank.pay(plan.account, plan.amount)
            return Pending(plan.account, timedelta(hours=1), blocks=False)

        async def on_settled(self, outcome: Outcome):
            raise ConnectionError

    agent = Agent("treasury", instructions="Move money.", authorize=anyone)
    finance = Role("finance", may_edit=["amount", "speed", "payee"])
    limit = Limit(10, of="amount", otherwise=[finance])
    agent.write(wire, description=description, resource="order:{order}", limits=[limit])
    agent.action(Withdraw, resource="order:{order}", approvals=[Role("manager")])
    agent.action(Send, resource="order:{order}", approvals=[])
    return agent


@pytest.fixture
def t(surecall):
    return Treasury(surecall, Bank())


async def test_a_write_is_shown_edited_and_made_as_an_action_would_be(t):
    chat, clerk = t.chat(), t.person("f1", "finance")
    payee = {"name": "Acme Ltd", "account": "acct-77001234", "score": "doubtful"}
    async with t.surecall.worker(office(t.bank)):
        await t.ask("wire", chat, payee=payee, sum=50)
    (request,) = (await t.approvals.list(principal=clerk)).items
    shown = {"amount": 50, "speed": "slow", "payee": {"name": "Acme Ltd", "account": "****1234"}}
    assert (request.editable, request.plan) == (shown, shown | {"order": t.order})

    async with t.surecall.worker(office(t.bank, "Wire money, in other words.")):
        done = await t.approve(request, clerk, edit={"amount": 40})
        assert (done.write.state, t.paid) == ("succeeded", [40])
        assert (await chat.send("Well?")).notices == ["Done: Wire (amount: 40)."]
    history = await t.surecall.client.temporal.get_workflow_handle(request.workflow_id).fetch_history()
    results = [it.activity_task_completed_event_attributes.result.payloads for it in history.events]
    kept = b"".join(it.data for payloads in results for it in payloads)
    assert request.id.encode() in kept
    assert b"Acme" not in kept


async def test_the_same_arguments_from_another_user_can_be_another_plan(t):
    async with t.surecall.worker(office(t.bank)):
        for user in ("u1", "u2"):
            await t.ask("prepare_withdraw", t.chat(t.person(user)), amount=5)
    waiting = (await t.approvals.list(principal=t.ann)).items
    assert [it.plan["account"] for it in waiting] == ["u1", "u2"]


async def test_another_user_is_not_told_that_a_request_is_theirs(treasury):
    t = treasury
    await t.request()
    turn = await t.ask("prepare_refund", t.chat(t.person("u2")), amount=900)
    assert (turn.writes, turn.confirmations, t.error()["code"]) == ([], [], "RESOURCE_BLOCKED")


async def test_an_edit_cannot_make_one_request_a_second_of_another(treasury):
    t = treasury
    await t.request(600)
    with pytest.raises(ApprovalRefused, match="Another request"):
        await t.approve(await t.request(900), t.ann, edit={"amount": 600})


async def test_a_payment_that_may_yet_land_is_not_repeated_without_a_card(t, skip_time):
    async with t.surecall.worker(office(t.bank)):
        (write,) = (await t.ask("prepare_send")).writes
        (pending,) = (await t.ask("prepare_send")).confirmations
        skip_time(timedelta(hours=2))
        workflow = t.surecall.client.temporal.get_workflow_handle(write_workflow_id(write.key))
        await t.reaches(write.key, "unknown")
        turn = await t.ask("prepare_send")
        assert t.paid == [5]
        for card in (pending, *turn.confirmations):
            assert "may still go through" in card.warnings[0]

        # Acknowledging the reversal also covers the success that `on_settled` never heard of.
        for succeeded in (True, False):
            await t.records.settle(t.order, tenant=t.tenant, succeeded=succeeded)

        async def has_incident():
            return (await t.write(write.key)).incidents

        await until(has_incident)
        await t.records.acknowledge(write.key, **t.operator)

        async def has_ended():
            return (await workflow.describe()).close_time

        await until(has_ended)
        assert await workflow.result() == "reversed"
