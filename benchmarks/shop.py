"""The synthetic agent that every contender serves: 6 kB of instructions, 12 typed tools, 0.9 kB results."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel

from benchmarks.call_log import CallLog

USER = "u1"
INSTRUCTIONS = "".join(
    f"Rule {number:02}: look a record up before you speak of it, quote its reference, and never guess a "
    "sum.\n"
    for number in range(64)
)
SUBJECTS = (
    *("order", "shipment", "invoice", "payment", "customer"),
    *("product", "warranty", "coupon", "ticket", "subscription"),
)
USUAL_TOOLS = len(SUBJECTS) + 2
CATALOGUE_TOOLS = 300
LATEST_ORDER = f"{USER}/latest"
RECEIPT = "Refunded {cents} cents for {record_id}."

calls = CallLog.of_this_process("tools")


class Line(BaseModel):
    sku: str
    description: str
    quantity: int
    cents: int


class Record(BaseModel):
    record_id: str
    status: str
    placed_on: str
    lines: list[Line]
    note: str
    reference: str


class Receipt(BaseModel):
    cents: int
    reference: str


def reference(tool: str, record_id: str) -> str:
    """Ends each result, so that the stand-in can tell that the result reached it."""
    return f"{tool} of {record_id}"


def _record(tool: str, record_id: str, language: str) -> Record:
    lines = [
        Line(
            sku=f"SKU-{number}", description="Steel kettle, 1.7 litres, with a filter", quantity=2, cents=3450
        )
        for number in range(7)
    ]
    return Record(
        record_id=record_id,
        status="delivered",
        placed_on="2026-03-14",
        lines=lines,
        note=f"Left with the front desk, as the customer asked. Language: {language}.",
        reference=reference(tool, record_id),
    )


def _lookup(subject: str) -> Callable[..., Awaitable[Record]]:
    name = f"get_{subject}"

    async def lookup(record_id: str, language: str = "en") -> Record:
        calls.add(name, record_id)
        return _record(name, record_id, language)

    lookup.__name__ = lookup.__qualname__ = name
    lookup.__doc__ = f"""Look up one {subject}, with its status and lines.

    Args:
        record_id: The ID of the {subject}, as the customer gave it.
        language: The language of the notes, as a two-letter code.
    """
    return lookup


async def export_orders(record_id: str, count: int) -> list[Record]:
    """List a customer's latest orders.

    Args:
        record_id: The ID of the customer.
        count: How many orders to list.
    """
    calls.add("export_orders", record_id)
    return [_record("export_orders", record_id, "en")] * count  # Repeated, so the tool itself costs nothing.


async def latest_order() -> Record:
    """Look up the customer's latest order."""
    calls.add("latest_order", LATEST_ORDER)
    return _record("latest_order", LATEST_ORDER, "en")


async def refund(record_id: str, cents: int) -> Receipt:
    """Refund part of an order.

    Args:
        record_id: The ID of the order.
        cents: How much to pay back.
    """
    calls.add("refund", record_id)
    return Receipt(cents=cents, reference=reference("refund", record_id))


def reads(tools: int = USUAL_TOOLS) -> list[Callable[..., Awaitable[Any]]]:
    """Every tool but `refund`, for an agent with that many tools."""
    extra = [f"archive_{number}" for number in range(tools - USUAL_TOOLS)]
    return [*map(_lookup, (*SUBJECTS, *extra)), export_orders]
