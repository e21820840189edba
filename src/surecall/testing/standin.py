"""The Gemini stand-in, under the import path that tests use."""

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
