"""Handing a conversation to a person, and cancelling a turn."""

import asyncio
import threading

import pytest

from surecall import ConfirmationRefused, HandOff, Principal
from surecall.api.errors import InvalidMessage, WrongUser
from surecall.testing import call, faults, held
from tests.activities.model.scripted_bank import Gate, desk, hang
from tests.activities.model.scripted_conversation import change, look
from tests.helpers.waiting import until

PASSING = "A colleague will take over."
REFUND = call("prepare_refund", order_id="A", amount=15)
AGENTS = [
    desk.agent(handoff_message=PASSING),
    desk.agent(
        "policy",
        handoff_message=PASSING,
        hand_off_when=lambda principal, progress: progress.failed_turns >= 2,
        choose_mode=lambda principal, progress: desk.does.get("hook"),
    ),
    desk.agent("broken", hand_off_when=lambda principal, progress: 1 / 0),
]


async def staff_take_over_and_hand_back(stage):
    asked = len(stage.requests)
    waiting = await stage.say(text="Anybody there?")
    reply = await stage.chat.reply("I have sent a new one.", author="s1")
    back = await stage.chat.hand_back("A replacement is on its way.", author="s1")
    assert (waiting.status, waiting.text, waiting.reason) == ("handed_off", "", "waiting_for_staff")
    assert (reply.status, reply.text, back.status) == ("handed_off", "I have sent a new one.", "answered")
    assert len(stage.requests) == asked
    address = stage.chat.address
    read = await stage.rig.client.records.transcript(
        address.agent, address.conversation_id, tenant=address.tenant
    )
    assert "Anybody there?" in read.model_dump_json()
    await stage.goes_on()
    for said in ("Anybody there?", "staff wrote to the user] I have sent", "A replacement is on its way."):
        assert said in str(stage.requests[-1].contents)


async def test_the_backend_hands_off(stage):
    await stage.say("Hello.")
    turn = await stage.chat.hand_off("A key account", author="s1")
    assert (turn.status, turn.text, turn.detail) == ("handed_off", PASSING, "A key account")
    await staff_take_over_and_hand_back(stage)


@pytest.mark.parametrize("make", [look, change])
async def test_a_tool_hands_off_and_the_user_hears_what_was_done(stage, make):
    desk.does["person"] = HandOff("Suspected fraud")
    turn = await stage.say([call("add_note", order_id="A", note="Hi"), make("person")])
    assert (turn.status, turn.reason, turn.detail) == ("handed_off", "hand_off", "Suspected fraud")
    assert turn.text.startswith(f"{PASSING}\nDone: Add note.")
    await staff_take_over_and_hand_back(stage)


async def test_a_policy_hands_off_after_failures_in_a_row(stage):
    stage.open("policy")
    turns = [
        await stage.say(it) for it in (faults.no_credit(), "Hello.", faults.no_credit(), faults.no_credit())
    ]
    assert [turn.status for turn in turns] == ["stopped", "answered", "stopped", "handed_off"]
    assert (turns[-1].text.endswith(PASSING), turns[-1].detail) == (True, "no_credit")
    await staff_take_over_and_hand_back(stage)


async def test_a_policy_counts_turns_that_a_broken_hook_stopped(stage):
    desk.does["hook"] = "not a mode"
    stage.open("policy")
    assert [(await stage.say()).status for _ in range(2)] == ["stopped", "handed_off"]


async def test_a_policy_that_raises_loses_no_answer(stage):
    stage.open("broken")
    assert (await stage.say("Hello.")).text == "Hello."
    assert "ZeroDivisionError" in str(await stage.audit("attempt_failed"))


async def test_handing_off_withdraws_an_open_card(stage):
    (card,) = (await stage.say(REFUND)).confirmations
    await stage.chat.hand_off("Looks odd", author="s1")
    with pytest.raises(ConfirmationRefused):
        await stage.chat.confirm(card.id)
    await staff_take_over_and_hand_back(stage)
    assert desk.paid == []


async def test_staff_cannot_speak_in_a_conversation_that_is_not_handed_off(stage):
    await stage.say("Hello.")
    for speak in (stage.chat.reply, stage.chat.hand_back):
        with pytest.raises(InvalidMessage, match="not handed off"):
            await speak("Hi", author="s1")
    assert await stage.chat.cancel() is None


@pytest.mark.parametrize("earlier", [[], [change("w")]], ids=["first round", "after a write"])
async def test_cancel_during_a_model_call(stage, earlier):
    release = threading.Event()
    sending = stage.start(*earlier, held(release, change("late")))
    await until(lambda: len(stage.requests) > len(earlier))
    turn = await stage.chat.cancel()
    release.set()
    assert (turn.status, turn.reason, turn.text) == ("stopped", "cancelled", "Done: Change." * len(earlier))
    assert await sending == turn
    await stage.goes_on()
    assert "late" not in desk.ran


async def test_cancel_during_a_read_starts_nothing_more(stage):
    desk.does["slow"] = hang
    sending = stage.start([look("slow"), change("w")])
    await until(lambda: desk.ran)
    stranger = stage.rig.chat(
        "desk", stage.chat.address.conversation_id, principal=Principal(tenant=stage.user.tenant, user="u2")
    )
    with pytest.raises(WrongUser):
        await stranger.cancel()
    turn = await stage.chat.cancel()
    assert (turn.reason, turn.writes, await sending) == ("cancelled", [], turn)
    assert ([outcome for outcome, _ in await stage.audit("call")], desk.ran) == (["NOT_RUN"] * 2, ["slow"])
    await stage.goes_on()


@pytest.mark.parametrize("confirmed", [False, True], ids=["write", "write after a commit"])
async def test_cancel_during_a_write_sees_it_through(stage, confirmed):
    async def cancel_is_accepted():
        return b"cancel-" in await stage.history()

    gate = desk.does["slow"] = Gate()
    sending = stage.start([*[REFUND] * confirmed, change("slow"), change("next")])
    if confirmed:
        (card,) = (await sending).confirmations
        sending = asyncio.create_task(stage.chat.confirm(card.id))
    await gate.reached.wait()
    cancelling = asyncio.create_task(stage.chat.cancel())
    await until(cancel_is_accepted)
    assert not cancelling.done()
    gate.opened.set()
    turn = await cancelling
    told = ["Done: Refund 15 for A."] * confirmed + ["Done: Change.", 'Not done: Change (name: "next").']
    assert (turn.reason, turn.text.splitlines()) == ("cancelled", told)
    assert (desk.ran, await sending) == (["slow"], turn)
    await stage.goes_on()


async def test_cancel_with_an_open_card_withdraws_it(stage):
    (card,) = (await stage.say(REFUND)).confirmations
    turn = await stage.chat.cancel()
    assert (turn.status, turn.reason, turn.confirmations) == ("stopped", "cancelled", [])
    with pytest.raises(ConfirmationRefused):
        await stage.chat.confirm(card.id)
    await stage.goes_on()
    assert desk.paid == []
