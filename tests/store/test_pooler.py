"""Behind a pooler, clients take turns on one PostgreSQL session."""

from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from activities import database as shop
from surecall.api.errors import ConfigurationError
from surecall.store import schema_version
from surecall.store.database import Database
from surecall.testing import call
from surecall.testing.fixture import fresh_database
from surecall.testing.harness import harness
from tests.helpers.bank import Bank
from tests.helpers.pooler import on_port, pgbouncer

LEFT_BEHIND = """
    SELECT name FROM pg_prepared_statements
    UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""
OFTEN = 10  # psycopg would prepare a statement at its sixth use.


@pytest.fixture(scope="module")
def pooler(postgres_server):
    direct = on_port(postgres_server.url(), postgres_server.port)
    with pgbouncer(direct, default_pool_size=1, ignore_startup_parameters="options") as port:
        yield port


@pytest.fixture
def url(postgres_server, pooler):
    return on_port(postgres_server.create_database(), pooler)


def left_behind(url):
    with psycopg.connect(url, autocommit=True) as neighbour:
        return neighbour.execute(LEFT_BEHIND).fetchall()


def test_each_query_gets_its_own_result(url):
    with closing(Database(url)) as database, database.connect() as one, database.connect() as other:
        for _ in range(OFTEN):
            assert one.execute(sa.text("SELECT 'one'")).scalar() == "one"
            assert other.execute(sa.text("SELECT 'other'")).scalar() == "other"


async def test_only_a_write_that_has_its_session_to_itself_is_prepared(url, postgres_server):
    def prepared_after(tx, statement):
        for _ in range(OFTEN):
            tx.execute(sa.text(statement))
        return tx.execute(sa.text("SELECT statement FROM pg_prepared_statements")).scalars().all()

    with closing(Database(url)) as pooled:
        assert await pooled.write(prepared_after, "SELECT 1") == []
    with closing(Database(on_port(url, postgres_server.port))) as direct:
        assert await direct.write(prepared_after, "SELECT 1") == ["SELECT 1"]
        assert "SELECT 2" not in await direct.read(prepared_after, "SELECT 2")


def test_a_transaction_has_its_time_limits_and_the_next_client_does_not(url):
    limits = "SELECT current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout')"
    with closing(Database(url)) as database, psycopg.connect(url, autocommit=True) as neighbour:
        neighbour.execute("SET default_transaction_isolation = 'serializable'")
        with database.transaction() as tx:
            assert tx.execute(sa.text(limits)).one() == ("10s", "5s")
            assert tx.execute(sa.text("SHOW transaction_isolation")).scalar() == "read committed"
        assert neighbour.execute(limits).fetchone() == ("0", "0")


async def test_a_migration_and_a_refund_leave_nothing_in_the_session(temporal_server, url):
    async with harness(temporal_server.address, url) as surecall, surecall.worker(Bank().agent()):
        schema_version.verify(surecall.database)
        chat = surecall.chat("support")
        surecall.gemini.script(call("prepare_refund", order_id="A", amount=1), "Done.")
        (card,) = (await chat.send("Refund")).confirmations
        assert [it.state for it in (await chat.confirm(card.id)).writes] == ["succeeded"]
    assert left_behind(url) == []


def test_the_shop_leaves_nothing_in_the_session(url, monkeypatch):
    monkeypatch.setenv("SHOP_DATABASE_URL", url)
    shop.set_up()
    for _ in range(OFTEN):
        with shop.transaction() as session:
            session.connection().execute(sa.text("SELECT 1"))
    shop.engine().dispose()
    assert left_behind(url) == []


def test_the_pytest_plugin_refuses_a_pooler_that_drops_its_schema(url, tmp_path):
    with pytest.raises(ConfigurationError, match="not a pooler's"), fresh_database(url, tmp_path):
        pass
