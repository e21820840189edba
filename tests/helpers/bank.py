"""A small agent over in-memory books, for tests of the loop. `paid` counts every commit that ran."""

from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal

from pydantic import BaseModel

from surecall import Agent, Context, Rejected


class RefundPlan(BaseModel):
    order_id: str
    amount: Decimal
    to: str


@dataclass
class Bank:
    owners: dict = field(default_factory=lambda: {"A": "u1", "B": "u1", "X": "u2"})
    refundable: dict = field(default_factory=lambda: dict.fromkeys("ABX", Decimal(40)))
    card: str = "card-1"
    paid: list = field(default_factory=list)
    notes: list = field(default_factory=list)

    def agent(self, name="support", *, expires=timedelta(minutes=10), **options):
        async def owns(ctx: Context, order_id: str) -> bool:
            return self.owners.get(order_id) == ctx.principal.user

        agent = Agent(name, **{"instructions": "Help with orders.", "authorize": owns} | options)
        bank = self

        @agent.read
        async def get_order(order_id: str) -> dict[str, str]:
            """Look up one order."""
            return {"order_id": order_id, "refundable": str(bank.refundable[order_id])}

        @agent.write(resource="order:{order_id}")
        async def add_note(ctx: Context, order_id: str, note: str) -> int:
            """Attach a note to an order."""
            bank.notes.append((ctx.idempotency_key, order_id, note))
            return len(bank.notes)

        @agent.action(resource="order:{order_id}", summary="Refund {amount} for {order_id}?", expires=expires)
        class Refund:
            """Refund part or all of an order."""

            async def prepare(self, order_id: str, amount: Decimal) -> RefundPlan:
                if amount > (left := bank.refundable[order_id]):
                    raise Rejected("AMOUNT_TOO_HIGH", f"At most {left} is refundable.", retryable=True)
                return RefundPlan(order_id=order_id, amount=amount, to=bank.card)

            async def commit(self, ctx: Context, plan: RefundPlan) -> dict[str, int]:
                bank.refundable[plan.order_id] -= plan.amount
                bank.paid.append((ctx.idempotency_key, plan.order_id, plan.amount))
                return {"payment": len(bank.paid)}

        return agent
