"""A business process that opens a conversation: tell the customer when an order is late."""

from datetime import timedelta

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from activities.back_office import Delivery, OrderRef, check_delivery
    from surecall import Principal
    from surecall.workflows import send_notice


@workflow.defn
class LateDelivery:
    """Start one when an order is placed. Gives what the customer was told, or None if nothing was late."""

    @workflow.run
    async def run(self, order: OrderRef) -> str | None:
        delivery = await self._check(order)
        while delivery.outstanding and delivery.seconds_left > 0:  # The promise may move meanwhile.
            await workflow.sleep(delivery.seconds_left, summary="Until the promised time")
            delivery = await self._check(order)
        if not delivery.outstanding:
            return None
        turn = await send_notice(
            "support",
            f"late-{order.order_id}",
            principal=Principal(tenant=order.tenant, user=delivery.customer),
            text=f"Order {order.order_id} is late. Look it up, apologise, and say what the customer can do.",
            message_id="late-delivery",  # Fixed, so that running this workflow again says nothing twice.
        )
        return turn.text

    async def _check(self, order: OrderRef) -> Delivery:
        return await workflow.execute_activity(
            check_delivery,
            order,
            start_to_close_timeout=timedelta(seconds=30),
            summary=f"Check {order.order_id}",
        )
