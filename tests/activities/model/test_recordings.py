"""Bodies recorded from the real service, each through the whole loop."""

import re
from datetime import timedelta

import pytest

from surecall import Agent, Budget, anyone
from surecall.testing import faults
from tests.activities.model.scripted_bank import bank

CALLS = {
    "01-call-id-signature.json": ["load_capability"],
    "02-parallel-identical-no-ids.json": ["generate_topic"] * 3,
    "03-parallel-with-args.json": ["weather", "best_language_to_learn"],
    "04-call-rich-args.json": ["register"],
    "05-call-implicit-cache-hit.json": ["lookup_cache_policy"],
    "07-stream-call-then-empty-text.sse": ["get_user_country"],
    "08-stream-parallel-one-chunk.sse": ["lookup_harbor_label", "lookup_orchard_label"],
    "09-stream-thoughts-then-call.sse": ["now"],
    "11-stream-partial-args.sse": ["read_theme", *["read_screen"] * 3],
}
ANSWERS = {
    "06-text-with-signature.json": "Hello!",
    "10-stream-signature-on-empty-text.sse": "There are **3**",
}
# The reason, and how often Gemini is asked.
FAILURES = {
    "12-unexpected-tool-call.json": ("unexpected_tool_call", 2),
    "15-max-tokens-no-parts.json": ("max_tokens", 1),
    "16-safety-empty-content.json": ("answer_blocked", 1),
    "17-prompt-blocked.json": ("prompt_blocked", 1),
    "18-stream-prompt-blocked.sse": ("prompt_blocked", 1),
    "19-stream-error-midway.sse": ("model_unavailable", 2),
    "20-error-400-invalid-key.json": ("bad_api_key", 1),
    "22-error-400-input-too-long.json": ("context_overflow", 1),
    "23-error-404-unknown-model.json": ("unknown_model", 1),
    "24-error-429-per-minute.json": ("rate_limited", 1),  # Its delay of 48 s exceeds the time budget.
}

AGENT = Agent("bank", instructions="Help.", authorize=anyone, budget=Budget(time=timedelta(seconds=47)))
for tool in {"list_files", *(name for names in CALLS.values() for name in names)}:
    AGENT.add_tool(
        name=tool,
        description="Echo the call.",
        parameters={"type": "object"},
        effect="read",
        handler=lambda ctx, args, tool=tool: bank.perform(tool),
    )


@pytest.fixture
def folder(corpus):
    return corpus / "gemini-responses"


@pytest.fixture
def recording(folder, name):
    status = re.search(r"error-(\d+)", name)
    return faults.raw((folder / name).read_bytes(), int(status[1]) if status else 200, name.endswith(".sse"))


@pytest.fixture(scope="module")
async def harnesses(corpus, serve):
    async with (
        serve(AGENT, model_attempts=2) as plain,
        serve(AGENT, model_attempts=2, stream=True) as streaming,
    ):
        yield plain, streaming


@pytest.fixture
def served(harnesses, recording):
    return harnesses[recording.sse]


def signatures(text):
    return re.findall(r"""thoughtSignature["']:\s*["'](.*?)["']""", text)


def test_every_recording_is_played(folder):
    assert {path.name for path in folder.glob("[0-9]*")} == {*CALLS, *ANSWERS, *FAILURES}


@pytest.mark.parametrize("name", CALLS)
async def test_recorded_calls_run_and_are_answered_in_order(conversation, recording, name):
    turn = await conversation.say(recording, "Done.")
    assert (turn.text, sorted(bank.ran)) == ("Done.", sorted(CALLS[name]))
    assert [response["data"] for response in conversation.results] == CALLS[name]
    recorded = signatures(recording.body.decode()) or ["skip_thought_signature_validator"]
    assert signatures(str(conversation.requests[-1].contents)) == recorded


@pytest.mark.parametrize("name", ANSWERS)
async def test_a_recorded_answer_reaches_the_user_and_keeps_its_signature(conversation, recording, name):
    turn = await conversation.say(recording)
    assert (turn.status, turn.text.startswith(ANSWERS[name])) == ("answered", True)
    await conversation.say("Hello again.")
    assert signatures(str(conversation.requests[-1].contents)) == signatures(recording.body.decode())


@pytest.mark.parametrize("name", FAILURES)
async def test_a_recorded_failure_ends_plainly_and_the_next_message_works(conversation, recording, name):
    reason, requests = FAILURES[name]
    turn = await conversation.say(*[recording] * requests)
    assert (turn.status, turn.text, turn.reason) == ("stopped", AGENT.fallback_message, reason)
    assert (len(conversation.requests), bank.ran) == (requests, [])
    assert (await conversation.say("Hello again.")).text == "Hello again."
