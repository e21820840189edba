"""Handing a conversation to a person, and cancelling a turn."""

import asyncio
import threading

import pytest

from surecall import ConfirmationRefused, HandOff, Mode, Principal
from surecall.api.errors import InvalidMessage, WrongUser
from surecall.rules.sentences import CHINESE
from surecall.testing import call, faults, held
from tests.activities.model.scripted_bank import Gate, bank, hang
from tests.activities.model.scripted_conversation import change, look
from tests.helpers.waiting import until

PASSING = "A colleague will take over."
REFUND = call("prepare_refund", order_id="A", amount=15)
AGENTS = [
    bank.agent(handoff_message=PASSING),
    bank.agent(
        "policy",
        handoff_message=PASSING,
        hand_off_when=lambda principal, progress: progress.failed_turns >= 2,
        choose_mode=lambda principal, progress: bank.does.get("hook"),
    ),
    bank.agent("broken", hand_off_when=lambda principal, progress: 1 / 0),
]


async def staff_take_over_and_hand_back(conversation):
    asked = len(conversation.requests)
    waiting = await conversation.say(text="Anybody there?")
    reply = await conversation.chat.reply("I have sent a new one.", author="s1")
    back = await conversation.chat.hand_back("A replacement is on its way.", author="s1")
    assert (waiting.status, waiting.text, waiting.reason) == ("handed_off", "", "waiting_for_staff")
    assert (reply.status, reply.text, back.status) == ("handed_off", "I have sent a new one.", "answered")
    assert len(conversation.requests) == asked
    address = conversation.chat.address
    read = await conversation.surecall.client.records.transcript(
        address.agent, address.conversation_id, tenant=address.tenant
    )
    assert "Anybody there?" in read.model_dump_json()
    await conversation.goes_on()
    for said in ("Anybody there?", "staff wrote to the user] I have sent", "A replacement is on its way."):
        assert said in str(conversation.requests[-1].contents)


async def test_the_backend_hands_off(conversation):
    await conversation.say("Hello.")
    turn = await conversation.chat.hand_off("A key account", author="s1")
    assert (turn.status, turn.text, turn.detail) == ("handed_off", PASSING, "A key account")
    await staff_take_over_and_hand_back(conversation)


@pytest.mark.parametrize("make", [look, change])
async def test_a_tool_hands_off_and_the_user_hears_what_was_done(conversation, make):
    bank.does["person"] = HandOff("Suspected fraud")
    turn = await conversation.say([call("add_note", order_id="A", note="Hi"), make("person")])
    assert (turn.status, turn.reason, turn.detail) == ("handed_off", "hand_off", "Suspected fraud")
    assert turn.text.startswith(f"{PASSING}\nDone: Add note.")
    await staff_take_over_and_hand_back(conversation)


async def test_a_hand_back_gets_an_open_question_answered_in_the_mode_that_it_was_asked_in(conversation):
    await conversation.say("Hello.")
    await conversation.chat.hand_off("A key account", author="s1")
    await conversation.chat.send("Where is it?", mode=Mode.none())
    conversation.surecall.gemini.script("On its way.")
    turn = await conversation.chat.hand_back("Nothing odd.", author="s1")
    assert (turn.status, turn.text) == ("answered", "On its way.")
    assert conversation.requests[-1].mode == "NONE"
    assert "Answer it now" in str(conversation.requests[-1].contents[-1])
    await conversation.goes_on()


async def test_a_policy_hands_off_after_failures_in_a_row(conversation):
    conversation.open("policy")
    turns = [
        await conversation.say(it)
        for it in (faults.no_credit(), "Hello.", faults.no_credit(), faults.no_credit())
    ]
    assert [turn.status for turn in turns] == ["stopped", "answered", "stopped", "handed_off"]
    assert (turns[-1].text.endswith(PASSING), turns[-1].detail) == (True, "no_credit")
    await staff_take_over_and_hand_back(conversation)


async def test_a_policy_counts_turns_that_a_broken_hook_stopped(conversation):
    bank.does["hook"] = "not a mode"
    conversation.open("policy")
    assert [(await conversation.say()).status for _ in range(2)] == ["stopped", "handed_off"]


async def test_a_policy_that_raises_loses_no_answer(conversation):
    conversation.open("broken")
    assert (await conversation.say("Hello.")).text == "Hello."
    assert "ZeroDivisionError" in str(await conversation.audit("attempt_failed"))


async def test_the_user_keeps_their_language_while_staff_speak(conversation):
    conversation.open("broken")
    staff, user = conversation.chat, conversation.user.model_copy(update={"attributes": {"locale": "zh"}})
    chat = conversation.surecall.chat("broken", staff.address.conversation_id, principal=user)
    conversation.surecall.gemini.script("你好。", faults.no_credit())
    await chat.send("你好")
    assert (await staff.hand_off("Looks odd", author="s1")).text == CHINESE.handoff
    await chat.send("有人吗？")
    assert (await staff.hand_back(author="s1")).text == CHINESE.fallback


async def test_handing_off_withdraws_an_open_card(conversation):
    (card,) = (await conversation.say(REFUND)).confirmations
    await conversation.chat.hand_off("Looks odd", author="s1")
    with pytest.raises(ConfirmationRefused):
        await conversation.chat.confirm(card.id)
    await staff_take_over_and_hand_back(conversation)
    assert bank.paid == []


async def test_staff_cannot_speak_in_a_conversation_that_is_not_handed_off(conversation):
    await conversation.say("Hello.")
    for speak in (conversation.chat.reply, conversation.chat.hand_back):
        with pytest.raises(InvalidMessage, match="not handed off"):
            await speak("Hi", author="s1")
    assert await conversation.chat.cancel() is None


@pytest.mark.parametrize("earlier", [[], [change("w")]], ids=["first round", "after a write"])
async def test_cancel_during_a_model_call(conversation, earlier):
    release = threading.Event()
    sending = conversation.start(*earlier, held(release, change("late")))
    await until(lambda: len(conversation.requests) > len(earlier))
    turn = await conversation.chat.cancel()
    release.set()
    assert (turn.status, turn.reason, turn.text) == ("stopped", "cancelled", "Done: Change." * len(earlier))
    assert await sending == turn
    await conversation.goes_on()
    assert "late" not in bank.ran


async def test_cancel_during_a_read_starts_nothing_more(conversation):
    bank.does["slow"] = hang
    sending = conversation.start([look("slow"), change("w")])
    await until(lambda: bank.ran)
    stranger = conversation.surecall.chat(
        "bank",
        conversation.chat.address.conversation_id,
        principal=Principal(tenant=conversation.user.tenant, user="u2"),
    )
    with pytest.raises(WrongUser):
        await stranger.cancel()
    turn = await conversation.chat.cancel()
    assert (turn.reason, turn.writes, await sending) == ("cancelled", [], turn)
    assert ([outcome for outcome, _ in await conversation.audit("call")], bank.ran) == (
        ["NOT_RUN"] * 2,
        ["slow"],
    )
    await conversation.goes_on()


@pytest.mark.parametrize("confirmed", [False, True], ids=["write", "write after a commit"])
async def test_cancel_during_a_write_sees_it_through(conversation, confirmed):
    async def cancel_is_accepted():
        return b"cancel-" in await conversation.history()

    gate = bank.does["slow"] = Gate()
    sending = conversation.start([*[REFUND] * confirmed, change("slow"), change("next")])
    if confirmed:
        (card,) = (await sending).confirmations
        sending = asyncio.create_task(conversation.chat.confirm(card.id))
    await gate.reached.wait()
    cancelling = asyncio.create_task(conversation.chat.cancel())
    await until(cancel_is_accepted)
    assert not cancelling.done()
    gate.opened.set()
    turn = await cancelling
    told = ["Done: Refund 15 for A."] * confirmed + ["Done: Change.", 'Not done: Change (name: "next").']
    assert (turn.reason, turn.text.splitlines()) == ("cancelled", told)
    assert (bank.ran, await sending) == (["slow"], turn)
    await conversation.goes_on()


async def test_cancel_with_an_open_card_withdraws_it(conversation):
    (card,) = (await conversation.say(REFUND)).confirmations
    turn = await conversation.chat.cancel()
    assert (turn.status, turn.reason, turn.confirmations) == ("stopped", "cancelled", [])
    with pytest.raises(ConfirmationRefused):
        await conversation.chat.confirm(card.id)
    await conversation.goes_on()
    assert bank.paid == []
