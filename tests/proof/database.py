"""The real schema and transactions on SQLite, run in place, behind a connection that can fail."""

import asyncio

from surecall.api.errors import DatabaseUnavailable
from surecall.store import schema_version
from surecall.store.database import Database
from tests.proof.cluster import ATTEMPT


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
        self._world, self._down_until = world, 0.0

    def rows(self, query, *values):
        return self.sqlite.execute(query, values).fetchall()

    def at_once(self, work, *arguments, **named):
        """A transaction that no fault touches."""
        tx = self._tx
        tx.audited, tx.unwritten, tx.before_commit = [], [], []
        with self._begun(tx):
            result = work(tx, *arguments, **named)
            tx.finish()
        self._world.committed(tx.audited)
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
        if world.loop.now < self._down_until:
            world.touch(_key())
            raise DatabaseUnavailable("The database is down.")
        if world.strikes("database outage", _key()):
            self._fail()

    def _fail(self):
        self._down_until = max(
            self._down_until, self._world.loop.now + self._world.dice.choice((0, 0, 0, 1, 1, 10, 25))
        )
        raise DatabaseUnavailable("The connection was lost.")


def _key():
    return (attempt := ATTEMPT.get(None)) and attempt.key
