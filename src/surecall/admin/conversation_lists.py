"""Conversations by their latest activity, and handoffs by how long they have waited.

Titles and previews are read from the steps. So they are sealed, rotated and erased with those, and no turn
has to write them.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from surecall.api.messages import CardState, Message
from surecall.api.page import Page
from surecall.rules.handoff import Handoff
from surecall.rules.step_state import StepState
from surecall.store import keyset
from surecall.store.database import Tx
from surecall.store.delegations import CARD_IS_CURRENT
from surecall.store.tables import HANDED_OFF, cards, conversations, steps

_EXCERPT_CHARACTERS = 120
# Notices and staff's notes are passed over, for this many turns.
_TURNS_SEARCHED = 10
_c = conversations.c
CONVERSATIONS = sa.select(*(column for column in _c if column is not _c.checkpoint))
_STATE = sa.select(steps.c.state).where(steps.c.conversation == _c.id).limit(1)
_OPENING = _STATE.where(steps.c.round == 0)


class ConversationRecord(BaseModel, frozen=True):
    agent: str
    tenant: str
    conversation_id: str
    workflow_id: str
    user: str
    created_at: datetime
    active_at: datetime
    """When its latest turn ended."""
    handed_off: bool


class ListedConversation(ConversationRecord, frozen=True):
    title: str | None
    """The start of the user's first message."""
    has_open_card: bool


class HandoffRecord(ConversationRecord, frozen=True):
    """For staff alone."""

    reason: str | None
    preview: str | None
    """The start of what the user or staff said last."""
    awaits_answer: bool
    """No member of staff has replied since the handoff, or since the user last wrote."""
    waiting_since: datetime
    """Since when the user has waited for staff or, once staff have replied, they for the user."""
    taken_by: str | None
    """The member of staff who last took over or replied."""


def record_of(row: Any) -> ConversationRecord:
    return ConversationRecord(**row._mapping, user=row.user_id)


def by_activity(
    tx: Tx,
    tenant: str,
    user: str | None,
    agents: Collection[str] | None,
    handed_off: bool,
    cursor: str | None,
    limit: int,
) -> Page[ListedConversation]:
    query = _of_tenant(tenant, agents)
    if user is not None:
        query = query.where(_c.user_id == user)
    if handed_off:
        query = query.where(sa.text(HANDED_OFF))
    page = keyset.newest_first(tx, query, (_c.active_at, _c.id), cursor, limit, lambda row: row)
    ids = [row.id for row in page.items]
    titles, with_card = _excerpts(tx, ids, steps.c.seq.asc(), ["user"]), _with_open_card(tx, ids)
    items = [
        ListedConversation(**dict(record_of(it)), title=titles.get(it.id), has_open_card=it.id in with_card)
        for it in page.items
    ]
    return Page(items=items, next=page.next)


def handoffs(
    tx: Tx, tenant: str, agents: Collection[str] | None, cursor: str | None, limit: int
) -> Page[HandoffRecord]:
    """Those whose user awaits an answer come first."""
    keyset.check_limit(limit)
    order = (_c.staff_replied, _c.waiting_since, _c.id)
    state = _STATE.order_by(steps.c.seq.desc()).scalar_subquery().label("state")
    query = _of_tenant(tenant, agents).add_columns(state).where(sa.text(HANDED_OFF))
    if cursor is not None:
        since, tie = keyset.place_of(cursor, tie=r"[01]\w{1,64}")
        query = query.where(sa.tuple_(*order) > (tie[0] == "1", since, tie[1:]))
    found: Sequence[Any] = tx.execute(query.order_by(*order).limit(limit + 1)).all()
    rows, last = found[:limit], found[limit - 1] if len(found) > limit else None
    previews = _excerpts(tx, [row.id for row in rows], steps.c.seq.desc(), ["user", "reply"])
    return Page(
        items=[_handoff(tx, row, previews.get(row.id)) for row in rows],
        next=last and keyset.cursor_of(last.waiting_since, f"{last.staff_replied:d}{last.id}"),
    )


def _handoff(tx: Tx, row: Any, preview: str | None) -> HandoffRecord:
    handoff = tx.open_as(StepState, row.state).standing.handoff or Handoff()
    return HandoffRecord(
        **dict(record_of(row)),
        reason=handoff.reason,
        preview=preview,
        awaits_answer=not row.staff_replied,
        waiting_since=row.waiting_since,
        taken_by=handoff.taken_by,
    )


def _of_tenant(tenant: str, agents: Collection[str] | None) -> sa.Select[*tuple[Any, ...]]:
    query = CONVERSATIONS.where(_c.tenant == tenant)
    return query if agents is None else query.where(_c.agent.in_(agents))


def _with_open_card(tx: Tx, ids: Collection[str]) -> set[str]:
    still_open = sa.select(cards.c.conversation).where(
        cards.c.conversation.in_(ids),
        CARD_IS_CURRENT,
        cards.c.state == CardState.PENDING,
        cards.c.expires_at >= tx.now(),
    )
    return set(tx.execute(still_open).scalars())


def _excerpts(
    tx: Tx, ids: Collection[str], order: sa.UnaryExpression[Any], kinds: Collection[str]
) -> dict[str, str]:
    """Of each conversation's first message, in `order`, that has one of `kinds`."""
    found: dict[str, str] = {}
    for skipped in range(_TURNS_SEARCHED):
        if not ids:
            break
        opening = _OPENING.order_by(order).offset(skipped).scalar_subquery()
        rows = tx.execute(sa.select(_c.id, opening).where(_c.id.in_(ids))).all()
        said = {id: tx.open_as(StepState, state).message for id, state in rows if state}
        found |= {id: excerpt(it) for id, it in said.items() if it and it.kind in kinds}
        ids = said.keys() - found.keys()
    return found


def excerpt(message: Message) -> str:
    text = " ".join(message.text.split()) or ", ".join(file.name for file in message.files)
    return text if len(text) <= _EXCERPT_CHARACTERS else f"{text[: _EXCERPT_CHARACTERS - 1]}…"
