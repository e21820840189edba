"""The index of a conversation's trusted values. It has rows only once they are needed.

A term is a salted digest, and its salt is sealed in the conversation's steps. So the index shows nothing
without the keys, a rotation leaves it as it is, and a lookup costs the same however long the conversation is.
"""

import json
from collections.abc import Collection, Iterator
from functools import cache
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from surecall.api.messages import Message
from surecall.rules.provenance import Sources
from surecall.rules.step_state import StepState
from surecall.store import calls
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.tables import sources, steps

Past = tuple[int, str, StepState, list[Call]]
"""A step: its number, its message's ID, its state and its calls."""

MESSAGES_SEARCHED = 16
_EVERY_STEP = range(-(2**31), 2**31)

_c = sources.c
_OWN = _c.conversation == sa.bindparam("of")
_WITH_PAIR = (
    sa.select(steps.c.state)
    .join(sources, sa.and_(steps.c.conversation == _c.conversation, steps.c.seq == _c.step))
    .where(_OWN, _c.term == sa.bindparam("term"))
    .order_by(_c.step.desc())
    .limit(MESSAGES_SEARCHED)
)


def _items(is_sqlite: bool) -> Any:
    """Any number of rows as one parameter, so that the statement is always the same."""
    given = sa.bindparam("items", type_=sa.Text)
    rows = sa.func.json_each(given) if is_sqlite else sa.func.json_array_elements(sa.cast(given, sa.JSON))
    return rows.table_valued("value").c.value


def _number(item: Any, at: int) -> sa.ColumnElement[int]:
    return sa.cast(item.op("->>")(sa.literal_column(str(at))), sa.BigInteger)


@cache
def _adding(is_sqlite: bool) -> sa.Executable:
    item = _items(is_sqlite)
    # Without a WHERE, SQLite reads ON CONFLICT as part of a join.
    rows = sa.select(sa.bindparam("of", type_=sa.String), *(_number(item, at) for at in range(3))).where(
        sa.true()
    )
    insert = sqlite.insert if is_sqlite else postgresql.insert
    return (
        insert(sources).from_select(["conversation", "term", "step", "form"], rows).on_conflict_do_nothing()
    )


@cache
def _finding(is_sqlite: bool) -> sa.Executable:
    """One probe of the key for each term. Left a choice, a planner may read all of the conversation's."""
    term = _number(_items(is_sqlite), 0)
    return sa.select(term, sa.select(_c.form).where(_OWN, _c.term == term, _c.step == 0).scalar_subquery())


def add(tx: Tx, conversation: str, new: Sources) -> None:
    rows = [(term, 0, form) for term, form in new.terms.items()]
    rows += [(term, step, 0) for term, messages in new.phrases.items() for step, _, _ in messages]
    if rows:  # In the key's order, so that two transactions never wait for each other.
        tx.execute(_adding(tx.is_sqlite), {"of": conversation, "items": json.dumps(sorted(rows))})


def find(tx: Tx, conversation: str, terms: Collection[int]) -> dict[int, int]:
    values = {"of": conversation, "items": json.dumps([[term] for term in terms])}
    found = tx.execute(_finding(tx.is_sqlite), values).all() if terms else ()
    return {term: form for term, form in found if form is not None}


def messages_with(tx: Tx, conversation: str, pair: int) -> Iterator[Message]:
    """The latest few that have a pair of words."""
    states = tx.execute(_WITH_PAIR, {"of": conversation, "term": pair}).scalars().all()
    return (message for state in states if (message := tx.open_as(StepState, state).message))


def history(tx: Tx, conversation: str) -> Iterator[Past]:
    """Every step, whatever compaction has put out of the model's view."""
    every = calls.of_steps(tx, conversation, _EVERY_STEP)
    by_step = {seq: list(made) for seq, made in groupby(every, lambda call: call.seq)}
    of_steps = sa.select(steps.c.seq, steps.c.message_id, steps.c.state).where(
        steps.c.conversation == conversation
    )
    for step in tx.execute(of_steps.order_by(steps.c.seq)).all():
        yield step.seq, step.message_id, tx.open_as(StepState, step.state), by_step.get(step.seq, [])
