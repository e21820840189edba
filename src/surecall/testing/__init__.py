"""Real servers for tests and development, and a stand-in for Gemini's."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surecall.devserver.postgres import PostgresServer
    from surecall.devserver.standin import (
        Call,
        GeminiStandIn,
        Responder,
        Scripted,
        StandInRequest,
        call,
        computed,
        delayed,
        faults,
        held,
        opened,
        pause,
        searched,
        thought,
    )
    from surecall.devserver.temporal import TemporalServer
else:
    _SERVERS = {"PostgresServer": "postgres", "TemporalServer": "temporal"}

    def __getattr__(name: str) -> Any:
        # Loaded on use, so that pytest waits for nothing, and a server's start not for the Gemini SDK.
        if name not in __all__:
            raise AttributeError(f"module 'surecall.testing' has no attribute {name!r}")
        return getattr(import_module(f"surecall.devserver.{_SERVERS.get(name, 'standin')}"), name)


__all__ = [
    "Call",
    "GeminiStandIn",
    "PostgresServer",
    "Responder",
    "Scripted",
    "StandInRequest",
    "TemporalServer",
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
