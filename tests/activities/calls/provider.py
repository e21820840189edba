"""A payment provider that misbehaves on cue, and an agent over it. `paid` is the provider's own record."""

import asyncio
import json
import threading
from collections import Counter, defaultdict, deque
from datetime import timedelta
from functools import cached_property
from typing import Annotated

from pydantic import BaseModel

from surecall import Agent, Context, Hidden, Outcome, Rejected, Retry
from surecall.testing import Call

REFUNDABLE = 40
TRIES = Retry(attempts=3, backoff=timedelta(0))
MOMENT = timedelta(milliseconds=100)


class Receipt(BaseModel):
    amount: int
    payer: str


class Voucher(BaseModel):
    code: str
    token: str
    margin: Annotated[int, Hidden]


class Plan(BaseModel):
    order: str
    amount: int
    card: str


class Gate:
    """A cue that holds a call until the test opens it, and then carries on with `then`."""

    def __init__(self, then=None):
        self.reached, self.opened, self.then = asyncio.Event(), asyncio.Event(), then

    async def __call__(self, act):
        self.reached.set()
        await self.opened.wait()
        return await self.then(act) if self.then else act()


def raises(error):
    async def cue(_):
        raise error

    return cue


def returns(value):
    async def cue(act):
        act()
        return value

    return cue


async def loses_the_reply(act):
    act()
    raise ConnectionResetError


class Provider:
    def __init__(self):
        self.keys = defaultdict(list)  # Of every request that reached the provider.
        self.paid = defaultdict(list)
        self.undone = defaultdict(list)
        self.heard = defaultdict(list)  # By `on_settled`.
        self.denied = set()
        self.card = defaultdict(lambda: "card-1")
        self.threads, self.threads_may_end = Counter(), threading.Event()
        self.busy, self.most_busy = Counter(), Counter()
        self._receipts = {}
        self._cues = defaultdict(deque)

    def cue(self, order, *cues, on="pay"):
        """How the next calls for `order` behave. `on` is pay, check, prepare, reconcile, undo or settled."""
        self._cues[on, order].extend(cues)
        return cues[0]

    async def _play(self, on, order, act):
        cues = self._cues[on, order]
        return await cues.popleft()(act) if cues else act()

    async def _pay(self, ctx, order, amount, *, honours_keys=False):
        key = ctx.idempotency_key

        def act():
            if not (honours_keys and key in self._receipts):
                self.paid[order].append(amount)
                self._receipts[key] = Receipt(amount=amount, payer=f"account-of-{ctx.principal.user}")
            return self._receipts[key]

        self.keys[order].append(key)
        return await self._play("pay", order, act)

    @cached_property
    def usual_agent(self):
        """Declaring its thirty tools takes longer than most tests."""
        return self.agent()

    def agent(self, name="payments", *, wording="Refund {amount}?", without=(), window=True):
        provider = self

        async def may(ctx: Context, order: str) -> bool:
            return (ctx.principal.user, order) not in provider.denied

        async def find(ctx: Context, order: str):
            return await provider._play(
                "reconcile", order, lambda: provider._receipts.get(ctx.idempotency_key)
            )

        async def check(order: str):
            return await provider._play("check", order, lambda: True)

        async def undo(order: str, result: Receipt):
            return await provider._play("undo", order, lambda: provider.undone[order].append(result.amount))

        async def hear(order: str, outcome: Outcome):
            await provider._play("settled", order, lambda: provider.heard[order].append(outcome))

        async def take_back(order: str, result):
            provider.undone[order].append(result)

        async def issue(ctx: Context, order: str) -> Voucher:
            """Issue a voucher."""
            return await provider._pay(ctx, order, 0)

        async def issue_anything(ctx: Context, order: str):
            """Issue something of no declared type."""
            return await provider._pay(ctx, order, 0)

        async def pay(ctx: Context, order: str, amount: int = 5) -> Receipt:
            """Pay for an order."""
            return await provider._pay(ctx, order, amount)

        async def pay_by_key(ctx: Context, order: str, amount: int = 5) -> Receipt:
            """Pay through a provider that honours idempotency keys."""
            return await provider._pay(ctx, order, amount, honours_keys=True)

        async def export(ctx: Context, order: str) -> list[dict[str, str]]:
            """Close an order and list its lines."""
            return await provider._pay(ctx, order, 0)

        async def crowd(order: str, shelf: str) -> None:
            """Use a shelf for a moment."""
            provider.busy[shelf] += 1
            provider.most_busy[shelf] = max(provider.most_busy[shelf], provider.busy[shelf])
            await asyncio.sleep(0.05)
            provider.busy[shelf] -= 1
            provider.paid[order].append(0)

        def block(order: str) -> None:
            """Keep a thread busy."""
            provider.threads[order] += 1
            provider.threads_may_end.wait(120)

        class Refund:
            """Refund part or all of an order."""

            async def prepare(self, order: str, amount: int = 5, note: str = "") -> Plan:
                def plan():
                    if amount > REFUNDABLE - sum(provider.paid[order]):
                        raise Rejected("AMOUNT_TOO_HIGH", "That much is not refundable.")
                    return Plan(order=order, amount=amount, card=provider.card[order])

                return await provider._play("prepare", order, plan)

            async def commit(self, ctx: Context, plan: Plan) -> Receipt:
                return await provider._pay(ctx, plan.order, plan.amount)

        agent = Agent(name, instructions="Take payments.", authorize=may)
        usual = {"resource": "order:{order}", "retry": TRIES}
        together = {"parallel": True, "compensate": undo}
        for tool, body, options in [
            ("pay", pay, {}),
            ("pay_anywhere", pay, {"resource": None}),
            ("pay_in_a_hurry", pay, {"timeout": timedelta(seconds=1)}),
            ("pay_by_key", pay_by_key, {"retry_safe": window}),
            ("pay_by_brief_key", pay_by_key, {"retry_safe": MOMENT}),
            ("pay_and_check", pay, {"reconcile": find}),
            ("pay_invoice", pay, {"intent": "{order}"}),
            ("pay_from_account", pay, {"intent": "{order}", "resource": "account:{amount}", "check": check}),
            ("reserve", pay, together),
            ("reserve_by_key", pay_by_key, together | {"retry_safe": True}),
            ("pay_by_checked_key", pay_by_key, {"retry_safe": True, "check": check, "reconcile": find}),
            ("pay_and_hear", pay, {"on_settled": hear, "reconcile": find}),
            ("pay_and_hear_soon", pay, {"on_settled": hear, "timeout": timedelta(seconds=1)}),
            ("pay_and_check_soon", pay, {"reconcile": find, "timeout": timedelta(seconds=1)}),
            ("pay_by_key_and_hear", pay_by_key, {"on_settled": hear, "retry_safe": True}),
            ("reserve_in_a_hurry", pay, together | {"timeout": timedelta(seconds=1)}),
            ("reserve_and_hear", pay, together | {"on_settled": hear}),
            ("issue", issue, {"parallel": True, "compensate": take_back, "on_settled": hear}),
            ("issue_anything", issue_anything, {"parallel": True, "compensate": take_back}),
            ("issue_briefly", issue, {"view": lambda voucher: {"ends": voucher.code[-2:]}}),
            ("pay_my_way", pay, {"resource": "user:{ctx.principal.user}:{order}"}),
            ("export", export, {}),
            ("use_shelf", crowd, {"resource": "shelf:{shelf}"}),
            ("use_two_slots", crowd, {"concurrency": 2}),
            ("block", block, {"concurrency": 1, "timeout": timedelta(seconds=1)}),
        ]:
            if tool not in without:
                agent.write(body, name=tool, **usual | options)
        for tool, options in [
            ("refund", {}),
            ("refund_soon", {"expires": timedelta(seconds=4)}),
            ("refund_and_hear", {"on_settled": hear}),
            ("refund_once", {"intent": "{order}"}),
        ]:
            if tool not in without:
                agent.action(Refund, name=tool, summary=wording, **usual | options)
        return agent


def asking(*rounds):
    """A message that has `obey` make these calls: one call, or a list of siblings, for each round."""
    listed = [[said] if isinstance(said, Call) else said for said in rounds]
    return json.dumps([[[call.name, call.args] for call in said] for said in listed])


def obey(request):
    rounds = json.loads(request.user_text) if request.user_text.startswith("[[") else []
    if request.mode == "NONE" or request.round >= len(rounds):
        return "That is all."
    return [Call(name, args) for name, args in rounds[request.round]]
