"""Every limit, for a turn and for a conversation."""

import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest

from surecall import Budget, ConfigurationError
from surecall.devserver.standin.replies import Body
from surecall.gemini import Usage, pricing
from surecall.testing import call, delayed, faults
from tests.activities.model.scripted_bank import bank
from tests.activities.model.scripted_conversation import change, look

MODEL, DEARER = "gemini-4-hydrogen", "gemini-4-carbon"
ROUND = Usage(input_tokens=10_000)
PRICE = pricing.cost(MODEL, ROUND)
# Each leaves room for exactly three rounds of one call, and an answer.
LIMITS = {
    "rounds": Budget(rounds=4),
    "calls": Budget(calls=3),
    "tokens": Budget(tokens=45_000),
    "dollars": Budget(dollars=PRICE * Decimal("4.5")),
}
BRIEF = Budget(time=timedelta(seconds=0.3))
AGENTS = [
    bank.agent(),
    bank.agent("time", budget=BRIEF),
    bank.agent("conversation_time", conversation_budget=BRIEF),
    *(bank.agent(name, budget=budget) for name, budget in LIMITS.items()),
    *(bank.agent(f"conversation_{name}", conversation_budget=budget) for name, budget in LIMITS.items()),
]
LOOK = {"functionCall": {"name": "look", "args": {"name": "it"}}, "thoughtSignature": "c2lnbmVk"}


def costing(usage, part):
    return faults.raw(
        {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": usage.total, "totalTokenCount": usage.total},
        }
    )


def tireless(request):
    return costing(ROUND, {"text": "So far, so good."} if request.mode == "NONE" else LOOK)


@pytest.mark.parametrize("limit", LIMITS)
async def test_near_a_turns_limit_the_model_answers_without_tools(conversation, limit):
    conversation.open(limit)
    conversation.otherwise = tireless
    for _ in range(2):  # The second turn has a budget of its own.
        turn = await conversation.say()
        assert (turn.status, turn.text, turn.reason) == ("stopped", "So far, so good.", f"{limit}_budget")
        assert "limit is reached" in conversation.results[0]["next"]
    assert conversation.modes == ["AUTO", "AUTO", "AUTO", "NONE"] * 2


@pytest.mark.parametrize("limit", LIMITS)
async def test_a_conversations_limit_spans_its_turns_and_then_stops_all_spending(conversation, limit):
    conversation.open(f"conversation_{limit}")
    first = await conversation.say(costing(ROUND, LOOK), costing(ROUND, {"text": "Done."}))
    conversation.otherwise = tireless
    later = [await conversation.say() for _ in range(3)]
    assert first.status == "answered"
    assert {(turn.status, turn.reason) for turn in later} == {("stopped", f"conversation_{limit}_budget")}
    assert (later[0].text, later[-1].text[:5]) == ("So far, so good.", "Sorry")
    assert len(bank.ran) == (3 if limit == "calls" else 2)
    assert len(conversation.requests) == (4 if limit == "rounds" else 5)
    conversation.open(f"conversation_{limit}")
    await conversation.goes_on()


async def test_a_turn_that_starts_near_the_conversations_limit_tells_the_model_why_it_has_no_tools(
    conversation,
):
    conversation.open("conversation_rounds")
    await conversation.say(look("a"), look("b"), "Done.")
    await conversation.say("I can look up no more.")
    assert (conversation.modes[-1], conversation.requests[-1].user_text) == ("NONE", "Help me")
    assert "limit is reached" in str(conversation.requests[-1].contents[-1])


async def test_calls_past_the_limit_do_not_run(conversation):
    conversation.open("calls")
    turn = await conversation.say([change(name) for name in "abcde"], "Three of five.")
    assert (turn.reason, conversation.codes) == ("calls_budget", [["OK"] * 3 + ["BUDGET_EXCEEDED"] * 2])
    assert bank.ran == list("abc")


@pytest.mark.parametrize("agent", ["time", "conversation_time"])
async def test_a_write_in_flight_outlasts_the_time_limit(conversation, agent):
    bank.does["slow"] = lambda: asyncio.sleep(0.4, "landed")
    conversation.open(agent)
    turn = await conversation.say(change("slow"), "Changed.")
    assert (turn.status, turn.reason, conversation.modes) == ("stopped", f"{agent}_budget", ["AUTO", "NONE"])
    assert [(write.state, write.receipt) for write in turn.writes] == [("succeeded", "landed")]


async def test_the_models_time_counts(conversation):
    conversation.open("time")
    assert (await conversation.say(delayed(0.4, look("it")), "Done.")).reason == "time_budget"


async def test_every_try_of_a_tool_counts_as_working_time(conversation):
    async def fail_slowly():
        await asyncio.sleep(0.3)
        raise OSError

    bank.does["it"] = fail_slowly
    await conversation.say(call("persist", name="it"), "Sorry.")
    assert (await conversation.spent())["seconds"] >= 4 * 0.3


@pytest.mark.parametrize("agent", ["time", "conversation_time"])
async def test_a_retry_delay_beyond_the_time_left_is_not_waited_for(conversation, agent):
    conversation.open(agent)
    assert (await conversation.say(faults.rate_limited(50))).reason == "rate_limited"


async def test_waiting_for_a_person_is_free(conversation):
    clock = asyncio.get_running_loop().time
    started = clock()
    (card,) = (
        await conversation.say(call("prepare_refund", order_id="A", amount=5), "Refunded.")
    ).confirmations
    await asyncio.sleep(1)
    await conversation.chat.confirm(card.id)
    assert 0 < (await conversation.spent())["seconds"] <= clock() - started - 1


async def test_dollars_are_those_of_the_version_that_answered_and_failed_attempts_count(conversation):
    def from_dearer(finish):
        candidate = {"content": {"role": "model", "parts": [{"text": "Hello."}]}, "finishReason": finish}
        usage = {"promptTokenCount": ROUND.total}
        return Body({"candidates": [candidate], "usageMetadata": usage, "modelVersion": DEARER})

    await conversation.say(from_dearer("MALFORMED_RESPONSE"), from_dearer("STOP"))
    spent = await conversation.spent()
    assert (conversation.requests[0].model, spent["tokens"], spent["rounds"]) == (MODEL, 2 * ROUND.total, 1)
    assert Decimal(spent["dollars"]) == 2 * pricing.cost(DEARER, ROUND) != 2 * PRICE


@pytest.mark.parametrize("agent", ["dollars", "conversation_dollars"])
async def test_an_answer_from_an_unpriced_version_is_an_error_under_a_dollar_budget(conversation, agent):
    conversation.surecall.gemini.model_version = "mystery-1"
    conversation.open(agent)
    turn = await conversation.say(change("w"))
    assert (turn.status, turn.reason, bank.ran) == ("stopped", "unpriced_model", [])
    assert "mystery-1" in turn.detail
    conversation.open()
    await conversation.goes_on()


async def test_a_dollar_budget_on_an_unpriced_model_stops_the_worker_from_starting(served):
    with pytest.raises(ConfigurationError, match="mystery-1 has no known price"):
        async with served.worker(bank.agent(model="mystery-1", budget=Budget(dollars=1))):
            pass


async def test_the_defaults_hold_twice_the_longest_recorded_turn_and_still_end_a_runaway(conversation):
    large = Usage(input_tokens=90_000)
    turn = await conversation.say(*[costing(large, LOOK)] * 22, "Done.")
    assert (turn.status, set(conversation.modes)) == ("answered", {"AUTO"})
    conversation.otherwise = tireless
    assert ((await conversation.say()).reason, (await conversation.spent())["rounds"]) == (
        "rounds_budget",
        30,
    )
