"""How long conversations take to finish on another worker after theirs is killed, under default settings."""

import asyncio
import threading
import time
from contextlib import ExitStack
from typing import NamedTuple

from surecall import Turn
from tests.chaos import payouts
from tests.chaos.fleet import wait_for
from tests.chaos.users import Diary, User
from tests.chaos.world import world

# So long that only a heartbeat or a lease can end a dead worker's attempt.
TOOL_TIMEOUT_SECONDS = 600


class Resumed(NamedTuple):
    user: User
    turn: Turn
    seconds: float
    """From the kill until the user had the finished turn."""


async def card_for(user, tool):
    (card,) = (await user.say(f"refund 5.00 for {payouts.order_of(user.name)} with {tool}")).confirmations
    return card


async def in_model_call(user, stack):
    """A task for the user's turn, whose first model call lasts until `stack` closes."""
    model, message_id, release = user.world.model, f"{user.name}-m0", threading.Event()
    stack.callback(release.set)
    model.holds[message_id] = release
    turn = asyncio.create_task(user.say("hello"))
    await wait_for("the model call", lambda: model.requests[message_id])
    return turn


async def in_commit(user, stack, tool, when="after"):
    """A task for the user's approval, whose payment waits at the gateway until `stack` closes."""
    hold = stack.enter_context(user.world.bank.holding(when, order=payouts.order_of(user.name)))
    turn = asyncio.create_task(user.decide(await card_for(user, tool)))
    await wait_for("the payment", lambda: hold.order)
    return turn


async def kill_and_resume(started):
    users = [User(started, Diary(), f"u{number}") for number in range(5)]
    doomed = await started.fleet.start()
    with ExitStack() as stack:
        card = await card_for(users[0], payouts.KEYED)
        turns = [await in_model_call(users[1], stack)]
        turns += [
            await in_commit(user, stack, tool)
            for user, tool in zip(users[2:], payouts.OWN_TOOLS, strict=True)
        ]
        await started.fleet.start()
        killed_at = time.monotonic()
        await doomed.kill()

        async def timed(user, turn):
            return Resumed(user, await turn, time.monotonic() - killed_at)

        ended = await asyncio.gather(*map(timed, users, [users[0].decide(card), *turns]))
    cases = ["at an open card", "in a model call", *(f"in a {tool}" for tool in payouts.OWN_TOOLS)]
    return dict(zip(cases, ended, strict=True))


async def measure(folder):
    async with world(folder, tool_timeout=TOOL_TIMEOUT_SECONDS) as started:
        return {case: it.seconds for case, it in (await kill_and_resume(started)).items()}
