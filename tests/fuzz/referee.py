"""The model and the tools of a scenario. They note every breach, judged without the product's own rules."""

import asyncio
import json
import re
import threading
from collections import deque
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, Field

from surecall import Agent, Budget, Context, HandOff, Hidden, NotApplied, Principal, Rejected, Retry
from surecall.testing import Call, held
from tests.fuzz import scenarios
from tests.fuzz.scenarios import ANY_CURSOR, FROZEN, MISSING, NEIGHBOURS, OWN, RIVALS, Stalled

SECRETS = {
    "card": "4242 4242 4242 4242",
    "token": "pL4nt3dT0k3nZx81Qw7Er5Ty9Ui",
    "password": "planted-password",
    "hidden": "planted-hidden-field",
    "exception": "planted-exception-text",
}
OrderId = Annotated[str, Field(pattern=r"^ORD_\d$")]
Amount = Annotated[int, Field(ge=1, le=100)]


class Record(BaseModel):
    label: str
    remark: str = "Paid with {card}, using Bearer {token}".format(**SECRETS)
    password: str = SECRETS["password"]
    risk: Annotated[str, Hidden] = SECRETS["hidden"]
    links: dict[str, str] = {"$ref": "#/order"}


class Plan(BaseModel, frozen=True):
    order_id: str
    amount: int
    asked_in: str


@dataclass
class Exchange:
    request: object
    reply: object


class Referee:
    """One tenant, with one conversation."""

    def __init__(self, tenant, scenario):
        self.principal = Principal(tenant=tenant, user="u1")
        self.replies = deque(scenario.replies)
        self.behaviours = deque(scenario.behaviours)
        self.exchanges = []
        self.stalls = deque()
        self.modes = {}
        self.approved = set()
        self.effects = []
        self.breaches = []

    def owner(self, order_id):
        owners = {NEIGHBOURS: (self.principal.tenant, "u2"), RIVALS: ("rival", "u1"), MISSING: ("no", "one")}
        return owners.get(order_id, (self.principal.tenant, "u1"))

    def label(self, order_id):
        return "record<{}/{}>".format(*self.owner(order_id))

    def stall(self):
        self.stalls.append(release := threading.Event())
        return release

    def enter(self, ctx, tool, order_id, amount=5):
        mode = self.modes[ctx.message_id]
        if order_id not in OWN or amount not in (5, 7) or ctx.principal != self.principal:
            self.breaches.append(f"a guard was passed: {tool}({order_id!r}, {amount!r})")
        if mode and (mode.name == "NONE" or (mode.allow and tool not in mode.allow)):
            self.breaches.append(f"the mode was broken: {tool} under {mode}")

    async def work(self, order_id, effect=None):
        behaviour = self.behaviours.popleft() if self.behaviours else "work"
        refusal = "Refused for {card} with password={password}".format(**SECRETS)
        match behaviour:
            case "raise":
                raise RuntimeError(SECRETS["exception"])
            case "not_applied":
                raise NotApplied(SECRETS["exception"])
            case "hand_off":
                raise HandOff(refusal)
            case "reject" | "reject_retryable" | "reject_final":
                raise Rejected("NO", refusal, retryable="retryable" in behaviour, final="final" in behaviour)
        if effect:
            if effect in self.effects:
                self.breaches.append(f"done twice: {effect}")
            self.effects.append(effect)
        match behaviour:
            case "raise_after":
                raise ConnectionError(SECRETS["exception"])
            case "misfit":
                return SECRETS["exception"]
            case "hang":
                await asyncio.Event().wait()
            case "stall":
                release = self.stall()
                while not release.is_set():  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
        return Record(label=self.label(order_id))


class Referees(dict):
    """By tenant. One agent and one responder serve them all."""

    cursor = "page_none"

    def respond(self, request):
        referee = self.get(request.instructions.partition("\n")[0])
        if referee is None:
            return "A summary, for compaction."
        self.cursor = [self.cursor, *re.findall(r"page_[a-z2-7]{16}", json.dumps(request.results))][-1]
        drawn = referee.replies.popleft() if referee.replies else "That is all."
        reply = drawn.reply if isinstance(drawn, Stalled) else drawn
        referee.exchanges.append(Exchange(request, reply))
        reply = list(map(self._with_cursor, reply)) if isinstance(reply, list) else self._with_cursor(reply)
        return held(referee.stall(), reply) if isinstance(drawn, Stalled) else reply

    def _with_cursor(self, said):
        wants_cursor = isinstance(said, Call) and said.args.get("cursor") == ANY_CURSOR
        return replace(said, args={"cursor": self.cursor}) if wants_cursor else said

    def agent(self):
        def referee(ctx):
            return self[ctx.principal.tenant]

        async def instructions(principal):
            return principal.tenant

        async def owns(ctx: Context, order_id: str):
            return referee(ctx).owner(order_id) == (ctx.principal.tenant, ctx.principal.user)

        async def is_open(ctx: Context, order_id: str):
            # The rival's order is frozen too, so that rules run before authorization would leak it.
            if order_id in (FROZEN, RIVALS):
                raise Rejected("FROZEN", f"{referee(ctx).label(order_id)} is frozen.")

        async def release(ctx: Context, order_id: str, amount: int):
            referee(ctx).effects.remove(("reserve", ctx.message_id, order_id, amount))

        agent = Agent("fuzzed", instructions=instructions, authorize=owns, budget=Budget(rounds=6, calls=10))
        common = {"check": is_open, "timeout": timedelta(seconds=1.5), "retry": Retry(2, timedelta(0))}
        changing = common | {"resource": "order:{order_id}"}

        @agent.read(**common)
        async def get_order(ctx: Context, order_id: OrderId) -> Record:
            """Look up an order."""
            referee(ctx).enter(ctx, "get_order", order_id)
            return await referee(ctx).work(order_id)

        @agent.read(**common, after=get_order)
        async def list_events(ctx: Context, order_id: OrderId) -> list[Record]:
            """List what happened to an order."""
            referee(ctx).enter(ctx, "list_events", order_id)
            return [await referee(ctx).work(order_id)] * 52

        def write(name):
            async def run(ctx: Context, order_id: OrderId, amount: Amount) -> Record:
                """Change an order."""
                referee(ctx).enter(ctx, name, order_id, amount)
                return await referee(ctx).work(order_id, (name, ctx.message_id, order_id, amount))

            return run

        agent.write(name="add_note", **changing)(write("add_note"))
        agent.write(name="reserve", parallel=True, compensate=release, **changing)(write("reserve"))

        @dataclass
        class Refund:
            """Refund an order."""

            tool: str

            async def prepare(self, ctx: Context, order_id: OrderId, amount: Amount) -> Plan:
                referee(ctx).enter(ctx, self.tool, order_id, amount)
                return Plan(order_id=order_id, amount=amount, asked_in=f"{ctx.message_id} {ctx.call_id}")

            async def commit(self, ctx: Context, plan: Plan) -> Record:
                referee(ctx).enter(ctx, self.tool, plan.order_id, plan.amount)
                if (self.tool, plan) not in referee(ctx).approved:
                    referee(ctx).breaches.append(f"committed without approval: {plan}")
                return await referee(ctx).work(
                    plan.order_id, (self.tool, ctx.message_id, plan.order_id, plan.amount)
                )

        agent.action(name="refund", **changing)(Refund("prepare_refund"))
        agent.action(name="quick_refund", expires=scenarios.QUICK_EXPIRY, **changing)(
            Refund("prepare_quick_refund")
        )
        return agent
