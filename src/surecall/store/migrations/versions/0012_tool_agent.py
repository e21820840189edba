"""The agent whose tool made each write."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("surecall_ledger", sa.Column("tool_agent", sa.String(), nullable=True))
