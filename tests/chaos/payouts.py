"""The agent under test: one refund action for each way of recovering from an unknown outcome.

No tool checks a balance, so only Surecall stands between a retry and a second payment.
"""

import time
from datetime import timedelta
from decimal import Decimal

import httpx2
from pydantic import BaseModel

from surecall import Agent, Context, NotApplied

AGENT = "payouts"
KEYED = "keyed_refund"  # Its gateway honours keys, so it is retry_safe.
RECONCILED = "reconciled_refund"  # Its gateway pays every request, and can be asked what it paid.
BLIND = "blind_refund"  # The same gateway, with no reconciler: only an operator can settle it.
TOOLS = (KEYED, RECONCILED, BLIND)


class Plan(BaseModel):
    order_id: str
    amount: Decimal


class Refund:
    """Refund an order."""

    def __init__(self, http, url, probe, timeout):
        self.http, self.url, self.probe, self.timeout = http, f"{url}/payments", probe, timeout

    async def prepare(self, order_id: str, amount: Decimal) -> Plan:
        return Plan(order_id=order_id, amount=amount)

    async def commit(self, ctx: Context, plan: Plan) -> dict[str, str]:
        key, started = ctx.idempotency_key, time.monotonic()
        body = {"reference": key, "tenant": ctx.principal.tenant, **plan.model_dump(mode="json")}
        self.probe.reach("before_call")
        try:
            response = await self.http.post(self.url, json=body, headers={"Idempotency-Key": key})
        except httpx2.ConnectError as error:
            raise NotApplied("The gateway refused the connection.") from error
        except httpx2.TransportError:
            self.probe.tell(f"no reply {plan.order_id}")
            raise
        payment = response.raise_for_status().json()
        self.probe.reach("after_payment")
        if time.monotonic() - started > self.timeout:
            self.probe.tell(f"outlived {plan.order_id}")
        return {"payment": payment["id"]}


class ReconciledRefund(Refund):
    """Refund an order."""

    async def reconcile(self, ctx: Context) -> dict[str, str] | None:
        response = await self.http.get(self.url, params={"reference": ctx.idempotency_key})
        return next(({"payment": it["id"]} for it in response.raise_for_status().json()["payments"]), None)


def owns(ctx: Context, order_id: str) -> bool:
    return order_id.startswith(f"{ctx.principal.user}-")


def agent(keyed_url, keyless_url, probe, timeout):
    built = Agent(AGENT, instructions="Refund orders.", authorize=owns)
    http = httpx2.AsyncClient(timeout=120, trust_env=False)
    options = {
        "resource": "order:{order_id}",
        "summary": "Refund {amount} for {order_id}?",
        "timeout": timedelta(seconds=timeout),
    }
    built.action(Refund(http, keyed_url, probe, timeout), name=KEYED, retry_safe=True, **options)
    built.action(ReconciledRefund(http, keyless_url, probe, timeout), name=RECONCILED, **options)
    built.action(Refund(http, keyless_url, probe, timeout), name=BLIND, **options)
    return built
