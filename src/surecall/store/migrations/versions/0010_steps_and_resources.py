"""The steps of a write, and writes that name several resources."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_RESOURCES = "surecall_ledger_resources"


def upgrade() -> None:
    op.add_column("surecall_ledger", sa.Column("parent", sa.String(), nullable=True))
    _index_where_set("surecall_ledger", "by_parent", "parent")
    op.create_table(
        _RESOURCES,
        sa.Column("key", sa.String(), primary_key=True),
        sa.Column("resource_lock", sa.String(), primary_key=True),
        sa.Column("claimed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("blocks", sa.String(), nullable=True),
    )
    op.create_index(f"{_RESOURCES}_by_time", _RESOURCES, ["resource_lock", "claimed_at"])
    _index_where_set(_RESOURCES, "blocked", "blocks")


def _index_where_set(table: str, name: str, column: str) -> None:
    only = sa.text(f"{column} IS NOT NULL")
    op.create_index(f"{table}_{name}", table, [column], sqlite_where=only, postgresql_where=only)
