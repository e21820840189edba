"""A request as a responder or a test sees it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

from pydantic.alias_generators import to_camel
from pydantic_core import to_json

from surecall.base_models import JsonObject
from surecall.devserver.standin.media import Media

BYTES_PER_TOKEN = 4


def camel(fields: JsonObject) -> JsonObject:
    """Gemini accepts both casings of its own keys. Only one level changes: deeper keys may be the user's."""
    return {to_camel(name) if "_" in name else name: value for name, value in fields.items()}


def _responses(contents: list[JsonObject]) -> list[tuple[str, JsonObject]]:
    answers = (part.get("functionResponse") for content in contents for part in content["parts"])
    return [(answer["name"], answer["response"]) for answer in answers if answer]


@dataclass
class StandInRequest:
    body: JsonObject
    model: str
    path: str = ""
    stream: bool = False
    size: int = 0
    headers: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def contents(self) -> list[JsonObject]:
        contents: list[JsonObject] = self.body.get("contents", [])
        return contents

    @cached_property
    def _blobs(self) -> list[tuple[JsonObject, str | None]]:
        blobs: list[tuple[JsonObject, str | None]] = []
        for content in self.contents:
            for part in content["parts"]:
                if "inlineData" in part:
                    blobs.append((camel(part["inlineData"]), None))
                elif "parts" in (answer := part.get("functionResponse", ())):
                    inner = (camel(it).get("inlineData") for it in answer["parts"])
                    blobs += [(camel(blob), answer["name"]) for blob in inner if blob]
        return blobs

    @cached_property
    def files(self) -> list[Media]:
        """The inline data of all contents, in order."""
        return [Media.of(blob, tool) for blob, tool in self._blobs]

    @property
    def tokens(self) -> int:
        """A file counts by its pictures or pages, not by its bytes."""
        text = self.size - sum(len(blob.get("data", "")) for blob, _ in self._blobs)
        return text // BYTES_PER_TOKEN + sum(file.tokens for file in self.files)

    @property
    def instructions(self) -> str:
        return "".join(part["text"] for part in self.body.get("systemInstruction", {}).get("parts", ()))

    @cached_property
    def declared(self) -> list[JsonObject]:
        tools = map(camel, self.body.get("tools", ()))
        return [camel(function) for tool in tools for function in tool.get("functionDeclarations", ())]

    @cached_property
    def built_in(self) -> list[str]:
        """Gemini's own tools that are on offer, such as `googleSearch`."""
        tools = map(camel, self.body.get("tools", ()))
        return [name for tool in tools for name in tool if name != "functionDeclarations"]

    @cached_property
    def declarations(self) -> dict[str, JsonObject]:
        return {function["name"]: function for function in self.declared}

    @cached_property
    def prefixes(self) -> list[bytes]:
        """A digest of the prompt before each content, and lastly of it all. Signatures are no part of it."""
        running = hashlib.sha256(to_json([self.instructions, self.declared, *self.built_in]))
        digests = [running.digest()]
        for content in self.contents:
            parts = [
                {name: value for name, value in part.items() if name != "thoughtSignature"}
                for part in content["parts"]
                if part.get("text") != ""
            ]
            running.update(to_json([content.get("role", "user"), parts]))
            digests.append(running.digest())
        return digests

    @cached_property
    def generation_config(self) -> JsonObject:
        return camel(self.body.get("generationConfig", {}))

    @property
    def response_schema(self) -> JsonObject | None:
        return self.generation_config.get("responseJsonSchema")

    @property
    def is_vertex(self) -> bool:
        return "/publishers/" in self.path

    @cached_property
    def calling_config(self) -> JsonObject:
        return camel(camel(self.body.get("toolConfig", {})).get("functionCallingConfig", {}))

    @property
    def mode(self) -> str:
        return str(self.calling_config.get("mode", "AUTO"))

    @property
    def allowed(self) -> list[str] | None:
        return self.calling_config.get("allowedFunctionNames")

    @cached_property
    def turn(self) -> list[JsonObject]:
        """The contents from the user's latest ordinary message on."""
        for index in reversed(range(len(self.contents))):
            content = self.contents[index]
            if content.get("role") != "model" and not _responses([content]):
                return self.contents[index:]
        return self.contents

    @property
    def user_text(self) -> str:
        return next((part["text"] for part in reversed(self.turn[0]["parts"]) if "text" in part), "")

    @property
    def round(self) -> int:
        """How often the model has responded since `user_text`."""
        return sum(content.get("role") == "model" for content in self.turn)

    @property
    def results(self) -> list[tuple[str, JsonObject]]:
        """(name, response) for each call that the last content answers."""
        return _responses(self.contents[-1:])

    @property
    def turn_results(self) -> list[tuple[str, JsonObject]]:
        return _responses(self.turn)
