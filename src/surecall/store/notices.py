"""Late news of writes, kept until the conversation's next turn has told the model."""

import secrets
from collections.abc import Collection

import sqlalchemy as sa

from surecall.api.events import ResolvedEvent
from surecall.api.messages import Write
from surecall.store import feed
from surecall.store.database import Tx
from surecall.store.tables import notices

_OF = notices.select().where(notices.c.conversation == sa.bindparam("of")).order_by(notices.c.at)
_UNTOLD = _OF.where(sa.not_(notices.c.told))


def add(tx: Tx, conversation: str, write: Write, *, announce: bool) -> None:
    row = {"conversation": conversation, "id": secrets.token_hex(8), "at": tx.now(), "told": False}
    tx.insert(notices, [row | {"write": tx.seal(write)}])
    if announce:
        feed.publish(tx, conversation, ResolvedEvent(write=write))


def complete(tx: Tx, conversation: str, write: Write) -> None:
    """Give the latest news of a write its receipt, and announce it."""
    rows = tx.execute(_OF, {"of": conversation}).all()
    for row in [row for row in rows if tx.open_as(Write, row.write).key == write.key][-1:]:
        this = notices.update().where(notices.c.conversation == conversation, notices.c.id == row.id)
        tx.execute(this, {"write": tx.seal(write)})
        feed.publish(tx, conversation, ResolvedEvent(write=write))


def untold(tx: Tx, conversation: str) -> dict[str, Write]:
    return {row.id: tx.open_as(Write, row.write) for row in tx.execute(_UNTOLD, {"of": conversation})}


def every(tx: Tx, conversation: str) -> list[Write]:
    return [tx.open_as(Write, row.write) for row in tx.execute(_OF, {"of": conversation})]


def mark_told(tx: Tx, conversation: str, ids: Collection[str]) -> None:
    if ids:
        told = notices.update().where(notices.c.conversation == conversation, notices.c.id.in_(ids))
        tx.execute(told, {"told": True})
