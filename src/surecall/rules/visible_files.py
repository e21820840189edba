"""Which of a transcript's files a request shows the model.

A stored part lists its files' references under `files`, and the bytes join it only on the way to Gemini.
What is shown follows from the transcript alone, so every worker and every attempt sends the same request.
"""

import json
import unicodedata
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from surecall.api.file_refs import MAX_FILES, MAX_TEXT_BYTES, MAX_TOTAL_BYTES, FileRef, is_text
from surecall.base_models import JsonObject

Contents = Sequence[JsonObject]

MAX_SHOWN_FILES = 2 * MAX_FILES

_FILES = "files"
_DROPS_EARLIER = "dropsEarlierFiles"
_GONE = "You cannot see {names} any more. Do not guess at the content: say so if it is needed."
_REFUSED = "{names} could not be opened. Do not guess at the content: say so if it is needed."


class Shown(NamedTuple):
    """A file, and its content and part in the transcript."""

    content: int
    part: int
    id: str
    size: int
    is_text: bool = False


def label(ref: FileRef) -> JsonObject:
    """The part that brings a message's file."""
    return {"text": f"Attached file: {_quoted(ref.name)}", _FILES: [ref.model_dump()]}


def with_results_files(responses: JsonObject, files: Sequence[Sequence[FileRef]]) -> JsonObject:
    """`files` has those of each function response."""
    parts = [
        part | {_FILES: [ref.model_dump() for ref in refs]} if refs else part
        for part, refs in zip(responses["parts"], files, strict=True)
    ]
    return responses | {"parts": parts}


def _quoted(name: str) -> str:
    """With only round brackets, so that a name cannot pass for the application's own words."""
    brackets = {"Ps": "(", "Pe": ")"}
    return json.dumps("".join(brackets.get(unicodedata.category(it), it) for it in name), ensure_ascii=False)


def has_files(contents: Contents) -> bool:
    for content in contents:
        if _DROPS_EARLIER in content:
            return True
        for part in content["parts"]:
            if _FILES in part:
                return True
    return False


def shown(contents: Contents) -> list[Shown]:
    """Files stay until newer ones need the room. Then half is cleared, so the cache is seldom spoilt."""
    window: deque[Shown] = deque()
    turn = 0
    for at, content in enumerate(contents):
        if content["role"] != "user":
            continue
        if "text" in content["parts"][0]:
            turn = at
        if _DROPS_EARLIER in content:
            window.clear()
        for place, part in enumerate(content["parts"]):
            for ref in part.get(_FILES, ()):
                window.append(Shown(at, place, ref["id"], ref["size"], is_text(ref["media_type"])))
                if _fullness(window) > 1:
                    while _fullness(window) > (0.5 if window[0].content < turn else 1):
                        window.popleft()
    return list(window)


def _fullness(window: Collection[Shown]) -> float:
    size, text = sum(file.size for file in window), sum(file.size for file in window if file.is_text)
    return max(len(window) / MAX_SHOWN_FILES, size / MAX_TOTAL_BYTES, text / MAX_TEXT_BYTES)


def refs_of(contents: Contents, files: Sequence[Shown]) -> list[FileRef]:
    listed = ((file.id, contents[file.content]["parts"][file.part][_FILES]) for file in files)
    return [FileRef(**ref) for id, refs in listed for ref in refs if ref["id"] == id]


def keeping(contents: Contents, files: Collection[Shown], note: str = _GONE) -> list[JsonObject]:
    """The transcript with only these files, and a note in place of each other one."""
    kept = {(file.content, file.part, file.id) for file in files}

    def thinned(at: int, place: int, part: JsonObject) -> JsonObject:
        gone = [ref for ref in part.get(_FILES, ()) if (at, place, ref["id"]) not in kept]
        if not gone:
            return part
        said = note.format(names=", ".join(_quoted(ref["name"]) for ref in gone))
        if not (answer := part.get("functionResponse")):
            return {"text": f"{part['text']} [From the application: {said}]"}
        said = " ".join(filter(None, [answer["response"].get("note"), said]))
        noted = {"functionResponse": answer | {"response": answer["response"] | {"note": said}}}
        staying = [ref for ref in part[_FILES] if ref not in gone]
        return noted | {_FILES: staying} if staying else noted

    return [
        {"role": "user", "parts": [thinned(at, place, part) for place, part in enumerate(content["parts"])]}
        if content["role"] == "user"
        else content
        for at, content in enumerate(contents)
    ]


def visible(contents: Contents) -> Contents:
    """As the model will see it, but for the files' bytes."""
    return keeping(contents, shown(contents)) if has_files(contents) else contents


def for_gemini(contents: Contents, files: Collection[Shown], encoded: Mapping[str, str]) -> list[JsonObject]:
    """Wire JSON in which `files` are inline. `encoded` has their bytes in base64, by ID."""

    def expanded(part: JsonObject) -> list[JsonObject]:
        if _FILES not in part:
            return [part]
        # From a tool, Gemini takes no other kind of text.
        kinds = (
            (it["id"], "text/plain" if is_text(it["media_type"]) else it["media_type"]) for it in part[_FILES]
        )
        media = [{"inlineData": {"mimeType": kind, "data": encoded[id]}} for id, kind in kinds]
        if answer := part.get("functionResponse"):
            # Gemini refuses media beside a function response, and takes it inside one.
            return [{"functionResponse": answer | {"parts": media}}]
        return [{"text": part["text"]}, *media]

    return [
        content | {"parts": [piece for part in content["parts"] for piece in expanded(part)]}
        for content in keeping(contents, [file for file in files if file.id in encoded])
    ]


def with_fewer_files(contents: Contents) -> JsonObject | None:
    """The last content of a refused request, changed so that the next suspects are left out for good.

    Those are the files of its own results, and then all earlier ones. A message's own files stay: it
    would mean something else without them. None where there is no suspect left.
    """
    last, files = contents[-1], shown(contents)
    if "functionResponse" in last["parts"][0] and any(_FILES in part for part in last["parts"]):
        return keeping([last], (), _REFUSED)[0]
    return last | {_DROPS_EARLIER: True} if files and files[0].content < len(contents) - 1 else None


def brings_files(content: JsonObject) -> bool:
    """For a content of a transcript, or of a request made from one."""
    return any(
        _FILES in part or "inlineData" in part or "parts" in part.get("functionResponse", ())
        for part in content["parts"]
    )
