"""Workers that stop, and come back with other tools."""

import asyncio
from datetime import UTC, datetime

import pytest

from surecall import Agent
from surecall.testing import call
from tests.activities.calls.payments import refused, states
from tests.activities.calls.provider import Gate, asking, loses_the_reply
from tests.helpers.waiting import until


async def test_an_approval_signalled_in_time_expires_while_no_worker_is_up(idle_desk, order):
    desk = idle_desk
    async with desk.worker():
        chat, card = await desk.card(order, "prepare_refund_soon")
    approval = {"principal": chat.principal, "confirmation_id": card.id, "approve": True}
    await desk.handle(chat).signal("decide", approval)
    await until(lambda: datetime.now(UTC) > card.expires_at)
    async with desk.worker():
        await until(lambda: desk.audited(chat, "refusal"))
        assert (await chat.send("Hello")).status == "answered"
    assert (await desk.audited(chat, "refusal"), desk.world.keys[order]) == (["expired"], [])


@pytest.mark.parametrize("deploy", ["changed tool", "removed tool", "removed agent"])
async def test_a_deploy_wedges_no_conversation_at_any_stage(idle_desk, deploy):
    desk, world = idle_desk, idle_desk.world
    preparing, paying = desk.chat(), desk.chat()
    gates = [world.cue("P", Gate(), on="prepare"), world.cue("F", Gate())]
    async with desk.worker(drain_seconds=0.1):
        waiting, card = await desk.card("W")
        declining, unwanted = await desk.card("D")
        _, approved = await desk.card("F", chat=paying)
        callers = [
            asyncio.create_task(preparing.send(asking(call("prepare_refund", order="P")), message_id="m1")),
            asyncio.create_task(paying.confirm(approved.id, decision_id="d1")),
        ]
        await asyncio.gather(*(gate.reached.wait() for gate in gates))
        for caller in callers:
            caller.cancel()
    await desk.lapse(world.keys["F"][0])

    agent = {
        "changed tool": world.agent(wording="Send back {amount}?"),
        "removed tool": world.agent(without=["refund"]),
        "removed agent": Agent("another", instructions="Help."),
    }[deploy]
    async with desk.worker(agent):
        assert (await refused(waiting.confirm(card.id))).reason == "changed"
        assert (await declining.decline(unwanted.id)).writes == []
        assert states(await paying.confirm(approved.id, decision_id="d1")) == ["unknown"]
        await until(lambda: desk.audited(preparing, "turn"))
        assert await desk.audited(preparing, "call") == ["TOOL_CHANGED"]
        if deploy != "removed agent":
            for chat in (preparing, waiting, paying):
                assert (await chat.send("Hello")).status == "answered"
    assert (len(world.keys["F"]), world.keys["W"], world.keys["P"]) == (1, [], [])


async def test_a_changed_tool_does_not_retry_what_the_old_one_left_unknown(idle_desk, order):
    desk, world = idle_desk, idle_desk.world
    world.cue(order, *[loses_the_reply] * 3)
    async with desk.worker():
        (write,) = (await desk.ask(call("pay_by_key", order=order)))[0].writes
    agent, calls = world.agent(without=["pay_by_key"]), []

    @agent.write(retry_safe=True)
    async def pay_by_key(order: str, amount: int = 5) -> None:
        """Pay through another provider."""
        calls.append(order)

    async with desk.worker(agent):
        await desk.make_due(write.key)
        assert (await desk.sweep(), calls) == ({"looked_at": 1, "settled": 0}, [])
