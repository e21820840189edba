import asyncio
import threading
from contextlib import closing

import pytest
import sqlalchemy as sa

from surecall.api.errors import DatabaseUnavailable
from surecall.store.database import Database


@pytest.fixture
def database(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/batch.db")) as database:
        with database.connect() as tx:
            tx.execute(sa.text("CREATE TABLE numbers (value INTEGER)"))
        yield database


def stored(database):
    with database.connect() as tx:
        return list(tx.execute(sa.text("SELECT value FROM numbers")).scalars())


async def together(database, works):
    """Queue the writes behind one that holds the thread, so that they share a transaction."""
    started, release = threading.Event(), threading.Event()
    first = asyncio.create_task(database.write(lambda tx: (started.set(), release.wait())))
    await asyncio.to_thread(started.wait)
    queued = asyncio.gather(*map(database.write, works), return_exceptions=True)
    await asyncio.sleep(0)
    release.set()
    await first
    return await queued


def adding(number, announced, then=lambda tx: None):
    def work(tx):
        tx.execute(sa.text(f"INSERT INTO numbers VALUES ({number})"))
        tx.after_commit.append(lambda: announced.append(number))
        then(tx)
        return number

    return work


async def test_a_failing_write_takes_only_itself_out_of_its_batch(database):
    announced, seen = [], []
    works = [
        adding(1, announced),
        adding(2, announced, lambda tx: 1 / 0),
        adding(3, announced, lambda tx: seen.append(stored(database))),
    ]
    first, second, third = await together(database, works)

    assert (first, type(second), third) == (1, ZeroDivisionError, 3)
    assert stored(database) == announced == [1, 3]
    assert seen == [[]], "nothing was committed before the batch's end"


async def test_no_write_is_acknowledged_when_the_database_fails_its_batch(database):
    announced = []
    broken = adding(2, announced, lambda tx: tx.execute(sa.text("SELECT * FROM missing")))
    results = await together(database, [adding(1, announced), broken, adding(3, announced)])

    assert {type(result) for result in results} == {DatabaseUnavailable}
    assert stored(database) == announced == []
    assert await database.write(adding(4, announced)) == 4
