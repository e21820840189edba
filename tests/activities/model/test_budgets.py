"""Every limit, for a turn and for a conversation."""

import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest

from surecall import Budget, ConfigurationError
from surecall.devserver.standin.replies import Body
from surecall.gemini import Usage, pricing
from surecall.testing import call, delayed, faults
from tests.activities.model.scripted_bank import desk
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
    desk.agent(),
    desk.agent("time", budget=BRIEF),
    desk.agent("conversation_time", conversation_budget=BRIEF),
    *(desk.agent(name, budget=budget) for name, budget in LIMITS.items()),
    *(desk.agent(f"conversation_{name}", conversation_budget=budget) for name, budget in LIMITS.items()),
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
async def test_near_a_turns_limit_the_model_answers_without_tools(stage, limit):
    stage.open(limit)
    stage.otherwise = tireless
    for _ in range(2):  # The second turn has a budget of its own.
        turn = await stage.say()
        assert (turn.status, turn.text, turn.reason) == ("stopped", "So far, so good.", f"{limit}_budget")
        assert "limit is reached" in stage.results[0]["next"]
    assert stage.modes == ["AUTO", "AUTO", "AUTO", "NONE"] * 2


@pytest.mark.parametrize("limit", LIMITS)
async def test_a_conversations_limit_spans_its_turns_and_then_stops_all_spending(stage, limit):
    stage.open(f"conversation_{limit}")
    first = await stage.say(costing(ROUND, LOOK), costing(ROUND, {"text": "Done."}))
    stage.otherwise = tireless
    later = [await stage.say() for _ in range(3)]
    assert first.status == "answered"
    assert {(turn.status, turn.reason) for turn in later} == {("stopped", f"conversation_{limit}_budget")}
    assert (later[0].text, later[-1].text[:5]) == ("So far, so good.", "Sorry")
    assert len(desk.ran) == (3 if limit == "calls" else 2)
    assert len(stage.requests) == (4 if limit == "rounds" else 5)
    stage.open(f"conversation_{limit}")
    await stage.goes_on()


async def test_a_turn_that_starts_near_the_conversations_limit_tells_the_model_why_it_has_no_tools(stage):
    stage.open("conversation_rounds")
    await stage.say(look("a"), look("b"), "Done.")
    await stage.say("I can look up no more.")
    assert (stage.modes[-1], stage.requests[-1].user_text) == ("NONE", "Help me")
    assert "limit is reached" in str(stage.requests[-1].contents[-1])


async def test_calls_past_the_limit_do_not_run(stage):
    stage.open("calls")
    turn = await stage.say([change(name) for name in "abcde"], "Three of five.")
    assert (turn.reason, stage.codes) == ("calls_budget", [["OK"] * 3 + ["BUDGET_EXCEEDED"] * 2])
    assert desk.ran == list("abc")


@pytest.mark.parametrize("agent", ["time", "conversation_time"])
async def test_a_write_in_flight_outlasts_the_time_limit(stage, agent):
    desk.does["slow"] = lambda: asyncio.sleep(0.4, "landed")
    stage.open(agent)
    turn = await stage.say(change("slow"), "Changed.")
    assert (turn.status, turn.reason, stage.modes) == ("stopped", f"{agent}_budget", ["AUTO", "NONE"])
    assert [(write.state, write.receipt) for write in turn.writes] == [("succeeded", "landed")]


async def test_the_models_time_counts(stage):
    stage.open("time")
    assert (await stage.say(delayed(0.4, look("it")), "Done.")).reason == "time_budget"


async def test_every_try_of_a_tool_counts_as_working_time(stage):
    async def fail_slowly():
        await asyncio.sleep(0.3)
        raise OSError

    desk.does["it"] = fail_slowly
    await stage.say(call("persist", name="it"), "Sorry.")
    assert (await stage.spent())["seconds"] >= 4 * 0.3


@pytest.mark.parametrize("agent", ["time", "conversation_time"])
async def test_a_retry_delay_beyond_the_time_left_is_not_waited_for(stage, agent):
    stage.open(agent)
    assert (await stage.say(faults.rate_limited(50))).reason == "rate_limited"


async def test_waiting_for_a_person_is_free(stage):
    clock = asyncio.get_running_loop().time
    started = clock()
    (card,) = (await stage.say(call("prepare_refund", order_id="A", amount=5), "Refunded.")).confirmations
    await asyncio.sleep(1)
    await stage.chat.confirm(card.id)
    assert 0 < (await stage.spent())["seconds"] <= clock() - started - 1


async def test_dollars_are_those_of_the_version_that_answered_and_failed_attempts_count(stage):
    def from_dearer(finish):
        candidate = {"content": {"role": "model", "parts": [{"text": "Hello."}]}, "finishReason": finish}
        usage = {"promptTokenCount": ROUND.total}
        return Body({"candidates": [candidate], "usageMetadata": usage, "modelVersion": DEARER})

    await stage.say(from_dearer("MALFORMED_RESPONSE"), from_dearer("STOP"))
    spent = await stage.spent()
    assert (stage.requests[0].model, spent["tokens"], spent["rounds"]) == (MODEL, 2 * ROUND.total, 1)
    assert Decimal(spent["dollars"]) == 2 * pricing.cost(DEARER, ROUND) != 2 * PRICE


@pytest.mark.parametrize("agent", ["dollars", "conversation_dollars"])
async def test_an_answer_from_an_unpriced_version_is_an_error_under_a_dollar_budget(stage, agent):
    stage.rig.gemini.model_version = "mystery-1"
    stage.open(agent)
    turn = await stage.say(change("w"))
    assert (turn.status, turn.reason, desk.ran) == ("stopped", "unpriced_model", [])
    assert "mystery-1" in turn.detail
    stage.open()
    await stage.goes_on()


async def test_a_dollar_budget_on_an_unpriced_model_stops_the_worker_from_starting(served):
    with pytest.raises(ConfigurationError, match="mystery-1 has no known price"):
        async with served.worker(desk.agent(model="mystery-1", budget=Budget(dollars=1))):
            pass


async def test_the_defaults_hold_twice_the_longest_recorded_turn_and_still_end_a_runaway(stage):
    large = Usage(input_tokens=90_000)
    turn = await stage.say(*[costing(large, LOOK)] * 22, "Done.")
    assert (turn.status, set(stage.modes)) == ("answered", {"AUTO"})
    stage.otherwise = tireless
    assert ((await stage.say()).reason, (await stage.spent())["rounds"]) == ("rounds_budget", 30)
