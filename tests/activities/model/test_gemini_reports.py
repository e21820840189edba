"""Faults that users of other Gemini clients reported, each named for its public repository and number.

The stand-in refuses the histories that these reports describe, and every test fails on a refusal.
"""

import pytest

from surecall.devserver.standin.replies import Body
from surecall.testing import Call, call, faults
from tests.activities.model.scripted_bank import bank, hang
from tests.activities.model.scripted_conversation import ScriptedConversation, change, look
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


async def test_google_gemini_gemini_cli_16543_every_call_is_answered_however_the_turn_ends(conversation):
    bank.does["slow"] = hang
    conversation.start([call("teleport"), look("slow"), change("w")])
    await until(lambda: bank.ran)
    await conversation.chat.cancel()
    await conversation.goes_on()
    assert kinds(conversation.requests[-1])[2] == ("user", *["functionResponse"] * 3)


async def test_googleapis_js_genai_1275_parallel_calls_stay_in_one_model_content(conversation):
    await conversation.say([look("a"), look("b")], "Done.")
    assert kinds(conversation.requests[-1]) == [
        ASKED,
        (*CALLED, "functionCall"),
        (*ANSWERED, "functionResponse"),
    ]


async def test_crmne_ruby_llm_521_a_signature_goes_back_as_it_came(conversation):
    await conversation.say(Call("look", {"name": "a"}, signature="+/+/AAEC/w=="), "Done.")
    assert conversation.requests[-1].contents[1]["parts"][0]["thoughtSignature"] == "+/+/AAEC/w=="


async def test_google_gemini_gemini_cli_11814_a_shortened_history_never_opens_with_a_call(surecall):
    def work(request):
        return (
            look(f"{len(conversation.requests)}") if request.declarations and request.round < 2 else "Done."
        )

    conversation = ScriptedConversation(surecall)
    conversation.otherwise = work
    async with surecall.worker(bank.agent(), compact_after_tokens=1_000):
        turns = [await conversation.say(text=f"Message {number}. " + "Please. " * 300) for number in range(4)]
    assert {turn.status for turn in turns} == {"answered"}
    assert "Message 0" not in str(conversation.requests[-1].contents)
    assert {kinds(request)[0][:2] for request in conversation.requests} == {ASKED}


async def test_google_gemini_gemini_cli_26956_a_call_beside_empty_text_is_kept(conversation):
    await conversation.say([look("a"), ""], "Done.")
    assert (kinds(conversation.requests[-1])[1][:2], conversation.codes) == (CALLED, [["OK"]])


async def test_agno_agi_agno_3304_an_empty_reply_is_never_saved(conversation):
    await conversation.say(*[faults.empty()] * 4)
    await conversation.goes_on()
    assert kinds(conversation.requests[-1]) == [ASKED, ("model", "text"), ASKED, CALLED, ANSWERED]


async def test_sylinko_everywhere_478_results_go_under_the_role_user(conversation):
    await conversation.say(look("a"), "Done.")
    assert kinds(conversation.requests[-1])[-1] == ANSWERED


async def test_moonshotai_kimi_code_3274_neither_media_nor_text_follows_a_response(conversation):
    bank.does["image"] = {"png": b"\x89PNG\r\n"}
    # The final error makes Surecall add a note for the model, which must not become a text part either.
    await conversation.say([look("image"), call("add_note", order_id="X", note="Hi")], "That is all.")
    assert kinds(conversation.requests[-1])[-1] == (*ANSWERED, "functionResponse")
    assert (conversation.results[0]["data"], "next" in conversation.results[1]) == (
        {"png": "<6 bytes>"},
        True,
    )


async def test_twentyhq_twenty_21712_a_json_schema_in_a_result_is_no_pointer(conversation):
    bank.does["schema"] = {"output": {"$ref": "#/$defs/x"}}
    await conversation.say(look("schema"), "Done.")
    assert conversation.results[0]["data"] == {"output": {"_ref": "#/$defs/x"}}


async def test_googleapis_python_genai_2667_silence_after_a_result_ends_soon_and_repeats_no_write(
    conversation,
):
    turn = await conversation.say(change("w"), *[faults.empty()] * 4)
    assert (turn.status, turn.reason, bank.ran) == ("stopped", "empty_reply", ["w"])
    assert turn.text.endswith("Done: Change.")


async def test_pydantic_pydantic_ai_631_a_malformed_call_is_retried(conversation):
    turn = await conversation.say(
        candidate(content={}, finishReason="MALFORMED_FUNCTION_CALL"), look("a"), "Done."
    )
    assert (turn.text, bank.ran) == ("Done.", ["a"])


@pytest.mark.parametrize(
    "aborted",
    [candidate(finishReason="UNEXPECTED_TOOL_CALL"), faults.finish("UNEXPECTED_TOOL_CALL", change("w"))],
    ids=["no content", "with a call"],
)
async def test_agentjido_req_llm_944_an_aborted_generation_is_no_answer(conversation, aborted):
    turn = await conversation.say(*[aborted] * 4)
    assert (turn.status, turn.reason, bank.ran) == ("stopped", "unexpected_tool_call", [])


async def test_google_adk_python_3592_a_rounded_integer_never_reaches_a_tool(conversation):
    await conversation.say(call("send_read", order_id="A", count=1e16), "That is too large.")
    assert (conversation.codes, bank.layers) == ([["INVALID_ARGUMENTS"]], [])
    assert "count" in conversation.results[0]["error"]["message"]


async def test_ukgovernmentbeis_inspect_ai_5526_a_daily_quota_is_not_waited_for(conversation):
    turn = await conversation.say(faults.daily_quota())
    assert (turn.status, turn.reason, len(conversation.requests)) == ("stopped", "daily_quota", 1)
