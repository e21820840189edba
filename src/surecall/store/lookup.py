"""Whose conversation an address names, the error where it names none, and where a turn ends."""

import sqlalchemy as sa

from surecall.api.errors import UnknownConversation
from surecall.api.messages import Address
from surecall.store.database import Tx
from surecall.store.tables import conversations, steps

OF_TURN = sa.and_(steps.c.conversation == sa.bindparam("of"), steps.c.message_id == sa.bindparam("message"))
AFTER_TURN = sa.select(steps.c.seq + 1).where(OF_TURN).order_by(steps.c.round.desc()).limit(1).correlate(None)
"""The cursor with which a transcript ends with that turn."""


def unknown(address: Address) -> UnknownConversation:
    return UnknownConversation(
        f"Agent {address.agent!r} has no conversation {address.conversation_id!r} in tenant "
        f"{address.tenant!r}. Check all three, and SURECALL_DATABASE_URL. It may also have been erased."
    )


def owner(tx: Tx, address: Address) -> str:
    user: str | None = tx.execute(
        sa.select(conversations.c.user_id).where(conversations.c.workflow_id == address.workflow_id)
    ).scalar()
    if user is None:
        raise unknown(address)
    return user
