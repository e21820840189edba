"""The agent under test: an action for each way of recovering from an unknown outcome, and two of the shop's.

No balance stops a refund from being repeated, so only Surecall stands between a retry and a second payment.
"""

from datetime import timedelta
from decimal import Decimal

import httpx2
from pydantic import BaseModel

from activities import support
from surecall import Agent, Context, NotApplied, Retry, anyone

AGENT = "desk"  # Every conversation begins here, and is transferred for each refund.
SPECIALIST = "payouts"
RELAY = "relay"  # Either of those may ask it, and it asks the specialist.
KEYED = "keyed_refund"  # Its gateway honours keys, so it is retry_safe.
RECONCILED = "reconciled_refund"  # Its gateway pays every request, and can be asked what it paid.
BLIND = "blind_refund"  # The same gateway, with no reconciler: only an operator can settle it.
SHOP_REFUND = "shop_refund"  # The shop's are sync, and keep books.
SHOP_CANCEL = "shop_cancel"
OWN_TOOLS = (KEYED, RECONCILED, BLIND)
SHOP_TOOLS = (SHOP_REFUND, SHOP_CANCEL)
TOOLS = (*OWN_TOOLS, *SHOP_TOOLS)
RETRY_SAFE = (KEYED, SHOP_REFUND)
KEYLESS = (RECONCILED, BLIND)
HANGING_READ = "count_stock"


def order_of(user, number=0):
    return f"ORD_{user.upper()}_{number}"


def owner_of(order):
    return order.split("_")[1].lower()


class Plan(BaseModel):
    order_id: str
    amount: Decimal


class Refund:
    """Refund an order."""

    def __init__(self, http, url, probe):
        self.http, self.url, self.probe = http, f"{url}/payments", probe

    async def prepare(self, order_id: str, amount: Decimal) -> Plan:
        return Plan(order_id=order_id, amount=amount)

    async def commit(self, ctx: Context, plan: Plan) -> dict[str, str]:
        key = ctx.idempotency_key
        body = {"reference": key, "tenant": ctx.principal.tenant, **plan.model_dump(mode="json")}
        with self.probe.paying(key, plan.order_id):
            try:
                response = await self.http.post(self.url, json=body, headers={"Idempotency-Key": key})
            except httpx2.ConnectError as error:
                raise NotApplied("The gateway refused the connection.") from error
            return {"payment": response.raise_for_status().json()["id"]}


class ReconciledRefund(Refund):
    """Refund an order."""

    async def reconcile(self, ctx: Context) -> dict[str, str] | None:
        response = await self.http.get(self.url, params={"reference": ctx.idempotency_key})
        return next(({"payment": it["id"]} for it in response.raise_for_status().json()["payments"]), None)


class ShopCancel(support.CancelOrder):
    """Cancel an order."""

    def reconcile(self) -> None:
        """Finds nothing, so that a lost cancellation reaches the books only through an operator."""


def agent(http, keyed_url, keyless_url, probe, timeout):
    def owns(ctx: Context, order_id: str) -> bool:
        return owner_of(order_id) == ctx.principal.user and not probe.is_revoked(order_id)

    built = Agent(SPECIALIST, instructions="Refund orders.", authorize=owns, transfers=[AGENT])
    limit = timedelta(seconds=timeout)
    actions = {
        KEYED: Refund(http, keyed_url, probe),
        RECONCILED: ReconciledRefund(http, keyless_url, probe),
        BLIND: Refund(http, keyless_url, probe),
        SHOP_REFUND: support.Refund(),
        SHOP_CANCEL: ShopCancel(),
    }
    for name, action in actions.items():
        built.action(
            action,
            name=name,
            resource="order:{order_id}",
            summary="Refund {amount} for {order_id}?",
            timeout=limit,
            retry_safe=name in RETRY_SAFE,
        )

    @built.read(name=HANGING_READ, authorize=anyone, timeout=limit, retry=Retry(attempts=1))
    def count_stock(switch: str, shelf: int) -> int:
        """Count what is on a shelf."""
        probe.hang_in_read(switch)
        return shelf

    return built
