"""Calls that another agent answers."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    conversation = sa.ForeignKey("surecall_conversations.id", ondelete="CASCADE")
    op.create_table(
        "surecall_delegations",
        sa.Column("conversation", sa.String(), conversation, primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("message_id", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("last_seq", sa.Integer(), nullable=False),
        sa.Column("spent", sa.Text(), nullable=True),
        sa.Column("checkpoint", sa.Text(), nullable=True),
        sa.Column("checkpoint_seq", sa.Integer(), nullable=False),
    )
    op.create_index("surecall_delegations_by_turn", "surecall_delegations", ["conversation", "message_id"])
