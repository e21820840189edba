"""The index of trusted values."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "surecall_sources",
        sa.Column(
            "conversation",
            sa.String(),
            sa.ForeignKey("surecall_conversations.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("term", sa.BigInteger(), primary_key=True),
        sa.Column("step", sa.Integer(), primary_key=True),
        sa.Column("form", sa.BigInteger(), nullable=False),
    )
