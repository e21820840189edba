"""A local HTTP server that speaks Gemini's protocol and is as strict. It is not a model."""

from surecall.testing.standin import faults
from surecall.testing.standin.replies import Call, Scripted, call, delayed, held, pause
from surecall.testing.standin.request import StandInRequest
from surecall.testing.standin.service import GeminiStandIn, Responder

__all__ = [
    "Call",
    "GeminiStandIn",
    "Responder",
    "Scripted",
    "StandInRequest",
    "call",
    "delayed",
    "faults",
    "held",
    "pause",
]
