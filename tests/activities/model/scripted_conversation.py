"""One test's view of a running worker: what Gemini will say, and what was sent and recorded."""

import asyncio
import secrets
from collections import deque

from surecall import Principal
from surecall.store import tables
from surecall.testing import call
from tests.helpers.histories import handle_of, history_bytes
from tests.helpers.outcomes import codes


def look(name):
    return call("look", name=name)


def change(name):
    return call("change", name=name)


class ScriptedConversation:
    def __init__(self, surecall):
        self.surecall = surecall
        self.requests = surecall.gemini.requests = []
        self.replies = deque()
        self.otherwise = None
        """A responder for when `replies` has run out."""
        self.chat = None
        # A tenant of its own, so that a write left unknown blocks no other test.
        self.user = Principal(tenant=secrets.token_hex(4), user="u1")
        surecall.gemini.responder = self._reply

    def _reply(self, request):
        return self.otherwise(request) if self.otherwise and not self.replies else self.replies.popleft()

    def open(self, agent="bank"):
        self.chat = self.surecall.chat(agent, principal=self.user)
        return self.chat

    async def say(self, *replies, text="Help me", **options):
        """Send a message in the open conversation, to which Gemini gives `replies`."""
        self.replies.extend(replies)
        return await (self.chat or self.open()).send(text, **options)

    def start(self, *replies, **options):
        """As `say`, without waiting for the turn."""
        return asyncio.create_task(self.say(*replies, **options))

    async def goes_on(self):
        """The next message works, tools included."""
        self.replies.clear()
        turn = await self.say(call("get_order", order_id="A"), "Here it is.", text="And order A?")
        assert (turn.status, turn.text, self.codes[-1]) == ("answered", "Here it is.", ["OK"])

    @property
    def results(self):
        """The responses in the latest request."""
        return [response for _, response in self.requests[-1].results]

    @property
    def codes(self):
        """The outcomes in each request that answered calls."""
        return [codes(request) for request in self.requests if request.results]

    @property
    def modes(self):
        return [request.mode for request in self.requests]

    @property
    def sent(self):
        return str([request.body for request in self.requests])

    async def audit(self, event):
        """(outcome, detail) for each such event of the open conversation."""
        column = tables.journal.c
        query = tables.journal.select().where(
            column.workflow_id == self.chat.workflow_id, column.event == event
        )

        def read(tx):
            return [(row.outcome, tx.open(row.detail)) for row in tx.execute(query.order_by(column.id))]

        return await self.surecall.database.read(read)

    async def spent(self):
        """What the latest turn used."""
        return (await self.audit("turn"))[-1][1]["spent"]

    @property
    def handle(self):
        return handle_of(self.surecall, self.chat)

    async def history(self):
        return await history_bytes(self.surecall, self.chat)
