"""The stand-in refuses what Gemini refuses."""

import pytest
from google.genai import errors, types

from surecall.devserver.standin import Call, GeminiStandIn, call, delayed
from surecall.rules.wire import function_responses, model_text, user_text

HELLO = user_text("Hello")


def model(*parts):
    return {"role": "model", "parts": list(parts)}


def answers(*names, response=None):
    return function_responses((name[-1], name[0], response or {}) for name in names)


def answer_then(part):
    return {"role": "user", "parts": [*answers("a")["parts"], part]}


def signed(part, signature):
    return part | {"thoughtSignature": signature}


def unsigned(part):
    return {"functionCall": part["functionCall"]}


# Each takes two parallel calls as they were issued, of which the first is signed.
HISTORIES = {
    "unanswered call": (lambda a, b: [HELLO, model(a, b), answers("a")], "number of function response parts"),
    "text instead of answers": (lambda a, b: [HELLO, model(a), HELLO], "number of function response parts"),
    "calls split up": (lambda a, b: [HELLO, model(a), model(b), answers("a", "b")], "missing a thought_sig"),
    "call rebuilt": (lambda a, b: [HELLO, model(unsigned(a)), answers("a")], "missing a thought_sig"),
    "signature not base64": (lambda a, b: [HELLO, model(signed(a, "b'x'")), answers("a")], "Base64"),
    "signature corrupted": (lambda a, b: [HELLO, model(signed(a, "AAAA")), answers("a")], "Corrupted"),
    "signature moved": (
        lambda a, b: [HELLO, model(signed(b, a["thoughtSignature"])), answers("b")],
        "Corrupted",
    ),
    "opens with a call": (
        lambda a, b: [model(a), answers("a"), HELLO],
        "function call turn comes immediately",
    ),
    "call dropped": (lambda a, b: [HELLO, answers("a")], "function response turn comes immediately"),
    "empty reply kept": (lambda a, b: [HELLO, model(), HELLO], "contents[1].parts: contents.parts must not"),
    "function role": (lambda a, b: [HELLO, model(a), answers("a") | {"role": "function"}], "Role 'function'"),
    "media after a response": (
        lambda a, b: [
            HELLO,
            model(a),
            answer_then({"inlineData": {"mimeType": "image/png", "data": "AA=="}}),
        ],
        "ending with a model turn",
    ),
    "text after a response": (
        lambda a, b: [HELLO, model(a), answer_then({"text": "x"})],
        "ending with a model",
    ),
    "ends on the model": (lambda a, b: [HELLO, model_text("Hi")], "ending with a model turn"),
    "$ref in a result": (
        lambda a, b: [HELLO, model(a), answers("a", response={"output": [{"$ref": "#/$defs/x"}]})],
        "The referenced name `#/$defs/x`",
    ),
    "NaN": (lambda a, b: [HELLO, model(a), answers("a", response={"n": float("nan")})], "Invalid JSON"),
    "wrong order": (lambda a, b: [HELLO, model(a, b), answers("b", "a")], "do not match"),
    "wrong id": (lambda a, b: [HELLO, model(a), answers("az")], "do not match"),
    "wrong name": (lambda a, b: [HELLO, model(a), answers("za")], "do not match"),
    "empty part": (lambda a, b: [{"role": "user", "parts": [{}]}], "required oneof"),
}


@pytest.fixture
async def issued(stand_in, ask):
    stand_in.script([Call("a", id="a"), Call("b", id="b")])
    stand_in.responder = lambda request: "Accepted"
    return (await ask()).content["parts"]


@pytest.mark.parametrize("fault", HISTORIES)
async def test_damaged_histories(stand_in, ask, issued, fault):
    history, message = HISTORIES[fault]
    failure = await ask(*history(*issued))
    (rejection,) = stand_in.rejections
    assert message in rejection
    assert failure.code in ("damaged_history", "bad_request")
    assert len(stand_in.requests) == 1


async def test_sound_histories(ask, issued):
    a, b = issued
    for history in (
        [HELLO, model(a, b), answers("a", "b")],
        [HELLO, model(unsigned(a)), answers("a"), model_text("Done"), HELLO],
        [HELLO, model(signed(b, "skip_thought_signature_validator")), answers("b")],
    ):
        assert (await ask(*history)).text == "Accepted"


async def test_signatures_outlive_a_restart(connect, ask, issued):
    with GeminiStandIn(lambda request: "Accepted") as other:
        reply = await ask(HELLO, model(*issued), answers("a", "b"), gemini=connect(other.client()))
    assert reply.text == "Accepted"


async def test_a_mismatch_can_be_silent(stand_in, ask, issued):
    stand_in.silent_mismatch = True
    assert (await ask(HELLO, model(*issued), answers("a"))).code == "empty_reply"
    assert len(stand_in.rejections) == 1


def tools(*declarations, **calling):
    config = {"tools": [{"function_declarations": list(declarations)}]} if declarations else {}
    return config | ({"tool_config": {"function_calling_config": calling}} if calling else {})


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (tools({"name": "1st"}), "Invalid function name"),
        (tools({"name": "a"}, {"name": "a"}), "Duplicate function declaration found: a"),
        (tools(*({"name": f"t{n}"} for n in range(513))), "At most 512"),
        (tools({"name": "a", "parameters_json_schema": {"type": "string"}}), "must describe an object"),
        (tools(mode="ANY"), "without function_declarations"),
        (tools({"name": "a"}, mode="AUTO", allowed_function_names=["a"]), "only when function calling mode"),
        (tools({"name": "a"}, mode="ANY", allowed_function_names=["b"]), "undeclared function: b"),
        ({"http_options": {"timeout": 9000}}, "deadline 9s is too short"),
        ({"http_options": {"headers": {"x-goog-api-key": "wrong"}}}, "API key not valid"),
        ({"system_instruction": "x" * 21_000_000}, "payload size exceeds"),
    ],
)
def test_bad_requests(stand_in, config, message):
    with stand_in.client() as client, pytest.raises(errors.ClientError, match=message):
        client.models.generate_content(model="m", contents="Hello", config=config)


@pytest.mark.parametrize("vertexai", [False, True])
def test_the_sdks_own_tool_loop_is_accepted(stand_in, vertexai):
    def double(some_number: int) -> int:
        return some_number * 2

    stand_in.script(call("double", some_number=4))
    stand_in.responder = lambda request: delayed(0.001, str(request.results))
    with stand_in.client(vertexai=vertexai) as client:
        chat = client.chats.create(model="m", config=types.GenerateContentConfig(tools=[double]))
        assert chat.send_message("Double four").text == "[('double', {'result': 8})]"


@pytest.mark.parametrize(("responder", "error"), [(None, LookupError), (lambda _: 1 / 0, ZeroDivisionError)])
async def test_having_no_reply_is_a_final_error(stand_in, ask, responder, error):
    stand_in.responder = responder
    assert not (await ask()).retryable
    assert [type(it) for it in stand_in.errors] == [error]
