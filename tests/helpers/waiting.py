"""Polling, for what no event announces."""

import asyncio
import inspect
import time
from contextlib import contextmanager
from datetime import timedelta

import pytest
from temporalio.client import WorkflowExecutionStatus

from surecall.client import watchdog
from tests.helpers.histories import handle_of


async def until(condition, seconds=60):
    """The first true value of `condition`, which may be async."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.05)


def wait_for(condition, what):
    """As `until`, for code that is not async. `what` gives the message of a timeout."""
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, what()
        time.sleep(0.05)
    return found


@contextmanager
def diagnosed(error, match=None):
    """As `pytest.raises`, with a client that looks for the cause of a delay without waiting seconds first."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(error, match=match):
        patch.setattr(watchdog, "_LOOK_EVERY_SECONDS", 0.5)
        if error is watchdog.NoWorker:  # Only then is nobody there whose slow answer could be missed.
            patch.setattr(watchdog, "_PROBE_AFTER_SECONDS", 0.5)
            patch.setattr(watchdog, "_PROBE_TIMEOUT", timedelta(seconds=1))
        yield


async def until_accepted(surecall, chat, count):
    """Until the conversation's workflow has taken `count` requests, answered or not."""
    handle = handle_of(surecall, chat)

    async def has_enough():
        events = (await handle.fetch_history()).events
        accepted = sum(it.HasField("workflow_execution_update_accepted_event_attributes") for it in events)
        return accepted >= count

    await until(has_enough)


async def until_queued(chat, count):
    async def has_them():
        return (await chat.state()).queued == count

    await until(has_them)


async def until_closed(surecall, chat):
    async def is_closed():
        return (await handle_of(surecall, chat).describe()).status is WorkflowExecutionStatus.COMPLETED

    await until(is_closed)
