"""The backend's side: start conversations, send messages and pass on decisions."""

from surecall.client.chat import Chat
from surecall.client.client import Client, connect

__all__ = ["Chat", "Client", "connect"]
