"""The connection to the shop's database, named by `SHOP_DATABASE_URL`. Many workers may share it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from sqlalchemy import Engine, create_engine, event, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext
from sqlmodel import Session

from activities.seed import sample_accounts, sample_orders
from activities.tables import Table

DEFAULT_URL = "sqlite:///.surecall/shop.db"
_READ_ONLY_TRANSACTION = "25006"


def engine() -> Engine:
    return _engine(
        os.environ.get("SHOP_DATABASE_URL") or DEFAULT_URL, os.environ.get("SHOP_DATABASE_PASSWORD") or None
    )


@cache
def _engine(address: str, password: str | None) -> Engine:
    url = make_url(address)
    if url.get_backend_name() != "sqlite":
        url = url.set(drivername="postgresql+psycopg", password=password)
        # Behind a pooler, a prepared statement's name may stand for another client's query.
        postgres = create_engine(url, pool_pre_ping=True, connect_args={"prepare_threshold": None})
        event.listen(postgres, "handle_error", _drop_if_read_only)
        return postgres
    file = Path(url.database or "")
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600)
    return create_engine(url, connect_args={"timeout": 30})


def _drop_if_read_only(failure: ExceptionContext) -> None:
    """After a failover, only a new connection reaches the new primary."""
    if getattr(failure.original_exception, "sqlstate", None) == _READ_ONLY_TRANSACTION:
        failure.is_disconnect = True


@contextmanager
def transaction() -> Iterator[Session]:
    with Session(engine(), expire_on_commit=False) as session, session.begin():
        yield session


def insert_once(session: Session, row: Table) -> bool:
    """Whether the row is new. Of several transactions that race to insert one key, exactly one is told so."""
    insert = sqlite.insert if engine().name == "sqlite" else postgresql.insert
    statement = insert(type(row)).values(row.model_dump()).on_conflict_do_nothing()
    return session.exec(statement, execution_options={"preserve_rowcount": True}).rowcount == 1


def set_up() -> None:
    """Create the tables and the sample records where they are missing."""
    with transaction() as session:
        # Workers that start together take turns.
        lock = (
            "BEGIN IMMEDIATE"
            if engine().name == "sqlite"
            else "SELECT pg_advisory_xact_lock(hashtext('shop'))"
        )
        session.connection().execute(text(lock))
        Table.metadata.create_all(session.connection())
        for row in (*sample_orders(), *sample_accounts()):
            insert_once(session, row)
