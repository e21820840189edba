import shutil
import stat
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from surecall import ConfigurationError, Settings
from surecall.client.records import Records
from surecall.store import schema_version, tables
from surecall.store.database import Database
from tests.helpers.bank import Bank
from tests.helpers.database import audit_row, migrated


def indexes(tx):
    """With their conditions, which Alembic does not compare."""
    sqlite = "SELECT sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"
    postgresql = "SELECT indexdef FROM pg_indexes WHERE tablename ~ '^surecall_(?!version)'"
    return sorted(tx.execute(sa.text(sqlite if tx.is_sqlite else postgresql)).scalars())


def test_the_migrations_build_exactly_the_declared_tables(database_url):
    with migrated(database_url) as database, database.connect() as tx:
        context = MigrationContext.configure(
            tx.connection, opts={"version_table": schema_version.VERSION_TABLE}
        )
        assert compare_metadata(context, tables.metadata) == []
        built = indexes(tx)
        tables.metadata.drop_all(tx.connection)
        tables.metadata.create_all(tx.connection)
        assert built == indexes(tx) != []


@pytest.fixture
async def elsewhere(open_surecall):
    """On a database of its own, so that `database_url` stays empty."""
    async with open_surecall() as surecall:
        yield surecall


async def test_workers_and_records_refuse_a_missing_older_or_newer_schema(
    elsewhere, database_url, tmp_path, monkeypatch
):
    async def refused(why):
        with pytest.raises(ConfigurationError, match=why):
            async with elsewhere.worker(Bank().agent(), database_url=database_url):
                pass
        with pytest.raises(ConfigurationError, match=why):
            await Records(Settings(database_url=database_url)).conversations(tenant="acme")

    await refused("has no Surecall tables.*surecall db upgrade")
    with closing(Database(database_url)) as database:
        _, head = schema_version.upgrade(database)
        with monkeypatch.context() as next_release:
            later = shutil.copytree(schema_version._MIGRATIONS, tmp_path / "migrations")
            script = f"revision = '9999'\ndown_revision = {head!r}\ndef upgrade(): pass\n"
            (later / "versions" / "9999_next.py").write_text(script)
            next_release.setattr(schema_version, "_MIGRATIONS", later)
            await refused(f"is at schema {head}, and this release needs schema 9999")
            assert schema_version.upgrade(database) == (head, "9999")
        await refused("A newer Surecall has migrated it")
        with pytest.raises(ConfigurationError, match="A newer Surecall"):
            schema_version.upgrade(database)


def test_a_sqlite_database_and_its_side_files_are_private(tmp_path):
    with migrated(f"sqlite:///{tmp_path}/state/s.db"):
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert modes == {"state": 0o700, "s.db": 0o600, "s.db-wal": 0o600, "s.db-shm": 0o600}


def test_audit_rows_can_be_deleted_only_from_under_their_own_tombstone(database_url):
    audit, sql = tables.journal, sa.text
    with migrated(database_url) as database, database.connect() as tx:
        tx.insert(audit, [audit_row(0), audit_row(1), audit_row(0, event="erased"), audit_row(0)])
        replace = "INSERT OR REPLACE INTO surecall_journal SELECT * FROM surecall_journal WHERE id = 2"
        for change in [
            audit.update().where(audit.c.id == 1).values(detail="{}"),
            audit.delete(),
            *(audit.delete().where(audit.c.id == it) for it in (2, 3, 4)),
            sql(replace if tx.is_sqlite else "TRUNCATE surecall_journal"),
        ]:
            with pytest.raises(sa.exc.DBAPIError, match="append-only"):
                tx.execute(change)
        tx.execute(audit.delete().where(audit.c.id == 1))
        assert sorted(tx.execute(sa.select(audit.c.id)).scalars()) == [2, 3, 4]
