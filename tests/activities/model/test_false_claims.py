"""Surecall states what was not done, and a false claim of success never reaches the user as it is."""

import threading
from datetime import timedelta

import pytest

from surecall import NotApplied, Rejected
from surecall.testing import call, faults, pause
from tests.activities.model.scripted_bank import bank
from tests.activities.model.scripted_conversation import change, look
from tests.helpers.waiting import until

GERMAN = {"failed": "Nicht erledigt: {summary}.", "nothing": "Es wurde nichts geändert."}
AGENTS = [
    bank.agent(),
    bank.agent("german", write_notes=GERMAN),
    bank.agent("hasty", expires=timedelta(seconds=0.05)),
]
CLAIM, UNCHECKED = "I have refunded $15.", "Ich habe 15 erstattet."
NOT_DONE = "Not done: Refund 15 for A."
NOTHING = "Nothing was changed just now."


def refund(amount=15, order_id="A"):
    return call("prepare_refund", order_id=order_id, amount=amount)


async def decide(conversation, *replies, approve=False):
    (card,) = (await conversation.say(*replies)).confirmations
    return await (conversation.chat.confirm if approve else conversation.chat.decline)(card.id)


def kinds(turn):
    return [flag.kind for flag in turn.flags]


async def test_a_declined_card_gets_a_line_in_any_language(conversation):
    conversation.open("german")
    turn = await decide(conversation, refund(), UNCHECKED)
    assert (turn.text, bank.paid) == (f"{UNCHECKED}\nNicht erledigt: Refund 15 for A.", [])


async def test_the_line_for_a_false_claim_can_be_translated(conversation):
    conversation.open("german")
    assert (await conversation.say(CLAIM, CLAIM)).text == GERMAN["nothing"]


async def test_an_expired_card_gets_a_line(conversation):
    conversation.open("hasty")
    turn = await conversation.say(refund(), UNCHECKED, message_id="m1")
    while turn.confirmations:
        turn = await conversation.say(message_id="m1")
    assert turn.text == f"{UNCHECKED}\n{NOT_DONE}"


async def test_a_card_that_is_typed_past_gets_a_line(conversation):
    await conversation.say(refund(), message_id="m1")
    await conversation.say("Please use the button.", text="yes")
    assert (await conversation.say(message_id="m1")).text == NOT_DONE


@pytest.mark.parametrize(
    ("fault", "line"),
    [
        (Rejected("NO", "No."), "Not done: Change."),
        (NotApplied(), "Not done: Change."),
        (ConnectionError(), "Not known yet whether this went through, so please do not repeat it: Change."),
    ],
    ids=["rejected", "not applied", "unknown"],
)
async def test_a_write_that_did_not_succeed_gets_a_line(conversation, fault, line):
    bank.does["it"] = fault
    assert (await conversation.say(change("it"), UNCHECKED)).text == f"{UNCHECKED}\n{line}"


@pytest.mark.parametrize("refused", [refund(99), refund(15, "X"), refund("lots")], ids=str)
async def test_a_call_that_was_refused_before_any_card_gets_a_line(conversation, refused):
    assert (await conversation.say(refused, UNCHECKED)).text == f"{UNCHECKED}\nNot done: Refund."


async def test_a_call_that_the_model_put_right_gets_none(conversation):
    waiting = await conversation.say(refund("lots"), refund(99), ["Please confirm.", refund()], CLAIM)
    turn = await conversation.chat.confirm(waiting.confirmations[0].id)
    assert (waiting.text, turn.text, turn.flags) == ("Please confirm.", CLAIM, [])


async def test_a_success_on_another_order_hides_no_refusal(conversation):
    turn = await decide(conversation, refund(99, "B"), refund(), UNCHECKED, approve=True)
    assert turn.text.splitlines()[1:] == [
        "Done: Refund 15 for A.",
        'Not done: Refund (order_id: "B", amount: 99).',
    ]


async def test_the_start_of_a_secret_cannot_swallow_the_line(conversation):
    assert (await decide(conversation, refund(), 'Erstattet. Ref pin="')).text.endswith(f"\n{NOT_DONE}")


async def test_the_model_is_asked_once_more_with_the_facts(conversation):
    turn = await decide(conversation, refund(), CLAIM, "I did not refund the $15.")
    assert (turn.text, turn.flags) == (f"I did not refund the $15.\n{NOT_DONE}", [])
    first, again = conversation.requests[1:]
    assert NOT_DONE in again.results[0][1]["next"]
    assert (again.instructions, again.contents[:-1]) == (first.instructions, first.contents[:-1])
    assert [(code, it["cause"]) for code, it in await conversation.audit("attempt_failed")] == [
        ("false_claim", CLAIM)
    ]
    await conversation.goes_on()
    assert CLAIM not in conversation.sent


@pytest.mark.parametrize("second", [CLAIM, faults.http(503)], ids=["repeated", "no reply"])
async def test_a_claim_that_the_model_does_not_take_back_is_replaced(conversation, second):
    turn = await decide(conversation, refund(), f"{CLAIM} It takes three days.", second)
    assert (turn.status, turn.text, kinds(turn)) == ("answered", NOT_DONE, ["false_success"])
    await conversation.goes_on()
    assert CLAIM not in conversation.sent


async def test_a_claim_with_no_call_at_all_is_cut_and_the_rest_stays(conversation):
    said = "Sorry about the scratch. Your refund has been issued.\nAnything else?"
    turn = await conversation.say(said, said, text="Refund $15")
    assert turn.text == f"Sorry about the scratch. Anything else?\n{NOTHING}"
    assert NOTHING in conversation.requests[1].contents[-1]["parts"][0]["text"]


async def test_a_claim_in_the_first_person_takes_the_rest_of_the_story_with_it(conversation):
    said = f"Sorry about the scratch. {CLAIM} It will reach you in five days."
    assert (await conversation.say(said, said, text="Refund $15")).text == NOTHING


async def test_the_second_reply_may_make_the_call(conversation):
    turn = await decide(conversation, CLAIM, refund(), CLAIM, approve=True)
    assert (turn.text, len(bank.paid)) == (CLAIM, 1)


@pytest.mark.parametrize(
    ("second", "shown", "flagged"),
    [("Please confirm.", "Please confirm.", []), (CLAIM, NOTHING, ["false_success"])],
    ids=["put right", "repeated"],
)
async def test_text_beside_an_open_card_is_checked(conversation, second, shown, flagged):
    waiting = await conversation.say([CLAIM, refund()], [second, refund()], "It is on its way.")
    assert (waiting.text, len(waiting.confirmations), bank.paid) == (shown, 1, [])
    turn = await conversation.chat.confirm(waiting.confirmations[0].id)
    assert (turn.text, kinds(turn), len(bank.paid)) == ("It is on its way.", flagged, 1)


async def test_a_new_card_comes_with_the_line_for_an_earlier_one(conversation):
    waiting = await decide(conversation, refund(), [UNCHECKED, refund(5, "B")])
    assert waiting.text == f"{UNCHECKED}\n{NOT_DONE}"


async def test_a_streamed_claim_is_withdrawn(conversation):
    seen = threading.Event()
    conversation.replies.extend([[f"{CLAIM} Is there ", pause(seen), "more?"], "I cannot refund that."])
    shown = ""
    async for event in conversation.open().stream("Refund $15"):
        if event.type in ("text", "discard"):
            shown = shown + event.text if event.type == "text" else ""
        if CLAIM in shown:
            seen.set()
    assert shown == event.turn.text == "I cannot refund that."


async def test_the_amount_on_a_card_is_supported(conversation):
    turn = await decide(conversation, refund("17.35"), "I have left the $17.35 where it is.")
    assert turn.flags == []


async def test_true_answers_cost_no_second_request(conversation):
    bank.does = {"state": "cancelled", "late": Rejected("LATE", "The order was cancelled already.")}
    for made, answer in [(look("a"), "Done."), (look("state"), "The order has been cancelled.")]:
        assert (await conversation.say(made, answer)).text == answer
    conversation.open()
    turn = await conversation.say(change("late"), "The order has been cancelled.")
    assert (turn.text, turn.flags) == ("The order has been cancelled.\nNot done: Change.", [])


async def test_a_turn_without_an_answer_leaves_the_model_nothing_odd_to_repeat(conversation):
    sending = conversation.start(faults.delayed(30, "Too late."))
    await until(lambda: conversation.requests)
    await conversation.chat.cancel()
    await sending
    conversation.otherwise = lambda request: request.contents[-2]["parts"][0]["text"]
    turn = await conversation.say()
    assert (turn.text, turn.flags) == ("How can I help?", [])
