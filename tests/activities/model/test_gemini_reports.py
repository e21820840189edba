"""Faults that users of other Gemini clients reported, each named for its public repository and number.

The stand-in refuses the histories that these reports describe, and every test fails on a refusal.
"""

import pytest

from surecall.devserver.standin.replies import Body
from surecall.testing import Call, call, faults
from tests.activities.model.scripted_bank import desk, hang
from tests.activities.model.scripted_conversation import Stage, change, look
from tests.helpers.waiting import until


def candidate(**fields):
    return Body({"candidates": [fields]})


def kinds(request):
    """Each content as its role and the kinds of its parts."""
    return [
        (it["role"], *(min(part.keys() - {"thoughtSignature"}) for part in it["parts"]))
        for it in request.contents
    ]


ASKED = ("user", "text")
CALLED, ANSWERED = ("model", "functionCall"), ("user", "functionResponse")


async def test_google_gemini_gemini_cli_16543_every_call_is_answered_however_the_turn_ends(stage):
    desk.does["slow"] = hang
    stage.start([call("teleport"), look("slow"), change("w")])
    await until(lambda: desk.ran)
    await stage.chat.cancel()
    await stage.goes_on()
    assert kinds(stage.requests[-1])[2] == ("user", *["functionResponse"] * 3)


async def test_googleapis_js_genai_1275_parallel_calls_stay_in_one_model_content(stage):
    await stage.say([look("a"), look("b")], "Done.")
    assert kinds(stage.requests[-1]) == [ASKED, (*CALLED, "functionCall"), (*ANSWERED, "functionResponse")]


async def test_crmne_ruby_llm_521_a_signature_goes_back_as_it_came(stage):
    await stage.say(Call("look", {"name": "a"}, signature="+/+/AAEC/w=="), "Done.")
    assert stage.requests[-1].contents[1]["parts"][0]["thoughtSignature"] == "+/+/AAEC/w=="


async def test_google_gemini_gemini_cli_11814_a_shortened_history_never_opens_with_a_call(rig):
    def work(request):
        return look(f"{len(stage.requests)}") if request.declarations and request.round < 2 else "Done."

    stage = Stage(rig)
    stage.otherwise = work
    async with rig.worker(desk.agent(), compact_after_tokens=1_000):
        turns = [await stage.say(text=f"Message {number}. " + "Please. " * 300) for number in range(4)]
    assert {turn.status for turn in turns} == {"answered"}
    assert "Message 0" not in str(stage.requests[-1].contents)
    assert {kinds(request)[0][:2] for request in stage.requests} == {ASKED}


async def test_google_gemini_gemini_cli_26956_a_call_beside_empty_text_is_kept(stage):
    await stage.say([look("a"), ""], "Done.")
    assert (kinds(stage.requests[-1])[1][:2], stage.codes) == (CALLED, [["OK"]])


async def test_agno_agi_agno_3304_an_empty_reply_is_never_saved(stage):
    await stage.say(*[faults.empty()] * 4)
    await stage.goes_on()
    assert kinds(stage.requests[-1]) == [ASKED, ("model", "text"), ASKED, CALLED, ANSWERED]


async def test_sylinko_everywhere_478_results_go_under_the_role_user(stage):
    await stage.say(look("a"), "Done.")
    assert kinds(stage.requests[-1])[-1] == ANSWERED


async def test_moonshotai_kimi_code_3274_neither_media_nor_text_follows_a_response(stage):
    desk.does["image"] = {"png": b"\x89PNG\r\n"}
    # The final error makes Surecall add a note for the model, which must not become a text part either.
    await stage.say([look("image"), call("add_note", order_id="X", note="Hi")], "That is all.")
    assert kinds(stage.requests[-1])[-1] == (*ANSWERED, "functionResponse")
    assert (stage.results[0]["data"], "next" in stage.results[1]) == ({"png": "<6 bytes>"}, True)


async def test_twentyhq_twenty_21712_a_json_schema_in_a_result_is_no_pointer(stage):
    desk.does["schema"] = {"output": {"$ref": "#/$defs/x"}}
    await stage.say(look("schema"), "Done.")
    assert stage.results[0]["data"] == {"output": {"_ref": "#/$defs/x"}}


async def test_googleapis_python_genai_2667_silence_after_a_result_ends_soon_and_repeats_no_write(stage):
    turn = await stage.say(change("w"), *[faults.empty()] * 4)
    assert (turn.status, turn.reason, desk.ran) == ("stopped", "empty_reply", ["w"])
    assert turn.text.endswith("Done: Change.")


async def test_pydantic_pydantic_ai_631_a_malformed_call_is_retried(stage):
    turn = await stage.say(candidate(content={}, finishReason="MALFORMED_FUNCTION_CALL"), look("a"), "Done.")
    assert (turn.text, desk.ran) == ("Done.", ["a"])


@pytest.mark.parametrize(
    "aborted",
    [candidate(finishReason="UNEXPECTED_TOOL_CALL"), faults.finish("UNEXPECTED_TOOL_CALL", change("w"))],
    ids=["no content", "with a call"],
)
async def test_agentjido_req_llm_944_an_aborted_generation_is_no_answer(stage, aborted):
    turn = await stage.say(*[aborted] * 4)
    assert (turn.status, turn.reason, desk.ran) == ("stopped", "unexpected_tool_call", [])


async def test_google_adk_python_3592_a_rounded_integer_never_reaches_a_tool(stage):
    await stage.say(call("send_read", order_id="A", count=1e16), "That is too large.")
    assert (stage.codes, desk.layers) == ([["INVALID_ARGUMENTS"]], [])
    assert "count" in stage.results[0]["error"]["message"]


async def test_ukgovernmentbeis_inspect_ai_5526_a_daily_quota_is_not_waited_for(stage):
    turn = await stage.say(faults.daily_quota())
    assert (turn.status, turn.reason, len(stage.requests)) == ("stopped", "daily_quota", 1)
