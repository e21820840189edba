"""Surecall's HTTP services."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surecall.server.app import api_router, create_app
else:

    def __getattr__(name: str) -> Any:
        # Loaded on use, so that `surecall token` does not wait for the whole API.
        if name not in __all__:
            raise AttributeError(f"module 'surecall.server' has no attribute {name!r}")
        return getattr(import_module("surecall.server.app"), name)


__all__ = ["api_router", "create_app"]
