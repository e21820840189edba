"""Small files of each kind, made here. The PNG, PDF and WAV are whole; the others have only their framing."""

import io
import random
import struct
import wave
import zlib


def png(size=0, seed=0):
    """One pixel, padded to `size` bytes with noise in a chunk that readers skip."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    start = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0))
    end = chunk(b"IDAT", zlib.compress(b"\0\x20\x80\xc0")) + chunk(b"IEND", b"")
    noise = random.Random(seed).randbytes(max(size - len(start) - len(end) - 12, 48))
    return start + chunk(b"noIs", noise) + end


def pdf(pages=1):
    kids = " ".join(f"{3 + page} 0 R" for page in range(pages))
    objects = [
        "<</Type /Catalog /Pages 2 0 R>>",
        f"<</Type /Pages /Kids [{kids}] /Count {pages}>>",
        *["<</Type /Page /Parent 2 0 R /MediaBox [0 0 200 200]>>"] * pages,
    ]
    text, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    count = len(objects) + 1
    trailer = f"trailer\n<</Size {count} /Root 1 0 R>>\nstartxref\n{len(text)}\n%%EOF\n"
    return f"{text}xref\n0 {count}\n{table}{trailer}".encode()


def wav():
    """A tenth of a second of silence."""
    with wave.open(buffer := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8_000, 0, "NONE", ""))
        sound.writeframes(bytes(1_600))
    return buffer.getvalue()


JPEG = b"\xff\xd8\xff\xe0\0\x10JFIF\0\x01\x01\0\0\x01\0\x01\0\0\xff\xd9"
WEBP = b"RIFF\x0c\0\0\0WEBPVP8L\0\0\0\0"
HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"
HEIF = b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic"
GIF = b"GIF89a\x01\0\x01\0\0\0\0;"
CUT_PNG = png()[:40]
"""Passes for a PNG, and Gemini cannot decode it."""
