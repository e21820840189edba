"""Real servers for tests and development, and a stand-in for Gemini's."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from surecall.testing.postgres import PostgresServer
from surecall.testing.temporal import TemporalServer

if TYPE_CHECKING:
    from surecall.testing.standin import (
        Call,
        GeminiStandIn,
        Responder,
        Scripted,
        StandInRequest,
        call,
        delayed,
        faults,
        held,
    )
else:

    def __getattr__(name: str) -> Any:
        # Loaded on use, so that starting a server does not wait for the Gemini SDK.
        if name not in __all__:
            raise AttributeError(f"module 'surecall.testing' has no attribute {name!r}")
        return getattr(import_module("surecall.testing.standin"), name)


__all__ = [
    "Call",
    "GeminiStandIn",
    "PostgresServer",
    "Responder",
    "Scripted",
    "StandInRequest",
    "TemporalServer",
    "call",
    "delayed",
    "faults",
    "held",
]
