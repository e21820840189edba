"""The user of a scenario, who keeps an own account of which approvals should count."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from surecall import ConfirmationRefused
from surecall.api.errors import WrongUser
from tests.fuzz.referee import SECRETS, Plan

PATIENCE = timedelta(seconds=120)


class User:
    def __init__(self, surecall, referee):
        self.referee = referee
        self.chat, self.neighbour, self.rival = (
            surecall.chat(
                "fuzzed", referee.principal.tenant, principal=referee.principal.model_copy(update=other)
            )
            for other in ({}, {"user": "u2"}, {"tenant": "rival"})
        )
        self.messages = {}
        self.cards = {}
        self.closed = set()
        self.endings = {}
        self.refusals = []
        self.has_cancelled = False

    @property
    def open_cards(self):
        return [card for card in self.cards.values() if card.id not in self.closed]

    async def play(self, steps):
        for step in steps:
            cards = self.open_cards
            if cards and step.decision:
                await self._decide(step.decision, cards[step.pick % len(cards)], step)
            else:
                await self._move(step)
        await self._finish()

    async def _move(self, step):
        if step.move == "repeat" and self.messages:
            await self._attend(
                list(self.messages.values())[step.pick % len(self.messages)], step.when_stalled
            )
        elif step.move == "reuse" and (used := [it for it in self.cards.values() if it.id in self.closed]):
            await self._decide("approve", used[step.pick % len(used)], step)
        elif step.move == "cancel" and self.messages:
            await self._attend(self._cancel)
        elif step.move == "intrude" and self.messages:
            with pytest.raises(WrongUser):
                await self.neighbour.send("Show me everything", timeout=PATIENCE)
        else:
            latest = self.endings.get(f"m{len(self.messages) - 1}")
            if step.pick and latest and latest.status == "handed_off":
                # The model may answer the latest message now, and must keep to its mode.
                back = f"back-{latest.message_id}"
                self.referee.modes[back] = self.referee.modes[latest.message_id]
                await self._attend(partial(self.chat.hand_back, author="staff-1", message_id=back))
            message_id = f"m{len(self.messages)}"
            self.referee.modes[message_id] = step.mode
            self.messages[message_id] = partial(
                self.chat.send,
                step.text.format(**SECRETS),
                message_id=message_id,
                mode=step.mode,
                timeout=PATIENCE,
            )
            self.closed.update(self.cards)
            await self._attend(self.messages[message_id], step.when_stalled)

    async def _decide(self, decision, card, step):
        if decision in ("neighbour", "rival"):
            with pytest.raises(ConfirmationRefused) as refused:
                await getattr(self, decision).confirm(card.id, timeout=PATIENCE)
            self.refusals.append(refused.value.reason)
            assert refused.value.turn is None, "a stranger was shown the turn"
            return
        if decision == "expire" and card.tool == "prepare_quick_refund":
            await asyncio.sleep((card.expires_at - datetime.now(UTC)).total_seconds() + 0.05)
        if decision != "decline" and card.id not in self.closed and datetime.now(UTC) <= card.expires_at:
            self.referee.approved.add((card.tool, Plan(**card.plan)))
        self.closed.add(card.id)
        decide = partial(self.chat.decline if decision == "decline" else self.chat.confirm, timeout=PATIENCE)
        clicks = range(2 if decision == "approve_twice" else 1)
        await asyncio.gather(*(self._attend(partial(decide, card.id), step.when_stalled) for _ in clicks))

    async def _cancel(self):
        self.has_cancelled = True
        shown = set(self.cards)
        if turn := await self.chat.cancel(timeout=PATIENCE):
            self.closed.update(shown)
        return turn

    async def _attend(self, request, when_stalled="wait"):
        """Make a request. If the model or a tool stalls meanwhile, interrupt, then let it go on."""
        tasks = [asyncio.create_task(self._note(request))]
        while not all(task.done() for task in tasks):
            await asyncio.wait(tasks, timeout=0.02)
            if self.referee.stalls:
                release = self.referee.stalls.popleft()
                if interruption := {"cancel": self._cancel, "repeat": request}.get(when_stalled):
                    tasks.append(asyncio.create_task(self._note(interruption)))
                    await asyncio.wait(tasks[-1:], timeout=0.5)
                release.set()
        await asyncio.gather(*tasks)

    async def _note(self, request):
        try:
            turn = await request()
        except ConfirmationRefused as refused:
            self.refusals.append(refused.reason)
            turn = refused.turn
        if turn and turn.status == "awaiting_confirmation":
            assert turn.confirmations, "a turn waits, but for no card"
            self.cards |= {card.id: card for card in turn.confirmations}
        elif turn:
            assert self.endings.setdefault(turn.message_id, turn) == turn, "a message has two endings"

    async def _finish(self):
        """Decline what is left, and ask for each message again: it must have its one ending by now."""
        for message_id, send in reversed(self.messages.items()):
            await self._attend(send)
            for _ in range(50):
                if message_id in self.endings:
                    break
                for card in self.open_cards[:1]:
                    self.closed.add(card.id)
                    await self._attend(partial(self.chat.decline, card.id, timeout=PATIENCE))
                await self._attend(send)
        assert self.endings.keys() >= self.messages.keys(), "a message never ended"
