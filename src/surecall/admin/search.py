"""From any ID that a log, a trace or a provider shows, to the conversation behind it."""

import re
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from surecall.store.database import Tx
from surecall.store.keyset import unindexed
from surecall.store.tables import calls, cards, conversations, journal, steps

MAX_MATCHES = 20
Kind = Literal["workflow ID", "trace ID", "response ID", "call ID", "confirmation ID", "idempotency key"]

_TRACE = re.compile(r"(?:\d\d-)?([0-9a-f]{32})(?:-[0-9a-f]{16}-[0-9a-f]{2})?")
_a, _c = journal.c, conversations.c
_CONVERSATION = (_c.id, _c.agent, _c.tenant, _c.conversation_id, _c.workflow_id)


class Match(BaseModel, frozen=True):
    """With `cursor`, a transcript ends with the turn of `message_id`."""

    kind: Kind
    agent: str
    tenant: str
    conversation_id: str
    workflow_id: str
    message_id: str | None
    cursor: str | None


def find(tx: Tx, id: str, tenant: str | None) -> list[Match]:
    """One match for each turn that the ID occurs in, up to `MAX_MATCHES`."""
    matches: list[Match] = []
    for kind, query in _searches(id).items():
        if tenant is not None:
            query = query.where(unindexed(_c.tenant) == tenant)
        rows = tx.execute(query.distinct().limit(MAX_MATCHES - len(matches))).all()
        matches += [Match(**row._mapping, kind=kind, cursor=_cursor(tx, row)) for row in rows]
    return matches


def _searches(id: str) -> dict[Kind, sa.Select[*tuple[Any, ...]]]:
    trace = _TRACE.fullmatch(id.lower())
    audited = sa.select(*_CONVERSATION, _a.message_id).join(journal, _a.workflow_id == _c.workflow_id)
    stepped = sa.select(*_CONVERSATION, steps.c.message_id).join(steps)

    def through(table: sa.Table) -> sa.Select[*tuple[Any, ...]]:
        return stepped.join(table, (table.c.conversation == _c.id) & (table.c.seq == steps.c.seq))

    return {
        "workflow ID": sa.select(*_CONVERSATION, sa.null().label("message_id")).where(_c.workflow_id == id),
        "trace ID": audited.where(_a.trace_id == (trace[1] if trace else id)),
        "response ID": audited.where(_a.response_id == id),
        "call ID": audited.where(_a.call_id == id),
        "confirmation ID": through(cards).where(cards.c.id == id),
        "idempotency key": through(calls).where(calls.c.ledger_key == id),
    }


def _cursor(tx: Tx, row: Any) -> str | None:
    own = (steps.c.conversation == row.id, steps.c.message_id == row.message_id)
    after = tx.execute(
        sa.select(steps.c.seq + 1).where(*own).order_by(steps.c.round.desc()).limit(1)
    ).scalar()
    return str(after) if after else None
