"""The actions that need staff, have a limit or steps, or finish later. Their policy is the harness's own."""

from datetime import timedelta
from decimal import Decimal

from surecall import Context, Limit, Pending, Role, User
from tests.chaos import stepped
from tests.chaos.payouts import Plan, ReconciledRefund, Refund

TIERED = "tiered_refund"  # Its gateway pays every request, and can be asked what it paid.
PAUSABLE = "pausable_refund"  # The same, so that a pause holds up nobody else's errand.
PAYOUT = "slow_payout"  # The same gateway. Only a webhook says how a payout ends.
RACED = "raced_refund"  # Its gateway honours keys, so each write that is claimed is paid in the end.
WITH_TIERS = (TIERED, PAUSABLE)
LIMITED = (*WITH_TIERS, RACED)

NO_CARD_UNDER, NO_STAFF_UNDER = 20, 500
MANAGER, MANAGERS_NEEDED = "manager", 2
TEAM_LIMIT = Decimal(1_000)


def who_approves(plan: Plan):
    if plan.amount < NO_CARD_UNDER:
        return []
    managers = Role(MANAGER, count=MANAGERS_NEEDED, may_edit=["amount"])
    return [User()] if plan.amount < NO_STAFF_UNDER else [User(), managers]


def hurried(order):
    """The switch that gives an order's payout a deadline which passes."""
    return f"hurried-{order}"


class Payout(ReconciledRefund):
    """Send money to a bank account."""

    async def commit(self, ctx: Context, plan: Plan) -> dict[str, str] | Pending:
        return self._pending(await super().commit(ctx, plan), plan)

    async def reconcile(self, ctx: Context, plan: Plan) -> dict[str, str] | Pending | None:
        return (found := await super().reconcile(ctx)) and self._pending(found, plan)

    def _pending(self, receipt, plan):
        seconds = 1 if self.probe.switches.is_on(hurried(plan.order_id)) else 3_600
        return Pending(receipt["payment"], timedelta(seconds=seconds))


def add_to(agent, http, keyed_url, keyless_url, probe, timeout):
    usual = {
        "resource": "order:{order_id}",
        "summary": "Refund {amount} for {order_id}?",
        "timeout": timedelta(seconds=timeout),
    }
    per_team = "{ctx.principal.attributes.team}"
    limits = [Limit(TEAM_LIMIT, of="amount", per=per_team, within=timedelta(days=1), name="team")]
    for name in WITH_TIERS:
        refund = ReconciledRefund(http, keyless_url, probe)
        agent.action(refund, name=name, approvals=who_approves, limits=limits, **usual)
    agent.action(stepped.SteppedRefund(http, keyed_url, keyless_url, probe), name=stepped.TOOL, **usual)
    agent.action(Payout(http, keyless_url, probe), name=PAYOUT, **usual)
    agent.action(Refund(http, keyed_url, probe), name=RACED, limits=limits, retry_safe=True, **usual)
