"""Polling, for what no event announces."""

import asyncio
import inspect


async def until(condition, seconds=60):
    """The first true value of `condition`, which may be async."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.05)


async def until_accepted(rig, chat, count):
    """Until the conversation's workflow has taken `count` requests, answered or not."""
    handle = rig.client.temporal.get_workflow_handle(chat.workflow_id)

    async def has_enough():
        events = (await handle.fetch_history()).events
        accepted = sum(it.HasField("workflow_execution_update_accepted_event_attributes") for it in events)
        return accepted >= count

    await until(has_enough)
