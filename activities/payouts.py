"""Paying a customer back: first the gateway, then the books, both under the call's idempotency key.

A crash between the two leaves the outcome unknown, and Surecall holds other writes to the order until
`pay_back` has run again, `recover` has found the payment, or `book` has taken an operator's word for it.
Each completes the books. A bank payout reaches them only once it has arrived, through `book`.
"""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Self

from pydantic import BaseModel

from activities import books
from activities.gateway import Payment, client
from activities.tables import Order
from surecall import Context, NotApplied, Pending, Reference

BANK_DEADLINE = timedelta(days=3)


class RefundPlan(BaseModel):
    # No balance here: it would make a second partial refund stale even though it still fits.
    order_id: str
    item: str
    amount: Decimal


class Receipt(BaseModel):
    payment_id: Annotated[str, Reference]
    order_id: str
    amount: Decimal

    @classmethod
    def of(cls, payment: Payment) -> Self:
        return cls(payment_id=payment.id, order_id=payment.order_id, amount=payment.amount)


def refundable(order: Order) -> Decimal:
    """By the gateway's record too: the books lack a payment that was made outside this code."""
    return min(order.refundable, order.total - client.paid_back(order.tenant, order.id))


def paid_back(tenant: str, order_id: str) -> Decimal:
    order = books.order(tenant, order_id)
    return order.total - refundable(order)


def pay_back(ctx: Context, order_id: str, amount: Decimal) -> Receipt:
    return _record(client.pay(ctx.idempotency_key, ctx.principal.tenant, order_id, amount))


def recover(ctx: Context) -> Receipt | None:
    """None means "not so far". It is no proof, because a stalled worker may yet pay."""
    payment = client.find(ctx.idempotency_key)
    return _record(payment) if payment else None


def send_to_bank(ctx: Context, order_id: str, amount: Decimal, account: str) -> Pending:
    payment = client.pay(ctx.idempotency_key, ctx.principal.tenant, order_id, amount, account)
    return Pending(reference=payment.id, within=BANK_DEADLINE)


def ask_bank(ctx: Context) -> Receipt | Pending | None:
    """For when a reply or a webhook was lost."""
    if (payment := client.find(ctx.idempotency_key)) is None:
        return None
    if payment.status == "returned":
        raise NotApplied(f"The bank returned the payment. {payment.reason}")
    return Receipt.of(payment) if payment.status == "paid" else Pending(payment.id, BANK_DEADLINE)


def book(
    ctx: Context, order_id: str, amount: Decimal, receipt: Receipt | None, *, came_back: bool = False
) -> None:
    """For a payment that is known to have been made. An operator need not give its ID."""
    key, tenant, id = ctx.idempotency_key, ctx.principal.tenant, receipt.payment_id if receipt else ""
    payment = Payment(id=id, key=key, reference=key, tenant=tenant, order_id=order_id, amount=amount)
    books.record_payout(payment.model_copy(update={"status": "returned"}) if came_back else payment)


def _record(payment: Payment) -> Receipt:
    books.record_payout(payment)
    return Receipt.of(payment)
