"""Surecall with its default settings: validation, authorization, ledger and audit."""

import os
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

import uvloop
from pydantic import BaseModel

from benchmarks import retail, shop
from benchmarks.workers.common import (
    AGENT,
    CATALOGUE,
    LOCAL_MODEL_CALLS,
    RECEIPTS,
    RETAIL,
    serves,
    shop_reads,
    until_stopped,
)
from surecall import Agent, Context, Rejected
from surecall.worker import serving

# Opening thousands of cards can take longer than the default expiry.
_EXPIRY = timedelta(hours=2)
_IS_LOCAL = bool(os.environ.get(LOCAL_MODEL_CALLS))


class RefundPlan(BaseModel):
    record_id: str
    cents: int


class Refund:
    """Refund part of an order."""

    async def prepare(self, record_id: str, cents: int) -> RefundPlan:
        return RefundPlan(record_id=record_id, cents=cents)

    async def commit(self, ctx: Context, plan: RefundPlan) -> shop.Receipt:
        return await shop.refund(plan.record_id, plan.cents)


async def owns(ctx: Context, record_id: str) -> bool:
    return record_id.partition("/")[0] == ctx.principal.user


async def is_customer(ctx: Context) -> bool:
    return "customer" in ctx.principal.roles


def shop_agent(name: str = AGENT, refund: type = Refund, **policy: Any) -> Agent:
    agent = Agent(
        name,
        instructions=shop.INSTRUCTIONS,
        authorize=owns,
        preload=[shop.latest_order.__name__] if serves(RECEIPTS) else [],
        local_model_calls=_IS_LOCAL,
    )
    for read in shop_reads():
        agent.read(
            read, authorize=is_customer if read is shop.latest_order else owns, on_demand=serves(CATALOGUE)
        )
    if serves(RECEIPTS):
        policy["receipt"] = shop.RECEIPT
    agent.action(
        refund,
        name="refund",
        resource="order:{record_id}",
        summary="Refund {cents} cents for {record_id}?",
        expires=_EXPIRY,
        **policy,
    )
    return agent


def retail_agent() -> Agent:
    agent = Agent(AGENT, instructions=retail.policy(), authorize=is_customer, local_model_calls=_IS_LOCAL)
    backend = retail.Backend()

    def handler(name: str) -> Callable[[Context, dict[str, Any]], Awaitable[Any]]:
        async def handle(ctx: Context, args: dict[str, Any]) -> Any:
            try:
                return backend.run(ctx.conversation_id, name, args)
            except retail.RecordedError as error:
                raise Rejected("REFUSED", str(error), retryable=True) from None

        return handle

    for tool in retail.tools():
        agent.add_tool(
            name=tool["name"],
            description=tool["description"],
            parameters=tool["parameters"],
            effect="write" if tool["kind"] == "WRITE" else "read",
            handler=handler(tool["name"]),
        )
    return agent


async def main() -> None:
    async with serving(retail_agent() if serves(RETAIL) else shop_agent()):
        await until_stopped()


if __name__ == "__main__":
    uvloop.run(main())
