"""A payment provider behind a bad network. Its own record is the truth that the ledger is held to."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel

from surecall import NotApplied, Pending, Reference, Rejected
from surecall.api.errors import DatabaseUnavailable, StillWorking

TENANT = "acme"
PENDING_FOR = timedelta(seconds=40)
_ON_THE_WAY = ("no connection", "lost request", "late request", "lost reply", "late reply")


class Receipt(BaseModel):
    payment: Annotated[str, Reference]


@dataclass
class Payment:
    key: str
    tool: str
    user: str
    invoice: str
    amount: int
    honours_key: bool = False
    is_slow: bool = False
    """It is accepted first, and settles or fails later."""
    undoes: bool = False
    parent: str | None = None
    """Of a step: the key of its write."""
    is_named_by_key: bool = False
    """Its webhooks carry the idempotency key as well as the reference."""
    state: str = "accepted"
    """Or settled, failed, returned, undone or undone by hand."""

    @property
    def stands(self):
        return self.state in ("accepted", "settled") and not self.undoes

    @property
    def reference(self):
        return f"po-{self.key[3:15]}"


class Provider:
    def __init__(self, world):
        self._world = world
        self.payments = {}
        self._voided = set()

    async def pay(self, payment):
        """The client's side, which runs on a worker."""
        world, key, dice = self._world, payment.key, self._world.dice
        world.oracle.on_call(payment)
        await asyncio.sleep(0.01)
        chosen = None if payment.is_slow else world.fault_for(key, _ON_THE_WAY)
        if world.strikes("no connection", key, chosen):
            await asyncio.sleep(dice.choice((0, 0, 7, 12)))
            raise NotApplied("No connection.")
        if world.strikes("lost request", key, chosen):
            await asyncio.sleep(dice.choice((0, 7)))
            raise ConnectionResetError
        is_late = world.strikes("late request", key, chosen)
        arrival = world.watch(self._receive(payment, dice.uniform(3, 40) if is_late else 0.05))
        if world.strikes("lost reply", key, chosen):
            await asyncio.sleep(dice.choice((0, 0.1, 7)))
            raise TimeoutError
        made = await asyncio.shield(arrival)
        await asyncio.sleep(dice.uniform(1, 12) if world.strikes("late reply", key, chosen) else 0.05)
        if made is None:
            raise Rejected("DECLINED_BY_BANK", "The bank has declined it.")
        return self._pending(made) if made.is_slow else Receipt(payment=made.reference)

    def _pending(self, payment):
        return Pending(payment.reference, PENDING_FOR, blocks=payment.amount % 2 == 0)

    async def _receive(self, payment, delay):
        await asyncio.sleep(delay)
        world, key = self._world, payment.key
        if payment.honours_key and key in self.payments:
            return self.payments[key]
        # A refusal is not remembered, so a retry under the same key may go through.
        is_back = any(
            it.invoice == payment.invoice and it.state == "returned" for it in self.payments.values()
        )
        if key in self._voided or (payment.undoes and is_back) or world.strikes("rejection", key):
            return None
        world.note("provider takes", key, payment.tool, payment.invoice, payment.amount)
        world.oracle.on_effect(payment)
        self.payments[key] = payment
        if payment.undoes:
            for done in self.standing(payment.invoice):
                done.state = "undone"
        if payment.is_slow:
            world.watch(self._settle(payment))
        else:
            payment.state = "settled"
        return payment

    def standing(self, invoice):
        return [it for it in self.payments.values() if it.invoice == invoice and it.stands]

    def steps_of(self, key):
        return [it for it in self.payments.values() if it.parent == key and not it.undoes]

    def look_up(self, key):
        """None is final, since a key that is not found is voided."""
        if key not in self.payments:
            self._voided.add(key)
        return self.payments.get(key)

    async def reconcile(self, key):
        world = self._world
        await asyncio.sleep(0.05)
        if world.strikes("failed lookup", key):
            raise ConnectionResetError
        if key not in self.payments and world.dice.random() < 0.5:
            return None
        state = (payment := self.look_up(key)) and payment.state
        await asyncio.sleep(world.dice.uniform(1, 4.9) if world.strikes("late reply", key) else 0.05)
        if state in (None, "failed", "returned"):
            raise NotApplied("It will never be paid.")
        return self._pending(payment) if state == "accepted" else Receipt(payment=payment.reference)

    async def _settle(self, payment):
        world, key, dice = self._world, payment.key, self._world.dice
        if not world.strikes("early webhook", key, world.fault_for(key, ["early webhook"])):
            await asyncio.sleep(
                dice.uniform(41, 90) if world.strikes("overdue payment", key) else dice.uniform(1, 8)
            )
        has_times, payment.is_named_by_key = dice.random() < 0.5, dice.random() < 0.3
        self._announce(payment, "failed" if world.strikes("failed payment", key) else "settled", has_times)
        if payment.state == "settled" and world.strikes("return", key):
            await asyncio.sleep(dice.choice((0.01, 0.5, 5, 60)))
            if payment.stands:
                self._announce(payment, "returned", has_times)

    def _announce(self, payment, state, has_times):
        world, key = self._world, payment.key
        payment.state = state
        world.note("provider has", state, key)
        # Nothing polls a write that has succeeded, so only its webhook can tell of a return.
        if state != "returned" and world.strikes("lost webhook", key):
            return
        word = {"succeeded": state == "settled", "at": world.date if has_times else None}
        for _ in range(3 if world.strikes("repeated webhook", key) else 1):
            delay = world.dice.uniform(1, 90) if world.strikes("late webhook", key) else 0
            world.watch(self._deliver(payment, word, delay))

    async def _deliver(self, payment, word, delay):
        """By its reference. The key is for a provider that has it, and for an operator with an incident."""
        world, key = self._world, payment.key
        await asyncio.sleep(delay)
        if await self._until_taken(payment.reference, word) is not None:
            return
        await asyncio.sleep(20)
        while not payment.is_named_by_key and world.state_of(key) in ("in_flight", "unknown"):  # noqa: ASYNC110
            await asyncio.sleep(20)
        if payment.is_named_by_key or "reference_unknown" in world.entry_of(key).incidents:
            await self._until_taken(key, word)

    async def _until_taken(self, name, word):
        while True:
            with suppress(DatabaseUnavailable, StillWorking):
                self._world.note("webhook", name, word["succeeded"])
                return await self._world.records.settle(name, tenant=TENANT, **word)
            await asyncio.sleep(5)
