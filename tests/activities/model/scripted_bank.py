"""The bank's agent, with further tools whose behaviour each test sets."""

import asyncio
import inspect
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

from surecall import Context, Rejected, Retry, anyone
from tests.helpers.bank import Bank

TWICE = Retry(attempts=2, backoff=timedelta(0))
PATIENT = timedelta(minutes=2)


@dataclass
class ScriptedBank(Bank):
    does: dict = field(default_factory=dict)
    """By the `name` argument of a call: a value to return, an exception to raise or a function to run."""
    ran: list = field(default_factory=list)
    layers: list = field(default_factory=list)

    async def perform(self, name):
        self.ran.append(name)
        outcome = self.does.get(name, name)
        if isinstance(outcome, Exception):
            raise outcome
        outcome = outcome() if callable(outcome) else outcome
        return await outcome if inspect.isawaitable(outcome) else outcome

    def agent(self, name="bank", *, without=(), **options):
        agent = super().agent(name, **options)

        def declare(tool, effect, **options):
            async def body(name: str) -> Any:
                return await self.perform(name)

            if tool not in without:
                options = {"authorize": anyone, "retry": TWICE, "timeout": PATIENT} | options
                effect(body, name=tool, description=f"The {tool} tool.", **options)

        declare("look", agent.read)
        declare("glance", agent.read, timeout=timedelta(seconds=0.2))
        declare("persist", agent.read, retry=Retry(attempts=4, backoff=timedelta(0)))
        declare("verify", agent.read)
        declare("quote", agent.read, after="verify")
        declare("change", agent.write)
        declare("ship", agent.write, after="quote")

        @agent.read(authorize=anyone, retry=TWICE, timeout=PATIENT)
        def look_sync(name: str) -> Any:
            """Look, blocking its thread."""
            return self.does[name]()

        async def owns(ctx: Context, order_id: str) -> bool:
            self.layers.append("authorization")
            if isinstance(fault := self.does.get("authorize"), Exception):
                raise fault
            return self.owners.get(order_id) == ctx.principal.user

        def is_small(order_id: str, count: int) -> None:
            self.layers.append("rules")
            if isinstance(fault := self.does.get("check"), Exception):
                raise fault
            if count > 5:
                raise Rejected("TOO_MANY", f"The order of {self.owners[order_id]} has 5.", retryable=True)

        async def send(order_id: str, count: int, speed: Literal["slow", "fast"] = "slow") -> int:
            """Send items of an order."""
            self.layers.append("body")
            return count

        class Send:
            """Send items of an order, once confirmed."""

            prepare = staticmethod(send)

            async def commit(self, plan: int) -> int:
                return plan

        guards = {"authorize": owns, "check": is_small, "retry": TWICE}
        agent.read(send, name="send_read", **guards)
        agent.write(send, name="send_write", **guards)
        agent.action(Send, resource="order:{order_id}", **guards)
        return agent


class Gate:
    """A behaviour that waits until the test lets it go on."""

    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()

    async def __call__(self):
        self.reached.set()
        await self.opened.wait()
        return "passed"


async def hang(*_):
    await asyncio.Event().wait()


bank = ScriptedBank()
"""Reset before each test, so that a module's agents can share one worker."""
