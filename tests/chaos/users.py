"""Simulated users, and their own record of what they sent, approved and were told."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from surecall import ConfirmationRefused, Principal, SurecallError
from surecall.api.errors import Unavailable
from surecall.api.messages import Decision
from tests.chaos import payouts
from tests.chaos.fleet import PATIENCE_SECONDS
from tests.chaos.model import DELEGATED, LAST_WORDS, STUTTER
from tests.chaos.readers import Reader
from tests.helpers.streams import drained

TENANT = "acme"
_REQUEST_TIMEOUT = timedelta(seconds=45)
_TRIES_FOR_AN_ORDER = 4
_DELEGATED_SHARE = 0.25


class Vote(NamedTuple):
    order: str
    amount: Decimal
    principal: Principal
    at: float


class Pause(NamedTuple):
    """From when `pause` had returned until just before `resume` was called."""

    tool: str
    began: float
    ended: float


@dataclass
class Diary:
    sent: set = field(default_factory=set)
    answered: set = field(default_factory=set)
    answers: dict = field(default_factory=lambda: defaultdict(set))
    """The final answers to each message, over all its resends and repeats."""
    approved_at: dict = field(default_factory=dict)
    """When each (order, amount) was first approved."""
    confirmed: set = field(default_factory=set)
    """The cards whose approval Surecall accepted."""
    unreported: set = field(default_factory=set)
    """Those of them whose turn named no write."""
    told: dict = field(default_factory=lambda: defaultdict(set))
    """The states that users were shown for each idempotency key."""
    misread: list = field(default_factory=list)
    """What was wrong with a conversation's events."""
    revoked: set = field(default_factory=set)
    """The keys whose first request was lost, and whose user lost the right to the order before any retry."""
    declared_failed: set = field(default_factory=set)
    """The keys that the operator called failed while a paused worker was about to pay them."""
    incidents_seen: set = field(default_factory=set)
    """Those that the operator has found in the list since, and may have acknowledged."""
    overruled: set = field(default_factory=set)
    """The keys that the operator could call failed while a healthy worker was running their call."""
    asked_at: dict = field(default_factory=dict)
    """When the user of each errand's order asked for it."""
    teams: dict = field(default_factory=dict)
    """Whose limit each errand's order counts towards."""
    votes: list = field(default_factory=list)
    """Each approval that anybody sent for a waiting request, whatever became of it."""
    vetoed: set = field(default_factory=set)
    """The orders whose denial or withdrawal Surecall accepted."""
    doomed: set = field(default_factory=set)
    """The orders whose last step is refused."""
    pauses: list = field(default_factory=list)
    endings: dict = field(default_factory=dict)
    """The states in which each request's key may end, after what people have decided."""
    events: dict = field(default_factory=dict)
    """Each conversation's events, as its user read them at the end."""
    stuck: dict = field(default_factory=dict)
    counts: Counter = field(default_factory=Counter)


class Stuck(Exception):
    pass


class User:
    """One user in one conversation. Each wants each of their orders refunded at most once."""

    def __init__(self, world, diary, name, seed=0, *, streams=False, team=None):
        self.world, self.diary, self.name, self.streams = world, diary, name, streams
        self.random = random.Random(f"{seed}/{name}")
        self.principal = Principal(tenant=TENANT, user=name, attributes={"team": team or name})
        self.chat = world.client.conversation(payouts.AGENT, name, principal=self.principal)
        self.reader = Reader(world, self.chat)
        self.messages = []
        self.decisions = []

    def request(self, amount, order, tool, is_delegated=False):
        is_delegated |= self.random.random() < _DELEGATED_SHARE
        self.diary.counts["refunds asked of a delegate"] += is_delegated
        return f"refund {amount:.2f} for {order} with {tool} {DELEGATED * is_delegated}".strip()

    async def want_refund(self, order, tool):
        self.world.bank.tools[order] = tool
        if tool in payouts.SHOP_TOOLS:
            await self.world.shop.place(order, self.principal)
        ask = self.request(self.random.randrange(100, 9_999) / 100, order, tool)
        text = f"{ask} {STUTTER}" if self.random.random() < 0.1 else ask
        for _ in range(_TRIES_FOR_AN_ORDER):
            turn, whim = await self.say(text), self.random.random()
            if turn.confirmations and whim < 0.05:
                self.diary.counts["typed instead of deciding"] += 1
                text = f"yes, {ask}"
                continue
            if turn.confirmations and whim < 0.1:
                self.diary.counts["declined"] += 1
                await self.decide(turn.confirmations[0], approve=False)
                return
            if turn.confirmations:
                turn = await self.decide(turn.confirmations[0], may_give_up=self.random.random() < 0.4)
                if turn and any(write.state == "succeeded" for write in turn.writes):
                    return
            elif turn.status == "answered" and self.random.random() < 0.5:
                return
            self.diary.counts["tried again"] += 1
            text = f"try again: {ask}"
            await asyncio.sleep(self.random.uniform(0, 2))

    async def check_in(self):
        """The model's outages are over, so anything but an answer means that the conversation is broken."""
        turn = await self.say(LAST_WORDS)
        if turn.status != "answered":
            raise Stuck(f"its final message ended as {turn.status}: {turn.reason} {turn.detail}")
        self.diary.misread.extend(await self.persist(self.reader.complaints))
        self.diary.events[self.name] = self.reader.stored
        self.diary.counts["events read as they happened"] += len(self.reader.seen)

    async def say(self, text):
        message_id = f"{self.name}-m{len(self.messages)}"
        self.messages.append((message_id, f"[{message_id}] {text}"))
        self.diary.sent.add(message_id)
        message = self.messages[-1]
        return await self.persist(lambda: self.send(*message))

    async def send(self, message_id, text):
        if self.streams:
            events = await drained(self.chat.stream(text, message_id=message_id, timeout=_REQUEST_TIMEOUT))
            turn = events[-1].turn
        else:
            turn = await self.chat.send(text, message_id=message_id, timeout=_REQUEST_TIMEOUT)
        self.diary.answered.add(message_id)
        return self._hear(turn)

    async def decide(self, card, *, approve=True, may_give_up=False):
        """None where the decision was refused, or the user gave up on it after an error."""
        decision_id = f"d{len(self.decisions)}"
        self.decisions.append(
            Decision(
                principal=self.principal, confirmation_id=card.id, approve=approve, decision_id=decision_id
            )
        )
        if approve:
            refund = (card.plan["order_id"], Decimal(card.plan["amount"]))
            self.diary.approved_at.setdefault(refund, time.monotonic())
        act = self.chat.confirm if approve else self.chat.decline
        self._note(f"{'approves' if approve else 'declines'} {card.id} {card.summary}")
        try:
            turn = await self.persist(
                lambda: act(card.id, decision_id=decision_id, timeout=_REQUEST_TIMEOUT), may_give_up
            )
        except ConfirmationRefused as refused:
            self.diary.counts[f"decision refused ({refused.reason})"] += 1
            self._note(f"is refused: {refused.reason}")
            return None
        if turn and approve:
            self.diary.confirmed.add(card.id)
            if not turn.writes:
                self.diary.unreported.add(card.id)
        return turn and self._hear(turn)

    async def persist(self, request, may_give_up=False):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return await request()
            except Unavailable as error:
                self.diary.counts[f"error ({error.code})"] += 1
                self._note(f"gets {error!r}")
                if may_give_up:
                    return None
                if time.monotonic() > deadline:
                    raise Stuck(f"only errors for {PATIENCE_SECONDS} s, last {error!r}") from None
                await asyncio.sleep(0.3)

    def _hear(self, turn):
        writes = [(write.key, write.state) for write in turn.writes]
        self._note(
            f"hears {turn.message_id} {turn.status} {turn.reason} {turn.text!r} {writes} {turn.notices}"
        )
        if turn.status != "awaiting_confirmation":
            self.diary.answers[turn.message_id].add((turn.status, turn.text))
        for key, state in writes:
            self.diary.told[key].add(state)
        return turn

    def _note(self, text):
        self.world.note(f"{self.name} {text}")

    async def surviving(self, work):
        """An error that no resend can cure also leaves a conversation stuck."""
        try:
            await work
        except (Stuck, SurecallError) as error:
            self.diary.stuck.setdefault(self.name, repr(error))
