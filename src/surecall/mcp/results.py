"""From an MCP result to a value that is shaped as any tool's is."""

import base64
import json
from collections.abc import Container
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from mcp.types import (
    BlobResourceContents,
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
)

from surecall.api.files import File
from surecall.base_models import Json
from surecall.rules.result import MAX_ERROR_CHARACTERS
from surecall.tools.results import MAX_RAW_BYTES


def error_text(result: CallToolResult) -> str:
    texts = [block.text for block in result.content if isinstance(block, TextContent)]
    if structured := result.structured_content:
        texts = [*_beyond(structured, texts), json.dumps(structured, ensure_ascii=False)]
    text = "\n".join(texts)
    # Longer than the model will see, so that a credential at the edge is still whole when it is scrubbed.
    return text[: 2 * MAX_ERROR_CHARACTERS].strip() or "The tool gave no reason."


def value_of(result: CallToolResult) -> Any:
    """Never raises, since a write has happened by now."""
    structured = result.structured_content
    files, encoded, parts, texts = [], set(), [], []
    for block in result.content:
        if binary := _binary(block):
            data, name = binary
            encoded.add(data)
            files.append(File(_decoded(data), name))
        elif structured is not None and isinstance(block, TextContent):
            texts.append(block.text)
        else:
            parts.append(_part(block))
    if structured is not None:
        said = [_parsed(text) for text in _beyond(structured, texts)]
        structured = _without(encoded, structured) if files else structured
        parts.insert(0, _with_text(structured, said[0] if len(said) == 1 else said) if said else structured)
    value = parts[0] if len(parts) == 1 else parts or None
    return {"result": value, "files": files} if files else value


def _beyond(structured: Json, texts: list[str]) -> list[str]:
    """The texts that are no copy of the structured content. Servers wrap a bare value, or split a list."""
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    for items in (structured, *wrapped):
        if isinstance(items, list) and len(items) == len(texts) and all(map(_spells, texts, items)):
            return []
    return [
        text for text in texts if text.strip() and not any(_spells(text, it) for it in (structured, *wrapped))
    ]


def _spells(text: str, value: Json) -> bool:
    with suppress(ValueError, RecursionError):
        return text == value or (len(text) <= MAX_RAW_BYTES and json.loads(text) == value)
    return False


def _with_text(structured: Json, text: Json) -> Json:
    """The server's own keys stay where views and hooks look for them."""
    entries = structured if isinstance(structured, dict) else {"result": structured}
    key = "text"
    while key in entries:
        key = "_" + key
    return entries | {key: text}


def _binary(block: ContentBlock) -> tuple[str, str | None] | None:
    if isinstance(block, EmbeddedResource) and isinstance(block.resource, BlobResourceContents):
        return block.resource.blob, unquote(block.resource.uri.partition("?")[0])
    return (block.data, None) if isinstance(block, ImageContent) else None


def _decoded(data: str) -> bytes:
    with suppress(ValueError):
        return base64.b64decode(data)
    return b""


def _part(block: ContentBlock) -> Json:
    if isinstance(block, TextContent):
        return _parsed(block.text)
    if isinstance(block, EmbeddedResource) and not isinstance(block.resource, BlobResourceContents):
        return {"uri": block.resource.uri, "content": _parsed(block.resource.text)}
    if isinstance(block, ResourceLink):
        return block.model_dump(include={"uri", "name", "description"}, exclude_none=True)
    return {"error": f"Content of the type {block.type} cannot be shown."}


def _parsed(text: str) -> Json:
    """Most servers put JSON in text. As data it can be viewed, paged, and scrubbed by field name."""
    if len(text) > MAX_RAW_BYTES:  # It will be refused, and parsing it would only hold up the worker.
        return text
    with suppress(ValueError, ArithmeticError, RecursionError):
        if isinstance(value := json.loads(text, parse_float=_exact), dict | list):
            return value
    return text


def _exact(digits: str) -> float | str:
    """An amount with more digits than a float holds stays text."""
    return number if Decimal(repr(number := float(digits))) == Decimal(digits) else digits


def _without(encoded: Container[str], value: Json) -> Json:
    """Some servers repeat a file's base64 in the structured content."""
    if isinstance(value, dict):
        return {name: _without(encoded, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_without(encoded, item) for item in value]
    return "[in files]" if isinstance(value, str) and value and value in encoded else value
