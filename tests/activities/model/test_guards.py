"""Schema, authorization and business rules, and what follows a refusal."""

import logging

import pytest

from surecall import Rejected
from surecall.testing import Call, call
from tests.activities.model.scripted_bank import bank
from tests.activities.model.scripted_conversation import change, look

EFFECTS = ["send_read", "send_write", "prepare_send"]
NO_COUNT = call("send_read", order_id="A")
BAD_SPEED = call("send_read", order_id="A", count=1, speed="warp")


@pytest.mark.parametrize("tool", EFFECTS)
async def test_a_call_that_breaks_the_schema_reaches_no_check_and_no_body(conversation, tool):
    good = {"order_id": "A", "count": 1}
    bad = [
        ("count", {"order_id": "A"}),
        ("colour", good | {"colour": "red"}),
        ("tenant", good | {"tenant": "globex"}),
        ("user", good | {"user": "u2"}),
        ("ctx", good | {"ctx": {"principal": {"user": "u2"}}}),
        ("speed", good | {"speed": "warp"}),
        ("count", good | {"count": 1.5}),
        ("count", good | {"count": "1"}),
        ("count", good | {"count": 2**53 + 1}),
    ]
    turn = await conversation.say([Call(tool, arguments) for _, arguments in bad], "Which order?")
    assert (turn.status, bank.layers) == ("answered", [])
    for (field, _), response in zip(bad, conversation.results, strict=True):
        assert (response["error"]["code"], response["error"]["retryable"]) == ("INVALID_ARGUMENTS", True)
        assert field in response["error"]["message"]
    assert "fast" in conversation.results[5]["error"]["message"]


@pytest.mark.parametrize("tool", EFFECTS)
@pytest.mark.parametrize(
    ("order", "code", "layers"),
    [("X", "NOT_AUTHORIZED", ["authorization"]), ("A", "TOO_MANY", ["authorization", "rules"])],
)
async def test_rules_run_only_on_the_users_own_record(conversation, tool, order, code, layers):
    await conversation.say(call(tool, order_id=order, count=9), "No.")
    assert (conversation.codes, bank.layers) == ([[code]], layers)
    assert "order of u2" not in conversation.sent


@pytest.mark.parametrize("tool", EFFECTS[:2])
async def test_the_body_runs_after_all_three_layers_and_takes_5_point_0_as_an_integer(conversation, tool):
    await conversation.say(call(tool, order_id="A", count=5.0), "That is all.")
    assert (bank.layers, repr(conversation.results[0]["data"])) == (["authorization", "rules", "body"], "5")
    ((_, detail),) = await conversation.audit("call")
    assert detail["verdicts"] == {"schema": "passed", "authorization": "passed", "rules": "passed"}


async def test_anothers_record_looks_like_one_that_does_not_exist(conversation):
    await conversation.say([call("get_order", order_id="X"), call("get_order", order_id="Z")], "Not found.")
    assert conversation.results[0] == conversation.results[1]


@pytest.mark.parametrize("tool", EFFECTS)
async def test_a_rejection_raised_by_authorize_is_a_plain_denial(conversation, tool):
    bank.does["authorize"] = Rejected("ARCHIVED", "The order of u2 is archived.", retryable=True)
    turn = await conversation.say(call(tool, order_id="X", count=1), "No.")
    assert (conversation.codes, turn.reason) == (
        [["NOT_AUTHORIZED"]],
        None if tool == "send_read" else "final_error",
    )
    assert "archived" not in conversation.sent
    assert "archived" in str(await conversation.audit("call"))


@pytest.mark.parametrize("tool", EFFECTS)
@pytest.mark.parametrize("layer", ["authorize", "check"])
async def test_a_check_that_crashes_is_no_pass(conversation, tool, layer):
    bank.does[layer] = ConnectionError("db-7 is down")
    await conversation.say(call(tool, order_id="A", count=1), "Sorry.")
    assert conversation.codes == [["TOOL_FAILED"]]
    assert "body" not in bank.layers
    assert "db-7" not in conversation.sent


async def test_an_unknown_tool_is_answered_with_those_that_exist(conversation):
    await conversation.say([call("refund", order_id="A"), call("commit_refund", order_id="A")], "Sorry.")
    assert conversation.codes == [["UNKNOWN_TOOL", "UNKNOWN_TOOL"]]
    assert "prepare_refund" in conversation.results[0]["error"]["message"]


@pytest.mark.parametrize(("tool", "code"), [("look", "TOOL_FAILED"), ("change", "OUTCOME_UNKNOWN")])
async def test_an_exception_reaches_only_the_audit_store(conversation, caplog, capfd, tool, code):
    caplog.set_level(logging.DEBUG)
    bank.does["it"] = RuntimeError("row 7 of db-internal is corrupt")
    turn = await conversation.say(call(tool, name="it"), "Sorry.")
    assert conversation.codes == [[code]]
    for seen in (
        conversation.sent,
        str(turn),
        str(await conversation.history()),
        caplog.text,
        str(capfd.readouterr()),
    ):
        assert "db-internal" not in seen
        assert "in perform" not in seen
    audited = str([await conversation.audit(event) for event in ("call", "attempt_failed", "write")])
    assert "RuntimeError: row 7 of db-internal" in audited
    assert "in perform" in audited


async def test_a_pending_activity_shows_a_code_and_not_the_exception(conversation, monkeypatch):
    monkeypatch.setattr("surecall.activities.model.step.LOCAL_SECONDS", 0)  # Every try is a regular one.

    async def fail_then_describe():
        if bank.ran == ["it"]:
            raise RuntimeError("row 7 of db-internal is corrupt")
        return str((await conversation.handle.describe()).raw_description.pending_activities[0].last_failure)

    bank.does["it"] = fail_then_describe
    await conversation.say(look("it"), "Done.")
    assert "TOOL_FAILED" in conversation.results[0]["data"]
    assert "db-internal" not in conversation.results[0]["data"]


@pytest.mark.parametrize(
    "mistakes",
    [(NO_COUNT, call("send_read", order_id="B")), (call("teleport"), call("levitate"))],
    ids=["missing field", "unknown tool"],
)
async def test_the_same_kind_of_mistake_twice_running_asks_the_user(conversation, mistakes):
    turn = await conversation.say(*mistakes, "How many?")
    assert (turn.status, turn.text, turn.reason) == ("needs_clarification", "How many?", "invalid_calls")
    assert conversation.modes == ["AUTO", "AUTO", "NONE"]
    assert "Ask the user" in conversation.results[0]["next"]
    assert (await conversation.say(mistakes[0], "Still how many?")).status == "answered"


@pytest.mark.parametrize(
    "rounds",
    [
        [[NO_COUNT, NO_COUNT, NO_COUNT]],
        [NO_COUNT, BAD_SPEED],
        [NO_COUNT, look("it"), NO_COUNT],
        [look("gone"), look("lost"), call("get_order", order_id="Y"), call("get_order", order_id="Z")],
    ],
    ids=["siblings", "different kinds", "not running", "honestly not found"],
)
async def test_what_is_not_a_repeated_mistake(conversation, rounds):
    bank.does = dict.fromkeys(["gone", "lost"], Rejected("NOT_FOUND", "There is no such thing."))
    turn = await conversation.say(*rounds, "Done.")
    assert (turn.status, set(conversation.modes)) == ("answered", {"AUTO"})


async def test_the_user_is_asked_even_when_the_model_will_not_stop_calling(conversation):
    conversation.otherwise = lambda _: NO_COUNT
    turn = await conversation.say()
    assert (turn.status, turn.text[-1]) == ("needs_clarification", "?")
    assert conversation.modes == ["AUTO"] * 2 + ["NONE"] * 4
    await conversation.goes_on()


@pytest.mark.parametrize("make", [look, change])
async def test_a_rejection_bars_that_call_alone_and_for_that_turn_alone(conversation, make):
    bank.does["it"] = Rejected("CLOSED", "That is closed.")
    await conversation.say(make("it"), [make("it"), make("other")], "It is closed.")
    await conversation.say(make("it"), "Still closed.")
    assert conversation.codes == [["CLOSED"], ["CALL_BARRED", "OK"], ["CLOSED"]]
    assert bank.ran == ["it", "other", "it"]


async def test_a_retryable_rejection_bars_nothing(conversation):
    bank.does["it"] = Rejected("WARMING_UP", "Try again.", retryable=True)
    await conversation.say(look("it"), look("it"), look("it"), "Later, then.")
    assert conversation.codes == [["WARMING_UP"]] * 3


FINAL = {
    "FROZEN": look("frozen"),
    "NOT_AUTHORIZED": call("add_note", order_id="X", note="Mine"),
    "OUTCOME_UNKNOWN": change("lost"),
}


@pytest.mark.parametrize("code", FINAL)
@pytest.mark.parametrize("disobeys", [0, 1, 4])
async def test_a_final_error_leaves_one_answer_without_tools(conversation, code, disobeys):
    bank.does = {"frozen": Rejected("FROZEN", "It is frozen.", final=True), "lost": ConnectionError()}
    obeys = disobeys < 4
    turn = await conversation.say(FINAL[code], *[change("more")] * disobeys, *["It failed."] * obeys)
    assert (turn.status, turn.reason) == ("answered" if obeys else "stopped", "final_error")
    assert turn.text.startswith("It failed." if obeys else "Sorry")
    assert ("Not known yet" in turn.text) == (code == "OUTCOME_UNKNOWN")
    assert (conversation.codes[-1], set(conversation.modes[1:])) == ([code], {"NONE"})
    assert "more" not in bank.ran
    await conversation.goes_on()
