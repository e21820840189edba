"""Workers that stop, and come back with other tools."""

import asyncio
from datetime import UTC, datetime

import pytest

from surecall import Agent
from surecall.testing import call
from tests.activities.calls.provider import Gate, asking, loses_the_reply
from tests.helpers.outcomes import refused, states
from tests.helpers.waiting import until


async def test_an_approval_signalled_in_time_expires_while_no_worker_is_up(idle_payments, order):
    payments = idle_payments
    async with payments.worker():
        chat, card = await payments.card(order, "prepare_refund_soon")
    approval = {"principal": chat.principal, "confirmation_id": card.id, "approve": True}
    await payments.handle(chat).signal("decide", approval)
    await until(lambda: datetime.now(UTC) > card.expires_at)
    async with payments.worker():
        await until(lambda: payments.audited(chat, "refusal"))
        assert (await chat.send("Hello")).status == "answered"
    assert (await payments.audited(chat, "refusal"), payments.provider.keys[order]) == (["expired"], [])


@pytest.mark.parametrize("deploy", ["changed tool", "removed tool", "removed agent"])
async def test_a_deploy_wedges_no_conversation_at_any_stage(idle_payments, deploy):
    payments, provider = idle_payments, idle_payments.provider
    preparing, paying = payments.chat(), payments.chat()
    gates = [provider.cue("P", Gate(), on="prepare"), provider.cue("F", Gate())]
    async with payments.worker(drain_seconds=0.1):
        waiting, card = await payments.card("W")
        declining, unwanted = await payments.card("D")
        _, approved = await payments.card("F", chat=paying)
        callers = [
            asyncio.create_task(preparing.send(asking(call("prepare_refund", order="P")), message_id="m1")),
            asyncio.create_task(paying.confirm(approved.id, decision_id="d1")),
        ]
        await asyncio.gather(*(gate.reached.wait() for gate in gates))
        for caller in callers:
            caller.cancel()
    await payments.lapse(provider.keys["F"][0])

    agent = {
        "changed tool": provider.agent(wording="Send back {amount}?"),
        "removed tool": provider.agent(without=["refund"]),
        "removed agent": Agent("another", instructions="Help."),
    }[deploy]
    async with payments.worker(agent):
        assert (await refused(waiting.confirm(card.id))).reason == "changed"
        assert (await declining.decline(unwanted.id)).writes == []
        assert states(await paying.confirm(approved.id, decision_id="d1")) == ["unknown"]
        await until(lambda: payments.audited(preparing, "turn"))
        assert await payments.audited(preparing, "call") == ["TOOL_CHANGED"]
        if deploy != "removed agent":
            for chat in (preparing, waiting, paying):
                assert (await chat.send("Hello")).status == "answered"
    assert (len(provider.keys["F"]), provider.keys["W"], provider.keys["P"]) == (1, [], [])


async def test_a_changed_tool_does_not_retry_what_the_old_one_left_unknown(idle_payments, order):
    payments, provider = idle_payments, idle_payments.provider
    provider.cue(order, *[loses_the_reply] * 3)
    async with payments.worker():
        (write,) = (await payments.ask(call("pay_by_key", order=order)))[0].writes
    agent, calls = provider.agent(without=["pay_by_key"]), []

    @agent.write(retry_safe=True)
    async def pay_by_key(order: str, amount: int = 5) -> None:
        """Pay through another provider."""
        calls.append(order)

    async with payments.worker(agent):
        await payments.make_due(write.key)
        assert (await payments.sweep(), calls) == ({"looked_at": 1, "settled": 0}, [])
