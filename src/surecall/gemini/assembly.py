"""Builds one reply from response bodies, stream chunks and continuations. No I/O."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace

from surecall.base_models import Json, JsonObject
from surecall.gemini import built_in
from surecall.gemini.exchange import BuiltInUse, ProposedCall, Reply, Usage
from surecall.gemini.failures import failure, from_finish
from surecall.rules.wire import text_of

MAX_DEPTH = 64
_PLAIN_TEXT = {"text", "thought"}
_PART_METADATA = {"thought", "thoughtSignature"}
_ORDINARY = {*_PLAIN_TEXT, *_PART_METADATA, "functionCall"}
_SIGNATURE = re.compile(r"[\w+/-]*={0,2}", re.ASCII)
_PATH_STEP = re.compile(r"""\[(\d+)\]|\.([^.\[]+)|\['([^']*)'\]|\["([^"]*)"\]""")
# What reading JSON of the wrong shape raises.
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)


class Assembly:
    def __init__(
        self, model: str, on_text: Callable[[str], None] | None = None, before: Sequence[JsonObject] = ()
    ) -> None:
        """`before` has the request's contents."""
        self._before = before
        self._metadata: list[JsonObject] = []
        self.model_version = model
        self.stand_in = False
        self._on_text = on_text
        self._parts: list[JsonObject] = []
        self._open_call: JsonObject | None = None
        self._open_strings: set[str] = set()
        self._response_id: str | None = None
        self._earlier_usage = self._latest_usage = Usage()
        self._ending: JsonObject = {}
        self._has_candidate = False

    @property
    def usage(self) -> Usage:
        usage, use = self._earlier_usage + self._latest_usage, self._built_in_use()
        return replace(usage, searches=len(use.queries)) if use else usage

    def _built_in_use(self) -> BuiltInUse | None:
        is_plain = not self._metadata and all(part.keys() <= _ORDINARY for part in self._parts)
        return None if is_plain else built_in.use_of(self._parts, self._metadata, self._before)

    def add(self, chunk: Json) -> None:
        try:
            text = self._read(chunk)
        except _MISSHAPEN as error:
            raise failure("malformed_reply", f"{type(error).__name__}: {error}") from None
        if text and self._on_text:
            self._on_text(text)

    def continuation(self) -> str | None:
        """The token with which to ask for the rest, if Gemini paused."""
        token: str | None = self._ending.get("continuationToken")
        if self._ending.get("finishReason") != "CONTINUATION" or not token:
            return None
        self._earlier_usage, self._latest_usage, self._ending = self.usage, Usage(), {}
        return token

    def reply(self) -> Reply:
        if not self._ending:
            raise failure("cut_stream" if self._has_candidate else "empty_reply", "no finish reason")
        if self._ending["finishReason"] != "STOP":
            raise from_finish(str(self._ending["finishReason"]), str(self._ending.get("finishMessage", "")))
        if self._open_call is not None:
            raise failure("cut_stream", "a call's arguments were left unfinished")
        content = {"role": "model", "parts": self._parts}
        proposed = [part["functionCall"] for part in self._parts if "functionCall" in part]
        calls = [
            ProposedCall(call.get("id") or None, call["name"], call.get("args", {})) for call in proposed
        ]
        text = text_of(content)
        if not calls and not text.strip():
            raise failure("empty_reply")
        return Reply(
            content,
            text,
            calls,
            self.usage,
            self.model_version,
            self._response_id,
            self.stand_in,
            self._built_in_use(),
        )

    def _read(self, chunk: JsonObject) -> str:
        self.model_version = _string(chunk.get("modelVersion") or self.model_version)
        self._response_id = _string(chunk.get("responseId") or self._response_id or "") or None
        # Counts are cumulative within a response, and some chunks have none.
        if (usage := _usage(chunk.get("usageMetadata") or {})).total:
            self._latest_usage = usage
        feedback = chunk.get("promptFeedback") or {}
        if reason := feedback.get("blockReason"):
            raise failure("prompt_blocked", f"{reason} {feedback.get('blockReasonMessage', '')}")
        if not chunk.get("candidates"):
            return ""
        self._has_candidate = True
        candidate = chunk["candidates"][0]
        if metadata := {name: candidate[name] for name in built_in.METADATA if name in candidate}:
            self._metadata.append(metadata)
        # A later STOP does not undo a block.
        if candidate.get("finishReason") and self._ending.get("finishReason", "STOP") == "STOP":
            self._ending = candidate
        if self._ending.get("finishReason", "STOP") not in ("STOP", "CONTINUATION"):
            return ""
        parts = (candidate.get("content") or {}).get("parts") or []
        _check_storable(parts, MAX_DEPTH)
        parts = [_without_nulls(part) for part in parts]
        for part in parts:
            self._add_part(part)
        return text_of({"parts": parts})

    def _add_part(self, part: JsonObject) -> None:
        if not _SIGNATURE.fullmatch(part.get("thoughtSignature", "")):
            raise ValueError("a thought signature is not base64")
        if "functionResponse" in part or ("functionCall" in part and "text" in part):
            raise ValueError("a part holds something that a model turn cannot")
        if "functionCall" in part:
            self._add_call(part)
        elif not part.keys() <= _PLAIN_TEXT:
            # Gemini refuses a part that has a signature and no data.
            self._parts.append(part | {"text": ""} if part.keys() <= _PART_METADATA else part)
        elif text := _string(part.get("text", "")):
            last = self._parts[-1] if self._parts else None
            if last and last.keys() <= _PLAIN_TEXT and last.get("thought") == part.get("thought"):
                last["text"] += text
            else:
                self._parts.append(dict(part))

    def _add_call(self, part: JsonObject) -> None:
        piece = _without_nulls(part["functionCall"])
        fragments, continues = piece.pop("partialArgs", ()), piece.pop("willContinue", False)
        if not isinstance(piece.get("args", {}), dict):
            raise ValueError("a call's arguments are not an object")
        _string(piece.get("id", ""))
        if _string(piece.get("name", "")):
            if self._open_call is not None:
                raise ValueError("a call began inside another")
            whole = part | {"functionCall": piece}
            self._parts.append(whole)
            self._open_strings.clear()
        elif self._open_call is None:
            raise ValueError("a call has no name")
        else:
            whole = self._open_call
            if "thoughtSignature" in part:
                whole.setdefault("thoughtSignature", part["thoughtSignature"])
        for fragment in fragments:
            self._add_argument(whole["functionCall"].setdefault("args", {}), fragment)
        self._open_call = whole if continues else None

    def _add_argument(self, args: JsonObject, fragment: JsonObject) -> None:
        """Vertex can stream arguments as values addressed by JSON path, and a string in pieces."""
        path = fragment["jsonPath"]
        steps = [int(index) if index else "".join(key) for index, *key in _PATH_STEP.findall(path)]
        if _PATH_STEP.sub("", path) != "$" or not 0 < len(steps) < MAX_DEPTH:
            raise ValueError("an argument's path cannot be read")
        holder: Json = args
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            if isinstance(step, int) != isinstance(holder, list):
                raise ValueError("an argument is both a list and an object")
            if step == len(holder) if isinstance(holder, list) else step not in holder:
                blank: Json = [] if isinstance(following, int) else {}
                if isinstance(holder, list):
                    holder.append(blank)
                else:
                    holder[step] = blank
            if following is not None:
                holder = holder[step]
        value = next(
            (fragment[kind] for kind in ("stringValue", "numberValue", "boolValue") if kind in fragment), None
        )
        # The SDK reads every streamed number as a float, where Gemini writes small whole ones bare.
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            value = int(value)
        holder[steps[-1]] = holder[steps[-1]] + (value or "") if path in self._open_strings else value
        if fragment.get("willContinue") and "stringValue" in fragment:
            self._open_strings.add(path)
        else:
            self._open_strings.discard(path)


def _usage(counts: JsonObject) -> Usage:
    def count(*names: str, of: JsonObject = counts) -> int:
        return sum(max(of[name], 0) for name in names if isinstance(of.get(name), int))

    details = counts.get("promptTokensDetails") or ()
    return Usage(
        count("promptTokenCount", "toolUsePromptTokenCount"),
        count("cachedContentTokenCount"),
        count("candidatesTokenCount", "thoughtsTokenCount"),
        sum(count("tokenCount", of=it) for it in details if it.get("modality") == "AUDIO"),
    )


def _without_nulls(fields: JsonObject) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}


def _string(value: Json) -> str:
    if not isinstance(value, str):
        raise TypeError(f"text was expected, not {type(value).__name__}")
    _check_storable(value, 0)
    return value


def _check_storable(value: Json, depth: int) -> None:
    if isinstance(value, str):
        value.encode()  # Raises on a lone surrogate.
    elif isinstance(value, int | float):
        if not abs(value) <= sys.float_info.max:
            raise ValueError("a number is not finite")
    elif value is not None:
        if not depth:
            raise ValueError(f"the reply nests deeper than {MAX_DEPTH} levels")
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_storable(item, depth - 1)
