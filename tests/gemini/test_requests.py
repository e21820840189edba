"""What a request says beside the conversation, and the advice that comes with a refusal."""

import json
from contextlib import nullcontext
from dataclasses import replace

import pytest

from surecall import Mode
from surecall.api.errors import ConfigurationError
from surecall.devserver.standin import GeminiStandIn, faults
from surecall.gemini import ModelFailure, Request
from surecall.rules.wire import user_text

TOOLS = [{"name": "order_status"}]


async def test_google_is_asked_not_to_store_requests(stand_in, connect, ask, stream):
    stand_in.responder = lambda _: "Hello."
    for client in (None, stand_in.client(), stand_in.client(vertexai=True)):
        assert (await ask(gemini=connect(client, stream=stream))).text == "Hello."
    assert [request.body.get("store") for request in stand_in.requests] == [False, False, None]


async def test_a_response_schema_is_sent_beside_the_tools(stand_in, ask, stream):
    stand_in.responder, schema = lambda _: '{"city": "Lima"}', {"type": "object", "required": ["city"]}
    assert (await ask(declarations=TOOLS, response_schema=schema, stream=stream)).text == '{"city": "Lima"}'
    (request,) = stand_in.requests
    assert request.response_schema == schema and list(request.declarations) == ["order_status"]


async def test_contents_that_are_encoded_already_make_the_same_request(stand_in, ask, stream):
    stand_in.responder = lambda _: "Hello."
    contents = [user_text('100%b of "中文"'), {"role": "model", "parts": [{"text": "]}"}]}, user_text("Hi")]
    for encoded in (None, [json.dumps(content).encode() for content in contents]):
        assert (await ask(*contents, declarations=TOOLS, encoded=encoded, stream=stream)).text == "Hello."
    plain, joined = (request.body for request in stand_in.requests)
    assert joined == plain and joined["contents"] == contents


@pytest.mark.parametrize(
    "text",
    [
        "declaration:default_api:cet outil{demandes:[]}",
        "default_api:order_status{order_id:ORD_1}",
        "I will call default_api.order_status.",
        "call:order_status{order_id:<ctrl46>ORD_1<ctrl46>}",
        '```tool_code\nprint(default_api.gone(order_id="ORD_1"))\n```',
        'Let me look.\ntool_code\norder_status(order_id="ORD_1")',
        'default_api.getOrder(order_id="ORD_1")',
        'tool_code: order_status(order_id="ORD_1")',
        '{"tool_code": "order_status()"}',
        '{"functionCall": {"name": "order_status", "args": {}}}',
        'One moment.\n\norder_status(order_id="ORD_1")',
        "<tool_code>order_status()</tool_code>",
        '```python\norder_status(order_id="ORD_1")\n```',
        '{"name": "order_status", "args": {"order_id": "ORD_1"}}',
    ],
)
async def test_a_call_written_as_text_is_a_malformed_reply(stand_in, ask, text):
    stand_in.script(text)
    failure = await ask(declarations=TOOLS)
    assert (failure.code, failure.retryable, failure.usage.total > 0) == ("malformed_reply", True, True)


@pytest.mark.parametrize(
    "text",
    [
        "I used order_status(order_id) to look it up.",
        "Create it with `default_api.DefaultApi(client)`.",
        "The column tool_code holds the drill's number.",
        '{"name": "Ada", "args": []}',
        "print(total)",
    ],
)
async def test_an_answer_that_only_resembles_one_stays(stand_in, ask, text):
    stand_in.script(text)
    assert (await ask(declarations=TOOLS)).text == text


@pytest.mark.parametrize(
    ("model", "level"),
    [("gemini-4-hydrogen", "minimal"), ("models/gemini-4-carbon", "xhigh"), ("gemini-3.8-flash", "minimal")],
)
async def test_a_thinking_level_that_the_model_refuses_stops_the_start(connect, model, level):
    with pytest.raises(
        ConfigurationError, match=f"is {level}, which {model} refuses. Use one of low, medium"
    ):
        connect(model=model, thinking=level)
    connect(model="a-newer-model", thinking=level)


async def test_the_stand_in_refuses_such_a_level_too(stand_in, connect):
    with pytest.raises(ModelFailure, match="Thinking level XHIGH is not supported"):
        await connect(thinking="xhigh").generate(Request("gemini-4-carbon", "", [user_text("Hello")]))


@pytest.mark.parametrize("bound", [True, False])
async def test_the_stand_in_binds_a_signature_to_its_prompt_and_model(connect, bound):
    with GeminiStandIn(lambda _: "Hello.", bind_signatures=bound) as server:
        gemini, first = connect(server.client()), Request("gemini-4-hydrogen", "Help.", [user_text("Hi")])
        rest = [(await gemini.generate(first)).content, user_text("More")]
        second = replace(first, contents=[*first.contents, *rest])
        await gemini.generate(replace(second, mode=Mode.none()))
        await gemini.generate(replace(second, model="gemini-4-neon", instructions="Be brief."))
        for edit in (
            {"instructions": "Be brief."},
            {"declarations": TOOLS},
            {"contents": [user_text("Ho"), *rest]},
        ):
            with (
                pytest.raises(ModelFailure, match="contains an invalid argument") if bound else nullcontext()
            ):
                await gemini.generate(replace(second, **edit))


async def test_the_free_tier_and_vertexs_locations_are_explained_where_they_bite(stand_in, connect, ask):
    stand_in.script(faults.daily_quota(), faults.rate_limited(), faults.http(404), faults.http(404))
    details = [(await ask()).detail for _ in range(3)]
    details.append((await ask(gemini=connect(stand_in.client(vertexai=True)))).detail)
    assert ["free tier" in it for it in details] == [True, False, False, False]
    assert ["GOOGLE_CLOUD_LOCATION" in it for it in details] == [False, False, False, True]
