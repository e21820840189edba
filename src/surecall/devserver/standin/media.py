"""Inline files: which ones Gemini takes, and what they count as."""

import base64
import re
from typing import NamedTuple

from surecall.base_models import JsonObject

_IN_RESPONSES = ("image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain")
_AUDIO = ("wav", "mp3", "mpeg", "aac", "m4a", "aiff", "flac", "ogg", "webm")
_IN_MESSAGES = (*_IN_RESPONSES, "image/heic", "image/heif", *(f"audio/{it}" for it in _AUDIO))
_TOKENS_PER_IMAGE = 1_120
_TOKENS_PER_PAGE = 560
_AUDIO_BYTES_PER_TOKEN = 500  # 32 tokens a second, at 128 kbit/s.
_IMAGE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|RIFF....WEBP|....ftyp", re.DOTALL)
_PAGE = re.compile(rb"/Type\s*/Page\b")
_URL_SAFE = str.maketrans("-_", "+/")


class Media(NamedTuple):
    """`tool` names the function response that holds it, and is None in a message."""

    media_type: str
    data: bytes
    tool: str | None

    @classmethod
    def of(cls, blob: JsonObject, tool: str | None) -> "Media":
        """Raises ValueError where the data is not base64. As in protobuf, either alphabet will do."""
        text = blob.get("data", "").translate(_URL_SAFE)
        data = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        return cls(blob.get("mimeType", ""), data, tool)

    @property
    def tokens(self) -> int:
        if self.media_type == "application/pdf":
            return _TOKENS_PER_PAGE * max(len(_PAGE.findall(self.data)), 1)
        if self.media_type.startswith("audio/"):
            return len(self.data) // _AUDIO_BYTES_PER_TOKEN + 1
        return len(self.data) // 4 if self.media_type == "text/plain" else _TOKENS_PER_IMAGE

    @property
    def objection(self) -> str | None:
        """Nothing is decoded: this catches a wrong kind, a PNG that is cut short and a PDF without pages."""
        kind, data = self.media_type, self.data
        if kind not in (_IN_RESPONSES if self.tool else _IN_MESSAGES):
            return f"Unsupported MIME type: {kind}"
        if kind == "application/pdf":
            # An object stream is compressed, and may hold the pages.
            has_pages = b"%PDF-" in data[:1_024] and (_PAGE.search(data) or b"/ObjStm" in data)
            return None if has_pages else "The document has no pages."
        is_cut = data.startswith(b"\x89PNG") and data.rfind(b"IEND") < 0
        if kind.startswith("image/") and (is_cut or not _IMAGE.match(data)):
            return "Unable to process input image."
        return None
