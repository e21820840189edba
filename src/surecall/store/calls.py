"""The calls of a step, their answers, and the further pages of those answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from surecall.base_models import Json
from surecall.store.database import Tx
from surecall.store.sealed import Answer, Proposal
from surecall.store.tables import calls, pages


@dataclass(frozen=True, slots=True)
class Call:
    conversation: str
    seq: int
    position: int
    proposal: Proposal
    answer: Answer | None = None
    ledger_key: str | None = None

    @property
    def reference(self) -> str:
        return f"{self.conversation}/{self.seq}/{self.position}"

    @property
    def place(self) -> dict[str, Any]:
        return {"of": self.conversation, "step": self.seq, "at": self.position}


_c = calls.c
_IN_STEP = sa.and_(_c.conversation == sa.bindparam("of"), _c.seq == sa.bindparam("step"))
_THIS = sa.and_(_IN_STEP, _c.position == sa.bindparam("at"))
_OF_STEP = calls.select().where(_IN_STEP).order_by(_c.position)
_ONE = calls.select().where(_THIS)
_CHANGE = calls.update().where(_THIS)
_CHANGE_OPEN = _CHANGE.where(_c.outcome.is_(None))
_CHANGE_UNCLAIMED = _CHANGE_OPEN.where(_c.ledger_key.is_(None))
_CHANGE_SUCCEEDED = _CHANGE.where(_c.outcome == "OK")
_HOLD = _CHANGE_OPEN.values(ledger_key=_c.ledger_key)


def add(tx: Tx, new: Sequence[Call]) -> None:
    rows = [
        {
            "conversation": call.conversation,
            "seq": call.seq,
            "position": call.position,
            "proposal": tx.seal(call.proposal),
            "outcome": call.answer and call.answer.result.outcome,
            "answer": call.answer and tx.seal(call.answer),
        }
        for call in new
    ]
    tx.insert(calls, rows)


def get(tx: Tx, conversation: str, seq: int, position: int) -> Call | None:
    row = tx.execute(_ONE, {"of": conversation, "step": seq, "at": position}).first()
    return row and _call(tx, row)


def reread(tx: Tx, call: Call) -> Call:
    return _call(tx, tx.execute(_ONE, call.place).one())


def of_step(tx: Tx, conversation: str, seq: int) -> list[Call]:
    return [_call(tx, row) for row in tx.execute(_OF_STEP, {"of": conversation, "step": seq})]


def of_steps(tx: Tx, conversation: str, span: range) -> list[Call]:
    found = calls.select().where(_c.conversation == conversation, _c.seq.between(span.start, span.stop - 1))
    return [_call(tx, row) for row in tx.execute(found.order_by(_c.seq, _c.position))]


def awaiting_news(tx: Tx, key: str, *, even_ok: bool = False) -> list[Call]:
    """The calls whose answer a later finding about this write overtakes."""
    is_overtaken = _c.outcome.is_not(None) if even_ok else _c.outcome != "OK"
    found = calls.select().where(_c.ledger_key == key, is_overtaken)
    return [_call(tx, row) for row in tx.execute(found)]


def one_for_each_conversation(found: Sequence[Call]) -> list[Call]:
    return list({call.conversation: call for call in found}.values())


def hold_open(tx: Tx, call: Call, key: str | None = None) -> bool:
    """Lock a call that has no answer yet, noting the write it starts. False once it has an answer."""
    change, values = (_CHANGE_OPEN, {"ledger_key": key}) if key else (_HOLD, {})
    return bool(tx.execute(change, call.place | values).rowcount)


def answer(tx: Tx, call: Call, given: Answer, *, ledger_is_locked: bool) -> bool:
    """The first answer wins. A call that has started a write is answered only under that row's lock."""
    change = _CHANGE_OPEN if ledger_is_locked else _CHANGE_UNCLAIMED
    return bool(tx.execute(change, call.place | _answer_values(tx, given)).rowcount)


def replace_success(tx: Tx, call: Call, given: Answer) -> bool:
    return bool(tx.execute(_CHANGE_SUCCEEDED, call.place | _answer_values(tx, given)).rowcount)


def _answer_values(tx: Tx, given: Answer) -> dict[str, Any]:
    return {
        "outcome": given.result.outcome.replace("\0", ""),
        "answer": tx.seal(given),
        "ledger_key": given.write and given.write.key,
    }


def add_pages(tx: Tx, conversation: str, new: Mapping[str, Json]) -> None:
    """A cursor that is stored already keeps its page."""
    rows = [{"conversation": conversation, "cursor": at, "data": tx.seal(data)} for at, data in new.items()]
    if rows:
        insert = sqlite.insert if tx.is_sqlite else postgresql.insert
        tx.execute(insert(pages).on_conflict_do_nothing(), rows)


def page(tx: Tx, conversation: str, cursor: str) -> Json:
    found = sa.select(pages.c.data).where(pages.c.conversation == conversation, pages.c.cursor == cursor)
    sealed = tx.execute(found).scalar() if cursor.isprintable() else None
    return sealed and tx.open(sealed)


def _call(tx: Tx, row: Any) -> Call:
    given = row.answer and tx.open_as(Answer, row.answer)
    return Call(
        row.conversation, row.seq, row.position, tx.open_as(Proposal, row.proposal), given, row.ledger_key
    )
