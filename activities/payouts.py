"""Paying a customer back: first the gateway, then the books, both under the call's idempotency key.

A crash between the two leaves the outcome unknown, and Surecall holds other writes to the order until
`pay_back` has run again, `recover` has found the payment, or `book` has taken an operator's word for it.
Each completes the books.
"""

from decimal import Decimal

from pydantic import BaseModel

from activities import books
from activities.gateway import Payment, client
from activities.tables import Order
from surecall import Context


class Receipt(BaseModel):
    payment_id: str
    order_id: str
    amount: Decimal


def refundable(order: Order) -> Decimal:
    """By the gateway's record too: the books lack a payment that was made outside this code."""
    return min(order.refundable, order.total - client.paid_back(order.tenant, order.id))


def pay_back(ctx: Context, order_id: str, amount: Decimal) -> Receipt:
    return _record(client.pay(ctx.idempotency_key, ctx.principal.tenant, order_id, amount))


def recover(ctx: Context) -> Receipt | None:
    """None means "not so far". It is no proof, because a stalled worker may yet pay."""
    payment = client.find(ctx.idempotency_key)
    return _record(payment) if payment else None


def book(ctx: Context, order_id: str, amount: Decimal, receipt: Receipt | None) -> None:
    """For a payment that is known to have been made. An operator need not give its ID."""
    key, tenant, id = ctx.idempotency_key, ctx.principal.tenant, receipt.payment_id if receipt else ""
    books.record_payout(
        Payment(id=id, key=key, reference=key, tenant=tenant, order_id=order_id, amount=amount)
    )


def _record(payment: Payment) -> Receipt:
    books.record_payout(payment)
    return Receipt(payment_id=payment.id, order_id=payment.order_id, amount=payment.amount)
