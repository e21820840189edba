"""An image or a PDF, with its bytes."""

import base64
import hashlib
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic_core import core_schema

from surecall.api.errors import BadFile, InvalidMessage
from surecall.api.file_refs import MAX_FILE_BYTES, MAX_NAME_CHARACTERS, FileRef, excess
from surecall.redaction.scrub import scrub_text

TOO_LARGE = f"is larger than the limit of {MAX_FILE_BYTES // 10**6} MB. Scale it down, or split it."

EXTENSIONS = {
    "image/png": "png",
    "image/jpeg": "jpg",
    "image/webp": "webp",
    "image/heic": "heic",
    "image/heif": "heif",
    "application/pdf": "pdf",
}
"""The media types that Gemini reads."""

_HEAD_BYTES = 1_024
# The first match decides. Kinds that Gemini does not read are here so that the error can name them.
_SIGNATURES = {
    kind: re.compile(pattern, re.DOTALL)
    for kind, pattern in {
        "image/png": rb"\x89PNG\r\n\x1a\n",
        "image/jpeg": rb"\xff\xd8\xff",
        "image/webp": rb"RIFF....WEBP",
        "an AVIF image": rb"....ftyp(?:....){0,6}avi[fs]",
        "image/heic": rb"....ftyphe(?:i[cxms]|v[cx])",
        "image/heif": rb"....ftyp(?:mif1|msf1|heif)",
        "a video or a sound": rb"....ftyp",
        "a GIF image": rb"GIF8[79]a",
        "a TIFF image": rb"II\*\0|MM\0\*",
        "a BMP image": rb"BM....\0\0\0\0",
        "an Office document or a ZIP archive": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
        "an SVG image or a web page": rb"(?:\xef\xbb\xbf)?\s*<(?i:\?xml|!doctype|!--|svg|html)",
        "base64 text, not yet decoded": rb"data:[\w/+.-]+;base64,|iVBORw0KGgo|/9j/|JVBERi0|UklGR",
        # Mailers and scanners put bytes before a PDF's header, and readers allow it.
        "application/pdf": rb".*?%PDF-\d",
    }.items()
}


class File:
    """An image or a PDF, for a message or a tool's result.

    The content decides `media_type`, whatever the name says. Making one never raises,
    since a write may have happened by then: `problem` says why it cannot be used, and so does `send`.
    """

    def __init__(self, data: bytes, name: str | None = None) -> None:
        given: object = data
        self.data = _as_bytes(given)
        head = self.data[:_HEAD_BYTES]
        kind = next((kind for kind, signature in _SIGNATURES.items() if signature.match(head)), None)
        self.media_type = kind if kind in EXTENSIONS else None
        self.name = _as_text(name) or (f"file.{EXTENSIONS[self.media_type]}" if self.media_type else "file")
        self.problem = _problem(given, len(self.data), kind)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], name: str | None = None) -> Self:
        """Reads it now, and no further than the limit."""
        name = name or os.fspath(path)
        try:
            with Path(path).open("rb") as opened:
                return cls(opened.read(MAX_FILE_BYTES + 1), name)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            return cls._without_bytes(name, f"cannot be read: {cause}. Check its path.")

    @classmethod
    def _without_bytes(cls, name: str | None, problem: str) -> Self:
        file = cls(b"", name)
        file.problem = problem
        return file

    @cached_property
    def ref(self) -> FileRef:
        """The same bytes under the same name have the same ID. Raises `InvalidMessage` for a `problem`."""
        if self.problem or not self.media_type:
            raise BadFile(f'The file "{self.name}" {self.problem}')
        digest = hashlib.sha256(f"{self.name}\0".encode())
        digest.update(self.data)
        id = f"file_{base64.b32encode(digest.digest()[:20]).decode().lower()}"
        return FileRef(id=id, name=self.name, media_type=self.media_type, size=len(self.data))

    def as_json(self) -> dict[str, Any]:
        """What stands for it in a result."""
        if self.problem:
            return {"name": self.name, "error": f"The file {self.problem}"}
        return self.ref.model_dump()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and (self.name, self.data) == (other.name, other.data)

    def __hash__(self) -> int:
        return hash((self.name, len(self.data)))

    def __repr__(self) -> str:
        return f"File(<{len(self.data):,} bytes>, {self.name!r})"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            cls._validated, serialization=core_schema.plain_serializer_function_ser_schema(cls.as_json)
        )

    @classmethod
    def _validated(cls, value: object) -> "File":
        """A compensation gets its write's result back from JSON, and so a file's name alone."""
        if isinstance(value, File):
            return value
        if isinstance(value, dict) and "name" in value and value.keys() & {"id", "error"}:
            return cls._without_bytes(value["name"], "is only a reference. Give its bytes.")
        raise ValueError("must be a File")


def references(files: Sequence[File]) -> tuple[FileRef, ...]:
    """For a message. A file that is given twice counts once. Raises `InvalidMessage`."""
    if not (isinstance(files, Sequence) and all(isinstance(file, File) for file in files)):
        raise InvalidMessage("`files` must be a list of File(data, name) or File.from_path(path).")
    refs: dict[FileRef, None] = {}
    for file in files:
        if too_much := excess(list(refs)):  # The rest may be gigabytes, which would take seconds to hash.
            raise InvalidMessage(f"The message has at least {too_much}. Send them in several messages.")
        refs[file.ref] = None
    return tuple(refs)


def _as_bytes(given: object) -> bytes:
    """A buffer is copied no further than it takes to see that it is too large."""
    if isinstance(given, bytearray | memoryview):
        view = memoryview(given)
        return bytes(view.cast("B")[: MAX_FILE_BYTES + 1] if view.nbytes and view.c_contiguous else view)
    return bytes(given) if isinstance(given, bytes) else b""


def _problem(given: object, size: int, kind: str | None) -> str | None:
    if not isinstance(given, bytes | bytearray | memoryview):
        return f"was given as {type(given).__name__}. Give its bytes, or use File.from_path(path)."
    if not size:
        return "is empty. Check that it was saved or uploaded whole."
    if kind not in EXTENSIONS:
        return f"is {kind or 'neither an image nor a PDF'}. Send it as PNG, JPEG, WebP, HEIC or PDF."
    if size > MAX_FILE_BYTES:
        return TOO_LARGE
    return None


def _as_text(name: object) -> str:
    """One printable line, without folders or credentials."""
    last = re.split(r"[/\\]", str(name or "")[-10 * MAX_NAME_CHARACTERS :])[-1]
    # Persian and emoji need the joiners, and they reorder nothing.
    shown = "".join(char if char.isprintable() or char in "\u200c\u200d" else " " for char in last)
    text = scrub_text(" ".join(shown.split()))
    if len(text) > MAX_NAME_CHARACTERS:
        return f"{text[: MAX_NAME_CHARACTERS - 13]}...{text[-10:]}"
    return text
