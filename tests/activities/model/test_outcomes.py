"""Every way in which Gemini fails, through the whole loop."""

import time

import pytest

from surecall import NotApplied, Rejected
from surecall.testing import Call, call, faults
from tests.activities.model.scripted_bank import bank
from tests.activities.model.scripted_conversation import ScriptedConversation, change, look

SORRY = "Entschuldigung."
AGENTS = [bank.agent(fallback_message=SORRY, write_notes={"succeeded": "Erledigt: {summary}."})]
SETTINGS = {"model_attempts": 2, "model": "gemini-4-hydrogen", "fallback_model": "gemini-4-neon"}
FIRST, SECOND = SETTINGS["model"], SETTINGS["fallback_model"]

# The models that are asked, in order, when the fault never clears.
ONCE, EACH_ONCE, EACH_TWICE = [FIRST], [FIRST, SECOND], [FIRST, FIRST, SECOND, SECOND]
BLOCKS = "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION MODEL_ARMOR IMAGE_SAFETY"
FINISHES = {
    **dict.fromkeys(
        [*BLOCKS.split(), "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"], ("answer_blocked", ONCE)
    ),
    **dict.fromkeys(
        ["OTHER", "IMAGE_OTHER", "NO_IMAGE", "FINISH_REASON_UNSPECIFIED", "NEW"],
        ("unknown_finish", EACH_ONCE),
    ),
    "MALFORMED_FUNCTION_CALL": ("malformed_reply", EACH_TWICE),
    "MALFORMED_RESPONSE": ("malformed_reply", EACH_TWICE),
    "UNEXPECTED_TOOL_CALL": ("unexpected_tool_call", EACH_TWICE),
    "TOO_MANY_TOOL_CALLS": ("too_many_tool_calls", EACH_ONCE),
    "MAX_TOKENS": ("max_tokens", EACH_ONCE),
    "CONTINUATION": ("max_tokens", [FIRST] * 5 + [SECOND] * 5),
    "MISSING_THOUGHT_SIGNATURE": ("damaged_history", ONCE),
    "PUP_LIMITED_DISABLED": ("restricted_account", ONCE),
}
PROMPT_BLOCKS = [
    "SAFETY",
    "OTHER",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "IMAGE_SAFETY",
    "MODEL_ARMOR",
    "JAILBREAK",
    "BLOCKED_REASON_UNSPECIFIED",
]
FAULTS = {
    **{reason: (faults.finish(reason, change("w")), *ends) for reason, ends in FINISHES.items()},
    **{f"prompt {it}": (faults.prompt_blocked(it), "prompt_blocked", ONCE) for it in PROMPT_BLOCKS},
    "no parts": (faults.empty(), "empty_reply", EACH_TWICE),
    "empty text": ("", "empty_reply", EACH_TWICE),
    "no candidates": (faults.raw({}), "empty_reply", EACH_TWICE),
    "not JSON": (faults.raw("<html>"), "malformed_reply", EACH_TWICE),
    "no finish": (faults.cut_stream(change("w")), "cut_stream", EACH_TWICE),
    "disconnect": (faults.disconnect(), "model_unavailable", EACH_TWICE),
    "400": (faults.http(400), "bad_request", EACH_ONCE),
    "bad key": (faults.bad_key(), "bad_api_key", ONCE),
    "overflow": (faults.context_overflow(), "context_overflow", ONCE),
    "402": (faults.no_credit(), "no_credit", ONCE),
    "403": (faults.http(403), "permission_denied", ONCE),
    "404": (faults.http(404), "unknown_model", EACH_ONCE),
    "429": (faults.rate_limited(0.01), "rate_limited", EACH_TWICE),
    "429 for an hour": (faults.rate_limited(3600), "rate_limited", EACH_ONCE),
    "429 daily": (faults.daily_quota(), "daily_quota", EACH_ONCE),
    "429 no quota": (faults.http(429, "Quota exceeded, limit: 0"), "no_quota", EACH_ONCE),
    "503": (faults.http(503), "model_unavailable", EACH_TWICE),
    "504": (faults.http(504), "model_timeout", EACH_TWICE),
}


@pytest.mark.parametrize("name", FAULTS)
async def test_a_fault_that_never_clears_ends_in_the_fallback_message(conversation, name):
    fault, reason, asked = FAULTS[name]
    turn = await conversation.say(*[fault] * len(asked))
    assert (turn.status, turn.text, turn.reason, bank.ran) == ("stopped", SORRY, reason, [])
    assert [request.model for request in conversation.requests] == asked
    assert turn.detail
    assert (await conversation.say("Hello again.")).text == "Hello again."


async def test_a_retry_carries_a_hint_and_leaves_no_trace_in_the_transcript(conversation):
    turn = await conversation.say(look("a"), faults.finish("MALFORMED_FUNCTION_CALL"), look("b"), "Done.")
    assert (turn.text, bank.ran) == ("Done.", ["a", "b"])
    assert ["malformed" in str(request.body) for request in conversation.requests] == [
        False,
        False,
        True,
        False,
    ]
    first, again = conversation.requests[1:3]
    assert (first.instructions, first.contents[:-1]) == (again.instructions, again.contents[:-1])


async def test_the_retry_delay_is_honoured(conversation):
    asked_at = []

    def limited_once(_):
        asked_at.append(time.monotonic())
        return "Hello." if asked_at[1:] else faults.rate_limited(1.2)

    conversation.otherwise = limited_once
    assert (await conversation.say()).text == "Hello."
    assert asked_at[1] - asked_at[0] >= 1.2


async def test_the_fallback_model_finishes_the_turn_and_the_next_starts_on_the_first(conversation):
    turn = await conversation.say(change("a"), faults.daily_quota(), change("b"), "Done.")
    await conversation.say("Hello.")
    assert (turn.status, bank.ran) == ("answered", ["a", "b"])
    assert [request.model for request in conversation.requests] == [FIRST, FIRST, SECOND, SECOND, FIRST]


async def test_the_fallback_model_accepts_a_call_that_the_first_model_left_unsigned(conversation):
    turn = await conversation.say(Call("look", {"name": "a"}, signature=""), faults.daily_quota(), "Done.")
    assert (turn.text, conversation.requests[-1].model) == ("Done.", SECOND)


async def test_a_conversation_outlives_a_move_to_a_backend_that_refuses_its_signatures(conversation):
    refusal = faults.http(400, "Corrupted thought signature.")
    await conversation.say(Call("look", {"name": "a"}, signature="Zm9yZWlnbg=="), "Done.")
    conversation.otherwise = lambda request: refusal if "Zm9yZWlnbg==" in str(request.body) else "Hello."
    assert (await conversation.say()).text == "Hello."
    assert (await conversation.say(refusal, refusal)).reason == "damaged_history"


async def test_the_fallback_message_says_what_was_done_and_what_was_not(conversation):
    bank.does = {"refused": Rejected("NO", "No."), "unsent": NotApplied(), "lost": ConnectionError()}
    refund = call("prepare_refund", order_id="A", amount=15)
    (card,) = (await conversation.say(refund, list(map(change, bank.does)), faults.no_credit())).confirmations
    turn = await conversation.chat.confirm(card.id)
    assert turn.text.splitlines() == [
        SORRY,
        "Erledigt: Refund 15 for A.",
        "Not done: Change.",
        "Not done: Change.",
        "Not known yet whether this went through, so please do not repeat it: Change.",
    ]
    await conversation.goes_on()
    assert (len(bank.paid), "Erledigt" in conversation.sent) == (1, True)


async def test_a_blocked_prompt_stays_in_the_audit_and_leaves_later_requests(conversation):
    await conversation.say("Hello.")
    await conversation.say(faults.prompt_blocked(), text="Something forbidden")
    await conversation.goes_on()
    assert "forbidden" not in str(conversation.requests[-1].body)
    assert "Something forbidden" in str(await conversation.audit("message"))


async def test_a_blocked_result_leaves_later_requests(conversation):
    bank.does["it"] = "Something forbidden"
    turn = await conversation.say([look("it"), change("it")], faults.prompt_blocked())
    assert turn.text == f"{SORRY}\nErledigt: Change."
    await conversation.goes_on()
    assert "forbidden" not in str(conversation.requests[-1].body)


@pytest.mark.parametrize("recovers", [True, False])
@pytest.mark.parametrize("earlier_rounds", [[], [change("w")]], ids=["at the start", "after a write"])
async def test_an_overflow_compacts_once(conversation, recovers, earlier_rounds):
    bank.does["big"] = "lorem ipsum " * 2_000
    await conversation.say(look("big"), "Read it.")
    overflow = faults.context_overflow()
    turn = await conversation.say(*earlier_rounds, overflow, "It fits." if recovers else overflow)
    assert (turn.status, turn.reason) == (("answered", None) if recovers else ("stopped", "context_overflow"))
    assert ["lorem" in str(request.body) for request in conversation.requests[-2:]] == [True, False]
    assert (len(await conversation.audit("compaction")), bank.ran.count("w")) == (1, len(earlier_rounds))
    await conversation.goes_on()


async def test_a_stream_that_is_cut_is_asked_for_again_and_its_calls_never_run(surecall):
    conversation = ScriptedConversation(surecall)
    async with surecall.worker(AGENTS, stream=True):
        cuts = [faults.cut_stream(change("w"), drop=drop) for drop in (False, True)]
        turn = await conversation.say(*cuts, look("r"), "The whole answer.")
    assert (turn.text, bank.ran) == ("The whole answer.", ["r"])
    assert [outcome for outcome, _ in await conversation.audit("attempt_failed")] == ["cut_stream"] * 2
