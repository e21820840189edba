"""Schema, authorization and business rules, and what follows a refusal."""

import logging

import pytest

from surecall import Rejected
from surecall.testing import Call, call
from tests.activities.model.scripted_bank import desk
from tests.activities.model.scripted_conversation import change, look

EFFECTS = ["send_read", "send_write", "prepare_send"]
NO_COUNT = call("send_read", order_id="A")
BAD_SPEED = call("send_read", order_id="A", count=1, speed="warp")


@pytest.mark.parametrize("tool", EFFECTS)
async def test_a_call_that_breaks_the_schema_reaches_no_check_and_no_body(stage, tool):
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
    turn = await stage.say([Call(tool, arguments) for _, arguments in bad], "Which order?")
    assert (turn.status, desk.layers) == ("answered", [])
    for (field, _), response in zip(bad, stage.results, strict=True):
        assert (response["error"]["code"], response["error"]["retryable"]) == ("INVALID_ARGUMENTS", True)
        assert field in response["error"]["message"]
    assert "fast" in stage.results[5]["error"]["message"]


@pytest.mark.parametrize("tool", EFFECTS)
@pytest.mark.parametrize(
    ("order", "code", "layers"),
    [("X", "NOT_AUTHORIZED", ["authorization"]), ("A", "TOO_MANY", ["authorization", "rules"])],
)
async def test_rules_run_only_on_the_users_own_record(stage, tool, order, code, layers):
    await stage.say(call(tool, order_id=order, count=9), "No.")
    assert (stage.codes, desk.layers) == ([[code]], layers)
    assert "order of u2" not in stage.sent


@pytest.mark.parametrize("tool", EFFECTS[:2])
async def test_the_body_runs_after_all_three_layers_and_takes_5_point_0_as_an_integer(stage, tool):
    await stage.say(call(tool, order_id="A", count=5.0), "That is all.")
    assert (desk.layers, repr(stage.results[0]["data"])) == (["authorization", "rules", "body"], "5")
    ((_, detail),) = await stage.audit("call")
    assert detail["verdicts"] == {"schema": "passed", "authorization": "passed", "rules": "passed"}


async def test_anothers_record_looks_like_one_that_does_not_exist(stage):
    await stage.say([call("get_order", order_id="X"), call("get_order", order_id="Z")], "Not found.")
    assert stage.results[0] == stage.results[1]


@pytest.mark.parametrize("tool", EFFECTS)
async def test_a_rejection_raised_by_authorize_is_a_plain_denial(stage, tool):
    desk.does["authorize"] = Rejected("ARCHIVED", "The order of u2 is archived.", retryable=True)
    turn = await stage.say(call(tool, order_id="X", count=1), "No.")
    assert (stage.codes, turn.reason) == (
        [["NOT_AUTHORIZED"]],
        None if tool == "send_read" else "final_error",
    )
    assert "archived" not in stage.sent
    assert "archived" in str(await stage.audit("call"))


@pytest.mark.parametrize("tool", EFFECTS)
@pytest.mark.parametrize("layer", ["authorize", "check"])
async def test_a_check_that_crashes_is_no_pass(stage, tool, layer):
    desk.does[layer] = ConnectionError("db-7 is down")
    await stage.say(call(tool, order_id="A", count=1), "Sorry.")
    assert stage.codes == [["TOOL_FAILED"]]
    assert "body" not in desk.layers
    assert "db-7" not in stage.sent


async def test_an_unknown_tool_is_answered_with_those_that_exist(stage):
    await stage.say([call("refund", order_id="A"), call("commit_refund", order_id="A")], "Sorry.")
    assert stage.codes == [["UNKNOWN_TOOL", "UNKNOWN_TOOL"]]
    assert "prepare_refund" in stage.results[0]["error"]["message"]


@pytest.mark.parametrize(("tool", "code"), [("look", "TOOL_FAILED"), ("change", "OUTCOME_UNKNOWN")])
async def test_an_exception_reaches_only_the_audit_store(stage, caplog, capfd, tool, code):
    caplog.set_level(logging.DEBUG)
    desk.does["it"] = RuntimeError("row 7 of db-internal is corrupt")
    turn = await stage.say(call(tool, name="it"), "Sorry.")
    assert stage.codes == [[code]]
    for seen in (stage.sent, str(turn), str(await stage.history()), caplog.text, str(capfd.readouterr())):
        assert "db-internal" not in seen
        assert "in perform" not in seen
    audited = str([await stage.audit(event) for event in ("call", "attempt_failed", "write")])
    assert "RuntimeError: row 7 of db-internal" in audited
    assert "in perform" in audited


async def test_a_pending_activity_shows_a_code_and_not_the_exception(stage):
    async def fail_then_describe():
        if desk.ran == ["it"]:
            raise RuntimeError("row 7 of db-internal is corrupt")
        return str((await stage.handle.describe()).raw_description.pending_activities[0].last_failure)

    desk.does["it"] = fail_then_describe
    await stage.say(look("it"), "Done.")
    assert "TOOL_FAILED" in stage.results[0]["data"]
    assert "db-internal" not in stage.results[0]["data"]


@pytest.mark.parametrize(
    "mistakes",
    [(NO_COUNT, call("send_read", order_id="B")), (call("teleport"), call("levitate"))],
    ids=["missing field", "unknown tool"],
)
async def test_the_same_kind_of_mistake_twice_running_asks_the_user(stage, mistakes):
    turn = await stage.say(*mistakes, "How many?")
    assert (turn.status, turn.text, turn.reason) == ("needs_clarification", "How many?", "invalid_calls")
    assert stage.modes == ["AUTO", "AUTO", "NONE"]
    assert "Ask the user" in stage.results[0]["next"]
    assert (await stage.say(mistakes[0], "Still how many?")).status == "answered"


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
async def test_what_is_not_a_repeated_mistake(stage, rounds):
    desk.does = dict.fromkeys(["gone", "lost"], Rejected("NOT_FOUND", "There is no such thing."))
    turn = await stage.say(*rounds, "Done.")
    assert (turn.status, set(stage.modes)) == ("answered", {"AUTO"})


async def test_the_user_is_asked_even_when_the_model_will_not_stop_calling(stage):
    stage.otherwise = lambda _: NO_COUNT
    turn = await stage.say()
    assert (turn.status, turn.text[-1]) == ("needs_clarification", "?")
    assert stage.modes == ["AUTO"] * 2 + ["NONE"] * 4
    await stage.goes_on()


@pytest.mark.parametrize("make", [look, change])
async def test_a_rejection_bars_that_call_alone_and_for_that_turn_alone(stage, make):
    desk.does["it"] = Rejected("CLOSED", "That is closed.")
    await stage.say(make("it"), [make("it"), make("other")], "It is closed.")
    await stage.say(make("it"), "Still closed.")
    assert stage.codes == [["CLOSED"], ["CALL_BARRED", "OK"], ["CLOSED"]]
    assert desk.ran == ["it", "other", "it"]


async def test_a_retryable_rejection_bars_nothing(stage):
    desk.does["it"] = Rejected("WARMING_UP", "Try again.", retryable=True)
    await stage.say(look("it"), look("it"), look("it"), "Later, then.")
    assert stage.codes == [["WARMING_UP"]] * 3


FINAL = {
    "FROZEN": look("frozen"),
    "NOT_AUTHORIZED": call("add_note", order_id="X", note="Mine"),
    "OUTCOME_UNKNOWN": change("lost"),
}


@pytest.mark.parametrize("code", FINAL)
@pytest.mark.parametrize("disobeys", [0, 1, 4])
async def test_a_final_error_leaves_one_answer_without_tools(stage, code, disobeys):
    desk.does = {"frozen": Rejected("FROZEN", "It is frozen.", final=True), "lost": ConnectionError()}
    obeys = disobeys < 4
    turn = await stage.say(FINAL[code], *[change("more")] * disobeys, *["It failed."] * obeys)
    assert (turn.status, turn.reason) == ("answered" if obeys else "stopped", "final_error")
    assert turn.text.startswith("It failed." if obeys else "Sorry")
    assert ("Not known yet" in turn.text) == (code == "OUTCOME_UNKNOWN")
    assert (stage.codes[-1], set(stage.modes[1:])) == ([code], {"NONE"})
    assert "more" not in desk.ran
    await stage.goes_on()
