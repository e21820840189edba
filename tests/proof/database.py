"""The real schema and transactions on SQLite, run in place, behind a connection that can fail."""

import asyncio
from collections import defaultdict

from surecall.api.errors import DatabaseUnavailable
from surecall.store import schema_version
from surecall.store.database import Database
from tests.proof.cluster import ATTEMPT
from tests.proof.loop import PROCESS


class InlineDatabase(Database):
    def __init__(self, folder):
        super().__init__(f"sqlite:///{folder}/template.db")
        schema_version.upgrade(self)
        self._engine.dispose()
        with self._own_connection() as self._tx:
            self.sqlite = self._tx.connection.connection.driver_connection
        self.sqlite.execute("PRAGMA journal_mode=DELETE")
        self._empty = self.sqlite.serialize()

    def begin(self, world):
        """Each world starts on an empty copy, in memory."""
        self.sqlite.deserialize(self._empty)
        self._world, self._down_until = world, defaultdict(float)

    def rows(self, query, *values):
        return self.sqlite.execute(query, values).fetchall()

    def peek(self, work, *arguments):
        return work(self._tx, *arguments)

    def at_once(self, work, *arguments, **named):
        """A transaction that no fault touches."""
        tx = self._tx
        tx.audited, tx.unwritten, tx.before_commit = [], [], []
        with self._begun(tx):
            result = work(tx, *arguments, **named)
            entries = tx.unwritten
            tx.finish()
        self._world.committed(entries)
        return result

    async def read(self, work, *arguments, **named):
        await self._reach()
        result = work(self._tx, *arguments, **named)
        await asyncio.sleep(0)
        return result

    async def write(self, work, *arguments, **named):
        await self._reach()
        result = self.at_once(work, *arguments, **named)
        self._world.note("commit", work.__name__, _key())
        await asyncio.sleep(0)
        if self._world.strikes("lost acknowledgement", _key()):
            self._fail()
        return result

    async def _reach(self):
        world = self._world
        is_slow = world.strikes("slow database", _key())
        await asyncio.sleep(world.dice.uniform(0.5, 10) if is_slow else world.dice.uniform(0.001, 0.02))
        if world.loop.now < max(self._down_until["everybody"], self._down_until[PROCESS.get()]):
            world.touch(_key())
            raise DatabaseUnavailable("The database is down.")
        if world.strikes("database outage", _key()):
            self._fail()

    def _fail(self):
        dice = self._world.dice
        cut_off = "everybody" if dice.random() < 0.3 else PROCESS.get()
        until = self._world.loop.now + dice.choice((0, 0, 0, 1, 1, 10, 30))
        self._down_until[cut_off] = max(self._down_until[cut_off], until)
        raise DatabaseUnavailable("The connection was lost.")


def _key():
    return (attempt := ATTEMPT.get(None)) and attempt.key
