import asyncio
import threading
from datetime import timedelta

import pytest
from temporalio.api.sdk.v1 import WorkflowMetadata

from surecall import ConfirmationRefused
from surecall.errors import InvalidMessage
from surecall.testing import call, held
from tests.helpers.bank import Bank
from tests.helpers.outcomes import codes
from tests.helpers.requests import said
from tests.helpers.waiting import until, until_queued

REFUND_A = call("prepare_refund", order_id="A", amount=15)
REFUND_B = call("prepare_refund", order_id="B", amount=5)


@pytest.fixture
async def bank(surecall):
    bank = Bank()
    async with surecall.worker(bank.agent()):
        yield bank


async def test_declining_pays_nothing_and_tells_the_model(surecall, bank):
    surecall.gemini.script(REFUND_A, "Left as it is.")
    chat = surecall.chat("support")
    (card,) = (await chat.send("Refund A")).confirmations
    turn = await chat.decline(card.id)

    assert (turn.status, turn.text, bank.paid) == (
        "answered",
        "Left as it is.\nNot done: Refund 15 for A.",
        [],
    )
    assert codes(surecall.gemini.requests[-1]) == ["DECLINED"]


async def test_the_temporal_ui_shows_a_cards_warnings_while_it_is_open(surecall, bank):
    surecall.gemini.script(REFUND_A, "Refunded.", REFUND_A, "Left as it is.")
    chat = surecall.chat("support")
    handle = surecall.client.temporal.get_workflow_handle(chat.workflow_id)

    async def details():
        metadata = await handle.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
        return metadata.current_details

    await chat.confirm((await chat.send("Refund A")).confirmations[0].id)
    (card,) = (await chat.send("Refund A again")).confirmations
    assert (await details()).strip().splitlines() == [
        "- Waiting for confirmation: `Refund 15 for A?`",
        f"  - Warning: `{card.warnings[0]}`",
    ]
    await chat.decline(card.id)
    assert await details() == ""
    events = (await handle.fetch_history()).events
    summaries = [
        it.user_metadata.summary.data for it in events if it.HasField("timer_started_event_attributes")
    ]
    assert [b"with a warning" in it for it in summaries if b"Wait for" in it] == [False, True]


async def test_a_card_expires_by_its_timer(surecall):
    bank = Bank()
    surecall.gemini.script(REFUND_A, "Too late.")
    async with surecall.worker(bank.agent(expires=timedelta(seconds=1))):
        chat = surecall.chat("support")
        (card,) = (await chat.send("Refund A", message_id="m1")).confirmations
        await until(lambda: len(surecall.gemini.requests) == 2)
        with pytest.raises(ConfirmationRefused) as refused:
            await chat.confirm(card.id)
        assert (await chat.send("Refund A", message_id="m1")).text == "Too late.\nNot done: Refund 15 for A."

    assert (refused.value.reason, bank.paid) == ("expired", [])
    assert refused.value.turn.text == "Too late.\nNot done: Refund 15 for A."
    assert codes(surecall.gemini.requests[-1]) == ["EXPIRED"]


async def test_a_typed_yes_withdraws_the_card(surecall, bank):
    surecall.gemini.script(REFUND_A, "Please use the button.")
    chat = surecall.chat("support")
    (card,) = (await chat.send("Refund A", message_id="m1")).confirmations
    typed = await chat.send("yes")
    with pytest.raises(ConfirmationRefused) as refused:
        await chat.confirm(card.id)

    assert (typed.text, refused.value.reason, bank.paid) == ("Please use the button.", "superseded", [])
    assert (await chat.send("Refund A", message_id="m1")).reason == "superseded"
    assert "SUPERSEDED" in str(surecall.gemini.requests[-1].contents)


async def test_a_message_sent_before_the_card_appeared_waits_behind_it(surecall, bank):
    release = threading.Event()
    surecall.gemini.script(held(release, REFUND_A), "Refunded.", "You are welcome.")
    chat = surecall.chat("support")
    first = asyncio.create_task(chat.send("Refund A"))
    await until(lambda: surecall.gemini.requests)
    second = asyncio.create_task(chat.send("thanks"))
    await until_queued(chat, 1)
    release.set()
    done = await chat.confirm((await first).confirmations[0].id)

    assert (done.text, (await second).text, len(bank.paid)) == ("Refunded.", "You are welcome.", 1)


async def test_neither_a_repeated_message_nor_a_notice_withdraws_a_card(surecall):
    bank = Bank()
    surecall.gemini.script("Hello.", REFUND_A, "Refunded.", "It has shipped.")
    async with surecall.worker(bank.agent()):
        chat = surecall.chat("support")
        await chat.send("hello", message_id="m0")
        await surecall.client.temporal.get_workflow_handle(chat.workflow_id).terminate()
        asked = await chat.send("Refund A", message_id="m1")
        assert await chat.send("Refund A", message_id="m1") == asked
        assert (await chat.send("hello", message_id="m0")).text == "Hello."
        notice = asyncio.create_task(chat.notify("B has shipped"))
        await until_queued(chat, 1)
        assert (await chat.state()).confirmations == asked.confirmations
        assert (await chat.confirm(asked.confirmations[0].id)).text == "Refunded."
        assert (await notice).text == "It has shipped."

    assert len(bank.paid) == 1
    assert "not typed by the user" in said(surecall.gemini.requests[-1])[-1]


async def test_several_cards_are_decided_separately_and_commit_in_the_order_of_approval(surecall, bank):
    third = call("prepare_refund", order_id="A", amount=1)
    surecall.gemini.script([REFUND_A, call("get_order", order_id="B"), REFUND_B, third], "Two of three.")
    chat = surecall.chat("support")
    a, b, c = (await chat.send("Refund all")).confirmations
    after_b = await chat.confirm(b.id)
    after_c = await chat.decline(c.id)
    done = await chat.confirm(a.id)

    assert (after_b.status, after_b.confirmations) == ("awaiting_confirmation", [a, c])
    assert [write.summary for write in after_b.writes] == ["Refund 5 for B?"]
    assert (after_c.confirmations, done.text) == ([a], "Two of three.\nNot done: Refund 1 for A.")
    assert [order for _, order, _ in bank.paid] == ["B", "A"]
    assert codes(surecall.gemini.requests[-1]) == ["OK", "OK", "OK", "DECLINED"]


async def test_identical_sibling_calls_get_one_card_and_both_get_the_receipt(surecall, bank):
    surecall.gemini.script([REFUND_A, call("prepare_refund", amount="15.00", order_id="A")], "Refunded.")
    chat = surecall.chat("support")
    (card,) = (await chat.send("Refund A")).confirmations
    done = await chat.confirm(card.id)

    first, second = (response for _, response in surecall.gemini.requests[-1].results)
    assert (len(bank.paid), len(done.writes), second["data"], second["replayed"]) == (
        1,
        1,
        first["data"],
        True,
    )
    assert second["summary"].startswith("This was asked for more than once")


async def test_a_confirmation_repeated_under_its_decision_id_gives_the_one_outcome(surecall, bank):
    surecall.gemini.script(REFUND_A, "Refunded.")
    chat = surecall.chat("support")
    (card,) = (await chat.send("Refund A")).confirmations
    done = await chat.confirm(card.id, decision_id="click-1")
    assert await chat.confirm(card.id, decision_id="click-1") == done
    await surecall.client.temporal.get_workflow_handle(chat.workflow_id).terminate()
    assert await chat.confirm(card.id, decision_id="click-1") == done
    assert len(bank.paid) == 1


async def test_staff_never_wait_behind_a_card(surecall, bank):
    release = threading.Event()
    surecall.gemini.script(REFUND_A, held(release, REFUND_B))
    chat = surecall.chat("support")
    asked = await chat.send("Refund A")
    with pytest.raises(InvalidMessage, match="not handed off"):
        await chat.hand_back(author="staff-1")
    assert (await chat.state()).confirmations == asked.confirmations

    sending = asyncio.create_task(chat.send("No, B"))
    await until(lambda: len(surecall.gemini.requests) == 2)
    handing_off = asyncio.create_task(chat.hand_off("Taking over", author="staff-1"))
    await until_queued(chat, 1)
    release.set()
    await sending
    assert ((await handing_off).status, bank.paid) == ("handed_off", [])


async def test_after_a_denied_write_nothing_more_is_changed(surecall, bank):
    notes = [call("add_note", order_id=order, note="n") for order in "AXB"]
    surecall.gemini.script([*notes, REFUND_A], "I could not do all of that.")
    turn = await surecall.chat("support").send("Note them all, and refund A")

    assert codes(surecall.gemini.requests[-1]) == ["OK", "NOT_AUTHORIZED", "NOT_RUN", "NOT_RUN"]
    assert ([order for _, order, _ in bank.notes], turn.confirmations) == (["A"], [])
    assert surecall.gemini.requests[-1].mode == "NONE"
