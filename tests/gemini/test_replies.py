"""What is sent, and how replies are put together."""

import asyncio
import copy
import json
import subprocess
import sys
import threading

import pytest
from google import genai
from google.oauth2.credentials import Credentials

from surecall.api.errors import ConfigurationError
from surecall.api.mode import Mode
from surecall.devserver.standin import call, faults, held
from surecall.gemini import ProposedCall, Usage, has_credentials
from surecall.rules.wire import function_responses, user_text

TOOLS = [{"name": "a", "description": "", "parametersJsonSchema": {"type": "object"}}, {"name": "b"}]


def events(*parts, reason="STOP", tail=""):
    candidates = [{"content": {"parts": [part]}} for part in parts] + [{"finishReason": reason}]
    body = "".join(f"data: {json.dumps({'candidates': [candidate]})}\n\n" for candidate in candidates)
    return faults.raw(body + tail, sse=True)


def arguments(*fragments):
    return {"functionCall": {"partialArgs": fragments, "willContinue": True}}


@pytest.mark.parametrize("issue_ids", [True, False])
async def test_a_turn_replays(stand_in, ask, stream, issue_ids):
    stand_in.issue_ids = issue_ids
    stand_in.script(["Looking.", call("a", order_id="A"), call("b")], "It has shipped.")
    first = await ask(stream=stream, declarations=TOOLS)
    assert [(it.name, it.args, bool(it.id)) for it in first.calls] == [
        ("a", {"order_id": "A"}, issue_ids),
        ("b", {}, issue_ids),
    ]
    answers = function_responses((it.id, it.name, {"snake_key": None}) for it in first.calls)
    contents = [user_text("Hello"), first.content, answers]
    before = copy.deepcopy(contents)
    second = await ask(*contents, stream=stream, declarations=TOOLS)
    assert (first.text, second.text, second.stand_in) == ("Looking.", "It has shipped.", True)
    assert second.response_id != first.response_id
    seen = stand_in.requests[-1]
    assert seen.contents == contents == before
    assert seen.results == seen.turn_results == [("a", {"snake_key": None}), ("b", {"snake_key": None})]
    assert (seen.user_text, seen.round, seen.instructions, seen.stream) == ("Hello", 1, "Be brief.", stream)
    assert seen.path.startswith("/v1beta/models/")


@pytest.mark.parametrize(
    ("mode", "sent"),
    [
        (Mode.auto(), ("AUTO", None)),
        (Mode.auto("a"), ("VALIDATED", ["a"])),
        (Mode.any("b"), ("ANY", ["b"])),
        (Mode.validated(), ("VALIDATED", None)),
        (Mode.none(), ("NONE", None)),
    ],
)
async def test_modes(stand_in, ask, mode, sent):
    stand_in.script("One", "Two")
    await ask(declarations=TOOLS, mode=mode)
    await ask(mode=mode)
    with_tools, without = stand_in.requests
    assert (with_tools.mode, with_tools.allowed) == sent
    assert list(with_tools.declarations.values()) == TOOLS
    assert not without.body.keys() & {"tools", "toolConfig"}


async def test_the_transcript_is_not_copied(stand_in, ask, stream):
    class Uncopyable(dict):
        def __deepcopy__(self, memo):
            pytest.fail("the SDK copied the transcript")

    stand_in.script("Hello")
    assert (await ask(Uncopyable(user_text("Hello")), stream=stream)).text == "Hello"


async def test_settings_travel(stand_in, connect, ask):
    stand_in.script("Hello")
    stand_in.model_version = "gemini-rerouted"
    reply = await ask(gemini=connect(thinking="low", max_output_tokens=99, model_timeout_seconds=30))
    (seen,) = stand_in.requests
    assert seen.body["generationConfig"] == {
        "maxOutputTokens": 99,
        "thinkingConfig": {"thinkingLevel": "LOW"},
    }
    assert (seen.headers["x-server-timeout"], reply.model_version) == ("30", "gemini-rerouted")


async def test_numbers_arrive_as_sent(stand_in, ask, stream):
    args = {"whole": 5, "float": 5.0, "rounded": 1e16, "large": 10000000000000001, "none": None}
    stand_in.script(call("a", **args))
    assert repr((await ask(stream=stream)).calls[0].args) == repr(args)


async def test_streamed_text_keeps_thoughts_and_signatures_apart(stand_in, ask):
    thought, signed = {"text": "Hmm", "thought": True}, {"text": "c", "thoughtSignature": "+/8="}
    stand_in.script(events(thought, {"text": "a"}, {"text": "b"}, signed, {"text": "d"}, {"text": ""}))
    heard = []
    reply = await ask(on_text=heard.append)
    assert heard == list(reply.text) == ["a", "b", "c", "d"]
    assert reply.content == {"role": "model", "parts": [thought, {"text": "ab"}, signed, {"text": "d"}]}
    assert reply.model_version == "gemini-4-hydrogen"


async def test_partial_arguments(stand_in, ask):
    opening = {"functionCall": {"name": "a", "willContinue": True}, "thoughtSignature": "c2ln"}
    pieces = [
        opening,
        arguments({"jsonPath": "$.to.city", "stringValue": "Os", "willContinue": True}),
        arguments(
            {"jsonPath": "$.to.city", "stringValue": "lo"}, {"jsonPath": "$.items[0].n", "numberValue": 2}
        ),
        arguments(
            {"jsonPath": "$.items[1]", "boolValue": False}, {"jsonPath": "$['a.b']", "nullValue": None}
        ),
    ]
    closing = {"functionCall": {}}
    gap = arguments({"jsonPath": "$.items[999999999]", "numberValue": 1})
    stand_in.script(
        events(*pieces, closing, {"functionCall": {"name": "b"}}),
        events(*pieces),
        events(opening, gap, closing),
    )
    reply = await ask(stream=True)
    args = {"to": {"city": "Oslo"}, "items": [{"n": 2}, False], "a.b": None}
    assert repr(reply.calls) == repr([ProposedCall(None, "a", args), ProposedCall(None, "b", {})])
    assert reply.content["parts"][0] == {
        "functionCall": {"name": "a", "args": args},
        "thoughtSignature": "c2ln",
    }
    assert (await ask(stream=True)).code == "cut_stream"
    assert (await ask(stream=True)).code == "malformed_reply"


async def test_an_error_after_stop_voids_the_stream(stand_in, ask):
    stand_in.script(events({"text": "Paid"}, tail=faults.http(503).body.decode()))
    assert (await ask(stream=True)).code == "model_unavailable"


async def test_usage_counts_thinking_as_output(stand_in, ask, stream):
    counts = {
        "promptTokenCount": 90,
        "toolUsePromptTokenCount": 10,
        "cachedContentTokenCount": 40,
        "candidatesTokenCount": 3,
        "thoughtsTokenCount": 4,
    }
    stand_in.script(faults.raw({"candidates": [{"finishReason": "MAX_TOKENS"}], "usageMetadata": counts}))
    usage = (await ask(stream=stream)).usage
    assert (usage, usage.total) == (Usage(100, 40, 7), 107)


async def test_continuation_is_followed_and_summed(stand_in, ask, stream):
    stand_in.script(faults.finish("CONTINUATION", "One, ", token="+/8="), "two.")
    reply = await ask(stream=stream)
    first, second = stand_in.requests
    assert reply.text == "One, two."
    assert second.body == first.body | {"continuationToken": "+/8="}
    assert reply.usage.input_tokens == first.size // 4 + second.size // 4


async def test_continuation_is_bounded(stand_in, ask, stream):
    stand_in.responder = lambda request: faults.finish("CONTINUATION", "More")
    failure = await ask(stream=stream)
    assert (failure.code, stand_in.request_count) == ("max_tokens", 5)
    assert failure.usage.input_tokens == sum(seen.size // 4 for seen in stand_in.requests)


async def test_hundreds_of_calls_are_in_flight_together(stand_in, connect, ask):
    everyone = threading.Event()

    def respond(request):
        if stand_in.request_count == 300:
            everyone.set()
        return held(everyone, request.user_text)

    stand_in.responder = respond
    gemini = connect()
    replies = await asyncio.gather(*(ask(user_text(str(n)), gemini=gemini) for n in range(300)))
    assert [reply.text for reply in replies] == [str(n) for n in range(300)]


async def test_vertex(stand_in, connect, ask, stream, monkeypatch):
    stand_in.script("By key", "By token")
    monkeypatch.setenv("GOOGLE_GENAI_USE_ENTERPRISE", "true")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    assert (await ask(stream=stream)).text == "By key"
    token = Credentials(stand_in.api_key)
    client = genai.Client(
        project="p", location="l", credentials=token, http_options={"base_url": stand_in.url}
    )
    assert (await ask(gemini=connect(client, stream=stream))).text == "By token"
    assert [seen.path.partition("/publishers/")[0] for seen in stand_in.requests] == [
        "/v1beta1",
        "/v1beta1/projects/p/locations/l",
    ]


@pytest.mark.parametrize(("key", "present"), [("", False), (" \n", False), ("ke\ny", True), ("“key”", True)])
async def test_unusable_credentials_are_refused_at_once(connect, monkeypatch, key, present):
    monkeypatch.setenv("GEMINI_API_KEY", key)
    assert has_credentials() == present
    with pytest.raises(ConfigurationError, match="Copy it again" if present else "Set GEMINI_API_KEY"):
        connect()


async def test_a_key_read_from_a_file_works(stand_in, ask, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", f"{stand_in.api_key}\r\n")
    stand_in.script("Hello")
    assert (await ask()).text == "Hello"


def test_looking_for_credentials_does_not_import_the_sdk():
    code = "import sys, surecall.gemini as g; g.has_credentials(); sys.exit('google.genai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
