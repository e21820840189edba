"""Whose a conversation is."""

import sqlalchemy as sa

from surecall.core.messages import Address
from surecall.store.database import Tx
from surecall.store.finding import unknown
from surecall.store.tables import conversations

_OWNER = sa.select(conversations.c.user_id).where(conversations.c.workflow_id == sa.bindparam("workflow"))


def owner(tx: Tx, address: Address) -> str:
    user: str | None = tx.execute(_OWNER, {"workflow": address.workflow_id}).scalar()
    if user is None:
        raise unknown(address)
    return user
