"""Which thought signatures a request may carry.

Gemini binds a signature to the instructions, tools and contents before it, and refuses the request if any
of those has changed. So each signed reply is remembered by a digest of itself and of all that came before
it, and keeps its signatures wherever a request arrives at the same digest again.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic_core import to_json

from surecall.base_models import Json, JsonObject

PLACEHOLDER = "skip_thought_signature_validator"
"""Google's own value for a call without a signature."""
_SIGNATURE = "thoughtSignature"


class Fitted(NamedTuple):
    contents: list[JsonObject]
    digest: str
    is_signed: bool
    encoded: Sequence[bytes] = ()
    """Each content's JSON, which had to be made for its digest."""

    def digest_with(self, reply: JsonObject) -> str | None:
        """What to remember of the reply to this request. None where it has no signature."""
        is_signed = any(part.get(_SIGNATURE, PLACEHOLDER) != PLACEHOLDER for part in reply["parts"])
        return _chained(self.digest, to_json(reply)) if is_signed else None


@dataclass
class Signatures:
    """One transcript's. It keeps its work on the last request, so that only new contents are encoded."""

    digests: set[str] = field(default_factory=set)
    _setting: Json = None
    _stored: list[JsonObject] = field(default_factory=list)
    _fitted: Fitted | None = None

    def fit(self, setting: Json, contents: Sequence[JsonObject]) -> Fitted:
        """`setting` is whatever else the signatures are bound to."""
        settled, done, fitted = list(contents[:-1]), len(self._stored), self._fitted
        if fitted is None or setting != self._setting or settled[:done] != self._stored:
            done, fitted = 0, Fitted([], _chained("", to_json(setting)), False)
        self._setting, self._stored, self._fitted = setting, settled, self._extended(fitted, settled[done:])
        return self._extended(self._fitted, contents[-1:])  # The last one may differ on the next attempt.

    def _extended(self, fitted: Fitted, more: Sequence[JsonObject]) -> Fitted:
        sent, digest, is_signed = list(fitted.contents), fitted.digest, fitted.is_signed
        encoded = list(fitted.encoded)
        for content in more:
            following = _chained(digest, data := to_json(content))
            if following in self.digests:
                is_signed = True
            elif content["role"] == "model":
                content = _unsigned(content)
                following = _chained(digest, data := to_json(content))
            sent.append(content)
            encoded.append(data)
            digest = following
        return Fitted(sent, digest, is_signed, encoded)


def with_placeholder(content: JsonObject) -> JsonObject:
    """Gemini refuses a turn in which a reply's first call has no signature at all."""
    parts = list(content["parts"])
    first = next((at for at, part in enumerate(parts) if "functionCall" in part), None)
    if first is not None and not parts[first].get(_SIGNATURE):
        parts[first] = parts[first] | {_SIGNATURE: PLACEHOLDER}
    return content | {"parts": parts}


def _unsigned(content: JsonObject) -> JsonObject:
    parts = [
        {name: value for name, value in part.items() if name != _SIGNATURE}
        for part in content["parts"]
        # These were only there to hold a signature. That of a built-in tool has all that the tool found.
        if part.get("text") != "" and part.keys().isdisjoint(("toolCall", "toolResponse"))
    ]
    return with_placeholder(content | {"parts": parts})


def _chained(digest: str, data: bytes) -> str:
    return hashlib.sha256(digest.encode() + data).hexdigest()[:24]
