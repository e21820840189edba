"""Letting a sync tool heartbeat. It runs on a thread, and Temporal expects an async activity's loop."""

import asyncio
import threading
from typing import Any

from temporalio.worker import ActivityInboundInterceptor, ActivityOutboundInterceptor, Interceptor


class ThreadSafeHeartbeats(Interceptor):
    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next)


class _Inbound(ActivityInboundInterceptor):
    def init(self, outbound: ActivityOutboundInterceptor) -> None:
        super().init(_Outbound(outbound))


class _Outbound(ActivityOutboundInterceptor):
    def __init__(self, next: ActivityOutboundInterceptor) -> None:
        super().__init__(next)
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()

    def heartbeat(self, *details: Any) -> None:
        if self.info().is_local:
            return  # It has nowhere to go, and the SDK would log a warning for each.
        if threading.get_ident() == self._thread:
            super().heartbeat(*details)
        else:
            self._loop.call_soon_threadsafe(super().heartbeat, *details)
