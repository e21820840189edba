"""A primary that has been replaced goes on answering, and refuses writes."""

import asyncio
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from activities import database as shop
from surecall.api.errors import DatabaseUnavailable
from surecall.store import database as databases
from surecall.store.database import Database, Tx
from surecall.testing import call
from surecall.testing.harness import harness
from tests.helpers.bank import Bank
from tests.helpers.pooler import on_port, pgbouncer

# Only sessions that exist stay read-only, as when the server's name has moved on to another host.
DEMOTE = sa.text("SET default_transaction_read_only = on")
WRITE = sa.text("CREATE TABLE IF NOT EXISTS written ()")
SESSION = sa.select(sa.func.pg_backend_pid())


@pytest.fixture
def url(postgres_server):
    return on_port(postgres_server.create_database(), postgres_server.port)


def demote_all(database):
    for tx in database._kept.values():
        tx.execute(DEMOTE)


async def test_one_refused_write_is_an_outage_and_drops_every_connection(url):
    with closing(Database(url)) as database:
        await asyncio.gather(*(database.read(Tx.execute, sa.text("SELECT pg_sleep(0.05)")) for _ in range(8)))
        with database.connect() as pooled:
            pooled.execute(DEMOTE)
        demote_all(database)
        with pytest.raises(DatabaseUnavailable, match="read-only"):
            await database.write(Tx.execute, WRITE)
        for _ in range(16):
            await database.write(Tx.execute, WRITE)
        with database.transaction() as tx:
            tx.execute(WRITE)


async def test_a_process_that_only_reads_moves_on_too(url, monkeypatch):
    monkeypatch.setattr(databases, "_KEEP_READ_ONLY_SECONDS", 0, raising=False)
    with closing(Database(url)) as database:
        former = await database.read(lambda tx: tx.execute(SESSION).scalar())
        demote_all(database)
        assert former not in [await database.read(lambda tx: tx.execute(SESSION).scalar()) for _ in range(16)]


async def test_a_pooler_drops_its_own_connection_too(url):
    with pgbouncer(url, default_pool_size=1) as port, closing(Database(on_port(url, port))) as database:
        with psycopg.connect(on_port(url, port), autocommit=True) as neighbour:
            neighbour.execute(DEMOTE.text)
        with pytest.raises(DatabaseUnavailable, match="read-only"):
            await database.write(Tx.execute, WRITE)
        await database.write(Tx.execute, WRITE)


def test_of_several_hosts_only_one_that_takes_writes_is_chosen(url):
    parsed = sa.make_url(url)
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {parsed.database} SET default_transaction_read_only = on")
    hosts = {"host": [f"{parsed.host}:{parsed.port}"] * 2}
    both = sa.URL.create(
        "postgresql", parsed.username, parsed.password, database=parsed.database, query=hosts
    )
    database = Database(both.render_as_string(hide_password=False))
    with closing(database), pytest.raises(DatabaseUnavailable, match="read-only"), database.connect():
        pass
    with closing(Database(url)) as replica, replica.connect() as tx:
        assert tx.execute(sa.select(1)).scalar() == 1


async def test_a_confirmed_refund_is_paid_once_across_a_failover(temporal_server, url, monkeypatch):
    opened, bank, open_database = [], Bank(), Database.from_settings
    monkeypatch.setattr(Database, "from_settings", lambda it: opened.append(open_database(it)) or opened[-1])
    async with (
        harness(temporal_server.address, url) as surecall,
        surecall.worker(bank.agent(), sweep_seconds=86_400),
    ):
        chat = surecall.chat("support")
        surecall.gemini.script(call("prepare_refund", order_id="A", amount=1), "Done.")
        (card,) = (await chat.send("Refund")).confirmations
        demote_all(opened[-1])
        assert [it.state for it in (await chat.confirm(card.id)).writes] == ["succeeded"]
    assert len(bank.paid) == 1


def test_the_shop_drops_a_connection_that_refuses_writes(url, monkeypatch):
    monkeypatch.setenv("SHOP_DATABASE_URL", url)
    with shop.transaction() as session:
        session.connection().execute(DEMOTE)
    with pytest.raises(sa.exc.DBAPIError, match="read-only"):
        shop.set_up()
    shop.set_up()
    shop.engine().dispose()
