"""Preparing the database, before anything else can open it."""

from contextlib import closing
from typing import NamedTuple

from surecall.settings import Settings
from surecall.store import schema_version
from surecall.store.database import Database


class Upgrade(NamedTuple):
    database: str
    """Its URL, without the password."""
    before: str | None
    after: str


def upgrade(url: str) -> Upgrade:
    """Needs no encryption keys."""
    with closing(Database(url)) as database:
        return Upgrade(str(database), *schema_version.upgrade(database))


def resealed(settings: Settings, sealed: str) -> str:
    """The value under the current key. Raises `ConfigurationError` where no key opens it."""
    with closing(Database.from_settings(settings)) as database, database.connect() as tx:
        return tx.seal_bytes(tx.open_bytes(sealed))
