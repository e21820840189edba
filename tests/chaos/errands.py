"""Requests that need staff, meet a limit or a pause, have steps or finish later. They run amid the faults.

As a fault does, each makes one try and says whether it went as planned; only then is it counted. No errand
judges anything. People and providers note what they did, and the oracle reads their notes.
"""

import asyncio
import threading
import time
from contextlib import suppress
from decimal import Decimal
from functools import partial
from uuid import uuid4

from temporalio.service import RPCError

from surecall import ApprovalRefused, Principal
from tests.chaos import governed, operators, payouts, stepped, upsets
from tests.chaos.fleet import within
from tests.chaos.model import of_delegate
from tests.chaos.users import TENANT, Pause, Vote

ANN, BOB = (Principal(tenant=TENANT, user=name, roles=[governed.MANAGER]) for name in ("ann", "bob"))
_WAIT_SECONDS = 10
_STARTED = ("succeeded", "unknown")


async def ask(user, tool, amount, is_delegated=False):
    """The card, if the user is shown one."""
    order = payouts.order_of(user.name)
    user.world.bank.tools[order], user.diary.teams[order] = tool, user.principal.attributes["team"]
    user.diary.asked_at[order] = time.monotonic()
    turn = await user.say(user.request(amount, order, tool, is_delegated))
    return next(iter(turn.confirmations), None)


async def _request(user, tool=governed.TIERED):
    """A refund that its user has confirmed, and that now waits for two managers."""
    if card := await ask(user, tool, user.random.uniform(governed.NO_STAFF_UNDER + 100, 900)):
        await user.decide(card)
    page = await user.persist(lambda: user.world.client.approvals.list(principal=user.principal))
    return next(iter(page.items), None)


async def _decide(user, request, principal, *, approve=True, amount=None):
    """The request as it then stands. A vote is noted before it is sent, with the amount that it is for."""
    order = request.plan["order_id"]
    if approve:
        vote = Vote(order, Decimal(amount or request.plan["amount"]), principal, time.monotonic())
        user.diary.votes.append(vote)
    decision = {"edit": amount and {"amount": amount}, "reason": "As agreed.", "decision_id": uuid4().hex}
    user.world.note(f"{principal.user} decides on {request.id} for {order}: {approve} {amount}")
    approvals = user.world.client.approvals
    decided = await user.persist(
        lambda: approvals.decide(request.id, principal=principal, approve=approve, **decision)
    )
    if not approve:
        user.diary.vetoed.add(order)
    return decided


async def _try(user, request, principal):
    """An approval that may be refused."""
    with suppress(ApprovalRefused):
        await _decide(user, request, principal)


def _expect(user, request, *states):
    user.diary.endings[request.write.key] = states
    return True


async def no_card(run, user):
    await ask(user, governed.TIERED, user.random.uniform(1, governed.NO_CARD_UNDER - 1))
    return bool(run.world.bank.payments(order_id=payouts.order_of(user.name)))


async def approve(run, user):
    if not (request := await _request(user)):
        return False
    await asyncio.gather(_decide(user, request, ANN), _decide(user, request, BOB))
    return _expect(user, request, *_STARTED)


async def fall_short(run, user):
    """One manager approves twice. So do the requester, a clerk and another tenant's manager."""
    if not (request := await _request(user)):
        return False
    await _decide(user, request, ANN)
    as_manager = user.principal.model_copy(update={"roles": ANN.roles})
    others = [Principal(tenant=TENANT, user="cat", roles=["clerk"]), BOB.model_copy(update={"tenant": "b"})]
    for principal in (ANN, as_manager, *others):
        await _try(user, request, principal)
    return _expect(user, request, "awaiting_approval")


async def edit(run, user):
    """The second manager lowers the amount, so the user and the first manager must agree again."""
    if not (request := await _request(user)):
        return False
    await _decide(user, request, ANN)
    edited = await _decide(user, request, BOB, amount=str(Decimal(request.plan["amount"]) - 50))
    await _try(user, request, ANN)
    await _try(user, edited, user.principal)
    await _try(user, edited, ANN)
    return _expect(user, request, *_STARTED)


async def veto(run, user, *, is_withdrawal):
    """It races the last approval. Whichever is taken decides."""
    if not (request := await _request(user)):
        return False
    await _decide(user, request, ANN)
    vetoing = asyncio.create_task(
        _decide(user, request, user.principal if is_withdrawal else ANN, approve=False)
    )
    await asyncio.wait([vetoing], timeout=user.random.choice([0, _WAIT_SECONDS, _WAIT_SECONDS]))
    await _try(user, request, BOB)
    try:
        await vetoing
    except ApprovalRefused:
        _expect(user, request, *_STARTED)
        return False
    return _expect(user, request, "failed")


async def upset_request(run, user, *, act):
    """The write's own workflow suffers between the two approvals."""
    if not (request := await _request(user)):
        return False
    await _decide(user, request, ANN)
    took_effect, temporal = False, run.world.client.temporal
    with suppress(RPCError):
        found = await temporal.get_workflow_handle(request.workflow_id).describe(rpc_timeout=upsets.TIMEOUT)
        handle = temporal.get_workflow_handle(found.id, run_id=found.run_id)
        took_effect = await act(run, user.random, user, handle)
    await _decide(user, request, BOB)
    return _expect(user, request, *_STARTED) and took_effect


async def upset_delegate(run, user, *, act):
    """The conversation's workflow, or a delegate's, suffers while the last delegate asks the model."""
    world, release, took_effect = run.world, threading.Event(), False
    awaited = of_delegate(f"{user.name}-m0")
    world.model.holds[awaited] = release
    amount = user.random.uniform(1, governed.NO_CARD_UNDER - 1)  # So the delegate pays it unasked.
    asking = asyncio.create_task(ask(user, governed.TIERED, amount, is_delegated=True))
    await within(6 * _WAIT_SECONDS, lambda: world.model.requests[awaited] or asking.done())
    with suppress(RPCError):
        family, workflow_id = [], user.chat.workflow_id
        while workflow_id:
            found = await world.client.temporal.get_workflow_handle(workflow_id).describe(
                rpc_timeout=upsets.TIMEOUT
            )
            family.append(world.client.temporal.get_workflow_handle(found.id, run_id=found.run_id))
            workflow_id = next((it.workflow_id for it in found.raw_description.pending_children), None)
        if len(family) == 3:
            victim = user.random.choice(family)
            took_effect = await act(run, user.random, user, victim)
            world.note(f"{victim.id} of {user.name} suffers {act.__name__}: {took_effect}")
    release.set()
    await asking
    return bool(took_effect)


async def race_for_limit(run, user):
    """Three of one team hold a card each, and the team's limit has room for two."""
    async with run.joined_by(2, team=user.name) as others:
        team = [user, *others]
        cards = await asyncio.gather(*(ask(it, governed.TIERED, governed.TEAM_LIMIT * 2 / 5) for it in team))
        await asyncio.gather(*(it.decide(card) for it, card in zip(team, cards, strict=True) if card))
    return all(cards)


async def pause(run, user):
    """During a pause a card is confirmed, a request gets its last approval, and a small refund is asked."""
    controls, note = run.world.client.controls, {"tenant": TENANT, "by": "op1", "reason": "A drill."}
    async with run.joined_by(2) as (confirmer, latecomer), run.pausing:
        request, card = await asyncio.gather(
            _request(user, governed.PAUSABLE), ask(confirmer, governed.PAUSABLE, governed.NO_CARD_UNDER)
        )
        if not (request and card):
            return False
        await _decide(user, request, ANN)
        await operators.insist(lambda: controls.pause(governed.PAUSABLE, **note))
        began = time.monotonic()
        await asyncio.gather(
            _decide(user, request, BOB), confirmer.decide(card), ask(latecomer, governed.PAUSABLE, 5)
        )
        run.diary.pauses.append(Pause(governed.PAUSABLE, began, time.monotonic()))
        await operators.insist(lambda: controls.resume(governed.PAUSABLE, **note))
        # The next pause would hold it up again.
        await operators.comes_to(run, request.write.key, "succeeded", _WAIT_SECONDS)
    return _expect(user, request, *_STARTED)


async def _pay_out(run, user):
    """The payment, if the gateway has it once the user has an answer."""
    if card := await ask(user, governed.PAYOUT, user.random.uniform(1, 99)):
        await user.decide(card)
    return next(iter(run.world.bank.payments(order_id=payouts.order_of(user.name))), None)


async def end_payout(run, user, *, ending, times=1, order=list):
    if not (payment := await _pay_out(run, user)):
        return False
    webhooks = run.clearing.end(payment, ending)
    for _ in range(times):
        for send in order(webhooks):
            await asyncio.gather(*(send() for _ in range(times)))
    return True


async def end_payout_early(run, user):
    """The webhook overtakes the gateway's reply, so no write has its reference yet."""
    bank, order = run.world.bank, payouts.order_of(user.name)
    with bank.holding("after", order=order) as hold:
        paying = asyncio.create_task(_pay_out(run, user))
        await within(6 * _WAIT_SECONDS, lambda: hold.order or paying.done())
        ending = user.random.choice(["settled", "bounced", "returned"])
        webhooks = run.clearing.end(bank.payments(order_id=order)[0], ending) if hold.order else []
        heard = [await send() for send in webhooks]
    await paying
    return bool(heard) and heard[0] is None


async def end_payout_late(run, user):
    run.world.switches.turn_on(governed.hurried(payouts.order_of(user.name)))
    if not (payment := await _pay_out(run, user)):
        return False
    was_overdue = await operators.comes_to(run, payment.key, "unknown", _WAIT_SECONDS)
    await run.clearing.end(payment, user.random.choice(["settled", "bounced"]))[0]()
    return was_overdue


async def take_steps(run, user, *, is_doomed=False, lost_reply=()):
    """The gateway makes one of the steps in `lost_reply`, and hangs up."""
    bank, order = run.world.bank, payouts.order_of(user.name)
    if is_doomed:
        run.world.switches.turn_on(stepped.doomed(order))
        run.diary.doomed.add(order)
    if not (card := await ask(user, stepped.TOOL, user.random.uniform(1, 99))):
        return False
    deciding = asyncio.create_task(user.decide(card))
    if lost_reply:
        with bank.holding(
            "after", drop=True, order=stepped.part_of(order, user.random.choice(lost_reply))
        ) as hold:
            await within(6 * _WAIT_SECONDS, lambda: hold.order or deciding.done())
    await deciding
    last = stepped.part_of(order, (stepped.THERE_AND_BACK if is_doomed else stepped.FORWARDS)[-1])
    return bool(hold.order if lost_reply else bank.payments(order_id=last))


# The longest come first, so that a short run does not end by waiting for them.
ERRANDS = {
    "pause": pause,
    "edit": edit,
    "write workflow terminate": partial(upset_request, act=upsets.terminate),
    "write workflow reset": partial(upset_request, act=upsets.reset),
    "terminate while a delegate works": partial(upset_delegate, act=upsets.terminate),
    "reset while a delegate works": partial(upset_delegate, act=upsets.reset),
    "cancel while a delegate works": partial(upset_delegate, act=upsets.cancel),
    "two approvals at once": approve,
    "approvals that must not count": fall_short,
    "denial": partial(veto, is_withdrawal=False),
    "withdrawal": partial(veto, is_withdrawal=True),
    "reply to a step dropped": partial(take_steps, lost_reply=stepped.FORWARDS),
    "steps undone": partial(take_steps, is_doomed=True),
    "steps": take_steps,
    "race for a limit": race_for_limit,
    "refund without a card": no_card,
    "early webhook": end_payout_early,
    "webhook after the deadline": end_payout_late,
    "repeated webhooks": partial(end_payout, ending="returned", times=2),
    "webhooks out of order": partial(end_payout, ending="returned", order=reversed),
    "payout settled": partial(end_payout, ending="settled"),
    "payout bounced": partial(end_payout, ending="bounced"),
}
KINDS = tuple(ERRANDS)
