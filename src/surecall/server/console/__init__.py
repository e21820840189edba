"""The browser console: static files that call the HTTP API. They hold no data, so they need no token."""

from surecall.server.console.router import console_router

__all__ = ["console_router"]
