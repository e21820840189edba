"""What Gemini refuses, in its own words where they are known."""

import re
from collections.abc import Iterator

from pydantic_core import from_json

from surecall.base_models import Json, JsonObject
from surecall.devserver.standin.request import StandInRequest, camel
from surecall.devserver.standin.signatures import Signatures
from surecall.gemini import thinking

MAX_BYTES = 20 * 1024 * 1024
BUILT_IN_PARTS = {"toolCall", "toolResponse"}
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
_DATA = {
    "text",
    "functionCall",
    "functionResponse",
    "inlineData",
    "fileData",
    "executableCode",
    "codeExecutionResult",
} | BUILT_IN_PARTS
_PART_FIELDS = _DATA | {"thought", "thoughtSignature", "partMetadata", "mediaResolution", "videoMetadata"}
_REQUEST_FIELDS = {
    "cachedContent",
    "contents",
    "continuationToken",
    "generationConfig",
    "labels",
    "safetySettings",
    "serviceTier",
    "systemInstruction",
    "toolConfig",
    "tools",
}
_COUNT = (
    "Please ensure that the number of function response parts is equal to the number of function call "
    "parts of the function call turn."
)
_MODEL_LAST = "Requests ending with a model turn are not supported."


class Refusal(Exception):
    """A 400 INVALID_ARGUMENT."""


class Mismatch(Refusal):
    """Responses that do not match their calls, which the service may answer with an empty STOP instead."""


class Outdated(Refusal):
    """A signature after an edited prompt. Gemini's wording is not known, so the client is given no reason."""


def parse(body: bytes) -> JsonObject:
    if len(body) > MAX_BYTES:
        raise Refusal(f"Request payload size exceeds the limit: {MAX_BYTES} bytes.")
    return camel(from_json(body, allow_inf_nan=False, cache_strings="keys"))


def check(request: StandInRequest, signatures: Signatures, *, has_ref: bool) -> None:
    _check_fields(request.body, _REQUEST_FIELDS | {"modelArmorConfig" if request.is_vertex else "store"})
    _check_thinking(request)
    if request.response_schema and request.generation_config.get("responseMimeType") != "application/json":
        raise Refusal("A response schema needs the response MIME type application/json.")
    deadline = request.headers.get("x-server-timeout")
    if deadline and float(deadline) < 10:
        raise Refusal(f"Manually set deadline {deadline}s is too short. Minimum allowed deadline is 10s.")
    _check_tools(request)
    _check_shapes(request.contents)
    _check_signatures(request, signatures)
    _check_pairing(request.contents)
    _check_media(request)
    if has_ref:
        _check_references(request.contents)
    _check_prefixes(request, signatures)


def _check_fields(fields: JsonObject, known: set[str]) -> None:
    if unknown := fields.keys() - known:
        raise Refusal(f'Invalid JSON payload received. Unknown name "{min(unknown)}": Cannot find field.')


def _check_thinking(request: StandInRequest) -> None:
    config = camel(request.generation_config.get("thinkingConfig", {}))
    level, levels = config.get("thinkingLevel"), thinking.levels_of(request.model)
    if level and levels and level.lower() not in levels:
        raise Refusal(f"Thinking level {level} is not supported for this model.")


def _check_tools(request: StandInRequest) -> None:
    if len(request.declared) > 512:
        raise Refusal("At most 512 function declarations can be specified.")
    names: set[str] = set()
    for function in request.declared:
        name = function.get("name", "")
        if not _NAME.fullmatch(name):
            raise Refusal(f"Invalid function name. Must start with a letter or an underscore: {name!r}")
        if name in names:
            raise Refusal(f"Duplicate function declaration found: {name}")
        names.add(name)
        if "parametersJsonSchema" in function:
            if "parameters" in function:
                raise Refusal(f"{name}: parameters and parameters_json_schema are mutually exclusive.")
            if function["parametersJsonSchema"].get("type", "object") != "object":
                raise Refusal(f"{name}: parameters_json_schema must describe an object.")
    shows_built_in = camel(request.body.get("toolConfig", {})).get("includeServerSideToolInvocations")
    if request.built_in and names and not shows_built_in:
        raise Refusal(
            "Please enable tool_config.include_server_side_tool_invocations to use Built-in tools with "
            "Function calling."
        )
    if request.calling_config and not names:
        raise Refusal("Function calling config is set without function_declarations.")
    if request.mode not in ("AUTO", "ANY", "NONE", "VALIDATED"):
        raise Refusal(f"Invalid value at 'tool_config.function_calling_config.mode': {request.mode}")
    if request.allowed:
        if request.mode not in ("ANY", "VALIDATED"):
            raise Refusal("Please set allowed_function_names only when function calling mode is ANY.")
        if undeclared := set(request.allowed) - names:
            raise Refusal(f"allowed_function_names holds an undeclared function: {min(undeclared)}")


def _check_shapes(contents: list[JsonObject]) -> None:
    """Also brings each part's keys to camel case, for the checks that follow and for responders."""
    if not contents:
        raise Refusal("* GenerateContentRequest.contents: contents is not specified")
    for index, content in enumerate(contents):
        if (role := content.get("role", "user")) not in ("user", "model"):
            raise Refusal(f"Role '{role}' is not supported. Please use a valid role: MODEL, USER.")
        parts = content.get("parts")
        if not parts:
            raise Refusal(
                f"* GenerateContentRequest.contents[{index}].parts: contents.parts must not be empty."
            )
        for place, part in enumerate(parts):
            if not part.keys() <= _PART_FIELDS:
                parts[place] = part = camel(part)
                _check_fields(part, _PART_FIELDS)
            if len(part.keys() & _DATA) != 1 or (role == "user" and part.get("text") == ""):
                raise Refusal(
                    f"* GenerateContentRequest.contents[{index}].parts[{place}].data: "
                    "required oneof field 'data' must have one initialized field"
                )


def _check_media(request: StandInRequest) -> None:
    try:
        files = request.files
    except ValueError:
        raise Refusal("Invalid value at 'inline_data.data' (TYPE_BYTES), Base64 decoding failed.") from None
    for file in files:
        if objection := file.objection:
            raise Refusal(objection)


def _check_signatures(request: StandInRequest, signatures: Signatures) -> None:
    for content in request.turn:
        first_call = next((part for part in content["parts"] if "functionCall" in part), None)
        if first_call and not first_call.get("thoughtSignature"):
            raise Refusal("Function call is missing a thought_signature in functionCall parts.")
        for part in content["parts"]:
            if "thoughtSignature" not in part and not BUILT_IN_PARTS.isdisjoint(part):
                raise Refusal("A built-in tool's part is missing a thought_signature.")
            try:
                fits = "thoughtSignature" not in part or signatures.is_genuine(part)
            except ValueError:
                raise Refusal("Invalid value at 'thought_signature': Base64 decoding failed.") from None
            if not fits:
                raise Refusal(f"{'Invalid' if request.is_vertex else 'Corrupted'} thought signature.")


def _check_prefixes(request: StandInRequest, signatures: Signatures) -> None:
    for index, content in enumerate(request.contents):
        for part in content["parts"]:
            if "thoughtSignature" in part and signatures.is_outdated(part, request, index):
                raise Outdated(f"The prompt before contents[{index}] has changed since that was signed.")


def _check_pairing(contents: list[JsonObject]) -> None:
    waiting: list[tuple[str, str | None]] = []
    after_user = False
    for content in contents:
        from_user = content.get("role") != "model"
        calls, answers = [], []
        for part in content["parts"]:
            if "functionResponse" in part:
                answers.append(_identify(part["functionResponse"], part["functionResponse"].get("response")))
            elif answers:
                raise Refusal(_MODEL_LAST)
            elif "functionCall" in part:
                calls.append(_identify(part["functionCall"], part["functionCall"].get("args", {})))
        if calls and (from_user or not after_user):
            raise Refusal(
                "Please ensure that function call turn comes immediately after a user turn or after a "
                "function response turn."
            )
        if answers and not (waiting and from_user):
            raise Refusal(
                "Please ensure that function response turn comes immediately after a function call turn."
            )
        if len(answers) != len(waiting):
            raise Mismatch(_COUNT)
        if answers != waiting:
            raise Mismatch(
                f"Function responses {answers} do not match the calls {waiting} in name, id and order."
            )
        waiting, after_user = calls, from_user
    if not after_user:
        raise Refusal(_MODEL_LAST)


def _identify(function: JsonObject, payload: Json) -> tuple[str, str | None]:
    if not function.get("name"):
        raise Refusal("* GenerateContentRequest.contents.parts: Name cannot be empty.")
    if not isinstance(payload, dict):
        raise Refusal(f"Invalid value for {function['name']} (type.googleapis.com/google.protobuf.Struct).")
    return function["name"], function.get("id")


def _check_references(contents: list[JsonObject]) -> None:
    answers = (part.get("functionResponse") for content in contents for part in content["parts"])
    for answer in filter(None, answers):
        media = [camel(data) for part in answer.get("parts", ()) for data in part.values()]
        for name in _references(answer["response"]):
            if all(name != data.get("displayName") for data in media):
                raise Refusal(
                    f"The referenced name `{name}` in function_response.response does not match to a "
                    "display_name in the function_response.parts."
                )


def _references(value: Json) -> Iterator[Json]:
    if isinstance(value, dict):
        if "$ref" in value:
            yield value["$ref"]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _references(item)
