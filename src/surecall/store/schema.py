"""Migrating the database, and refusing one that this release does not know."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from surecall.core.errors import ConfigurationError
from surecall.store.database import Database, Tx

VERSION_TABLE = "surecall_version"
_MIGRATIONS = Path(__file__).with_name("migrations")
_UPGRADE_LOCK = int.from_bytes(b"surecall")


def upgrade(database: Database) -> tuple[str | None, str]:
    """Bring the schema up to date in one transaction. Returns the revision before and after."""
    with database.transaction() as tx:
        if not tx.is_sqlite:
            # Concurrent upgrades queue here, as they do on SQLite's write lock, for as long as it takes.
            tx.connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
            tx.connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            tx.connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_UPGRADE_LOCK})")
        before, head = _revisions(tx, database)
        config = Config(attributes={"connection": tx.connection})
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, head)
        return before, head


def verify(database: Database) -> None:
    with database.connect() as tx:
        current, head = _revisions(tx, database)
    if current != head:
        found = f"is at schema {current}" if current else "has no Surecall tables"
        raise ConfigurationError(
            f"The database at {database} {found}, and this release needs schema {head}. "
            "Run `surecall db upgrade`."
        )


def _revisions(tx: Tx, database: Database) -> tuple[str | None, str]:
    current = MigrationContext.configure(
        tx.connection, opts={"version_table": VERSION_TABLE}
    ).get_current_revision()
    known = [script.revision for script in ScriptDirectory(_MIGRATIONS).walk_revisions()]
    if current and current not in known:
        raise ConfigurationError(
            f"The database at {database} is at schema {current}, which this release does not know. "
            "A newer Surecall has migrated it: upgrade this one."
        )
    return current, known[0]
