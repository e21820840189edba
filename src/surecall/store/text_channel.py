"""What each message of a text channel was taken for, and how cards have been written out to it."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

import sqlalchemy as sa

from surecall.api.errors import UnknownConversation
from surecall.rules.typed_answers import Listing
from surecall.store.database import Tx
from surecall.store.tables import conversations, listings, readings
from surecall.workflows.payloads import Reading

_r, _l = readings.c, listings.c


def hold(tx: Tx, conversation: str) -> None:
    """One transaction at a time reads or writes a conversation's text."""
    row = sa.select(conversations.c.id).where(conversations.c.id == conversation)
    if tx.execute(row.with_for_update(key_share=True)).first() is None:
        raise UnknownConversation("The conversation is no longer in the database. Start a new one.")


def reading_of(tx: Tx, conversation: str, message_id: str) -> Reading | None:
    return _first(tx, conversation, sa.select(_r.reading).where(_r.message_id == message_id))


def latest_reading(tx: Tx, conversation: str) -> Reading | None:
    return _first(tx, conversation, sa.select(_r.reading).order_by(_r.at.desc()).limit(1))


def _first(tx: Tx, conversation: str, query: sa.Select[str]) -> Reading | None:
    sealed = tx.execute(query.where(_r.conversation == conversation)).scalar()
    return tx.open_as(Reading, sealed) if sealed else None


def add_reading(tx: Tx, conversation: str, message_id: str, reading: Reading, at: datetime) -> None:
    row = {"conversation": conversation, "message_id": message_id, "at": at, "reading": tx.seal(reading)}
    tx.insert(readings, [row])


def listings_of(tx: Tx, conversation: str, message_id: str) -> dict[str, Listing]:
    """Those of one turn, closed cards included."""
    found = sa.select(_l.confirmation_id, _l.number, _l.numbered_from, _l.alone_from)
    rows = tx.execute(found.where(_l.conversation == conversation, _l.message_id == message_id))
    return {row.confirmation_id: Listing(*row) for row in rows}


def save_listings(tx: Tx, conversation: str, message_id: str, changed: Sequence[Listing]) -> None:
    turn = {"conversation": conversation, "message_id": message_id}
    for listing in changed:
        if not tx.insert_if_new(listings, turn | asdict(listing)):
            row = listings.update().filter_by(**turn, confirmation_id=listing.confirmation_id)
            tx.execute(row.values(asdict(listing)))
