"""A front desk that passes customers to two specialists: `surecall dev examples.front_desk:app`."""

from dataclasses import dataclass, field
from decimal import Decimal

from pydantic import BaseModel

from surecall import Agent, App, Context, Rejected


@dataclass
class Order:
    customer: str
    paid: Decimal
    refunds: dict[str, Decimal] = field(default_factory=dict)
    """By idempotency key, so that a repeated commit pays nothing more."""
    repair: str | None = None


ORDERS = {"ORD_1": Order("dev", Decimal(80))}  # In place of your database.


def owns_order(ctx: Context, order_id: str) -> bool:
    return order_id in ORDERS and ORDERS[order_id].customer == ctx.principal.user


billing = Agent(
    "billing",
    instructions="You handle refunds. For anything else, transfer the customer to the front desk.",
    authorize=owns_order,
    transfers=["front"],
)
repairs = Agent(
    "repairs",
    instructions="You book repairs. For anything else, transfer the customer to the front desk.",
    authorize=owns_order,
    transfers=["front"],
)
front = Agent("front", instructions="Find out what the customer needs, and transfer them to a specialist.")
front.transfer(billing, description="For refunds and questions about payments.")
front.transfer(repairs, description="For items that are broken.")


class RefundPlan(BaseModel):
    order_id: str
    amount: Decimal


@billing.action(resource="order:{order_id}", summary="Refund {amount} for {order_id}?", retry_safe=True)
class Refund:
    """Refund what is left of an order's price."""

    async def prepare(self, order_id: str) -> RefundPlan:
        order = ORDERS[order_id]
        if not (left := order.paid - sum(order.refunds.values())):
            raise Rejected("ALREADY_REFUNDED", "This order has been refunded in full.")
        return RefundPlan(order_id=order_id, amount=left)

    async def commit(self, ctx: Context, plan: RefundPlan) -> Decimal:
        return ORDERS[plan.order_id].refunds.setdefault(ctx.idempotency_key, plan.amount)


@repairs.write(resource="order:{order_id}", retry_safe=True)
async def book_repair(order_id: str, fault: str) -> str:
    """Book a repair of an order's item, in place of any earlier booking.

    Args:
        order_id: The order's number, such as ORD_1.
        fault: What is wrong, in the customer's words.
    """
    ORDERS[order_id].repair = fault
    return "booked"


app = App(agents=[front])  # The specialists are served too, and can be reached only through the desk.
