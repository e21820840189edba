"""The model's responses, kept so that a later run needs no key and gives the same result."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from surecall.base_models import JsonObject, describe
from surecall.evals.case_files import EvalError, read_text
from surecall.gemini import ModelFailure, Reply, Request
from surecall.gemini.failures import failure
from surecall.rules import endings
from surecall.tools import READ_MORE, Tool
from surecall.tools.canonical_json import digest, dumps

_CURSOR = re.compile(r'"next_cursor":"([^"\\]+)"')
_REPLY = TypeAdapter(Reply)
AGAIN = "Record again with --record."
# Part of the format: recordings hold digests of these words, so they must never change.
_EFFECTS = {
    "read": "This tool only reads; it changes nothing.",
    "write": "This tool writes: it changes data as soon as it is called.",
    "action": "This tool only prepares the action; nothing happens until the user confirms it.",
    "policy": "This tool requests the action. It may be carried out at once, or wait for approval.",
}


class Stale(Exception):
    """The recording does not answer this request."""


class Setting(BaseModel, frozen=True):
    """What the model was told besides the conversation."""

    model: str
    instructions: str
    declarations: dict[str, str]

    @classmethod
    def of(cls, request: Request, tools: Mapping[str, Tool]) -> Self:
        declarations = {it["name"]: _digest_of(it, tools.get(it["name"])) for it in request.declarations}
        return cls(
            model=request.model, instructions=digest(request.instructions)[:16], declarations=declarations
        )

    def changes_to(self, now: Self) -> list[str]:
        before, after = self.declarations, now.declarations
        changes = [f"the tool {name} was added" for name in after if name not in before]
        changes += [f"the tool {name} was removed" for name in before if name not in after]
        changes += [
            f"the declaration of {it} changed" for it in before if after.get(it, before[it]) != before[it]
        ]
        changes += ["the instructions changed"] if self.instructions != now.instructions else []
        return changes + (
            [f"the model was {self.model} and is {now.model}"] if self.model != now.model else []
        )


def _digest_of(declaration: JsonObject, tool: Tool | None) -> str:
    """With the tool's version, since the model answered to results of that shape."""
    if tool and tool.declaration == declaration:
        effect = _EFFECTS["policy" if tool.has_approval_policy else tool.effect]
        told = f"{tool.told}\n\n{effect} Schema version {tool.version}."
        declaration = declaration | {"description": told, "parametersJsonSchema": tool.parameters}
    return digest(declaration)[:16]


class Response(BaseModel, frozen=True):
    setting: str
    reply: Reply | None = None
    failure: str | None = None
    cursors: list[str] = []
    """Those that the model had been given, where it used one. They differ from run to run."""
    delegate: str | None = Field(None, exclude_if=lambda delegate: delegate is None)
    """Tells a delegate's responses from those of others, which may come in another order next time."""


def delegate_of(request: Request) -> str | None:
    asked = request.contents[0]["parts"][-1].get("text", "")
    return digest([request.instructions, asked])[:16] if endings.is_from_agent(asked) else None


class Take(BaseModel):
    """One run of one case: the responses of each turn."""

    script: str
    turns: list[list[Response]] = []


class Recording(BaseModel):
    format: Literal["surecall-recording/1"] = "surecall-recording/1"
    settings: dict[str, Setting] = {}
    cases: dict[str, dict[int, Take]] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            recording = cls.model_validate(json.loads(read_text(path)))
        except ValueError as error:
            cause = describe(error) if isinstance(error, ValidationError) else error
            raise EvalError(f"{path} is not a recording ({cause}). Make one with --record.") from None
        if "format" not in recording.model_fields_set:
            raise EvalError(f"{path} is not a recording. Make one with --record.")
        return recording

    def _responses(self) -> list[Response]:
        takes = (take for own in self.cases.values() for take in own.values())
        return [response for take in takes for turn in take.turns for response in turn]

    @property
    def is_of_gemini(self) -> bool:
        return any(it.reply and not it.reply.stand_in for it in self._responses())

    def as_json(self) -> str:
        unused = self.settings.keys() - {response.setting for response in self._responses()}
        return (
            json.dumps(
                self.model_dump(exclude={"settings": unused}), ensure_ascii=False, indent=1, sort_keys=True
            )
            + "\n"
        )

    def take(self, case_id: str, repeat: int, script: str) -> Take:
        takes = self.cases.get(case_id, {})
        if repeat not in takes:
            cause = f"has only {len(takes)} of this case's repeats" if takes else "lacks this case"
            raise Stale(f"The recording {cause}. {AGAIN}")
        if takes[repeat].script != script:
            raise Stale(f"The case's messages, decisions or stubs changed after it was recorded. {AGAIN}")
        return takes[repeat]

    def response(
        self, request: Request, tools: Mapping[str, Tool], outcome: Reply | ModelFailure
    ) -> Response:
        setting = Setting.of(request, tools)
        key = digest(setting.model_dump())[:16]
        self.settings[key] = setting
        if isinstance(outcome, ModelFailure):
            return Response(setting=key, failure=outcome.code, delegate=delegate_of(request))
        turns_page = any(call.name == READ_MORE for call in outcome.calls)
        return Response(
            setting=key,
            reply=outcome,
            cursors=_cursors(request) if turns_page else [],
            delegate=delegate_of(request),
        )

    def play(self, response: Response, request: Request, tools: Mapping[str, Tool]) -> Reply:
        if changes := self.settings[response.setting].changes_to(Setting.of(request, tools)):
            raise Stale(f"The recording is out of date: {'; '.join(changes)}. {AGAIN}")
        if response.reply is None:
            raise replace(failure(response.failure or "empty_reply", "recorded"), retry_after=0.001)
        if not response.cursors:
            return response.reply
        text = _REPLY.dump_json(response.reply).decode()
        for then, now in zip(response.cursors, _cursors(request), strict=False):
            text = text.replace(then, now)
        return _REPLY.validate_json(text)


def _cursors(request: Request) -> list[str]:
    return _CURSOR.findall(dumps(request.contents))
