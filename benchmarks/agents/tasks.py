"""What both contenders' agents are told, and what they must arrive at."""

from typing import Literal

from pydantic import BaseModel

TRIAGE = "Sort the ticket."
FRONT = "Help the customer. Ask the researcher about orders."
RESEARCH = "Look the order up, and report on it."
ASK_RESEARCH = "Ask the researcher about an order."


class Verdict(BaseModel):
    ticket: str
    team: Literal["billing", "repairs"]
    urgent: bool


async def look_up(order: str) -> str:
    """Find where an order is."""
    return f"{order} is in the van"


def verdict_on(ticket: str) -> dict[str, object]:
    return {"ticket": ticket, "team": "billing", "urgent": False}


def answer_about(order: str) -> str:
    return f"I hear that {order} is in the van."
