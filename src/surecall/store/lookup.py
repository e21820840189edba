"""Whose conversation an address names, and the error where it names none."""

import sqlalchemy as sa

from surecall.api.errors import UnknownConversation
from surecall.api.messages import Address
from surecall.store.database import Tx
from surecall.store.tables import conversations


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
