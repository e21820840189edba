"""What the ledger needs to pass on late outcomes, to keep incidents, and to find a resource's last writes."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("resource_lock", "holder", "receipt_schema", "incidents", "shared_intent"):
        op.add_column("surecall_ledger", sa.Column(name, sa.String(), nullable=True))
    op.add_column("surecall_ledger", sa.Column("follow_up_at", sa.DateTime(timezone=True), nullable=True))
    op.execute("UPDATE surecall_ledger SET resource_lock = blocks WHERE blocks IS NOT NULL")
    op.create_index("surecall_ledger_by_resource", "surecall_ledger", ["resource_lock", "claimed_at"])
    partial = {"follow_ups": "follow_up_at", "incidents": "incidents", "by_shared_intent": "shared_intent"}
    for name, column in partial.items():
        only = sa.text(f"{column} IS NOT NULL")
        op.create_index(
            f"surecall_ledger_{name}", "surecall_ledger", [column], sqlite_where=only, postgresql_where=only
        )
