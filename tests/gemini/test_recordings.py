"""Bodies recorded from the real service, served by the stand-in."""

import re

import pytest

from surecall.devserver.standin import faults
from surecall.gemini import Usage
from surecall.rules.wire import function_responses, user_text

# The calls' names, the start of the text, and the usage.
REPLIES = {
    "01": (["load_capability"], "", Usage(168, 0, 89)),
    "02": (["generate_topic"] * 3, "", Usage(83, 0, 220)),
    "03": (["weather", "best_language_to_learn"], "", Usage(143, 0, 153)),
    "04": (["register"], "", Usage(372, 0, 486)),
    "05": (["lookup_cache_policy"], "", Usage(4511, 3692, 51)),
    "06": ([], "Hello", Usage(2, 0, 222)),
    "07": (["get_user_country"], "", Usage(29, 0, 81)),
    "08": (["lookup_harbor_label", "lookup_orchard_label"], "", Usage(170, 0, 26)),
    "09": (["now"], "", Usage(38, 0, 174)),
    "10": ([], "There", Usage(9, 0, 208)),
    "11": (["read_theme", *["read_screen"] * 3], "", None),
}
FAILURES = {
    "12": "unexpected_tool_call",
    "15": "max_tokens",
    "16": "answer_blocked",
    "17": "prompt_blocked",
    "18": "prompt_blocked",
    "19": "model_unavailable",
    "20": "bad_api_key",
    "22": "context_overflow",
    "23": "unknown_model",
    "24": "rate_limited",
}


@pytest.fixture
def recordings(corpus):
    return {path.name[:2]: path for path in (corpus / "gemini-responses").glob("[0-9]*")}


@pytest.fixture
def play(recordings, stand_in, ask):
    async def play(number):
        path = recordings[number]
        status, sse = re.search(r"error-(\d+)", path.name), path.suffix == ".sse"
        stand_in.script(faults.raw(path.read_bytes(), int(status[1]) if status else 200, sse))
        return await ask(stream=sse)

    return play


def test_every_recording_has_an_outcome(recordings):
    assert recordings.keys() == REPLIES.keys() | FAILURES.keys()


@pytest.mark.parametrize("number", REPLIES)
async def test_replies(recordings, stand_in, play, ask, number):
    names, opening, usage = REPLIES[number]
    reply = await play(number)
    assert ([it.name for it in reply.calls], reply.text[:5]) == (names, opening)
    if usage:
        assert reply.usage == usage
    else:
        assert [it.args for it in reply.calls] == [{}, {"id": "A"}, {"id": "B"}, {"id": "C"}]
    signatures = [part["thoughtSignature"] for part in reply.content["parts"] if "thoughtSignature" in part]
    assert signatures == re.findall(r'"thoughtSignature":\s*"(.*?)"', recordings[number].read_text())

    following = [function_responses((it.id, it.name, {}) for it in reply.calls)] if names else []
    if not names or not signatures:  # Older models sign nothing, and only the current turn is checked.
        following.append(user_text("Go on"))
    stand_in.script("Accepted")
    assert (await ask(user_text("Hello"), reply.content, *following)).text == "Accepted"


@pytest.mark.parametrize("number", FAILURES)
async def test_failures(play, number):
    failure = await play(number)
    assert (failure.code, failure.retry_after) == (FAILURES[number], 48 if number == "24" else None)
