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

from surecall.core.attachments import File
from surecall.core.model import Json
from surecall.core.results import MAX_ERROR_CHARACTERS


def error_text(result: CallToolResult) -> str:
    text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
    if not text.strip() and result.structured_content:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    # Longer than the model will see, so that a credential at the edge is still whole when it is scrubbed.
    return text[: 2 * MAX_ERROR_CHARACTERS].strip() or "The tool gave no reason."


def value_of(result: CallToolResult) -> Any:
    """Never raises, since a write has happened by now."""
    files, encoded, parts = [], set(), []
    for block in result.content:
        if binary := _binary(block):
            data, name = binary
            encoded.add(data)
            files.append(File(_decoded(data), name))
        # Beside structured content, text only repeats it.
        elif result.structured_content is None or not isinstance(block, TextContent):
            parts.append(_part(block))
    if result.structured_content is not None:
        parts.insert(0, _without(encoded, result.structured_content) if files else result.structured_content)
    value = parts[0] if len(parts) == 1 else parts or None
    return {"result": value, "files": files} if files else value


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
