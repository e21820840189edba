"""What kind of file some bytes are, and the text of those that are text."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE, BOM_UTF32_LE, lookup
from pathlib import PurePosixPath

EXTENSIONS = {
    "image/png": "png",
    "image/jpeg": "jpg",
    "image/webp": "webp",
    "image/heic": "heic",
    "image/heif": "heif",
    "application/pdf": "pdf",
    "audio/wav": "wav",
    "audio/mpeg": "mp3",
    "audio/aac": "aac",
    "audio/m4a": "m4a",
    "audio/aiff": "aiff",
    "audio/flac": "flac",
    "audio/ogg": "ogg",
    "audio/webm": "webm",
    "text/plain": "txt",
    "text/csv": "csv",
}
"""The media types that Gemini reads."""

_TEXT = {".csv": "text/csv"} | dict.fromkeys((".txt", ".tsv", ".md", ".log", ".json"), "text/plain")
_HEAD_BYTES = 1_024
_MP4 = "a video"
# In windows-1251 these begin ordinary words, so they are certain only with a NUL, which no text has.
_MP3_FRAME, _AAC_FRAME = rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", rb"\xff[\xf0\xf1\xf8\xf9]"
_MARKED = {
    BOM_UTF32_LE: "utf-32",
    BOM_UTF32_BE: "utf-32",
    BOM_UTF16_LE: "utf-16",
    BOM_UTF16_BE: "utf-16",
    BOM_UTF8: "utf-8-sig",
}
_SAVE_IT = (
    "It was probably saved in another encoding. Save it again as UTF-8: in Excel, choose Save As and "
    '"CSV UTF-8". A program that sends it can give its encoding instead.'
)
# Python has these too. No file is saved in one, and some take minutes for a megabyte.
_NO_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")


def _compiled(signatures: dict[str, bytes]) -> dict[str, re.Pattern[bytes]]:
    return {kind: re.compile(pattern, re.DOTALL) for kind, pattern in signatures.items()}


# The first match decides. Kinds that Gemini does not read are here so that the error can name them.
_CERTAIN = _compiled(
    {
        "image/png": rb"\x89PNG\r\n\x1a\n",
        "image/jpeg": rb"\xff\xd8\xff",
        "image/webp": rb"RIFF....WEBP",
        "an AVIF image": rb"....ftyp(?:....){0,6}avi[fs]",
        "image/heic": rb"....ftyphe(?:i[cxms]|v[cx])",
        "image/heif": rb"....ftyp(?:mif1|msf1|heif)",
        "audio/m4a": rb"....ftypM4A ",
        "audio/wav": rb"RIFF....WAVE",
        "audio/mpeg": rb"ID3[\x02-\x04]\0|%b.*\0" % _MP3_FRAME,
        "audio/aac": rb"%b.*\0" % _AAC_FRAME,
        "audio/aiff": rb"FORM....AIF[FC]",
        "audio/flac": rb"fLaC[\0\x80]",
        "audio/ogg": rb"OggS\0.{23}(?:OpusHead|\x01vorbis|\x7fFLAC)",
        "audio/webm": rb"\x1a\x45\xdf\xa3(?!.*\x86.V_).*\x86.A_(?:OPUS|VORBIS)",
        _MP4: rb"\0\0..ftyp|\x1a\x45\xdf\xa3|OggS\0|RIFF....AVI ",
        "a GIF image": rb"GIF8[79]a",
        "a TIFF image": rb"II\*\0|MM\0\*",
        "a BMP image": rb"BM....\0\0\0\0",
        "an Office document or a ZIP archive": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
        "application/pdf": rb"(?:\xef\xbb\xbf)?\s*%PDF-\d",
    }
)
# A text file can begin like these too.
_LIKELY = _compiled(
    {
        "audio/mpeg": _MP3_FRAME,
        "audio/aac": _AAC_FRAME,
        "an SVG image or a web page": rb"(?:\xef\xbb\xbf)?\s*<(?i:\?xml|!doctype|!--|svg|html)",
        "base64 text, not yet decoded": rb"data:[\w/+.-]+;base64,|iVBORw0KGgo|/9j/|JVBERi0|UklGR",
        # Mailers and scanners put bytes before a PDF's header, and readers allow it.
        "application/pdf": rb".*?%PDF-\d",
    }
)


def kind_of(data: bytes, name: str) -> str | None:
    """A media type, or words for what Gemini does not read. The name counts only where content cannot."""
    head, extension = data[:_HEAD_BYTES], PurePosixPath(name.lower()).suffix
    kind = _first(_CERTAIN, head) or _TEXT.get(extension) or _first(_LIKELY, head)
    # Android and Safari record sound under the brands of video.
    return "audio/m4a" if kind == _MP4 and extension == ".m4a" and head[4:8] == b"ftyp" else kind


def _first(signatures: dict[str, re.Pattern[bytes]], head: bytes) -> str | None:
    return next((kind for kind, signature in signatures.items() if signature.match(head)), None)


def text_of(data: bytes, encoding: str | None) -> str:
    """Raises ValueError with the end of a sentence. A guessed encoding could turn £40 into Ł40."""
    encoding = next((it for mark, it in _MARKED.items() if data.startswith(mark)), encoding or "UTF-8")
    try:
        if lookup(encoding).name in _NO_CHARSETS:
            raise LookupError
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = len(data[: error.start + 1].splitlines())
        raise ValueError(f"is not {encoding.removesuffix('-sig')} text in line {line}. {_SAVE_IT}") from None
    except (LookupError, TypeError, ValueError):
        raise ValueError("has an encoding that is not known. Name one such as windows-1252.") from None
    if "\0" in text:
        raise ValueError(f"holds a NUL byte, which no text does. {_SAVE_IT}")
    return text
