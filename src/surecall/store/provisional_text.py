"""The text of one model response, of which several attempts may be writing at once.

Readers see one attempt's text at a time. A new attempt withdraws the text before it and silences its
writer, and the stored step ends them all. Words that were to introduce a card, where none came, are
withdrawn when the next step begins.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from surecall.api.events import DiscardEvent, Event, TextEvent
from surecall.api.messages import Message
from surecall.journal import projection
from surecall.journal.entries import JournalEntry, MessageReceived, TextShown, TextWithdrawn, TurnEnded
from surecall.store import journal
from surecall.store.database import Tx
from surecall.store.journal import Head
from surecall.store.tables import conversations, provisional_text, streams

_STORED = ""
"""The writer of a step that is stored."""

_c, _s = conversations.c, streams.c
_ON_SHOW = (
    sa.select(_s.step, _s.writer, _s.shown, _s.message_id)
    .select_from(conversations.outerjoin(streams))
    .where(_c.id == sa.bindparam("of"))
)


class OnShow(NamedTuple):
    """The latest response that readers have had something of."""

    step: int = 0
    writer: str = _STORED
    shown: int = 0
    """How many of its characters may yet be withdrawn."""
    message_id: str | None = None


@dataclass
class TextAttempt:
    """One attempt at a step."""

    conversation: str
    message_id: str
    step: int
    message: Message | None = None
    """In a turn's first step only."""
    writer: str = field(default_factory=lambda: secrets.token_hex(6))
    shown: str = ""
    """The text that this attempt knows it has committed."""
    left: OnShow | None = None
    """What it last wrote, committed or not."""

    @property
    def expected(self) -> OnShow:
        """Usually right, which saves reading it."""
        return self.left or OnShow(self.step - 1)

    def is_silenced_by(self, latest: OnShow) -> bool:
        is_stored = latest.step > self.step or (latest.step == self.step and latest.writer == _STORED)
        return is_stored or (bool(self.shown) and latest.writer != self.writer)


class _Change(NamedTuple):
    """What takes readers from what is on show to an attempt's text."""

    withdrawn: list[DiscardEvent]
    is_opened: bool
    """They have the turn's message already."""
    rest: str


def show(tx: Tx, attempt: TextAttempt, text: str) -> bool:
    """Bring what readers see up to `text`. False once the step is stored, or another attempt's."""
    latest: OnShow | None = attempt.expected
    shown, is_read = OnShow(attempt.step, attempt.writer, len(text), attempt.message_id), False
    while latest and not (is_read and attempt.is_silenced_by(latest)):
        new = _events(attempt, _change(latest, attempt, text))
        if is_read and not new:
            return True
        if new and (head := _swap(tx, attempt, latest, shown, len(new))):
            place = {"first_event": head.last_event - len(new) + 1, "last_event": head.last_event}
            row = {
                "conversation": head.conversation,
                "message_id": new[-1].message_id,
                "events": tx.seal(new),
            }
            tx.insert(provisional_text, [row | place])
            attempt.left = shown
            return True
        latest, is_read = _read(tx, attempt), True
    return False


def settle(tx: Tx, attempt: TextAttempt, text: str, entries: Sequence[JournalEntry]) -> None:
    """Journal a step's entries, and bring its text up to `text`. Last in the transaction that stores it."""
    has_ended = any(isinstance(entry, TurnEnded) for entry in entries)
    stored = OnShow(attempt.step, _STORED, 0 if has_ended else len(text), attempt.message_id)
    latest: OnShow | None = attempt.expected
    while latest:
        counted = _counted(attempt, _change(latest, attempt, text), entries)
        count = sum(count for _, count in counted)
        if head := _swap(tx, attempt, latest, stored, count, entries[0].about.address.agent):
            journal.stamped(tx, [entry for entry, _ in counted])
            journal.insert(tx, counted, head)
            return
        latest = _read(tx, attempt)


def _change(latest: OnShow, attempt: TextAttempt, text: str) -> _Change:
    has_begun = latest.step == attempt.step
    is_own = has_begun and (latest.writer, latest.shown) == (attempt.writer, len(attempt.shown))
    kept = latest.shown if is_own and text.startswith(attempt.shown) else 0
    withdrawn = [DiscardEvent(message_id=latest.message_id, step=latest.step)] if latest.shown > kept else []
    return _Change(withdrawn, has_begun and latest.message_id == attempt.message_id, text[kept:])


def _events(attempt: TextAttempt, change: _Change) -> list[Event]:
    opening = projection.opening_of(attempt.message) if attempt.message and not change.is_opened else []
    text = [TextEvent(message_id=attempt.message_id, step=attempt.step, text=change.rest)]
    return [*change.withdrawn, *opening, *(text if change.rest else ())]


def _counted(
    attempt: TextAttempt, change: _Change, entries: Sequence[JournalEntry]
) -> list[tuple[JournalEntry, int]]:
    """The entries, with those of the text among them, and how many events each gives."""
    about = replace(entries[0].about, call_id=None, tool=None, key=None)
    messages = [it for it in entries if isinstance(it, MessageReceived)]
    return [
        *((TextWithdrawn(about=about, message_id=it.message_id, step=it.step), 1) for it in change.withdrawn),
        *((it, 0 if change.is_opened else projection.count_of(it)) for it in messages),
        *([(TextShown(about=about, step=attempt.step, text=change.rest), 1)] if change.rest else ()),
        *((it, projection.count_of(it)) for it in entries if not isinstance(it, MessageReceived)),
    ]


def _read(tx: Tx, attempt: TextAttempt) -> OnShow | None:
    """None once the conversation is erased."""
    row = tx.execute(_ON_SHOW, {"of": attempt.conversation}).first()
    return row and (OnShow() if row.step is None else OnShow(*row))


def _swap(
    tx: Tx, attempt: TextAttempt, old: OnShow, new: OnShow, count: int, agent: str | None = None
) -> Head | None:
    """Take `count` event IDs, unless something other than `old` is on show. Text alone needs no `agent`."""
    values = {
        f"{when}_{name}": it
        for when, on_show in (("old", old), ("new", new))
        for name, it in on_show._asdict().items()
    }
    statement = _swapping(tx.is_sqlite, new.writer == _STORED)
    row = tx.execute(
        statement, values | {"of": attempt.conversation, "count": count, "subscriber": agent}
    ).first()
    return row and Head(*row)


@cache
def _swapping(is_sqlite: bool, is_stored: bool) -> Any:
    new: dict[str, Any] = {name: sa.bindparam(f"new_{name}", type_=_s[name].type) for name in OnShow._fields}
    first = {"first_step": new["step"]} | ({} if is_stored else {"before_unstored": sa.literal(0)})
    # Without a row nothing is on show, whatever an attempt whose transaction was rolled back believes.
    expects_no_text = sa.bindparam("old_writer", type_=_s.writer.type) == _STORED
    has_row = sa.exists().where(_s.conversation == _c.id).correlate(conversations)
    found = sa.and_(_c.id == sa.bindparam("of"), sa.or_(expects_no_text, has_row))
    insert = journal.stream_upsert(is_sqlite, found, **new, **first)
    changes = {name: insert.excluded[name] for name in new} | {
        "last_event": _s.last_event + insert.excluded.last_event,
        "first_step": sa.func.coalesce(_s.first_step, insert.excluded.step),
        "before_unstored": sa.null() if is_stored else sa.func.coalesce(_s.before_unstored, _s.last_event),
    }
    is_unchanged = sa.and_(
        *(
            _s[name] == sa.bindparam(f"old_{name}", type_=_s[name].type)
            for name in ("step", "writer", "shown")
        )
    )
    return insert.on_conflict_do_update(index_elements=[_s.conversation], set_=changes, where=is_unchanged)
