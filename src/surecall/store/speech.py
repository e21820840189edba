"""The events of one model response, of which several attempts may be writing at once.

Readers see one attempt's text at a time. A new attempt withdraws the text before it and silences its
writer, and the stored step ends them all. Words that were to introduce a card, where none came, are
withdrawn when the next step begins.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from surecall.api.events import DiscardEvent, Event, MessageEvent, TextEvent, TurnEvent
from surecall.store import feed, tables
from surecall.store.database import Tx

_e = tables.events.c
_LATEST = (
    sa.select(_e.message_id, _e.step, _e.writer, _e.shown)
    .where(feed.OF_CONVERSATION, _e.step.is_not(None))
    .order_by(_e.first.desc())
    .limit(1)
    .subquery()
)
# One statement, so that the number and the row are from the same moment.
_HEAD = sa.select(feed.HEAD.label("head")).subquery()
_STANDING = sa.select(_HEAD, _LATEST).select_from(_HEAD.outerjoin(_LATEST, sa.true()))
_c = tables.cards.c
_HAS_CARD = sa.select(sa.exists().where(_c.conversation == sa.bindparam("of"), _c.seq == sa.bindparam("seq")))


@dataclass
class Speech:
    """One attempt at a step."""

    conversation: str
    message_id: str
    step: int
    opening: MessageEvent | None = None
    writer: str = field(default_factory=lambda: secrets.token_hex(6))
    shown: str = ""
    """The text that this attempt knows it has committed."""


def show(tx: Tx, speech: Speech, text: str) -> bool:
    """Bring what readers see up to `text`. False once the step is stored, or another attempt's."""
    while True:
        latest = tx.execute(_STANDING, {"of": speech.conversation}).one()
        is_stored = latest.step and (latest.step, latest.writer is None) > (speech.step, False)
        if is_stored or (speech.shown and latest.writer != speech.writer):
            return False
        new = _events(tx, latest, speech, text)
        source = feed.Source(speech.step, speech.writer, len(text))
        if not new or feed.try_append(tx, speech.conversation, new, source, latest.head):
            return True


def end(tx: Tx, speech: Speech, text: str, then: Sequence[Event]) -> None:
    """In the transaction that stores the step, and last in it."""
    source = feed.Source(speech.step, shown=0 if isinstance(then[-1], TurnEvent) else len(text))
    while True:
        latest = tx.execute(_STANDING, {"of": speech.conversation}).one()
        new = [*_events(tx, latest, speech, text), *then]
        if feed.try_append(tx, speech.conversation, new, source, latest.head):
            return


def _events(tx: Tx, latest: Any, speech: Speech, text: str) -> list[Event]:
    new: list[Event] = []
    has_begun = latest.step == speech.step
    before = {"of": speech.conversation, "seq": latest.step}
    if latest.shown and not has_begun and not tx.execute(_HAS_CARD, before).scalar():
        new.append(DiscardEvent(message_id=latest.message_id, step=latest.step))
    shown = latest.shown if has_begun else 0
    goes_on = (latest.writer, shown) == (speech.writer, len(speech.shown)) and text.startswith(speech.shown)
    if shown and not goes_on:
        new.append(DiscardEvent(message_id=latest.message_id, step=speech.step))
        shown = 0
    if speech.opening and not (has_begun and latest.message_id == speech.message_id):
        new.append(speech.opening)
    if rest := text[shown:]:
        new.append(TextEvent(message_id=speech.message_id, step=speech.step, text=rest))
    return new
