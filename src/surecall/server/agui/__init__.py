"""The AG-UI endpoint. A thread is a conversation, and a confirmation is an interrupt."""

from surecall.server.agui.route import router

__all__ = ["router"]
