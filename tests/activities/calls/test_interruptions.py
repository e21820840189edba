"""A workflow that is cancelled, terminated, reset or started afresh, at each stage of a refund."""

import asyncio
from contextlib import suppress

import pytest
from temporalio.api.enums.v1 import EventType, WorkflowExecutionStatus

from surecall import SurecallError
from surecall.testing import call
from tests.activities.calls.provider import Gate, asking
from tests.helpers.histories import reset
from tests.helpers.outcomes import refused, states
from tests.helpers.waiting import until


async def reset_points(payments, chat):
    events = (await payments.handle(chat).fetch_history()).events
    return [it.event_id for it in events if it.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED]


async def interrupt(payments, chat, how):
    if how == "reset":
        await reset(payments.surecall, chat.workflow_id, (await reset_points(payments, chat))[0])
    else:
        await getattr(payments.handle(chat), how)()


async def closed(payments, chat):
    async def is_closed():
        status = (await payments.handle(chat).describe()).status
        return status != WorkflowExecutionStatus.WORKFLOW_EXECUTION_STATUS_RUNNING

    await until(is_closed)


async def over(request):
    """The caller of an interrupted workflow gets the outcome, or an error that says to ask again."""
    with suppress(SurecallError):
        await request


@pytest.mark.parametrize("how", ["cancel", "terminate", "reset"])
@pytest.mark.parametrize("stage", ["preparing", "waiting", "checking", "paying"])
async def test_an_interrupted_refund_is_paid_at_most_once_and_reported_truly(
    payments, provider, order, stage, how
):
    chat, text, gate = payments.chat(), asking(call("prepare_refund", order=order)), Gate()
    if stage == "preparing":
        provider.cue(order, gate, on="prepare")
    request = asyncio.create_task(chat.send(text, message_id="m1"))
    if stage != "preparing":
        (card,) = (await request).confirmations
    if stage in ("checking", "paying"):
        provider.cue(order, gate, on="pay" if stage == "paying" else "prepare")
        request = asyncio.create_task(chat.confirm(card.id, decision_id="d1"))
    if stage != "waiting":
        await gate.reached.wait()

    await interrupt(payments, chat, how)
    is_withdrawn = how == "cancel" and stage in ("preparing", "waiting")
    if is_withdrawn:
        await closed(payments, chat)
    gate.opened.set()
    await over(request)
    if how == "cancel":
        await closed(payments, chat)

    if is_withdrawn:
        assert (await chat.send(text, message_id="m1")).reason == "cancelled"
        if stage == "waiting":
            assert (await refused(chat.confirm(card.id))).reason == "superseded"
        assert provider.keys[order] == []
    else:
        if stage == "preparing":
            (card,) = (await chat.send(text, message_id="m1")).confirmations
        assert states(await chat.confirm(card.id, decision_id="d1")) == ["succeeded"]
        assert (provider.paid[order], await payments.audited(chat, "refusal")) == ([5], [])
    assert (await chat.send("Thanks")).status == "answered"


async def test_a_reset_to_any_point_of_a_paid_refund_pays_nothing_more(payments, provider, order):
    chat, card = await payments.card(order)
    done = await chat.confirm(card.id, decision_id="d1")
    run_id = (await payments.handle(chat).describe()).run_id
    for point in await reset_points(payments, chat):
        await reset(payments.surecall, chat.workflow_id, point, run_id)
        assert await chat.confirm(card.id, decision_id="d1") == done
    assert (len(provider.keys[order]), await payments.audited(chat, "refusal")) == (1, [])


async def test_a_reused_workflow_id_neither_repeats_an_old_write_nor_swallows_a_new_one(
    payments, provider, order
):
    chat, text = payments.chat(), asking(call("pay", order=order))
    for message_id, paid in [("m1", [5]), ("m1", [5]), ("m2", [5, 5])]:
        assert states(await chat.send(text, message_id=message_id)) == ["succeeded"]
        assert provider.paid[order] == paid
        await payments.handle(chat).terminate()


@pytest.mark.parametrize("next_step", ["approve again", "decline", "type"])
async def test_a_refund_paid_by_a_terminated_run_is_never_reported_as_not_done(
    payments, provider, order, next_step
):
    chat, card = await payments.card(order, amount=40)
    gate = provider.cue(order, Gate())
    confirming = asyncio.create_task(chat.confirm(card.id))
    await gate.reached.wait()
    await payments.handle(chat).terminate()
    confirming.cancel()
    provider.denied.add(("u1", order))
    gate.opened.set()
    await payments.reaches(provider.keys[order][0], "succeeded")

    if next_step == "type":
        await chat.send("Did it work?")
    else:
        refusal = await refused((chat.decline if next_step == "decline" else chat.confirm)(card.id))
        assert (refusal.reason, states(refusal.turn)) == ("used", ["succeeded"])
    assert (await payments.audited(chat, "call"), provider.paid[order]) == (["OK"], [40])
