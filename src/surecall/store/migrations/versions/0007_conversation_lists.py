"""Conversations are listed by their latest activity, and handoffs by how long they have waited."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_TABLE = "surecall_conversations"


def upgrade() -> None:
    op.add_column(_TABLE, sa.Column("staff_replied", sa.Boolean(), nullable=True))
    op.add_column(_TABLE, sa.Column("waiting_since", sa.DateTime(timezone=True), nullable=True))
    # Who spoke last is sealed, so each open handoff counts as waiting for staff.
    op.execute(f"UPDATE {_TABLE} SET staff_replied = FALSE, waiting_since = active_at WHERE handed_off")
    for name in ("by_tenant", "by_user", "handed_off"):
        op.drop_index(f"{_TABLE}_{name}", _TABLE)
    op.create_index(f"{_TABLE}_by_tenant", _TABLE, ["tenant", "active_at", "id"])
    op.create_index(f"{_TABLE}_by_user", _TABLE, ["tenant", "user_id", "active_at", "id"])
    only = sa.text("handed_off")
    for name, order in {"handed_off": ["active_at"], "queue": ["staff_replied", "waiting_since"]}.items():
        op.create_index(
            f"{_TABLE}_{name}", _TABLE, ["tenant", *order, "id"], sqlite_where=only, postgresql_where=only
        )
