"""The events that readers follow."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "surecall_events",
        sa.Column("conversation", sa.String(), nullable=False),
        sa.Column("first", sa.Integer(), nullable=False),
        sa.Column("last", sa.Integer(), nullable=False),
        sa.Column("message_id", sa.String(), nullable=True),
        sa.Column("step", sa.Integer(), nullable=True),
        sa.Column("writer", sa.String(), nullable=True),
        sa.Column("shown", sa.Integer(), nullable=False),
        sa.Column("events", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("conversation", "first"),
    )
    op.create_index("surecall_events_by_message", "surecall_events", ["conversation", "message_id", "first"])
