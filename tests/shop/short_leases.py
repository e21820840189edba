"""The shop, for a worker that a test will kill: its work passes to another after 3 seconds, not 8."""

from datetime import timedelta

from surecall.store import locks
from surecall.workflows import payloads
from worker.app import app

locks.LEASE = timedelta(seconds=3)
payloads.HEARTBEAT_TIMEOUT_SECONDS = 3

__all__ = ["app"]
