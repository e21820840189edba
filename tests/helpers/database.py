"""Databases to test on, and what is stored in them."""

import subprocess
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache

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


@cache
def _watchers():
    """The listener stays, since removing it would fail a statement that another thread is sending."""
    watchers = {}

    @sa.event.listens_for(sa.Engine, "before_cursor_execute")
    def note(connection, _cursor, statement, *_):
        if (sent := watchers.get(connection.engine.url)) is not None:
            sent.append(statement)

    return watchers


@contextmanager
def statements(database):
    """The SQL that this process sends to that database meanwhile. Other tests' servers may still run."""
    _watchers()[database._url] = sent = []
    try:
        yield sent
    finally:
        del _watchers()[database._url]
