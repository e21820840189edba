"""Plain Temporal activities for the shop's own workflows. The model cannot call these."""

import asyncio
import json
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy.exc import NoResultFound
from temporalio import activity
from temporalio.exceptions import ApplicationError

from activities import books


@dataclass(frozen=True)
class OrderRef:
    tenant: str
    order_id: str


@dataclass(frozen=True)
class Delivery:
    customer: str
    outstanding: bool
    seconds_left: float


@dataclass(frozen=True)
class TicketRequest:
    tenant: str
    conversation_id: str
    message_id: str
    reason: str


@activity.defn
async def check_delivery(ref: OrderRef) -> Delivery:
    try:
        order = await asyncio.to_thread(books.order, ref.tenant, ref.order_id)
    except NoResultFound:
        raise ApplicationError(f"{ref.tenant} has no order {ref.order_id}.", non_retryable=True) from None
    return Delivery(
        order.customer, order.outstanding, (order.promised_at - datetime.now(UTC)).total_seconds()
    )


@activity.defn
async def open_ticket(request: TicketRequest) -> None:
    """One ticket for each handoff, however often this runs."""
    key = json.dumps([request.conversation_id, request.message_id], ensure_ascii=False)
    await asyncio.to_thread(books.open_ticket, key, request.tenant, request.conversation_id, request.reason)
