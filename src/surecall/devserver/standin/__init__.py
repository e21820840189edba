"""A local HTTP server that speaks Gemini's protocol and is as strict. It is not a model."""

from surecall.devserver.standin import faults
from surecall.devserver.standin.replies import (
    Call,
    Scripted,
    call,
    computed,
    delayed,
    held,
    opened,
    pause,
    searched,
    thought,
)
from surecall.devserver.standin.request import StandInRequest
from surecall.devserver.standin.service import GeminiStandIn, Responder

__all__ = [
    "Call",
    "GeminiStandIn",
    "Responder",
    "Scripted",
    "StandInRequest",
    "call",
    "computed",
    "delayed",
    "faults",
    "held",
    "opened",
    "pause",
    "searched",
    "thought",
]
