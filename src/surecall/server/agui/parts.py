"""The content of user messages: AG-UI's parts as text and files, and stored files as links."""

import re
from collections.abc import Sequence

from ag_ui.core import TextPart, UserMessage
from pydantic import ValidationError

from surecall.api.errors import InvalidMessage
from surecall.api.file_refs import MAX_FILES, FileRef
from surecall.api.files import File
from surecall.base_models import Json, JsonObject, describe
from surecall.server.inputs import NewFile

MAX_PARTS = 100
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
LEFT_OUT = {"type": "text", "text": "[A file that was not sent]"}


def text_of(message: JsonObject) -> str:
    parts = _parts(message.get("content"))
    return "\n".join(part.text for part in parts if isinstance(part, TextPart))


def files_of(message: JsonObject) -> list[File]:
    """Raises `InvalidMessage` for a file that is named and not sent."""
    files = [part for part in _parts(message.get("content")) if not isinstance(part, TextPart)]
    if len(files) > MAX_FILES:
        raise InvalidMessage(f"The message has {len(files)} files, and the limit is {MAX_FILES}. Send fewer.")
    return [_file(part) for part in files]


def content_of(text: str, files: Sequence[FileRef], files_path: str) -> str | list[JsonObject]:
    if not files:
        return text
    return [*([{"type": "text", "text": text}] if text else []), *(_link(it, files_path) for it in files)]


def inline_size(part: Json) -> int:
    """How many characters of a file this part carries. It comes unchecked from the client."""
    match part:
        case {"source": {"type": "data", "value": str(value)}} | {"type": "binary", "data": str(value)}:
            return len(value)
        case {"source": {"value": str(value)}} if _DATA_URL.match(value):
            return len(value)
    return 0


def linked(part: JsonObject, files_path: str) -> JsonObject:
    """With a link to the stored file in place of its bytes."""
    try:
        return _link(_file(_parts([part])[0]).ref, files_path)
    except InvalidMessage:
        return LEFT_OUT


def is_linked(message: JsonObject) -> bool:
    parts = message.get("content")
    return isinstance(parts, list) and any("source" in it and not inline_size(it) for it in parts)


def _parts(content: Json) -> Sequence[Json]:
    if isinstance(content, list) and len(content) > MAX_PARTS:
        raise InvalidMessage(f"The user's message may have {MAX_PARTS} parts. Join its texts.")
    try:
        checked = UserMessage(id="", content=content).content
    except ValidationError as error:
        raise InvalidMessage(f"The user's message is not AG-UI 1.0: {describe(error)}.") from None
    return [TextPart(text=checked)] if isinstance(checked, str) else checked


def _file(part: Json) -> File:
    value = part.source.value
    if prefix := _DATA_URL.match(value):
        value = value[prefix.end() :]
    elif part.source.type != "data":
        raise InvalidMessage('Surecall fetches no URL or handle. Send the bytes, in a source of type "data".')
    about = part.metadata if isinstance(part.metadata, dict) else {}
    try:
        name = about.get("filename") or about.get("name")
        file = NewFile(data=value, name=name, media_type=getattr(part.source, "mime_type", None))
    except ValidationError as error:
        raise InvalidMessage(f"Invalid file: {describe(error)}.") from None
    return file.as_file()


def _link(file: FileRef, files_path: str) -> JsonObject:
    kind = file.media_type.partition("/")[0]
    return {
        "type": kind if kind in ("image", "audio") else "document",
        "source": {"type": "url", "value": f"{files_path}/{file.id}", "mimeType": file.media_type},
        "metadata": {"filename": file.name},
    }
