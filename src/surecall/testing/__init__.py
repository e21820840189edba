"""Real servers for tests and development, and a stand-in for Gemini's."""

from surecall.testing.postgres import PostgresServer
from surecall.testing.temporal import TemporalServer

__all__ = ["PostgresServer", "TemporalServer"]
