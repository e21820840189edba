"""Polling, for what no event announces."""

import asyncio
import inspect
from contextlib import contextmanager
from datetime import timedelta

import pytest

from surecall.client import watchdog


async def until(condition, seconds=60):
    """The first true value of `condition`, which may be async."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.05)


@contextmanager
def diagnosed(error, match=None):
    """As `pytest.raises`, with a client that looks for the cause of a delay without waiting seconds first."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(error, match=match):
        patch.setattr(watchdog, "_LOOK_EVERY_SECONDS", 0.5)
        if error is watchdog.NoWorker:  # Only then is nobody there whose slow answer could be missed.
            patch.setattr(watchdog, "_PROBE_AFTER_SECONDS", 0.5)
            patch.setattr(watchdog, "_PROBE_TIMEOUT", timedelta(seconds=1))
        yield


async def until_accepted(rig, chat, count):
    """Until the conversation's workflow has taken `count` requests, answered or not."""
    handle = rig.client.temporal.get_workflow_handle(chat.workflow_id)

    async def has_enough():
        events = (await handle.fetch_history()).events
        accepted = sum(it.HasField("workflow_execution_update_accepted_event_attributes") for it in events)
        return accepted >= count

    await until(has_enough)
