"""Users who ask and confirm, staff who decide, and operators who pause writes and settle unknown ones."""

import asyncio
from contextlib import suppress

from surecall import Principal
from surecall.activities.calls import scheduling
from surecall.api.errors import DatabaseUnavailable, LedgerError
from surecall.api.messages import Address, Decision, Message
from surecall.api.mode import Mode
from surecall.client.controls import Controls
from surecall.rules.progress import Progress
from surecall.rules.step_state import StepState
from surecall.store import calls, late_outcomes, step_findings, transcript, waking
from surecall.store.sealed import Proposal
from surecall.tools.runner import DirectRunner
from surecall.workflows.calls import Calls
from surecall.workflows.local_attempts import LocalAttempts
from surecall.workflows.payloads import InTurn, Step
from tests.proof.application import AGENT, STAFF_HAVE, STEPS, WITH_BUSINESS_KEY, accounts_of
from tests.proof.cluster import Workflow
from tests.proof.provider import TENANT


def _person(user, *roles, tenant=TENANT):
    return Principal(tenant=tenant, user=user, roles=roles)


# The first has every role, and must still never approve a request of their own.
USERS = [_person("u1", "manager", "director", "finance"), _person("u2")]
STAFF = {
    "manager": [_person(f"m{number}", "manager") for number in (1, 2, 3)],
    "director": [_person("d1", "director")],
    "finance": [_person("f1", "finance")],
}
BYSTANDERS = [*USERS, _person("clerk", "clerk"), _person("x1", *STAFF, tenant="other")]
_OPEN = ("unknown", "in_flight", "pending")
_AMOUNTS = {"prepare_refund": (5, 30, 90, 120, 150), "pay_out": (60, 95), "wire": (60, 95)}


class Customer:
    """Wants one invoice paid, and may ask more than once. A script stands in for the model."""

    def __init__(self, world, number):
        self._world, dice = world, world.dice
        self._user, self._name, self._seq = dice.choice(USERS), f"c{number}", 0
        self._tool = dice.choice(world.tools)
        amount = dice.choice(_AMOUNTS.get(self._tool, (15, 25)))
        accounts = dice.sample(world.accounts, 2 if self._tool == "reserve" else 1)
        self._wanted = [{"account": it, "invoice": f"i{number}{it}", "amount": amount} for it in accounts]

    async def visit(self):
        world, dice = self._world, self._world.dice
        await asyncio.sleep(dice.uniform(0, world.busy_seconds))
        if self._tool in WITH_BUSINESS_KEY and dice.random() < 0.15:
            world.watch(self._ask(f"{self._name}-again", "m1", dice.choice((0, 0.1, 10, 100))), Workflow())
        await self._ask(self._name, "m1")
        while self._tool != "reserve" and dice.random() < 0.15:
            # Without a business key, only a call in the same turn is the same write.
            message_id = f"m{self._seq}" if self._tool in WITH_BUSINESS_KEY else "m1"
            await self._ask(self._name, message_id, dice.choice((0, 10, 60)))

    async def _ask(self, conversation, message_id, after=0):
        await asyncio.sleep(after)
        world = self._world
        message = Message(principal=self._user, message_id=message_id, text="Pay it.")
        step = world.database.at_once(self._store_step, conversation, message)
        for position, call in enumerate(step.calls):
            world.keys[step.conversation, step.seq, position] = call.key
            world.oracle.accounts[call.key] = accounts_of(self._tool, self._wanted[position]["account"])
        world.note("ask", self._tool, self._wanted, *(it.key for it in step.calls))
        if world.strikes("reset workflow", step.calls[0].key):
            first_run = Workflow()
            world.watch(self._run(message, step), first_run)
            await asyncio.sleep(world.dice.choice((0.05, 0.2, 1, 5, 30)))
            first_run.is_dead = True
        await self._run(message, step)

    def _store_step(self, tx, conversation_id, message):
        message_id = message.message_id
        self._seq += 1
        address = Address(agent=AGENT, tenant=TENANT, conversation_id=conversation_id)
        transcript.create(tx, address, self._user.user)
        conversation = transcript.find(tx, address.workflow_id).id
        common = {"address": address, "principal": self._user, "message_id": message_id, "tool": self._tool}
        proposals = [
            Proposal(call_id=f"call{self._seq}-{at}", arguments=it, **common)
            for at, it in enumerate(self._wanted)
        ]
        candidates = scheduling.screen(
            DirectRunner(), self._world.stage.agents[AGENT], proposals, Mode(), Progress(), 9
        )
        new, planned, _ = scheduling.plan(tx, conversation, self._seq, candidates)
        earlier = transcript.latest_step(tx, conversation, message_id)
        number = earlier.round + 1 if earlier else 0
        state = StepState(self._user, "", message=None if earlier else message, calls=planned)
        transcript.append(tx, conversation, transcript.StoredStep(self._seq, message_id, number, state), [])
        calls.add(tx, new)
        if self._seq > 1:
            late_outcomes.mark_told(tx, conversation, list(late_outcomes.untold(tx, conversation)))
        return Step(conversation=conversation, seq=self._seq, round=number, calls=planned)

    async def _run(self, message, step):
        earlier = []
        running = Calls(LocalAttempts(), InTurn(message_id=message.message_id), step, bool, earlier.append)
        await running.run()
        while running.cards:
            card = running.cards[0]
            await running.close(card.id, earlier.pop() if earlier else await self._decide(card, step))
        for call, outcome in running.outcomes:
            self._world.oracle.on_answer(call.key, outcome)
        if self._tool == "reserve":
            self._world.oracle.groups.append([it.key for it in step.calls])

    async def _decide(self, card, step):
        world, key = self._world, step.calls[0].key
        left = (card.expires_at - world.date).total_seconds()
        if world.strikes("expired card", key):
            await asyncio.sleep(left + 1)
            if world.dice.random() < 0.5:
                return None
        await asyncio.sleep(world.dice.uniform(0, 3))
        who = world.dice.choice(BYSTANDERS) if world.strikes("stray decision", key) else self._user
        approve = world.dice.random() < 0.95
        if approve and world.date <= card.expires_at:
            world.oracle.on_approval(key, card.plan["amount"], who)
        return Decision(
            principal=who, confirmation_id=card.id, approve=approve, decision_id=f"d{world.loop.now}"
        )


def ask_approvers(world, request):
    """Each decides on the request as it is now, however it has changed by the time that they do."""
    dice, key = world.dice, request.write.key
    own = [it for it in USERS if it.user == request.requested_by]
    asked = dice.sample(STAFF[request.role], request.needed) if request.role else own
    if world.strikes("expired request", key):
        asked = asked[1:]
    if world.strikes("stray decision", key):
        asked = [*asked, *asked[:1], dice.choice(BYSTANDERS), *own]
    for who in asked:
        said = {"approve": True}
        if world.strikes("denial", key):
            who, said = dice.choice([who, *own]), {"approve": False, "reason": "No."}
        elif request.role == "manager" and world.strikes("edit", key):
            said["edit"] = {"amount": dice.choice((10, 50, 130, 390))}
        is_late = world.strikes("late decision", key)
        delay = STAFF_HAVE.total_seconds() + dice.uniform(-1, 1) if is_late else dice.uniform(0.5, 6)
        world.watch(_decide(world, request, who, said, delay))


async def _decide(world, request, who, said, delay):
    await asyncio.sleep(delay)
    key = request.write.key
    world.note("decide", key, who.user, said)
    if said["approve"]:
        world.oracle.on_approval(key, said.get("edit", request.plan)["amount"], who)
    decision = {"principal": who.model_dump(), "approval_id": request.id, "decision_id": f"d{delay}", **said}
    while not world.cluster.signal(key, "decide", decision) and world.state_of(key) == "awaiting_approval":
        with suppress(DatabaseUnavailable):
            await world.database.write(waking.wake, key)
        await asyncio.sleep(2)


async def resolve(world, key):
    """An honest operator, who says only what the provider's record proves."""
    while True:
        await asyncio.sleep(world.dice.choice((2, 15, 45, 45)))
        if world.state_of(key) not in _OPEN:
            return
        entry = world.entry_of(key)
        has_steps = entry.tool == "cancel" and not entry.parent
        if (succeeded := (_verdict_on_steps if has_steps else _verdict)(world, entry)) is None:
            continue
        said = {"succeeded": succeeded, "by": "ops", "reason": "Looked."}
        if succeeded and not (has_steps or entry.is_undo) and (entry.parent or world.dice.random() < 0.7):
            said["receipt"] = {"payment": world.provider.payments[key].reference}
        # The verdict may be out of date by the time that it is sent.
        await asyncio.sleep(0 if has_steps else world.dice.choice((0, 3, 20)))
        world.note("verdict", key, succeeded)
        with suppress(DatabaseUnavailable, LedgerError):
            await world.records.resolve(key, tenant=TENANT, **said)
            world.counts["verdict"] += 1


def _verdict(world, entry):
    payment = world.provider.look_up(entry.key)
    state = payment and payment.state
    return None if state == "accepted" else state in ("settled", "undone")


def _verdict_on_steps(world, entry):
    """None where Surecall can finish the write by itself."""
    progress, made = entry.progress, world.provider.steps_of(entry.key)
    if world.database.peek(step_findings.open_step, entry):
        return None
    if progress and progress.is_stuck:
        # A verdict says that they have undone each step that stands in the ledger.
        if any(it.state == "returned" and world.state_of(it.key) == "succeeded" for it in made):
            return None
        for payment in (it for it in made if it.stands):
            payment.state = "undone by hand"
        return False
    if progress and (progress.failure or not progress.is_in_doubt):
        return None
    return [it.state for it in made] == ["settled"] * STEPS


async def control(world):
    """Pauses and shadows, one at a time."""
    dice, controls = world.dice, Controls(world.records._database)
    for _ in range(3):
        await asyncio.sleep(dice.uniform(0, world.busy_seconds / 2))
        mode, tool = dice.choice(("pause", "shadow")), dice.choice([None, *world.tools])
        if not world.strikes(mode):
            continue
        said = {"tenant": dice.choice((TENANT, None)), "by": "ops", "reason": "A drill."}
        await _insist(getattr(controls, mode), tool, undeployed=True, **said)
        world.oracle.control = tool, world.loop.now
        await asyncio.sleep(dice.uniform(10, 40))
        world.oracle.control = None
        await _insist(controls.resume, tool, **said)


async def _insist(request, *arguments, **named):
    while True:
        with suppress(DatabaseUnavailable):
            return await request(*arguments, **named)
        await asyncio.sleep(2)
