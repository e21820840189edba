"""Connections and transactions, the same for SQLite and PostgreSQL.

Store functions are synchronous and take a `Tx`. Running them whole on a thread costs less than half of
what SQLAlchemy's async layer does, and no transaction can span a network call to anything else.
"""

import asyncio
import base64
import contextvars
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import sqlalchemy as sa
from pydantic_core import from_json
from sqlalchemy.dialects import postgresql, sqlite

from surecall.api.errors import ConfigurationError, DatabaseUnavailable
from surecall.base_models import Json
from surecall.keyring import Keyring
from surecall.settings import Settings
from surecall.store import duplicate_fields
from surecall.store.batching import Batcher

P = ParamSpec("P")
T = TypeVar("T")
Model = TypeVar("Model")
Values = Mapping[str, Any]

logger = logging.getLogger("surecall")

ENCRYPTED = "enc:"
_CONNECTIONS = 8
_SQLITE_SETUP = ("PRAGMA journal_mode=WAL", "PRAGMA synchronous=FULL", "PRAGMA foreign_keys=ON")
# A worker that is paused inside a transaction must not keep its row locks from the others. The limits are
# local, since a pooler passes the session on to other clients, and they share one round trip with BEGIN.
_POSTGRESQL_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; "
    "SET LOCAL idle_in_transaction_session_timeout='5s'; SET LOCAL lock_timeout='10s'"
)
_PREPARE_AFTER_USES = 3
_READ_ONLY_TRANSACTION = "25006"
_KEEP_READ_ONLY_SECONDS = 1
_POSTGRESQL_CLOCK = sa.select(sa.func.clock_timestamp())


class Tx:
    """A connection, and the keys that seal what is written through it."""

    def __init__(self, connection: sa.Connection, keyring: Keyring | None) -> None:
        self.connection = connection
        self.keyring = keyring
        self.is_sqlite = connection.dialect.name == "sqlite"
        self.opened_at = time.monotonic()
        self.has_answered = False
        """Whether a statement of the work that is running has succeeded."""
        self.audited: list[Any] = []
        """The audited journal entries of the write that is running."""
        self.unwritten: list[Any] = []
        """The journal entries that it has yet to insert."""
        self.before_commit: list[Callable[[], None]] = []
        """The last statements of the write that is running."""
        self.after_commit: list[Callable[[], None]] = []
        """Called once what has been written so far is durable. They must not raise."""

    def execute(self, statement: sa.Executable, values: Values | Sequence[Values] | None = None) -> Any:
        result = self.connection.execute(statement, values)
        self.has_answered = True
        return result

    @cached_property
    def has_own_session(self) -> bool:
        """A pooler greets its clients with a process ID of its own making, and shares its sessions."""
        greeted = _driver_of(self).info.backend_pid
        return bool(self.connection.exec_driver_sql("SELECT pg_backend_pid()").scalar() == greeted)

    def finish(self) -> None:
        while self.before_commit:
            self.before_commit.pop(0)()

    def insert(self, table: sa.Table, rows: Sequence[Values]) -> None:
        if rows:
            self.connection.execute(_insert(table), rows)

    def insert_if_new(self, table: sa.Table, row: Values) -> bool:
        """False where a unique key is taken: the first writer wins."""
        return self.connection.execute(_insert_if_new(table, self.is_sqlite), row).first() is not None

    def now(self) -> datetime:
        """The database's clock, which every worker shares. SQLite's is this machine's."""
        if self.is_sqlite:
            return datetime.now(UTC)
        now: datetime = self.execute(_POSTGRESQL_CLOCK).scalar()
        return now.astimezone(UTC)

    def seal(self, value: Json) -> str:
        return self.seal_bytes(duplicate_fields.dumps(value))

    def seal_bytes(self, data: bytes) -> str:
        if self.keyring is None:
            return data.decode()
        key_id, blob = self.keyring.encrypt(data)
        return f"{ENCRYPTED}{key_id}:{base64.b64encode(blob).decode()}"

    def open(self, sealed: str) -> Json:
        return from_json(self.open_bytes(sealed))

    def open_as(self, model: type[Model], sealed: str) -> Model:
        return duplicate_fields.loads(model, self.open_bytes(sealed))

    def open_bytes(self, sealed: str) -> bytes:
        if not sealed.startswith(ENCRYPTED):
            return sealed.encode()
        key_id, _, blob = sealed.removeprefix(ENCRYPTED).rpartition(":")
        if self.keyring is None:
            raise ConfigurationError(
                f"Stored content is encrypted with key {key_id!r}. Add it to SURECALL_ENCRYPTION_KEYS."
            )
        return self.keyring.decrypt(key_id, base64.b64decode(blob))


def key_id_of(sealed: str) -> str | None:
    """None for a value that is not encrypted."""
    return (
        sealed[len(ENCRYPTED) : sealed.index(":", len(ENCRYPTED))] if sealed.startswith(ENCRYPTED) else None
    )


@cache
def _insert(table: sa.Table) -> sa.Executable:
    return table.insert().inline()


@cache
def _insert_if_new(table: sa.Table, is_sqlite: bool) -> sa.Executable:
    insert = sqlite.insert(table) if is_sqlite else postgresql.insert(table)
    return insert.on_conflict_do_nothing().returning(sa.literal_column("1"))


class Database:
    def __init__(self, url: str, keyring: Keyring | None = None) -> None:
        self._url = _parse(url)
        self._keyring = keyring
        self.is_sqlite = self._url.get_backend_name() == "sqlite"
        self._engine = _engine(self._url)
        self.observers: list[Callable[[Sequence[Any]], None]] = []
        """Each is given a write's journal entries once they are committed, even if its caller is gone."""
        self._kept: dict[int, Tx] = {}
        self._suspect: set[int] = set()
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "surecall-sql")
        self._batcher = Batcher(self._own_transaction, _savepoint) if self.is_sqlite else None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(settings.database_url, settings.keyring())

    def __str__(self) -> str:
        url = self._url.set(drivername=self._url.get_backend_name(), query={})
        return url.render_as_string(hide_password=True)

    async def read(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        def run() -> T:
            with self._own_connection() as tx:
                return work(tx, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._threads, self._reconnecting, run)

    async def write(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        caller = contextvars.copy_context()

        def job(tx: Tx) -> T:
            tx.audited, tx.unwritten, tx.before_commit = [], [], []
            result = caller.run(work, tx, *args, **kwargs)
            tx.finish()
            if tx.audited:
                tx.after_commit.append(partial(caller.run, self._announce, tx.audited))
            return result

        def alone() -> T:
            with self._own_transaction() as tx:
                return job(tx)

        return await asyncio.wrap_future(
            self._batcher.submit(job) if self._batcher else self._threads.submit(self._reconnecting, alone)
        )

    def _reconnecting(self, run: Callable[[], T]) -> T:
        """A kept connection may have died while idle, as in a restart. Its first statement finds that out."""
        kept = self._kept.get(thread := threading.get_ident())
        if kept is None:
            return run()
        kept.has_answered = False
        try:
            return run()
        except DatabaseUnavailable:
            if kept.has_answered or self._kept.get(thread) is not kept or not kept.connection.invalidated:
                raise
        return run()

    def _announce(self, events: Sequence[Any]) -> None:
        for observe in self.observers:
            try:
                observe(events)
            except Exception:  # The work is committed, and its caller must hear so.
                logger.exception("Telemetry failed")

    @contextmanager
    def connect(self) -> Iterator[Tx]:
        """Each statement is a transaction of its own."""
        with self._explained(), self._engine.connect() as connection:
            yield Tx(connection, self._keyring)

    @contextmanager
    def transaction(self) -> Iterator[Tx]:
        with self.connect() as tx, self._begun(tx):
            yield tx
            tx.finish()

    @contextmanager
    def _own_transaction(self) -> Iterator[Tx]:
        with self._own_connection() as tx, self._begun(tx), _preparing(tx):
            yield tx

    @contextmanager
    def _own_connection(self) -> Iterator[Tx]:
        """Each of the pools' threads keeps one: a checkout costs as much as a statement."""
        thread = threading.get_ident()
        try:
            with self._explained():
                tx = self._kept.get(thread)
                if tx and (thread in self._suspect or tx.connection.invalidated or _is_demoted(tx)):
                    self._suspect.discard(thread)
                    self._kept.pop(thread).connection.invalidate()
                    tx.connection.close()
                if thread not in self._kept:
                    self._kept[thread] = Tx(self._engine.connect(), self._keyring)
                yield self._kept[thread]
        except DatabaseUnavailable:
            # After a restart all of them are dead, and finding that out one by one would fail more work.
            self._suspect.update(list(self._kept))
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            if not (error.connection_invalidated or isinstance(error, sa.exc.OperationalError)):
                raise
            cause = str(error.orig).strip().splitlines()[0]
            raise DatabaseUnavailable(
                f"Cannot use the database at {self}: {cause}. Check that it is up, and SURECALL_DATABASE_URL."
            ) from None

    @contextmanager
    def _begun(self, tx: Tx) -> Iterator[None]:
        tx.connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else _POSTGRESQL_BEGIN)
        tx.has_answered = True
        try:
            yield
            tx.connection.exec_driver_sql("COMMIT")
        except BaseException:
            # The connection may be gone, and then so is the transaction.
            with suppress(sa.exc.SQLAlchemyError):
                tx.connection.exec_driver_sql("ROLLBACK")
            raise
        else:
            for callback in tx.after_commit:
                callback()
        finally:
            tx.after_commit.clear()

    def close(self) -> None:
        if self._batcher:
            self._batcher.shutdown()
        self._threads.shutdown()
        while self._kept:
            self._kept.popitem()[1].connection.close()
        self._engine.dispose()


def _is_demoted(tx: Tx) -> bool:
    """Reads do not fail on a former primary, but it reports its state with each answer, at no cost."""
    if tx.is_sqlite or time.monotonic() - tx.opened_at < _KEEP_READ_ONLY_SECONDS:
        return False
    status = _driver_of(tx).info.parameter_status
    return "on" in map(status, ("in_hot_standby", "default_transaction_read_only"))


def _driver_of(tx: Tx) -> Any:
    return tx.connection.connection.driver_connection


@contextmanager
def _preparing(tx: Tx) -> Iterator[None]:
    """Writes find their rows by key, so one plan suits all values. A list or a search needs its own."""
    if tx.is_sqlite or not tx.has_own_session:
        yield
        return
    driver = _driver_of(tx)
    driver.prepare_threshold = _PREPARE_AFTER_USES
    try:
        yield
    finally:
        driver.prepare_threshold = None


def _savepoint(tx: Tx) -> Callable[[Exception], None]:
    """Returns what undoes the writes that follow. COMMIT releases it."""
    promised = len(tx.after_commit)

    def undo(error: Exception) -> None:
        if isinstance(error, sa.exc.OperationalError):
            raise error  # A full disk, say, may have ended the whole transaction.
        tx.connection.exec_driver_sql("ROLLBACK TO one_write")
        del tx.after_commit[promised:]

    tx.connection.exec_driver_sql("SAVEPOINT one_write")
    return undo


def _parse(url: str) -> sa.URL:
    remedy = "Set SURECALL_DATABASE_URL to sqlite:///path/to/file.db or postgresql://user:password@host/name."
    url = url.strip()
    if not url.startswith("sqlite"):
        # An @ in a password, left as people type it, would put the password's tail into error messages.
        url = re.sub(r"@(?=[^?]*@)", "%40", url)
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigurationError(f"The database URL cannot be read. {remedy}") from None
    backend = parsed.drivername.partition("+")[0]
    if backend in ("postgres", "postgresql"):
        if "@" in url.partition("?")[2] and "@" in url.partition("?")[0] and not parsed.database:
            raise ConfigurationError("The database URL is ambiguous. Percent-encode its password.")
        return parsed.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise ConfigurationError(f"The database kind {backend!r} is not supported. {remedy}")
    if not parsed.database or parsed.database == ":memory:":
        raise ConfigurationError(f"An in-memory database would forget the ledger. {remedy}")
    return parsed.set(drivername="sqlite", database=str(Path(parsed.database).expanduser().absolute()))


def _engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(
        url, isolation_level="AUTOCOMMIT", pool_size=_CONNECTIONS + 1, hide_parameters=True
    )
    if url.drivername == "sqlite":
        _create_privately(Path(str(url.database)))
        sa.event.listen(engine, "do_connect", _connect_to_sqlite)
    else:
        sa.event.listen(engine, "do_connect", _connect_to_postgresql)
        sa.event.listen(engine, "handle_error", _drop_if_read_only)
    return engine


def _connect_to_sqlite(dialect: Any, _: object, arguments: list[Any], options: dict[str, Any]) -> Any:
    connection = dialect.connect(*arguments, **options | {"timeout": 10})
    for statement in _SQLITE_SETUP:
        connection.execute(statement)
    return connection


def _connect_to_postgresql(dialect: Any, _: object, arguments: list[Any], options: dict[str, Any]) -> Any:
    # Without the second, a server that vanishes holds a thread for a quarter of an hour.
    defaults: dict[str, Any] = {"connect_timeout": 5, "tcp_user_timeout": 15_000}
    if "," in options.get("host", ""):
        defaults["target_session_attrs"] = "read-write"  # After a failover the first host is a standby.
    # Behind a pooler, a prepared statement's name may stand for another client's query.
    return dialect.connect(*arguments, **defaults | options | {"prepare_threshold": None})


def _drop_if_read_only(failure: sa.engine.ExceptionContext) -> None:
    """With no ROLLBACK first, so that a pooler too closes its connection to the former primary."""
    if getattr(failure.original_exception, "sqlstate", None) == _READ_ONLY_TRANSACTION:
        failure.is_disconnect = True


def _create_privately(file: Path) -> None:
    # Closing any descriptor of a file drops the process's SQLite locks on it, so never touch one that exists.
    if file.exists():
        return
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
    except OSError as error:
        raise DatabaseUnavailable(
            f"Cannot create the database {file}: {error.strerror}. Check SURECALL_DATABASE_URL."
        ) from None
