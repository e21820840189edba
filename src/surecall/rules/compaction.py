"""Shrinking a transcript in one large step: old results go first, then old turns."""

from collections.abc import Collection, Sequence

from pydantic_core import to_json

from surecall.base_models import JsonObject
from surecall.rules import visible_files

Contents = Sequence[JsonObject]

_DROPPED = {"ok": True, "summary": "These details are out of view now, and can be looked up again."}
_WITHHELD = {"summary": "The details cannot be shown here.", "data": None}
_LINE_CHARACTERS = 2_000
BYTES_PER_TOKEN = 4


def is_due(context_tokens: int, compacted_tokens: int, threshold: int) -> bool:
    # What would not shrink last time will not shrink now, so wait until there is more to gain.
    return context_tokens > max(threshold, compacted_tokens * 3 // 2)


def size(contents: Contents) -> int:
    return len(to_json(contents))


def recent_from(contents: Contents, budget: int) -> int:
    """Where the newest `budget` bytes begin."""
    for index in reversed(range(len(contents))):
        budget -= size([contents[index]])
        if budget < 0:
            return index + 1
    return 0


def drop_old_results(contents: Contents, before: int, reads: Collection[str]) -> list[JsonObject]:
    """Only what reads returned goes: a write's result is its receipt. Model turns stay as signed."""

    def lighter(part: JsonObject) -> JsonObject:
        answer = part.get("functionResponse")
        if answer and answer["name"] in reads and answer["response"].get("ok"):
            return {"functionResponse": answer | {"response": _DROPPED}}
        return part

    old = [content | {"parts": [lighter(part) for part in content["parts"]]} for content in contents[:before]]
    return [*old, *contents[before:]]


def drop_old_files(contents: Contents) -> list[JsonObject]:
    """Only the last turn that brought files keeps them, since the next question may well be about those."""
    shown = visible_files.shown(contents)
    start = turn_boundary(contents[: shown[-1].content + 1], len(contents)) if shown else 0
    return visible_files.keeping(contents, [file for file in shown if file.content >= start])


def droppable_tokens(contents: Contents, reads: Collection[str]) -> int:
    return max(size(contents) - size(drop_old_results(contents, len(contents), reads)), 0) // BYTES_PER_TOKEN


def turn_boundary(contents: Contents, earliest: int) -> int:
    """Where a turn starts, at or after `earliest`, else the last turn. No call is cut from its response."""
    starts = [
        index
        for index, content in enumerate(contents)
        if content["role"] == "user" and "text" in content["parts"][0]
    ]
    return next((start for start in starts if start >= earliest), starts[-1] if starts else 0)


def as_prose(contents: Contents) -> str:
    """For the summariser, which is given no tools and so must be given no calls."""
    lines = []
    for content in contents:
        for part in content["parts"]:
            if called := part.get("functionCall"):
                lines.append(f"call {called['name']}: {_clipped(called.get('args'))}")
            elif answer := part.get("functionResponse"):
                if answer["response"] != _DROPPED:
                    lines.append(f"result of {answer['name']}: {_clipped(answer['response'])}")
            elif part.get("text") and not part.get("thought"):
                lines.append(f"{content['role']}: {part['text']}")
    return "\n".join(lines)


def _clipped(value: object) -> str:
    return to_json(value).decode()[:_LINE_CHARACTERS]


def withhold(responses: JsonObject) -> JsonObject:
    """The same answers without their data, which Gemini refused and would refuse in every later request."""
    parts = []
    for part in responses["parts"]:
        answer = part["functionResponse"]
        response = answer["response"]
        error = response.get("error", {}) | {"message": _WITHHELD["summary"]}
        response = response | (_WITHHELD if response["ok"] else {"error": error})
        parts.append({"functionResponse": answer | {"response": response}})
    return responses | {"parts": parts}
