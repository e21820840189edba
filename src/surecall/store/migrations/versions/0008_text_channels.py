"""What the messages of text channels were taken for, and how cards were written out to them."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "surecall_readings",
        sa.Column("conversation", sa.String(), nullable=False),
        sa.Column("message_id", sa.String(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("reading", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("conversation", "message_id"),
    )
    op.create_index("surecall_readings_by_time", "surecall_readings", ["conversation", "at"])
    op.create_table(
        "surecall_listings",
        sa.Column("conversation", sa.String(), nullable=False),
        sa.Column("message_id", sa.String(), nullable=False),
        sa.Column("confirmation_id", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=True),
        sa.Column("numbered_from", sa.DateTime(timezone=True), nullable=True),
        sa.Column("alone_from", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("conversation", "message_id", "confirmation_id"),
    )
