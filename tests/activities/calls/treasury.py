"""An agent with approval tiers, limits and a slow payout, over a bank that keeps its own record."""

import asyncio
import secrets
from collections import defaultdict
from contextlib import aclosing
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel

from surecall import (
    Agent,
    Context,
    Limit,
    NotApplied,
    Outcome,
    Pending,
    Principal,
    Reference,
    Rejected,
    Retry,
    Role,
    User,
)
from surecall.testing import call
from surecall.testing.harness import Harness
from tests.activities.calls.provider import asking, obey
from tests.helpers.waiting import until

DAY = timedelta(days=1)
MANAGERS = Role("manager", count=2, may_edit=["amount"])


class RefundPlan(BaseModel):
    order: str
    amount: Decimal


class Receipt(BaseModel):
    payment: Annotated[str, Reference]


class Bank:
    def __init__(self):
        self.paid = defaultdict(list)
        self.heard = defaultdict(list)
        self.refundable = defaultdict(lambda: Decimal(10_000))
        self.denied, self.unreachable, self.silent = set(), set(), set()
        self.policies = {}
        """By order, in place of the three tiers."""
        self.found = {}
        """What the reconciler finds, by order."""

    def pay(self, order, amount):
        if order in self.unreachable:
            raise NotApplied("No connection.")
        self.paid[order].append(amount)
        if order in self.silent:
            raise ConnectionResetError
        return Receipt(payment=f"pay-{order}")

    def agent(self, description="Refund an order."):
        bank = self

        def who_approves(plan: RefundPlan):
            if plan.order in bank.policies:
                return bank.policies[plan.order]()
            return [] if plan.amount < 20 else [User()] if plan.amount <= 500 else [User(), MANAGERS]

        class Refund:
            async def prepare(self, order: str, amount: Decimal) -> RefundPlan:
                if amount > bank.refundable[order] - sum(bank.paid[order]):
                    raise Rejected("AMOUNT_TOO_HIGH", "That much is not refundable.")
                return RefundPlan(order=order, amount=amount)

            async def commit(self, plan: RefundPlan) -> Receipt:
                return bank.pay(plan.order, plan.amount)

        async def tip(order: str, amount: Decimal | None = None) -> Receipt:
            """Tip the courier."""
            return bank.pay(order, amount)

        async def pay_out(order: str, seconds: float = 3_600, blocks: bool = True) -> Receipt | Pending:
            """Send money to a bank account."""
            bank.pay(order, 1)
            return Pending(f"po-{order}", timedelta(seconds=seconds), blocks=blocks)

        async def find(order: str):
            return bank.found.get(order)

        async def hear(order: str, outcome: Outcome):
            bank.heard[order].append(outcome)

        async def may(ctx: Context, order: str):
            return order not in bank.denied

        agent = Agent("treasury", instructions="Move money.", authorize=may)
        usual = {"resource": "order:{order}", "retry": Retry(attempts=2, backoff=timedelta(0))}
        daily = Limit(2_000, of="amount", within=DAY, name="refunds")
        for name, options in {
            "refund": {"approvals": who_approves, "limits": [daily]},
            "refund_once": {"approvals": who_approves, "intent": "{order}", "limits": [daily]},
            "credit": {"approvals": [], "limits": Limit(100, of="amount", otherwise=[Role("finance")])},
        }.items():
            summary = "Refund {amount}?"
            agent.action(Refund, name=name, description=description, summary=summary, **usual | options)
        agent.write(tip, limits=[Limit(10, of="amount", per="tenant", within=DAY)], **usual)
        agent.write(pay_out, reconcile=find, on_settled=hear, limits=[Limit(1)], **usual)
        return agent


@dataclass
class Treasury:
    """One tenant's view, so that tests share a worker and nothing else."""

    surecall: Harness
    bank: Bank

    def __post_init__(self):
        self.surecall.gemini.responder = obey
        self.tenant, self.order = f"t{secrets.token_hex(4)}", f"o{secrets.token_hex(4)}"
        self.user = self.person("u1")
        self.ann, self.bob = self.person("m1", "manager"), self.person("m2", "manager")
        client = self.surecall.client
        self.approvals, self.controls, self.records = client.approvals, client.controls, client.records
        self.operator = {"tenant": self.tenant, "by": "ops1", "reason": "A drill."}

    def person(self, user, *roles):
        return Principal(tenant=self.tenant, user=user, roles=roles)

    def chat(self, principal=None):
        return self.surecall.chat("treasury", principal=principal or self.user)

    @property
    def paid(self):
        return self.bank.paid[self.order]

    def call(self, tool, **arguments):
        return call(tool, **{"order": self.order} | arguments)

    async def ask(self, tool, chat=None, **arguments):
        return await (chat or self.chat()).send(asking(self.call(tool, **arguments)))

    async def request(self, amount=900, chat=None, tool="prepare_refund"):
        """A refund that the user has confirmed, and that now waits for staff."""
        chat = chat or self.chat()
        turn = await chat.confirm((await self.ask(tool, chat, amount=amount)).confirmations[0].id)
        assert [write.state for write in turn.writes] == ["awaiting_approval"]
        return await self.own_request()

    async def own_request(self):
        return (await self.approvals.list(principal=self.user)).items[-1]

    async def approve(self, request, *approvers, **more):
        for approver in approvers:
            request = await self.approvals.decide(request.id, principal=approver, approve=True, **more)
        return request

    def error(self):
        return self.surecall.gemini.requests[-1].turn_results[-1][1]["error"]

    async def write(self, key):
        return await self.records.write(key, tenant=self.tenant)

    async def reaches(self, key, state):
        async def has_reached():
            return (write := await self.write(key)).state == state and write

        return await until(has_reached)

    async def news(self, chat, count):
        """The first `count` late outcomes that the conversation's user is sent."""
        found = []
        async with asyncio.timeout(60), aclosing(await chat.events()) as events:
            async for event in events:
                found += [event.write] if event.type == "resolved" else []
                if len(found) == count:
                    break
        return found
