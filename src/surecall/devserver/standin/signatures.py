"""Thought signatures. They derive from what they sign, so they outlive a restart of the stand-in."""

import base64
import contextlib
import hashlib
from collections import defaultdict

from surecall.base_models import Json, JsonObject
from surecall.devserver.standin.request import StandInRequest

_DUMMIES = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")


def decode(signature: str) -> bytes:
    """Gemini reads both base64 alphabets, padded or not."""
    bare = signature.rstrip("=")
    return base64.b64decode(bare + "=" * (-len(bare) % 4), altchars=b"-_", validate=True)


class Signatures:
    """A signature is three digests: of its call, of the model, and of the prompt before it."""

    def __init__(self, size: int, *, bound: bool = True) -> None:
        self.bound = bound
        self._third = max(size // 3, 4)
        self._dummies = {form for dummy in _DUMMIES for form in (decode(dummy), dummy.encode())}
        self._scripted: defaultdict[bytes, set[bytes]] = defaultdict(set)

    def issue(self, part: JsonObject, request: StandInRequest) -> str:
        return base64.b64encode(self._of_call(part) + self._of_prompt(request, -1)).decode()

    def trust(self, signature: str, request: StandInRequest) -> None:
        """Accepts a script's own signature from now on, unless it is one that could never be sent back."""
        with contextlib.suppress(ValueError):
            self._scripted[decode(signature)].add(self._of_prompt(request, -1))

    def is_genuine(self, part: JsonObject) -> bool:
        signature = decode(part["thoughtSignature"])
        is_known = signature in self._dummies or signature in self._scripted
        return is_known or signature[: self._third] == self._of_call(part)

    def is_outdated(self, part: JsonObject, request: StandInRequest, index: int) -> bool:
        """Whether this model made it after another prompt. Gemini passes over those of other models."""
        signature = decode(part["thoughtSignature"])
        if not self.bound or signature in self._dummies:
            return False
        now = self._of_prompt(request, index)
        made = self._scripted.get(signature) or {signature[self._third :]}
        return now not in made and any(it[: self._third] == now[: self._third] for it in made)

    def _of_call(self, part: JsonObject) -> bytes:
        call = part.get("functionCall", {})
        return self._digest([call.get("name"), call.get("id")])

    def _of_prompt(self, request: StandInRequest, index: int) -> bytes:
        prompt = request.prefixes[index].hex() if self.bound else ""
        return self._digest(request.model) + self._digest(prompt)

    def _digest(self, value: Json) -> bytes:
        return hashlib.shake_128(ascii(value).encode()).digest(self._third)
