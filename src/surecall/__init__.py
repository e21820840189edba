"""Gemini function calling that is safe for work that moves money."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from surecall.core.budget import Budget
from surecall.core.context import Context
from surecall.core.errors import (
    ConfigurationError,
    ConfirmationRefused,
    DefinitionError,
    HandOff,
    NotApplied,
    Rejected,
    SurecallError,
)
from surecall.core.messages import Confirmation, Principal, Turn
from surecall.core.modes import Mode
from surecall.core.progress import Progress

if TYPE_CHECKING:
    from surecall.client import Client, connect
    from surecall.settings import Settings
    from surecall.tools import Agent, Hidden, Masked, Retry, anyone
    from surecall.worker import App, SurecallPlugin

# A backend that only sends messages should not wait for the Gemini and SQL libraries to load.
_LOADED_ON_USE = {
    "Agent": "tools",
    "App": "worker",
    "Client": "client",
    "Hidden": "tools",
    "Masked": "tools",
    "Retry": "tools",
    "Settings": "settings",
    "SurecallPlugin": "worker",
    "anyone": "tools",
    "connect": "client",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module 'surecall' has no attribute {name!r}")
        return getattr(import_module(f"surecall.{_LOADED_ON_USE[name]}"), name)


__all__ = [
    "Agent",
    "App",
    "Budget",
    "Client",
    "ConfigurationError",
    "Confirmation",
    "ConfirmationRefused",
    "Context",
    "DefinitionError",
    "HandOff",
    "Hidden",
    "Masked",
    "Mode",
    "NotApplied",
    "Principal",
    "Progress",
    "Rejected",
    "Retry",
    "Settings",
    "SurecallError",
    "SurecallPlugin",
    "Turn",
    "anyone",
    "connect",
]
