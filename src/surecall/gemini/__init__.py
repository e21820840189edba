"""One attempt at Gemini: wire JSON in, a replayable reply or a classified failure out."""

from surecall.gemini.credentials import has_credentials
from surecall.gemini.exchange import ModelFailure, ProposedCall, Reply, Request, Usage
from surecall.gemini.service import Gemini

__all__ = ["Gemini", "ModelFailure", "ProposedCall", "Reply", "Request", "Usage", "has_credentials"]
