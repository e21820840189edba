"""An image, a PDF, a recording or a text, with its bytes."""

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
from surecall.api.file_kinds import EXTENSIONS, kind_of, text_of
from surecall.api.file_refs import (
    MAX_FILE_BYTES,
    MAX_NAME_CHARACTERS,
    MAX_TEXT_BYTES,
    FileRef,
    excess,
    is_text,
)
from surecall.redaction.scrub import scrub_text

TOO_LARGE = f"is larger than the limit of {MAX_FILE_BYTES // 10**6} MB. Scale it down, or split it."
_EMPTY = "is empty. Check that it was saved or uploaded whole."
_TOO_MUCH_TEXT = (
    f"is larger than the limit of {MAX_TEXT_BYTES // 1000} kB for text. Send the part that matters."
)
_KINDS = (
    "Send it as PNG, JPEG, WebP, HEIC or PDF, as sound in WAV, MP3, M4A, AAC, AIFF, FLAC, Ogg or WebM, "
    "or as text with a name that ends in .txt or .csv."
)


class File:
    """An image, a PDF, a recording, or a text or CSV file, for a message or a tool's result.

    The content decides `media_type`, and only text is known by its name. Text is kept as UTF-8 without
    credentials, as a message is. Making one never raises, since a write may have happened by then:
    `problem` says why it cannot be used, and so does `send`.
    """

    def __init__(self, data: bytes, name: str | None = None, *, encoding: str | None = None) -> None:
        """`encoding` is for text that is not UTF-8 and has no byte order mark."""
        self._encoding = encoding
        given: object = data
        self._given, shown = _as_bytes(given), _as_text(name)
        kind = kind_of(self._given, shown)
        self.media_type = kind if kind in EXTENSIONS else None
        self.name = shown or (f"file.{EXTENSIONS[self.media_type]}" if self.media_type else "file")
        self._problem = _problem(given, len(self._given), kind)

    @property
    def data(self) -> bytes:
        return self._content[0]

    @property
    def problem(self) -> str | None:
        return self._content[1]

    @cached_property
    def _content(self) -> tuple[bytes, str | None]:
        """Text is read when it is wanted, so that a message with too much of it is refused quickly."""
        if self._problem or not is_text(self.media_type):
            return self._given, self._problem
        try:
            text = text_of(self._given, self._encoding)
        except ValueError as error:
            return self._given, str(error)
        if not text.strip():
            return self._given, _EMPTY
        data = scrub_text(text).encode(errors="replace")
        return data, _TOO_MUCH_TEXT if len(data) > MAX_TEXT_BYTES else None

    @classmethod
    def from_path(
        cls, path: str | os.PathLike[str], name: str | None = None, *, encoding: str | None = None
    ) -> Self:
        """Reads it now, and no further than the limit."""
        name = name or os.fspath(path)
        try:
            with Path(path).open("rb") as opened:
                return cls(opened.read(MAX_FILE_BYTES + 1), name, encoding=encoding)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            return cls._without_bytes(name, f"cannot be read: {cause}. Check its path.")

    @classmethod
    def _without_bytes(cls, name: str | None, problem: str) -> Self:
        file = cls(b"", name)
        file._problem = problem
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
        return _EMPTY
    if kind not in EXTENSIONS:
        return f"is {kind or 'of no kind that the model reads'}. {_KINDS}"
    if is_text(kind) and size > 2 * MAX_TEXT_BYTES + 2:  # UTF-16 is up to twice as long, and has a mark.
        return _TOO_MUCH_TEXT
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
