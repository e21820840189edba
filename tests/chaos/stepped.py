"""An action of three steps, and what the gateways show of it. Each step or undo is a payment."""

from collections import defaultdict

from surecall import Context, Rejected
from tests.chaos.payouts import Plan, ReconciledRefund, Refund

TOOL = "stepped_refund"
FORWARDS = ["HOLD", "PAY", "MAIL"]
THERE_AND_BACK = ["HOLD", "PAY", "UNPAY", "UNHOLD"]


def part_of(order, step):
    return f"{order}-{step}"


def whole_of(order):
    return order.partition("-")[0]


def doomed(order):
    """The switch that has the last step refused."""
    return f"doomed-{order}"


def effects(payments, paid_at):
    """Each order's steps and undos, in the order in which the gateways made them."""
    found = defaultdict(list)
    for payment in sorted(payments, key=lambda it: paid_at[it.id]):
        order, _, step = payment.order_id.partition("-")
        found[order].append(step)
    return found


class SteppedRefund:
    """Hold the money, pay it, and send a receipt."""

    prepare = Refund.prepare

    def __init__(self, http, keyed_url, keyless_url, probe):
        self.keyed, self.keyless = Refund(http, keyed_url, probe), ReconciledRefund(http, keyless_url, probe)
        self.probe = probe

    async def commit(self, ctx: Context, plan: Plan) -> dict[str, str]:
        def effect(step, gateway):
            async def make(ctx: Context) -> dict[str, str]:
                if step == "MAIL" and self.probe.switches.is_on(doomed(plan.order_id)):
                    raise Rejected("NO_ADDRESS", "The receipt cannot be sent.")
                return await gateway.commit(
                    ctx, Plan(order_id=part_of(plan.order_id, step), amount=plan.amount)
                )

            return make

        keyed, keyless = self.keyed, self.keyless
        await ctx.step("hold", effect("HOLD", keyed), undo=effect("UNHOLD", keyless), retry_safe=True)
        paid = await ctx.step(
            "pay", effect("PAY", keyless), undo=effect("UNPAY", keyless), reconcile=keyless.reconcile
        )
        await ctx.step("mail", effect("MAIL", keyed), retry_safe=True)
        return paid
