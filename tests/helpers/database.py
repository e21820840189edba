"""Databases to test on, and what is stored in them."""

import subprocess
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from surecall.store import schema_version, tables
from surecall.store.database import Database

on_each_database = pytest.mark.usefixtures("database_url")
"""Runs a test of the `surecall` fixture on SQLite and on PostgreSQL."""

START = datetime(2026, 1, 1, tzinfo=UTC)


def on_postgresql(test):
    """Runs a test of the `surecall` fixture on PostgreSQL alone."""
    return pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)(on_each_database(test))


@contextmanager
def migrated(url, keyring=None):
    with closing(Database(url, keyring)) as database:
        schema_version.upgrade(database)
        yield database


async def events(records, tenant="acme", **filters):
    return [record async for record in records.audit(tenant=tenant, **filters)]


def audit_row(number, **changes):
    return {
        "at": START + timedelta(seconds=number // 7),
        "tenant": "acme",
        "workflow_id": f"surecall/support/acme/c{number % 3}",
        "user_id": f"u{number % 2}",
        "event": "message",
        "detail": f'{{"n":{number}}}',
    } | changes


def everything_in(database):
    with database.connect() as tx:
        # As tuples, since a row's own repr clips long values.
        return repr(
            [tuple(row) for table in tables.metadata.sorted_tables for row in tx.execute(table.select())]
        )


def bytes_of(folder):
    """Read by another process, since closing the file here would drop this one's SQLite locks."""
    return subprocess.check_output(["cat", *folder.glob("*.db*")])


@contextmanager
def statements():
    """The SQL that this process sends meanwhile."""
    sent = []

    def note(_connection, _cursor, statement, *_):
        sent.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        yield sent
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
