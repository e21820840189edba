"""One attempt at Gemini: wire JSON in, a replayable reply or a classified failure out."""

from typing import TYPE_CHECKING

from surecall.gemini.environment import has_credentials
from surecall.gemini.exchange import ModelFailure, ProposedCall, Reply, Request, Usage

if TYPE_CHECKING:
    from surecall.gemini.service import Gemini

__all__ = ["Gemini", "ModelFailure", "ProposedCall", "Reply", "Request", "Usage", "has_credentials"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # google-genai is slow to import, and `has_credentials` does without it.
        if name != "Gemini":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from surecall.gemini.service import Gemini

        return Gemini
