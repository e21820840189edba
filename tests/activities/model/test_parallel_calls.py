"""The calls of one response: what runs together, what waits, and how results find their calls."""

import asyncio
import threading

import pytest

from surecall import Rejected
from surecall.testing import Call, call
from tests.activities.model.scripted_bank import bank, hang
from tests.activities.model.scripted_conversation import change, look


def trace(*names):
    """Each of these calls notes its start and its end, and leaves time for another to slip between."""
    events = []

    async def traced(name):
        events.append(f"+{name}")
        await asyncio.sleep(0.03)
        events.append(f"-{name}")

    bank.does |= {name: lambda name=name: traced(name) for name in names}
    return events


def one_by_one(*names):
    return [f"{sign}{name}" for name in names for sign in "+-"]


async def test_fifty_reads_run_together(conversation):
    bank.does["meet"] = asyncio.Barrier(50).wait
    await conversation.say([look("meet")] * 50, "Done.")
    assert sorted(response["data"] for response in conversation.results) == list(range(50))


async def test_sync_reads_run_together(conversation):
    bank.does["meet"] = threading.Barrier(8, timeout=60).wait
    await conversation.say([call("look_sync", name="meet")] * 8, "Done.")
    assert sorted(response["data"] for response in conversation.results) == list(range(8))


async def test_writes_keep_the_models_order_and_reads_keep_their_place_among_them(conversation):
    order = ["r1", "w1", "w2", "r2", "w3"]
    events = trace(*order)
    await conversation.say([look(name) if name[0] == "r" else change(name) for name in order], "Done.")
    assert events == one_by_one(*order)


async def test_after_puts_prerequisites_first(conversation):
    events = trace("verify", "quote", "ship")
    await conversation.say([call(tool, name=tool) for tool in ("ship", "quote", "verify")], "Done.")
    assert events == one_by_one("verify", "quote", "ship")
    assert [name for name, _ in conversation.requests[-1].results] == ["ship", "quote", "verify"]


async def test_a_write_that_waits_for_its_prerequisite_is_not_overtaken(conversation):
    events = trace("ship", "w", "r", "quote")
    await conversation.say(
        [call("ship", name="ship"), change("w"), look("r"), call("quote", name="quote")], "Done."
    )
    assert events == one_by_one("quote", "ship", "w", "r")


@pytest.mark.parametrize(
    ("prerequisite", "code"),
    [
        (call("verify", name="no"), "NO"),
        (call("verify", name="crash"), "TOOL_FAILED"),
        (call("verify"), "INVALID_ARGUMENTS"),
    ],
)
async def test_a_failed_prerequisite_skips_its_dependants_and_nothing_else(conversation, prerequisite, code):
    bank.does = {"no": Rejected("NO", "No."), "crash": OSError()}
    await conversation.say(
        [prerequisite, call("quote", name="q"), call("ship", name="s"), change("w")], "Partly."
    )
    assert conversation.codes == [[code, "PREREQUISITE_FAILED", "PREREQUISITE_FAILED", "OK"]]
    assert not {"q", "s"} & set(bank.ran)


async def test_when_one_of_three_reads_times_out_the_others_are_delivered(conversation):
    bank.does["slow"] = hang
    turn = await conversation.say([look("a"), call("glance", name="slow"), look("b")], "Two of three.")
    assert (turn.status, conversation.codes) == ("answered", [["OK", "TIMEOUT", "OK"]])
    assert [response.get("data") for response in conversation.results] == ["a", None, "b"]
    assert sorted(bank.ran) == ["a", "b", "slow", "slow"]


async def test_each_tool_has_its_own_retry_policy_and_a_rejection_is_not_retried(conversation):
    def third_time_lucky():
        return 1 / (bank.ran.count("lucky") == 3)

    bank.does = {
        "a": OSError(),
        "b": OSError(),
        "no": Rejected("NO", "No.", retryable=True),
        "lucky": third_time_lucky,
    }
    await conversation.say(
        [look("a"), *(call("persist", name=name) for name in ("b", "no", "lucky"))], "Done."
    )
    assert conversation.codes == [["TOOL_FAILED", "TOOL_FAILED", "NO", "OK"]]
    assert [bank.ran.count(name) for name in bank.does] == [2, 4, 1, 3]


@pytest.mark.parametrize("ids", [["x", "y", "z"], ["", "", ""], ["x", "", "z"], ["x", "x", "x"]], ids=str)
async def test_results_match_their_calls_whatever_order_they_finish_in(conversation, ids):
    last_ran = asyncio.Event()

    async def finish_last():
        await last_ran.wait()
        return "a"

    bank.does = {"a": finish_last, "c": lambda: last_ran.set() or "c"}
    await conversation.say(
        [Call("look", {"name": name}, id) for name, id in zip("abc", ids, strict=True)], "Done."
    )
    answers = [part["functionResponse"] for part in conversation.requests[-1].contents[-1]["parts"]]
    assert [(it.get("id", ""), it["response"]["data"]) for it in answers] == list(
        zip(ids, "abc", strict=True)
    )


async def test_signatures_survive_and_requests_only_grow_at_the_end(conversation):
    await conversation.say(
        [Call("look", {"name": "a"}, signature="c2lnbmVk+/8="), look("b")], change("c"), "Done."
    )
    await conversation.goes_on()
    final = conversation.requests[-1].contents
    assert [part.get("thoughtSignature") for part in final[1]["parts"]] == ["c2lnbmVk+/8=", None]
    assert all("thoughtSignature" in it["parts"][0] for it in final if it["role"] == "model")
    assert all(request.contents == final[: len(request.contents)] for request in conversation.requests)


async def test_of_200_calls_64_run_and_the_rest_can_be_made_again(conversation):
    reads = [look(str(number)) for number in range(200)]
    turn = await conversation.say(reads, reads[64:67], "Done.")
    assert (turn.status, set(conversation.modes)) == ("answered", {"AUTO"})
    assert conversation.codes == [["OK"] * 64 + ["TOO_MANY_CALLS"] * 136, ["OK"] * 3]
    assert sorted(map(int, bank.ran)) == list(range(67))


async def test_a_prerequisite_that_is_turned_away_skips_its_dependant(conversation):
    await conversation.say(
        [call("ship", name="s"), *[call("look")] * 63, call("quote", name="q")], "Too much."
    )
    assert (conversation.codes[0][0], conversation.codes[0][-1], bank.ran) == (
        "PREREQUISITE_FAILED",
        "TOO_MANY_CALLS",
        [],
    )
