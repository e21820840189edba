"""Thought signatures. They derive from the call they sign, so they outlive a restart of the stand-in."""

import base64
import contextlib
import hashlib

from surecall.core.model import JsonObject

_DUMMIES = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")


def decode(signature: str) -> bytes:
    """Gemini reads both base64 alphabets, padded or not."""
    bare = signature.rstrip("=")
    return base64.b64decode(bare + "=" * (-len(bare) % 4), altchars=b"-_", validate=True)


class Signatures:
    def __init__(self, size: int) -> None:
        self._size = size
        self._trusted = {form for dummy in _DUMMIES for form in (decode(dummy), dummy.encode())}

    def issue(self, part: JsonObject) -> str:
        return base64.b64encode(self._derive(part)).decode()

    def trust(self, signature: str) -> None:
        """Accepts a script's own signature from now on, unless it is one that could never be sent back."""
        with contextlib.suppress(ValueError):
            self._trusted.add(decode(signature))

    def fits(self, part: JsonObject) -> bool:
        signature = decode(part["thoughtSignature"])
        return signature in self._trusted or signature == self._derive(part)

    def _derive(self, part: JsonObject) -> bytes:
        call = part.get("functionCall", {})
        return hashlib.shake_128(ascii((call.get("name"), call.get("id"))).encode()).digest(self._size)
