"""Reading `Agent(config=...)`. Only the options that are listed here reach Gemini."""

from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_camel

from surecall.api.errors import DefinitionError
from surecall.base_models import Json, JsonObject, describe
from surecall.rules.gemini_options import URL_CONTEXT, GeminiOptions

if TYPE_CHECKING:
    from google.genai.types import GenerateContentConfig

_GENERATION = (
    "thinking_config",
    "max_output_tokens",
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "stop_sequences",
    "media_resolution",
    "audio_timestamp",
)
_TERMS = ("safety_settings", "model_armor_config", "service_tier", "labels")
_BUILT_IN = ("google_search", "url_context", "code_execution")

_DECLARE = "a call would pass no guard; declare it with @agent.read, @agent.write or @agent.action"
_TYPED = "Surecall must validate the answer; pass Agent(output=YourModel)"
_REMEDIES = {
    "function_declarations": _DECLARE,
    "mcp_servers": "a call would pass no guard; expose the server's tools with agent.mcp(...)",
    "computer_use": "its actions would pass no guard; declare each action as a tool of the agent",
    "automatic_function_calling": "Surecall runs each call itself, behind its guards; leave it out",
    "system_instruction": "it would replace the agent's instructions; pass Agent(instructions=...)",
    "tool_config": "Surecall enforces which tools may be called; pass Agent(mode=...)",
    "cached_content": "it can hold instructions and tools; leave it out, as Gemini caches by itself",
    "candidate_count": "a conversation takes one reply; leave it out",
    "http_options": (
        "it can rewrite or repeat any request; set SURECALL_MODEL_TIMEOUT_SECONDS, "
        "or give the options to a genai.Client and return that from client="
    ),
    "response_schema": _TYPED,
    "response_json_schema": _TYPED,
    "response_mime_type": _TYPED,
    "response_modalities": "an answer is text; leave it out",
    "store": "erasing a conversation could not reach Google's copy; leave it out",
}


def options_of(config: object, *, keeps_url_context: bool) -> GeminiOptions:
    options = GeminiOptions() if config is None else _read(_parsed(config), keeps_url_context)
    if keeps_url_context and URL_CONTEXT not in options.built_in:
        raise DefinitionError("keep_url_context needs URL context in config.tools; add it, or leave this out")
    return options


def _parsed(config: object) -> "GenerateContentConfig":
    from google.genai.types import GenerateContentConfig  # Slow to import, and most agents do without.

    if not isinstance(config, GenerateContentConfig | dict):
        raise DefinitionError(f"config is a {type(config).__name__}; pass a GenerateContentConfig")
    try:
        return GenerateContentConfig.model_validate(config)
    except ValidationError as error:
        raise DefinitionError(f"config is no GenerateContentConfig: {describe(error)}") from None


def _read(config: "GenerateContentConfig", keeps_url_context: bool) -> GeminiOptions:
    from google.genai.types import Tool

    _require_only(config, "config", (*_GENERATION, *_TERMS, "tools"))
    built_in: JsonObject = {}
    for tool in config.tools or ():
        if type(tool) is not Tool:
            raise DefinitionError(f"config.tools holds a {type(tool).__name__}: {_DECLARE}")
        _require_only(tool, "config.tools", _BUILT_IN)
        built_in |= _wire(tool, _BUILT_IN)
    thinking = config.thinking_config
    if thinking and thinking.thinking_level and thinking.thinking_budget is not None:
        raise DefinitionError("config has a thinking level and a thinking budget; Gemini takes only one")
    return GeminiOptions(_wire(config, _GENERATION), _wire(config, _TERMS), built_in, keeps_url_context)


def _require_only(given: BaseModel, where: str, allowed: tuple[str, ...]) -> None:
    for name, value in given:
        if value is not None and name not in allowed:
            remedy = _REMEDIES.get(name, f"Surecall does not support it; use only: {', '.join(allowed)}")
            raise DefinitionError(f"{where} sets {name}: {remedy}")


def _wire(given: BaseModel, names: tuple[str, ...]) -> JsonObject:
    dumped: dict[str, Json] = given.model_dump(
        mode="json", by_alias=True, exclude_none=True, include={*names}
    )
    return {key: dumped[key] for key in map(to_camel, names) if key in dumped}
