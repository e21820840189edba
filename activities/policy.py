"""Who must agree before money goes back to a customer, and how much may. Every tool that pays uses these."""

from datetime import timedelta

from activities import payouts
from activities.payouts import RefundPlan
from surecall import Context, Limit, Role, User

# Tools that name one limit draw on one total.
DAILY_LIMIT = Limit(200, of="amount", per="user", within=timedelta(days=1), name="money back")


def who_approves(ctx: Context, plan: RefundPlan) -> list[User | Role]:
    """By the order's total, so that asking in small parts goes round nobody."""
    total = plan.amount + payouts.paid_back(ctx.principal.tenant, plan.order_id)
    if total < 5:
        return []
    if total <= 100:
        return [User()]
    return [User(), Role("manager", may_edit=["amount"])]


def who_approves_cancelling(ctx: Context, plan: RefundPlan) -> list[User | Role]:
    """The same staff, who have no amount to edit here. The customer confirms even where nothing is paid."""
    staff = [Role(it.name) for it in who_approves(ctx, plan) if isinstance(it, Role)]
    return [User(), *staff]
