"""Which calls have been given to a delegate, and what each delegate has spent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from surecall.base_models import JsonObject
from surecall.rules import delegation
from surecall.rules.budget import Spend
from surecall.rules.delegation import Spender, Task
from surecall.store import calls
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.tables import cards, conversations, delegations, steps


@dataclass(frozen=True, slots=True)
class Delegation:
    number: int
    agent: str
    call: Call
    """The one that asked for it."""
    task: Task


class Count(NamedTuple):
    last_number: int
    in_turn: int


_d, _s = delegations.c, steps.c
_OWN = _d.conversation == sa.bindparam("of")
_IN_TURN = sa.and_(_OWN, _d.message_id == sa.bindparam("message"))
_THIS = sa.and_(_OWN, _d.number == sa.bindparam("which"))
_ONE = sa.select(_d.seq, _d.position, _d.agent, _d.task, _d.checkpoint_seq).where(_THIS)
_CHANGE = delegations.update().where(_THIS)
_SPENDERS = sa.select(_d.number, _d.seq, _d.last_seq, _d.spent).where(_IN_TURN, _d.spent.is_not(None))
_COUNT = sa.select(
    sa.select(sa.func.coalesce(sa.func.max(_d.number), 0)).where(_OWN).scalar_subquery(),
    sa.select(sa.func.count()).select_from(delegations).where(_IN_TURN).scalar_subquery(),
)
_OPENING = sa.select(_s.seq).where(
    _s.conversation == sa.bindparam("of"), _s.message_id == sa.bindparam("message"), _s.round == 0
)
_NEWEST_STEP = sa.select(sa.func.max(_s.seq)).where(_s.conversation == cards.c.conversation)
# A delegate's cards are closed before the step that asked it gets a successor.
CARD_IS_CURRENT = sa.or_(cards.c.seq < 0, cards.c.seq == _NEWEST_STEP.scalar_subquery())


def hold_turn(tx: Tx, conversation: str, message_id: str) -> None:
    """A turn's delegates run side by side. Whoever holds this goes alone."""
    tx.execute(_OPENING.with_for_update(), {"of": conversation, "message": message_id}).all()


def count(tx: Tx, conversation: str, message_id: str) -> Count:
    hold_turn(tx, conversation, message_id)
    return Count(*tx.execute(_COUNT, {"of": conversation, "message": message_id}).one())


def add(tx: Tx, new: Sequence[Delegation]) -> None:
    rows = [
        {
            "conversation": it.call.conversation,
            "number": it.number,
            "message_id": it.call.proposal.message_id,
            "seq": it.call.seq,
            "position": it.call.position,
            "agent": it.agent,
            "task": tx.seal(it.task),
            "last_seq": delegation.start_of(it.number),
            "checkpoint_seq": delegation.start_of(it.number),
        }
        for it in new
    ]
    tx.insert(delegations, rows)


def find(tx: Tx, conversation: str, number: int) -> tuple[Delegation, int] | None:
    """With the last step that its checkpoint covers."""
    row = tx.execute(_ONE, {"of": conversation, "which": number}).first()
    if row is None or (call := calls.get(tx, conversation, row.seq, row.position)) is None:
        return None
    return Delegation(number, row.agent, call, tx.open_as(Task, row.task)), row.checkpoint_seq


def note_step(tx: Tx, conversation: str, number: int, seq: int, spent: Spend) -> None:
    tx.execute(_CHANGE, {"of": conversation, "which": number, "last_seq": seq, "spent": tx.seal(spent)})


def spenders(tx: Tx, conversation: str, message_id: str) -> list[Spender]:
    rows = tx.execute(_SPENDERS, {"of": conversation, "message": message_id}).all()
    return [Spender(row.number, row.seq, row.last_seq, tx.open_as(Spend, row.spent)) for row in rows]


def latest_contents(tx: Tx, conversation: str, limit: int) -> list[tuple[str, list[JsonObject]]]:
    """The message ID and transcript of the latest `limit` delegations, the oldest first."""
    last = tx.execute(sa.select(sa.func.max(_d.number)).where(_OWN), {"of": conversation}).scalar() or 0
    span = _s.seq.between(delegation.start_of(last), delegation.start_of(max(last - limit, 0)))
    found = sa.select(_s.seq, _s.message_id, _s.contents).where(_s.conversation == conversation, span)
    transcripts: dict[tuple[int, str], list[JsonObject]] = {}
    for row in tx.execute(found.order_by(_s.seq)).all():
        whose = delegation.number_of(row.seq) or 0, row.message_id
        transcripts.setdefault(whose, []).extend(tx.open(row.contents))
    return [(message_id, contents) for (_, message_id), contents in sorted(transcripts.items())]


def of_workflow(tx: Tx, workflow_id: str) -> list[tuple[str, str, int]]:
    """The agent, the conversation's row ID and the number of each, which name its own workflow."""
    found = sa.select(_d.agent, _d.conversation, _d.number).join(conversations)
    return [
        tuple(row)
        for row in tx.execute(found.where(conversations.c.workflow_id == workflow_id).order_by(_d.number))
    ]


def steps_in_turns(tx: Tx, conversation: str, message_ids: Sequence[str]) -> range:
    """The numbers that the steps of these consecutive turns' delegates can have."""
    found = sa.select(sa.func.min(_d.number), sa.func.max(_d.number)).where(
        _OWN, _d.message_id.in_(message_ids)
    )
    first, last = tx.execute(found, {"of": conversation}).one()
    return range(delegation.start_of(last), delegation.steps_of(first).stop) if first else range(0)
