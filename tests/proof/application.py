"""The simulated agent: a tool for each way in which a write can be guarded, recovered or finished."""

import asyncio
from datetime import timedelta

from pydantic import BaseModel

from surecall import Agent, Context, Limit, Outcome, Pending, Retry, Role, User
from tests.proof.provider import Payment, Receipt

AGENT = "treasury"
NEEDS_USER, NEEDS_MANAGERS = 20, 100
"""The least refund that needs the user's approval, and the least that needs two managers' too."""
STAFF_HAVE = timedelta(seconds=90)
REFUNDS_A_USER, REFUND_WINDOW = 400, timedelta(seconds=200)
CREDITS_A_USER = 60
PAYOUTS_A_TENANT = 450
PAYOUTS = ("pay_out", "wire")
KEY_KEPT_FOR = timedelta(seconds=20)
"""By the provider of `charge`."""
WITH_BUSINESS_KEY = ("prepare_refund", "credit", "pay_out", "cancel")
WITH_ON_SETTLED = ("prepare_refund", "pay_out", "wire", "cancel")
STEPS = 3


class Plan(BaseModel):
    account: str
    invoice: str
    amount: int


def accounts_of(tool, account):
    """A charge changes the next account too, so that charges overlap in a ring."""
    return {account, f"a{(int(account[1:]) + 1) % 4}"} if tool == "charge" else {account}


def agent_on(stage):
    async def pay(ctx, tool, invoice, amount, **kind):
        payment = Payment(ctx.idempotency_key, tool, ctx.principal.user, invoice, amount, **kind)
        return await stage.world.provider.pay(payment)

    async def may(ctx: Context):
        world = stage.world
        if world.strikes("failing hook"):
            await asyncio.sleep(world.dice.choice((0, 3, 6)))
            raise ConnectionResetError
        return True

    async def who_approves(plan: Plan):
        director = Role("director", expires=STAFF_HAVE)
        managers = Role("manager", count=2, may_edit=["amount"], expires=STAFF_HAVE, escalate=director)
        return [User(), managers][: (plan.amount >= NEEDS_USER) + (plan.amount >= NEEDS_MANAGERS)]

    class Refund:
        async def prepare(self, account: str, invoice: str, amount: int) -> Plan:
            return Plan(account=account, invoice=invoice, amount=amount)

        async def commit(self, ctx: Context, plan: Plan) -> Receipt:
            return await pay(ctx, "prepare_refund", plan.invoice, plan.amount, honours_key=True)

    def write(name, **kind):
        async def body(ctx: Context, account: str, invoice: str, amount: int) -> Receipt | Pending:
            """Move money."""
            return await pay(ctx, name, invoice, amount, **kind)

        return body

    async def reserve(ctx: Context, account: str, invoice: str, amount: int) -> Receipt | Pending:
        """Put money aside."""
        return await pay(ctx, "reserve", invoice, amount, is_slow=account.endswith(("1", "5")))

    async def cancel(ctx: Context, account: str, invoice: str, amount: int) -> Receipt:
        """Cancel an order, in three steps."""
        parent = ctx.idempotency_key

        def step(name, **kind):
            async def make(ctx: Context) -> Receipt | Pending:
                return await pay(ctx, "cancel", f"{invoice}/{parent}/{name}", amount, parent=parent, **kind)

            return make

        await ctx.step("hold", step("hold"), undo=step("hold", undoes=True), reconcile=find)
        refund = step("refund", honours_key=True, is_slow=amount > 20)
        await ctx.step("refund", refund, undo=step("refund", undoes=True), retry_safe=True)
        await ctx.step("email", step("email"))
        return Receipt(payment=invoice)

    async def release(ctx: Context, invoice: str):
        await pay(ctx, "reserve", invoice, 0, undoes=True)

    async def find(ctx: Context):
        return await stage.world.provider.reconcile(ctx.idempotency_key)

    async def hear(ctx: Context, outcome: Outcome):
        await may(ctx)
        stage.world.oracle.on_settled(ctx.idempotency_key, outcome.state)

    def both_accounts(account: str):
        return [f"account:{it}" for it in sorted(accounts_of("charge", account))]

    agent = Agent(AGENT, instructions="Move money.", authorize=may)
    usual = {"resource": "account:{account}", "timeout": timedelta(seconds=5), "retry": Retry(attempts=2)}
    keyed = usual | {"intent": "{invoice}"}
    agent.action(
        Refund,
        name="refund",
        description="Refund an invoice.",
        summary="Refund {amount}?",
        approvals=who_approves,
        limits=Limit(REFUNDS_A_USER, of="amount", within=REFUND_WINDOW),
        expires=timedelta(seconds=60),
        retry_safe=True,
        on_settled=hear,
        **keyed,
    )
    waivable = Limit(CREDITS_A_USER, of="amount", otherwise=[Role("finance", expires=STAFF_HAVE)])
    agent.write(write("credit"), name="credit", limits=waivable, reconcile=find, **keyed)
    slow = {"limits": Limit(PAYOUTS_A_TENANT, of="amount", per="tenant", name="payouts"), "on_settled": hear}
    agent.write(write("pay_out", is_slow=True), name="pay_out", reconcile=find, **slow | keyed)
    agent.write(write("wire", is_slow=True, honours_key=True), name="wire", retry_safe=True, **slow | usual)
    agent.write(write("tip"), name="tip", concurrency=1, **usual)
    agent.write(
        write("charge", honours_key=True),
        name="charge",
        retry_safe=KEY_KEPT_FOR,
        reconcile=find,
        **usual | {"resource": both_accounts},
    )
    agent.write(reserve, parallel=True, compensate=release, reconcile=find, **usual)
    agent.write(cancel, on_settled=hear, **keyed)
    return agent
