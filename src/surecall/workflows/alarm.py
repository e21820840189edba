"""A timer that is kept when its deadline moves later, and so costs no history on each use."""

import asyncio
from collections.abc import Callable
from datetime import datetime

from temporalio import workflow


class Alarm:
    def __init__(self, summary: str) -> None:
        self._summary = summary
        self._timer: asyncio.Task[None] | None = None
        self._rings_at = workflow.now()

    async def wait(self, deadline: datetime, or_until: Callable[[], bool]) -> None:
        """Returns by `deadline`, and perhaps earlier."""
        if self._timer is None or self._timer.done() or self._rings_at > deadline:
            if self._timer:
                self._timer.cancel()
            self._rings_at = deadline
            self._timer = asyncio.create_task(
                workflow.sleep(deadline - workflow.now(), summary=self._summary)
            )
        timer = self._timer
        await workflow.wait_condition(lambda: timer.done() or or_until())
