"""The agents whose events go to an application's `on_event`, and the conversations that have some to go."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table("surecall_subscriptions", sa.Column("agent", sa.String(), primary_key=True))
    conversation = sa.ForeignKey("surecall_conversations.id", ondelete="CASCADE")
    op.create_table(
        "surecall_outbox",
        sa.Column("conversation", sa.String(), conversation, primary_key=True),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("delivered_event", sa.Integer(), nullable=False),
        sa.Column("last_event", sa.Integer(), nullable=False),
        sa.Column("waiting", sa.Integer(), nullable=False),
        sa.Column("waiting_since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("holder", sa.String(), nullable=True),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("cause", sa.String(), nullable=True),
    )
    for name, condition in {"untried": "failures = 0", "failing": "failures > 0"}.items():
        only = sa.text(condition)
        op.create_index(
            f"surecall_outbox_{name}", "surecall_outbox", ["due_at"], sqlite_where=only, postgresql_where=only
        )
