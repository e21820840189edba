"""The events that `on_event` has yet to take, as an operator sees them."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from surecall.api.errors import InvalidMessage
from surecall.api.page import Page
from surecall.store import keyset
from surecall.store.database import Tx
from surecall.store.tables import conversations, outbox, subscriptions

_o, _c = outbox.c, conversations.c


class Undelivered(BaseModel, frozen=True):
    """A conversation with events that `on_event` has yet to take."""

    agent: str
    tenant: str
    conversation_id: str
    waiting: int
    waiting_since: datetime
    failures: int
    """Of the oldest of those events."""
    cause: str | None
    """Of the latest failure."""


def listing(tx: Tx, tenant: str | None, cursor: str | None, limit: int) -> Page[Undelivered]:
    def item_of(row: Any) -> Undelivered:
        return Undelivered.model_validate(row, from_attributes=True)

    found = sa.select(outbox, _c.tenant, _c.conversation_id).join_from(outbox, conversations)
    found = found if tenant is None else found.where(keyset.unindexed(_c.tenant) == tenant)
    return keyset.newest_first(tx, found, (_o.waiting_since, _o.conversation), cursor, limit, item_of)


def backlog(tx: Tx) -> dict[str, tuple[int, datetime]]:
    """For each agent that has any: how many events wait, and since when the oldest has."""
    totals = sa.select(_o.agent, sa.func.sum(_o.waiting), sa.func.min(_o.waiting_since)).group_by(_o.agent)
    return {agent: (int(count), since) for agent, count, since in tx.execute(totals)}


def unsubscribe(tx: Tx, agent: str) -> int:
    """Returns how many undelivered events were dropped."""
    was_subscribed = tx.execute(subscriptions.delete().where(subscriptions.c.agent == agent)).rowcount
    dropped = sum(tx.execute(outbox.delete().where(_o.agent == agent).returning(_o.waiting)).scalars())
    if not (was_subscribed or dropped):
        raise InvalidMessage(f"No events are kept for the agent {agent!r}. Check its name.")
    return int(dropped)
