"""Migrating the database, and refusing one that this release does not know."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from surecall.api.errors import ConfigurationError, DatabaseUnavailable
from surecall.store.database import Database, Tx

VERSION_TABLE = "surecall_version"
_MIGRATIONS = Path(__file__).with_name("migrations")
_UPGRADE_LOCK = int.from_bytes(b"surecall")
_PATIENCE_SECONDS = 60


def upgrade(database: Database) -> tuple[str | None, str]:
    """Bring the schema up to date in one transaction. Returns the revision before and after."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return _upgrade(database)
        except DatabaseUnavailable as error:
            # SQLite does not queue for the lock that turns a new file to WAL mode.
            if "database is locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _upgrade(database: Database) -> tuple[str | None, str]:
    with _explained(database), database.transaction() as tx:
        if not tx.is_sqlite:
            # Concurrent upgrades queue here, as they do on SQLite's write lock, for as long as it takes.
            tx.connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
            tx.connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            tx.connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_UPGRADE_LOCK})")
        before, head = _revisions(tx, database)
        if before != head:
            _migrate(tx, head)
        return before, head


def _migrate(tx: Tx, revision: str) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx.connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)


def verify(database: Database) -> None:
    with _explained(database), database.connect() as tx:
        current, head = _revisions(tx, database)
    if current != head:
        found = f"is at schema {current}" if current else "has no Surecall tables"
        raise ConfigurationError(
            f"The database at {database} {found}, and this release needs schema {head}. "
            "Run `surecall db upgrade`."
        )


@contextmanager
def _explained(database: Database) -> Iterator[None]:
    """A file that is no database, an unknown URL option or a missing privilege shows here first."""
    try:
        yield
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).strip().splitlines()[0]
        raise ConfigurationError(
            f"Cannot use the database at {database}: {cause}. Check SURECALL_DATABASE_URL, and that its "
            "user may create and read tables."
        ) from None


def _revisions(tx: Tx, database: Database) -> tuple[str | None, str]:
    """Read without Alembic, which would cost every worker 10 MB. A revision's file starts with its number."""
    has_version = sa.inspect(tx.connection).has_table(VERSION_TABLE)
    current = (
        tx.execute(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")).scalar() if has_version else None
    )
    known = sorted(file.stem.partition("_")[0] for file in _MIGRATIONS.glob("versions/[0-9]*.py"))
    if current and current not in known:
        raise ConfigurationError(
            f"The database at {database} is at schema {current}, which this release does not know. "
            "A newer Surecall has migrated it: upgrade this one."
        )
    return current, known[-1]
