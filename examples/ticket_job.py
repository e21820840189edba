"""Sorting tickets, with no chat.

Serve it with `surecall dev examples.ticket_job:app --no-chat`, and then run `python -m examples.ticket_job`.
It needs a Gemini key. A second run asks Gemini nothing, because each ticket is sorted once.
"""

import asyncio
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field

from surecall import Agent, App, Client, Principal, connect

JOB = Principal(tenant="acme", user="ticket-job")
TICKETS = {
    "ticket-1": "I was charged twice for my kettle.",
    "ticket-2": "The heater sparks when I switch it on!",
}
_AT_ONCE = 20


class Verdict(BaseModel):
    team: Literal["billing", "repairs"]
    urgent: bool = Field(description="Whether somebody could get hurt.")


triage = Agent("triage", instructions="Say which team should take the ticket.", output=Verdict)
app = App(agents=[triage])


async def sort(client: Client, tickets: Mapping[str, str]) -> dict[str, Verdict | None]:
    """None for a ticket that a person must sort."""
    room = asyncio.Semaphore(_AT_ONCE)

    async def verdict_on(id: str) -> Verdict | None:
        async with room:
            turn = await client.run("triage", tickets[id], principal=JOB, run_id=id, untrusted=True)
        return None if turn.output is None else Verdict.model_validate(turn.output)

    return dict(zip(tickets, await asyncio.gather(*map(verdict_on, tickets)), strict=True))


async def main() -> None:
    for id, verdict in (await sort(await connect(), TICKETS)).items():
        print(id, verdict)


if __name__ == "__main__":
    asyncio.run(main())
