"""A local HTTP server that speaks Gemini's protocol and is as strict. It is not a model."""

from surecall.devserver.standin import faults
from surecall.devserver.standin.replies import Call, Scripted, call, delayed, held, pause
from surecall.devserver.standin.request import StandInRequest
from surecall.devserver.standin.service import GeminiStandIn, Responder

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
