"""The tools as Surecall calls them, on real books and a real gateway."""

import asyncio
import json
from decimal import Decimal

import httpx2
import pytest

from activities import books
from activities.gateway.server import DropReply
from activities.support import agent
from surecall import Context, Principal, Rejected


def context(key="k1", tenant="acme", user="u1"):
    return Context(Principal(tenant=tenant, user=user), idempotency_key=key)


async def run(name, ctx=None, **args):
    tool = agent.tools[name]
    return await tool.run(ctx or context(), tool.parse(args))


class Action:
    def __init__(self, name, key="k1", **args):
        self.tool, self.ctx = agent.tools[f"prepare_{name}"], context(key)
        self.arguments = self.tool.parse(args)

    async def prepare(self):
        self.plan = await self.tool.prepare(self.ctx, self.arguments)
        return self.plan

    async def commit(self):
        return await self.tool.commit(self.ctx, self.plan.stored)

    async def reconcile(self):
        return await self.tool.reconcile(self.ctx, self.arguments, self.plan.stored)


def refundable(order_id="ORD_123"):
    return str(books.order("acme", order_id).refundable)


def drop(payment):
    raise DropReply


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("get_order_status", {}),
        ("add_order_note", {"note": "Ring twice"}),
        ("prepare_refund", {"amount": "1"}),
        ("prepare_bank_payout", {"amount": "1"}),
        ("prepare_cancel_order", {}),
        ("prepare_change_address", {"address": "5 Oak Lane"}),
    ],
)
async def test_only_the_owner_may_touch_an_order(shop, name, args):
    tool = agent.tools[name]
    arguments = tool.parse({"order_id": "ORD_124", **args})
    callers = [context(), context(user="u2"), context(tenant="globex")]
    assert [await tool.authorize(ctx, arguments) for ctx in callers] == [True, False, False]


async def test_one_order_id_is_two_orders_in_two_tenants(shop):
    await run("add_order_note", order_id="ORD_123", note=" Ring\ntwice ")
    await run("add_order_note", order_id="ORD_123", note=" Ring\ntwice ")
    acme = await run("get_order_status", order_id="ORD_123")
    globex = await run("get_order_status", context(tenant="globex"), order_id="ORD_123")
    assert (acme.status, str(acme.refundable), acme.latest_notes) == ("delivered", "40.00", ["Ring twice"])
    assert (globex.status, str(globex.refundable), globex.latest_notes) == ("pending", "18.00", [])


async def test_the_model_sees_neither_the_risk_score_nor_the_whole_phone_number(shop):
    status = await run("get_order_status", order_id="ORD_125")
    shown = agent.tools["get_order_status"].shaper.display(status)
    assert shown["late"] is True
    assert "phone" in shown
    assert "risk_score" not in shown
    assert status.phone not in json.dumps(shown)


async def test_pages_hold_every_order_once(shop):
    first = await run("list_orders")
    second = await run("list_orders", page=first.next_page)
    assert second.next_page is None
    assert len({line.order_id for line in first.orders + second.orders}) == 16


@pytest.mark.parametrize("amount", [0, -1, "0.001", 10.005, "NaN", "Infinity", "1e30", "ten"])
def test_an_amount_is_positive_with_at_most_two_decimals(amount):
    with pytest.raises(Rejected, match=r"(?s)INVALID_ARGUMENTS.*amount"):
        Action("refund", order_id="ORD_123", amount=amount)


@pytest.mark.parametrize("note", ["", "  ", "a\0b", "x" * 501])
def test_a_note_is_short_plain_text(note):
    with pytest.raises(Rejected, match="INVALID_ARGUMENTS"):
        agent.tools["add_order_note"].parse({"order_id": "ORD_123", "note": note})


async def test_overlapping_attempts_at_a_refund_pay_and_record_once(shop, gateway):
    refund = Action("refund", order_id="ORD_123", amount=10.1)
    assert (await refund.prepare()).summary == "Refund $10.10 for ORD_123 (Wireless headphones)?"
    receipts = await asyncio.gather(*(refund.commit() for _ in range(6)))
    [payment] = gateway.payments()
    assert {(receipt.payment_id, receipt.amount) for receipt in receipts} == {(payment.id, Decimal("10.10"))}
    assert refundable() == "29.90"


async def test_a_plan_stays_the_same_while_it_fits(shop, gateway):
    first, second, third = (Action("refund", f"k{n}", order_id="ORD_123", amount=15) for n in range(3))
    plans = [await refund.prepare() for refund in (first, second, third)]
    await first.commit()
    assert await second.prepare() == plans[1]
    await second.commit()
    with pytest.raises(Rejected, match=r"At most 10\.00"):
        await third.prepare()


@pytest.mark.parametrize("recovery", [Action.commit, Action.reconcile])
async def test_a_payment_whose_reply_was_lost_reaches_the_books(shop, gateway, recovery):
    cancel = Action("cancel_order", order_id="ORD_124")
    refund = Action("refund", "k2", order_id="ORD_123", amount=40)
    gateway.after_payment = drop
    for action in (cancel, refund):
        await action.prepare()
        assert await action.reconcile() is None
        with pytest.raises(httpx2.RemoteProtocolError):
            await action.commit()
        assert await recovery(action) == await recovery(action)
    assert [str(payment.amount) for payment in gateway.payments()] == ["25.50", "40.00"]
    assert (refundable("ORD_124"), refundable()) == ("0.00", "0.00")
    assert books.order("acme", "ORD_124").status == "cancelled"


@pytest.mark.parametrize(("refunded", "paid"), [("5.50", ["5.50", "20.00"]), ("25.50", ["25.50"])])
async def test_cancelling_pays_back_only_what_is_left(shop, gateway, refunded, paid):
    cancel = Action("cancel_order", "k2", order_id="ORD_124")
    for action in (Action("refund", order_id="ORD_124", amount=refunded), cancel):
        await action.prepare()
        await action.commit()
    assert [str(payment.amount) for payment in gateway.payments()] == paid
    with pytest.raises(Rejected, match="already cancelled"):
        await cancel.prepare()


async def test_a_payment_that_never_reached_the_books_still_counts(shop, gateway):
    refund = Action("refund", order_id="ORD_123", amount=30)
    await refund.prepare()
    gateway.after_payment = drop
    with pytest.raises(httpx2.RemoteProtocolError):
        await refund.commit()
    assert refundable() == "40.00"
    with pytest.raises(Rejected, match=r"At most 10\.00"):
        await Action("refund", "k2", order_id="ORD_123", amount=30).prepare()
