"""Whole exchanges with the real service: ours must ask as they did, and read what came back."""

import json

import pytest

from surecall import Agent
from surecall.devserver.standin import faults
from surecall.devserver.standin.request import camel
from surecall.devserver.standin.signatures import decode
from surecall.gemini import Request
from surecall.rules.wire import function_responses

CITY = {"city": "Mexico City", "country": "Mexico"}
# The searches that each reply is billed for, and the last one's citations.
EXCHANGES = {
    "function-tools-with-builtin-tools": ([1, 0], 1),
    "native-output-with-builtin-tools-stream": ([1], 4),
    "native-output-with-function-and-builtin-tools": ([0, 1], 5),
    "native-output-with-function-tools-stream": ([0, 0], 0),
    "native-output-with-function-tools": ([0, 0], 0),
}


def comparable(contents):
    """The SDK spells keys in two ways and signatures in two alphabets, and Gemini reads them alike."""

    def part_of(part):
        signature = (
            {"thoughtSignature": decode(part["thoughtSignature"])} if "thoughtSignature" in part else {}
        )
        return {name: camel(it) if isinstance(it, dict) else it for name, it in part.items()} | signature

    return [(content["role"], list(map(part_of, content["parts"]))) for content in contents]


def tools_of(body):
    return [
        {name: list(map(camel, it)) if name == "functionDeclarations" else it for name, it in tool.items()}
        for tool in body["tools"]
    ]


@pytest.mark.parametrize("name", EXCHANGES)
async def test_an_exchange_replays(corpus, stand_in, connect, name):
    exchanges = json.loads((corpus / "gemini-exchanges" / f"{name}.json").read_text())
    opening, replies = exchanges[0]["request"], []
    model, _, method = exchanges[0]["method"].partition(":")
    gemini, contents = connect(stream=method.startswith("stream")), list(opening["contents"])
    tools = tools_of(opening)
    searches = [{"google_search": {}} for tool in tools if "googleSearch" in tool]
    fields = {
        "declarations": tools[-1].get("functionDeclarations", ()),
        "response_schema": opening["generationConfig"].get("responseJsonSchema"),
        "options": Agent("a", instructions="Help.", config={"tools": searches}).options,
    }
    for exchange in exchanges:
        accepted, body = exchange["request"], exchange["response"]
        if replies:
            results = [part["functionResponse"]["response"] for part in accepted["contents"][-1]["parts"]]
            answers = [
                (it.id, it.name, result) for it, result in zip(replies[-1].calls, results, strict=True)
            ]
            contents += [replies[-1].content, function_responses(answers)]
        is_stream = isinstance(body, str)
        stand_in.script(faults.raw((body if is_stream else json.dumps(body)).encode(), 200, is_stream))
        replies.append(await gemini.generate(Request(model, "", list(contents), **fields)))

        ours = stand_in.requests[-1]
        assert ours.stream == is_stream
        assert comparable(ours.contents) == comparable(accepted["contents"])
        assert tools_of(ours.body) == tools_of(accepted)
        # AUTO and TEXT are Gemini's defaults.
        assert ours.body["toolConfig"] == accepted.get(
            "toolConfig", {"functionCallingConfig": {"mode": "AUTO"}}
        )
        generation = ours.generation_config | {"responseModalities": ["TEXT"]}
        assert {name: it for name, it in generation.items() if name != "maxOutputTokens"} == accepted[
            "generationConfig"
        ]

    last = replies[-1]
    citations = last.built_in.citations if last.built_in else []
    assert ([it.usage.searches for it in replies], len(citations)) == EXCHANGES[name]
    assert json.loads(last.text) == CITY if fields["response_schema"] else last.text.startswith("2 + 2 is")
