"""One worker for a module. Each test has a tenant of its own, and so a report of its own."""

import asyncio
import secrets
from dataclasses import dataclass, field
from datetime import timedelta

from surecall import HandOff, Principal, Retry
from surecall.testing import call
from surecall.testing.harness import Harness
from tests.helpers.bank import Bank

LOOK = call("get_order", order_id="A")
TRUE = "Order A has $40.00 left."
FALSE = "Order A has $93.17 left."
SLOW = timedelta(milliseconds=300)


class FlakyBank(Bank):
    stumbles = 0

    def agent(self):
        agent = super().agent()

        @agent.read(timeout=SLOW, retry=Retry(2, timedelta(0)))
        async def get_stock(order_id: str) -> int:
            """Never answer."""
            await asyncio.Event().wait()

        @agent.write(resource="courier:{order_id}", timeout=SLOW)
        async def call_courier(order_id: str) -> int:
            """Never answer."""
            await asyncio.Event().wait()

        @agent.read(retry=Retry(3, timedelta(0)))
        async def get_carrier(order_id: str) -> str:
            """Fail while there are stumbles left."""
            if self.stumbles:
                self.stumbles -= 1
                raise ConnectionResetError
            return "post"

        @agent.read
        async def ask_for_person(order_id: str) -> None:
            """Hand off."""
            raise HandOff("The user asked.")

        return agent


@dataclass
class Tenant:
    surecall: Harness
    bank: FlakyBank
    name: str = field(default_factory=lambda: f"t{secrets.token_hex(4)}")

    @property
    def records(self):
        return self.surecall.client.records

    def chat(self):
        return self.surecall.chat("support", principal=Principal(tenant=self.name, user="u1"))

    async def turn(self, *replies, chat=None, text="Help me", **feedback):
        chat = chat or self.chat()
        self.surecall.gemini.script(*replies)
        turn = await chat.send(text)
        if feedback:
            await self.label(chat, turn.message_id, **feedback)
        return turn

    async def label(self, chat, message_id, **feedback):
        options = {"tenant": self.name, "by": "ops1"} | feedback
        return await self.records.feedback("support", chat.address.conversation_id, message_id, **options)

    async def turns(self, chat):
        found = await self.records.transcript("support", chat.address.conversation_id, tenant=self.name)
        return found.turns

    async def figures(self, **options):
        (agent,) = (await self.records.report(tenant=self.name, **options)).agents
        return agent

    async def events(self, *names):
        return [it async for it in self.records.audit(tenant=self.name, events=names)]


def pair(ratio):
    return ratio.count, ratio.of
