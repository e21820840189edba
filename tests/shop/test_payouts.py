"""The policy across the tools that pay, and bank payouts from the gateway's webhook to the books."""

import asyncio
import secrets
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import httpx2
import pytest
from standardwebhooks import Webhook

from activities import books, policy
from activities.gateway import CLOSED_ACCOUNT, client
from activities.gateway.server import DropReply
from activities.gateway.webhooks import WebhookSender
from activities.payouts import RefundPlan
from activities.support import agent
from surecall import Context, NotApplied, Principal, Role, User, connect_blocking
from tests.helpers.waiting import until
from worker import demo
from worker.app import app
from worker.receiver import Receiver

CONTEXT = Context(Principal(tenant="acme", user="u1"), idempotency_key="k1")
SECRET = secrets.token_hex(32)


def bank_moves_on(gateway, payment, status):
    with gateway._database() as database:
        change = "UPDATE bank_changes SET at = ? WHERE payment = ? AND status = ?"
        database.execute(change, [datetime.now(UTC).timestamp(), payment.id, status])


def refundable(order_id="ORD_123"):
    return str(books.order("acme", order_id).refundable)


def test_the_tiers_go_by_the_orders_total_and_cancelling_goes_round_none(shop, gateway):
    def asked(amount, rule=policy.who_approves):
        stages = rule(CONTEXT, RefundPlan(order_id="ORD_126", item="", amount=Decimal(amount)))
        return [it.name if isinstance(it, Role) else it for it in stages]

    staff = [User(), "manager"]
    assert [asked(it) for it in ("4.99", "5", "100", "100.01")] == [[], [User()], [User()], staff]
    assert [asked(it, policy.who_approves_cancelling) for it in ("0", "100.01")] == [[User()], staff]
    client.pay("earlier", "acme", "ORD_126", Decimal(4), "ba_acme_u1")
    assert [asked(it) for it in ("0.99", "1", "96.01")] == [[], [User()], staff]


async def test_the_bank_is_asked_when_no_word_comes(shop, gateway):
    gateway.bank_seconds, tool = 3_600, agent.tools["prepare_bank_payout"]
    arguments = tool.parse({"order_id": "ORD_123", "amount": 10, "account": "savings"})
    plan = (await tool.prepare(CONTEXT, arguments)).stored
    assert await tool.reconcile(CONTEXT, arguments, plan) is None
    pending = await tool.commit(CONTEXT, plan)
    assert await tool.commit(CONTEXT, plan) == await tool.reconcile(CONTEXT, arguments, plan) == pending
    [payment] = gateway.payments()
    assert (client.paid_back("acme", "ORD_123"), gateway.untold()) == (10, [])
    bank_moves_on(gateway, payment, "paid")
    assert (await tool.reconcile(CONTEXT, arguments, plan)).payment_id == pending.reference
    bank_moves_on(gateway, payment, "returned")
    with pytest.raises(NotApplied, match="closed"):
        await tool.reconcile(CONTEXT, arguments, plan)
    assert client.paid_back("acme", "ORD_123") == 0
    assert [event.data.status for event in gateway.untold()] == ["returned"]


def test_a_return_puts_the_money_back_once_in_any_order(shop, gateway):
    paid = client.pay("k", "acme", "ORD_123", Decimal(10), CLOSED_ACCOUNT)
    returned = paid.model_copy(update={"status": "returned"})
    for payment in (returned, paid, returned):
        books.record_payout(payment)
        assert refundable() == "40.00"


async def test_payouts_settle_by_signed_webhooks_alone_and_share_the_limit(
    surecall, temporal_server, gateway, tmp_path, monkeypatch
):
    monkeypatch.setenv("SHOP_DATABASE_URL", f"sqlite:///{tmp_path / 'shop.db'}")
    surecall.gemini.responder, gateway.bank_seconds = demo.respond, 3_600
    chat = surecall.chat("support")

    async def confirmed(text):
        [write] = (await chat.confirm((await chat.send(text)).confirmations[0].id)).writes
        return write

    async def reaches(write, state, left):
        async def is_there():
            record = await surecall.client.records.write(write.key, tenant="acme")
            return (record.state, refundable()) == (state, left)

        await until(is_there)

    def drop_once(payment):
        gateway.after_payment = None
        raise DropReply

    def post(body, secret, sent):
        signature = Webhook(secret).sign("m1", sent, body)
        stamp = str(int(sent.timestamp()))
        headers = {"webhook-id": "m1", "webhook-timestamp": stamp, "webhook-signature": signature}
        return httpx2.post(receiver.url, content=body, headers=headers, trust_env=False).status_code

    with (
        connect_blocking(surecall.settings, target_host=temporal_server.address) as blocking,
        Receiver(blocking, SECRET) as receiver,
    ):
        async with surecall.worker(app):
            gateway.after_payment = drop_once
            payout = await confirmed("Pay 30 for ORD_123 into my savings")
            [payment] = gateway.payments()
            assert (payout.state, refundable()) == ("pending", "40.00")
            assert "still open" in (await chat.send("Refund 10 for ORD_123")).text

            bank_moves_on(gateway, payment, "paid")
            [arrival], now = [it.model_dump_json() for it in gateway.untold()], datetime.now(UTC)
            assert await asyncio.to_thread(post, arrival, secrets.token_hex(32), now) == 401
            assert await asyncio.to_thread(post, arrival, SECRET, now - timedelta(hours=1)) == 401
            assert await asyncio.to_thread(post, "{}", SECRET, now) == 400
            await reaches(payout, "pending", "40.00")

            with WebhookSender(gateway, receiver.url, SECRET, every=0.05):
                await reaches(payout, "succeeded", "10.00")
                await confirmed("Refund 80 for ORD_125")
                await confirmed("Refund 80 for ORD_126")
                for text in ("Cancel ORD_124", "Pay 11 for ORD_126 to my bank", "Refund 11 for ORD_126"):
                    assert "in one day" in (await chat.send(text)).text

                bank_moves_on(gateway, payment, "returned")
                await reaches(payout, "reversed", "40.00")
                assert await asyncio.to_thread(post, arrival, SECRET, datetime.now(UTC)) == 204
                assert (await confirmed("Cancel ORD_124")).state == "succeeded"
                await reaches(payout, "reversed", "40.00")

                # It comes back before the shop has heard that it arrived.
                gateway.bank_seconds = 0
                await reaches(await confirmed("Pay 6 for ORD_123 into my savings"), "failed", "40.00")
                await reaches(await confirmed("Pay 7 for ORD_123 to my bank"), "succeeded", "33.00")
                await until(lambda: not gateway.untold())
