"""What a child writes to stdout, sorted line by line before the SDK reads it.

The SDK would hold a line of any length, and log one that is no message with the credentials in it. Its one
hook is the name of an encoding, so this is a codec. Starting and ending the child stay the SDK's work.
"""

import codecs
import json
import re
from collections.abc import Callable
from contextvars import ContextVar

from mcp.types import INTERNAL_ERROR

_ENCODING = "surecall_mcp_lines"
_EDGE_BYTES = 100
# Python's SDK puts an answer's ID before its result, and TypeScript's after.
_ID = re.compile(rb'\A\{\s*(?:"jsonrpc":\s*"2\.0",\s*)?"id":\s*(\d+)|"id":\s*(\d+)\s*\}\s*\Z')
_SETTINGS: ContextVar[tuple[int, Callable[[str], None]]] = ContextVar("mcp_lines")


def encoding(limit: int, on_printed: Callable[[str], None]) -> str:
    """For a child that this task starts. `on_printed` gets the lines that are not messages."""
    _SETTINGS.set((limit, on_printed))
    return _ENCODING


def too_large(limit: int) -> str:
    return f"its answer is over the limit of {limit:,} bytes"


class _Sorter(codecs.IncrementalDecoder):
    def __init__(self, errors: str = "replace") -> None:
        super().__init__(errors)
        self._limit, self._on_printed = _SETTINGS.get()
        self._line, self._size = bytearray(), 0

    def decode(self, input: bytes, final: bool = False) -> str:  # type: ignore[override]
        *ends, rest = input.split(b"\n")
        messages = []
        for end in ends:
            self._hold(end)
            messages.append(self._message())
            self._line, self._size = bytearray(), 0
        self._hold(rest)
        return "".join(messages)

    def _hold(self, piece: bytes) -> None:
        self._line += piece
        self._size += len(piece)
        if self._size > self._limit:
            del self._line[_EDGE_BYTES:-_EDGE_BYTES]

    def _message(self) -> str:
        text = self._line.decode(errors=self.errors)
        if self._size <= self._limit:
            if text.lstrip().startswith("{") and '"jsonrpc"' in text:
                return f"{text}\n"
            self._on_printed(text)
        elif found := _ID.search(self._line):  # That call fails at once, and the others go on.
            error = {"code": INTERNAL_ERROR, "message": too_large(self._limit)}
            return json.dumps({"jsonrpc": "2.0", "id": int(found[1] or found[2]), "error": error}) + "\n"
        else:
            self._on_printed(f"(a line of {self._size:,} bytes, which was dropped)")
        return ""


_UTF8 = codecs.lookup("utf-8")
codecs.register({_ENCODING: codecs.CodecInfo(_UTF8.encode, _UTF8.decode, incrementaldecoder=_Sorter)}.get)
