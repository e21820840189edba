"""An app whose tools have spans and a logger of their own. `surecall worker` runs it."""

import logging

from opentelemetry import trace

from surecall import Agent, Context, Retry, anyone

agent = Agent("till", instructions="Help.", authorize=anyone)
tracer = trace.get_tracer("till")


@agent.read(retry=Retry(attempts=2))
def broken(customer: str) -> str:
    """Always fails."""
    raise RuntimeError(f"private failure of {customer}")


@agent.action(resource="order:{order_id}", summary="Refund {order_id}?")
class Refund:
    """Refund an order."""

    def prepare(self, order_id: str) -> dict[str, str]:
        return {"order_id": order_id}

    def commit(self, ctx: Context, plan: dict[str, str]) -> str:
        with tracer.start_as_current_span("POST /refunds", attributes={"key": ctx.idempotency_key}):
            logging.getLogger("till").warning("Paying with password=%s", "hunter2", extra={"shop": "北京"})
        return "private receipt"
