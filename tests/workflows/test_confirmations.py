import asyncio
import threading
from datetime import timedelta

import pytest

from surecall import ConfirmationRefused
from surecall.errors import InvalidMessage
from surecall.testing import call, held
from tests.helpers.bank import Bank
from tests.helpers.histories import codes, queued, said
from tests.helpers.waiting import until

REFUND_A = call("prepare_refund", order_id="A", amount=15)
REFUND_B = call("prepare_refund", order_id="B", amount=5)


@pytest.fixture
async def bank(rig):
    bank = Bank()
    async with rig.worker(bank.agent()):
        yield bank


async def test_declining_pays_nothing_and_tells_the_model(rig, bank):
    rig.gemini.script(REFUND_A, "Left as it is.")
    chat = rig.chat("support")
    (card,) = (await chat.send("Refund A")).confirmations
    turn = await chat.decline(card.id)

    assert (turn.status, turn.text, bank.paid) == (
        "answered",
        "Left as it is.\nNot done: Refund 15 for A.",
        [],
    )
    assert codes(rig.gemini.requests[-1]) == ["DECLINED"]


async def test_a_card_expires_by_its_timer(rig):
    bank = Bank()
    rig.gemini.script(REFUND_A, "Too late.")
    async with rig.worker(bank.agent(expires=timedelta(seconds=1))):
        chat = rig.chat("support")
        (card,) = (await chat.send("Refund A", message_id="m1")).confirmations
        await until(lambda: len(rig.gemini.requests) == 2)
        with pytest.raises(ConfirmationRefused) as refused:
            await chat.confirm(card.id)
        assert (await chat.send("Refund A", message_id="m1")).text == "Too late.\nNot done: Refund 15 for A."

    assert (refused.value.reason, bank.paid) == ("expired", [])
    assert refused.value.turn.text == "Too late.\nNot done: Refund 15 for A."
    assert codes(rig.gemini.requests[-1]) == ["EXPIRED"]


async def test_a_typed_yes_withdraws_the_card(rig, bank):
    rig.gemini.script(REFUND_A, "Please use the button.")
    chat = rig.chat("support")
    (card,) = (await chat.send("Refund A", message_id="m1")).confirmations
    typed = await chat.send("yes")
    with pytest.raises(ConfirmationRefused) as refused:
        await chat.confirm(card.id)

    assert (typed.text, refused.value.reason, bank.paid) == ("Please use the button.", "superseded", [])
    assert (await chat.send("Refund A", message_id="m1")).reason == "superseded"
    assert "SUPERSEDED" in str(rig.gemini.requests[-1].contents)


async def test_a_message_sent_before_the_card_appeared_waits_behind_it(rig, bank):
    release = threading.Event()
    rig.gemini.script(held(release, REFUND_A), "Refunded.", "You are welcome.")
    chat = rig.chat("support")
    first = asyncio.create_task(chat.send("Refund A"))
    await until(lambda: rig.gemini.requests)
    second = asyncio.create_task(chat.send("thanks"))
    await queued(chat, 1)
    release.set()
    done = await chat.confirm((await first).confirmations[0].id)

    assert (done.text, (await second).text, len(bank.paid)) == ("Refunded.", "You are welcome.", 1)


async def test_neither_a_repeated_message_nor_a_notice_withdraws_a_card(rig):
    bank = Bank()
    rig.gemini.script("Hello.", REFUND_A, "Refunded.", "It has shipped.")
    async with rig.worker(bank.agent()):
        chat = rig.chat("support")
        await chat.send("hello", message_id="m0")
        await rig.client.temporal.get_workflow_handle(chat.workflow_id).terminate()
        asked = await chat.send("Refund A", message_id="m1")
        assert await chat.send("Refund A", message_id="m1") == asked
        assert (await chat.send("hello", message_id="m0")).text == "Hello."
        notice = asyncio.create_task(chat.notify("B has shipped"))
        await queued(chat, 1)
        assert (await chat.state()).confirmations == asked.confirmations
        assert (await chat.confirm(asked.confirmations[0].id)).text == "Refunded."
        assert (await notice).text == "It has shipped."

    assert len(bank.paid) == 1
    assert "not typed by the user" in said(rig.gemini.requests[-1])[-1]


async def test_several_cards_are_decided_separately_and_commit_in_the_order_of_approval(rig, bank):
    third = call("prepare_refund", order_id="A", amount=1)
    rig.gemini.script([REFUND_A, call("get_order", order_id="B"), REFUND_B, third], "Two of three.")
    chat = rig.chat("support")
    a, b, c = (await chat.send("Refund all")).confirmations
    after_b = await chat.confirm(b.id)
    after_c = await chat.decline(c.id)
    done = await chat.confirm(a.id)

    assert (after_b.status, after_b.confirmations) == ("awaiting_confirmation", [a, c])
    assert [write.summary for write in after_b.writes] == ["Refund 5 for B?"]
    assert (after_c.confirmations, done.text) == ([a], "Two of three.\nNot done: Refund 1 for A.")
    assert [order for _, order, _ in bank.paid] == ["B", "A"]
    assert codes(rig.gemini.requests[-1]) == ["OK", "OK", "OK", "DECLINED"]


async def test_identical_sibling_calls_get_one_card_and_both_get_the_receipt(rig, bank):
    rig.gemini.script([REFUND_A, call("prepare_refund", amount="15.00", order_id="A")], "Refunded.")
    chat = rig.chat("support")
    (card,) = (await chat.send("Refund A")).confirmations
    done = await chat.confirm(card.id)

    first, second = (response for _, response in rig.gemini.requests[-1].results)
    assert (len(bank.paid), len(done.writes), second["data"], second["replayed"]) == (
        1,
        1,
        first["data"],
        True,
    )
    assert second["summary"].startswith("This was asked for more than once")


async def test_a_confirmation_repeated_under_its_decision_id_gives_the_one_outcome(rig, bank):
    rig.gemini.script(REFUND_A, "Refunded.")
    chat = rig.chat("support")
    (card,) = (await chat.send("Refund A")).confirmations
    done = await chat.confirm(card.id, decision_id="click-1")
    assert await chat.confirm(card.id, decision_id="click-1") == done
    await rig.client.temporal.get_workflow_handle(chat.workflow_id).terminate()
    assert await chat.confirm(card.id, decision_id="click-1") == done
    assert len(bank.paid) == 1


async def test_staff_never_wait_behind_a_card(rig, bank):
    release = threading.Event()
    rig.gemini.script(REFUND_A, held(release, REFUND_B))
    chat = rig.chat("support")
    asked = await chat.send("Refund A")
    with pytest.raises(InvalidMessage, match="not handed off"):
        await chat.hand_back(author="staff-1")
    assert (await chat.state()).confirmations == asked.confirmations

    sending = asyncio.create_task(chat.send("No, B"))
    await until(lambda: len(rig.gemini.requests) == 2)
    handing_off = asyncio.create_task(chat.hand_off("Taking over", author="staff-1"))
    await queued(chat, 1)
    release.set()
    await sending
    assert ((await handing_off).status, bank.paid) == ("handed_off", [])


async def test_after_a_denied_write_nothing_more_is_changed(rig, bank):
    notes = [call("add_note", order_id=order, note="n") for order in "AXB"]
    rig.gemini.script([*notes, REFUND_A], "I could not do all of that.")
    turn = await rig.chat("support").send("Note them all, and refund A")

    assert codes(rig.gemini.requests[-1]) == ["OK", "NOT_AUTHORIZED", "NOT_RUN", "NOT_RUN"]
    assert ([order for _, order, _ in bank.notes], turn.confirmations) == (["A"], [])
    assert rig.gemini.requests[-1].mode == "NONE"
