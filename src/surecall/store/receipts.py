"""A conversation's writes, newest first, each once and in the state that was last recorded for it."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import sqlalchemy as sa

from surecall.api.messages import Write
from surecall.base_models import JsonObject
from surecall.store import late_outcomes
from surecall.store.database import Tx
from surecall.store.sealed import Answer
from surecall.store.tables import calls

_IN_A_PAGE = 12
_IN_A_READ = 50
_CURSOR = re.compile(r"r([0-9]{1,9})x([0-9]{1,4})")
_END = (2**31 - 1, 0)

_c, _other = calls.c, calls.alias().c
_PLACE = sa.tuple_(_c.seq, _c.position)
_ANSWERED = (_c.conversation == sa.bindparam("of"), _c.answer.is_not(None))
_IS_REPEAT = sa.exists().where(
    _other.ledger_key == _c.ledger_key,
    _other.conversation == _c.conversation,
    _other.answer.is_not(None),
    sa.tuple_(_other.seq, _other.position) < _PLACE,
)
_FIRST_CALLS = (
    sa.select(_c.seq, _c.position, _c.ledger_key)
    .where(*_ANSWERED, _c.ledger_key.is_not(None), ~_IS_REPEAT)
    .where(sa.tuple_(sa.bindparam("step"), sa.bindparam("at")) > _PLACE)
    .order_by(_c.seq.desc(), _c.position.desc())
    .limit(_IN_A_READ)
)
_ANSWERS = (
    sa.select(_c.answer)
    .where(*_ANSWERED, _c.ledger_key.in_(sa.bindparam("keys", expanding=True)))
    .order_by(_c.seq, _c.position)
)


class Receipt(NamedTuple):
    write: Write
    cursor: str
    """Leads to the page that ends with it."""

    @property
    def shown(self) -> JsonObject:
        return self.write.model_dump(mode="json", exclude={"key"}, exclude_none=True)


def newest(tx: Tx, conversation: str, before: tuple[int, int] = _END) -> Iterator[Receipt]:
    """Reads only about as many as are taken."""
    while rows := tx.execute(_FIRST_CALLS, {"of": conversation, "step": before[0], "at": before[1]}).all():
        keys = [row.ledger_key for row in rows]
        sealed = tx.execute(_ANSWERS, {"of": conversation, "keys": keys}).scalars().all()
        recorded = [tx.open_as(Answer, it).write for it in sealed]
        recorded += [news.write for news in late_outcomes.about(tx, conversation, keys)]
        latest = {write.key: write for write in recorded if write}
        for row in rows:
            if row.ledger_key in latest:  # Or it has just been erased.
                yield Receipt(latest[row.ledger_key], f"r{row.seq}x{row.position + 1}")
        if len(rows) < _IN_A_READ:
            return
        before = rows[-1].seq, rows[-1].position


def every_write(tx: Tx, conversation: str) -> list[Write]:
    """The oldest first."""
    return [receipt.write for receipt in newest(tx, conversation)][::-1]


def page(tx: Tx, conversation: str, cursor: str) -> JsonObject | None:
    """None where `cursor` leads to no receipt."""
    place = _CURSOR.fullmatch(cursor)
    found = place and list(islice(newest(tx, conversation, (int(place[1]), int(place[2]))), _IN_A_PAGE + 1))
    if not found:
        return None
    earlier = found.pop().cursor if len(found) > _IN_A_PAGE else None
    return {"items": [receipt.shown for receipt in reversed(found)], "next_cursor": earlier}
