"""The index's backlog and keys, on journal rows alone."""

import asyncio
import hashlib
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from surecall.admin import search
from surecall.api.errors import ConfigurationError, StillWorking
from surecall.keyring import Keyring
from surecall.store import erasure, search_index, tables
from surecall.store.database import Database
from tests.helpers.database import audit_row, everything_in, on_each_database, on_postgresql

WORKFLOW = "surecall/support/acme/c0"
OLD, NEW = Keyring.generate(), Keyring.generate()


@pytest.fixture
def database(surecall):
    now = datetime.now(UTC)
    row = {"id": "c", "workflow_id": WORKFLOW, "agent": "support", "tenant": "acme", "conversation_id": "c0"}
    row |= {"user_id": "u0", "created_at": now, "active_at": now, "handed_off": False, "checkpoint_seq": 0}
    with surecall.database.transaction() as tx:
        tx.insert(tables.conversations, [row])
    return surecall.database


def say(tx, *texts, **changes):
    for text in texts:
        detail = tx.seal({"message": {"text": text}})
        row = audit_row(0, message_id=text, detail=detail, at=datetime.now(UTC)) | changes
        tx.insert(tables.journal, [row])


async def look(database, text):
    found = await search.search(database, search.Query(text, "acme"))
    return len(found.matches), found.is_complete


def count(database, table):
    with database.connect() as tx:
        return tx.execute(sa.select(sa.func.count()).select_from(table)).scalar()


@on_each_database
async def test_a_backlog_is_indexed_newest_first_and_a_search_says_so(database, monkeypatch):
    monkeypatch.setattr(search_index, "BATCH_ENTRIES", 2)
    monkeypatch.setattr(search, "_BATCHES_FOR_FIND", 1)
    await database.write(say, *(f"ORD_{number}" for number in range(30)))
    assert await search_index.complete(database, in_background=True) == 0

    assert await look(database, "ord_29") == (1, False)
    assert await look(database, "ord_0") == (0, False)
    with pytest.raises(StillWorking, match="surecall db index"):
        await search.find(database, search.Query("ord_0", None))

    both = (search_index.complete(database, in_background=it) for it in (True, False))
    assert sum(await asyncio.gather(*both)) == 20
    assert [await look(database, f"ord_{number}") for number in (0, 15, 30)] == [
        (1, True),
        (1, True),
        (0, True),
    ]
    assert count(database, tables.search_backlog) == 1


@on_postgresql
async def test_an_entry_that_commits_after_a_later_one_is_not_passed_over(database):
    with database.transaction() as slow:
        say(slow, "ORD_1")
        await database.write(say, "ORD_2")
        assert await look(database, "ORD_2") == (1, True)
    assert await look(database, "ORD_1") == (1, True)
    assert count(database, tables.search_backlog) == 1


@on_each_database
async def test_a_gap_is_given_up_after_a_day(database):
    await database.write(say, "ORD_1", id=5, at=datetime.now(UTC) - timedelta(days=2))
    await database.write(say, "ORD_2", id=9)
    await look(database, "ORD_1")
    with database.connect() as tx:
        assert sorted(it.first for it in tx.execute(tables.search_backlog.select())) == [6, 10]


@on_each_database
async def test_an_erasure_between_reading_and_storing_leaves_no_term(database):
    await database.write(say, "ORD_1")
    batch = await database.read(search_index.read_batch)
    await database.write(erasure.remove, WORKFLOW, None)
    await database.write(search_index.store_batch, batch)
    assert batch.terms and count(database, tables.search_terms) == 0


@on_each_database
async def test_sealed_content_has_keyed_digests_that_outlast_a_rotation(database, surecall):
    def with_keys(*keys):
        return closing(Database(surecall.settings.database_url, Keyring.parse(",".join(keys))))

    await database.write(say, "ORD_1 in the clear")
    with with_keys(OLD) as old, with_keys(NEW, OLD) as both, with_keys(NEW) as new:
        await old.write(say, "ORD_1 ORD_2", message_id="old")
        await both.write(say, "ORD_1 ORD_3", message_id="new")
        # Without a key it goes as far as it can, and leaves the rest to a process that has it.
        assert await look(database, "ord_1") == (0, False)
        assert await look(new, "ord_1") == (1, False)
        with pytest.raises(ConfigurationError, match=OLD.partition(":")[0]):
            await search_index.complete(new, in_background=False)
        assert await look(both, "ord_1") == (3, True)
        assert await look(database, "ord_2") == (0, True)
    stored = everything_in(database).lower()
    unkeyed = {
        it: int.from_bytes(hashlib.sha256(it.encode()).digest()[:8], signed=True)
        for it in ("ord_1", "ord_2", "ord_3")
    }
    assert [it for it, digest in unkeyed.items() if it in stored or str(digest) in stored] == ["ord_1"]


@on_postgresql
async def test_a_reader_who_may_not_write_searches_what_is_indexed(database, surecall):
    await database.write(say, "ORD_1")
    await look(database, "ORD_1")
    await database.write(say, "ORD_1 again")
    url = sa.make_url(surecall.settings.database_url)
    with database.connect() as tx:
        tx.connection.exec_driver_sql(f'ALTER DATABASE "{url.database}" SET role = pg_read_all_data')
    with closing(Database(surecall.settings.database_url)) as reader:
        assert await look(reader, "ORD_1") == (1, False)
