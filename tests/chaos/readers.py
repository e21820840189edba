"""A page that follows a conversation's events through the faults, and what it should have been shown."""

import asyncio
from contextlib import aclosing, asynccontextmanager, suppress

from surecall.api.errors import Unavailable, UnknownConversation
from tests.fuzz.agreement import assert_events_agree, everything_of


class Reader:
    def __init__(self, world, chat):
        self.world, self.chat = world, chat
        self.seen, self.stored = [], []

    @asynccontextmanager
    async def following(self):
        async with asyncio.TaskGroup() as tasks:
            reading = tasks.create_task(self._follow())
            yield
            reading.cancel()

    async def _follow(self):
        while True:
            with suppress(Unavailable, UnknownConversation):
                after = self.seen[-1].id if self.seen else None
                async with aclosing(await self.chat.events(after)) as events:
                    async for event in events:
                        self.seen.append(event)
            await asyncio.sleep(0.3)

    async def complaints(self):
        """Once the faults are over."""
        page, stored = await everything_of(self.world, self.chat)
        name, self.stored = self.chat.address.conversation_id, stored
        if self.seen != stored[: len(self.seen)]:
            return [f"{name}: its reader saw other events than those stored"]
        try:
            assert_events_agree(page, stored)
        except AssertionError as error:
            self.world.note(f"{name} has the events {stored} and the transcript {page}")
            return [f"{name}: its events and its transcript disagree. {error}"]
        return []
