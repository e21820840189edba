"""Approvals, limits and controls, and writes that a provider settles later."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    _extend_ledger()
    _add_limits()
    op.create_table(
        "surecall_early_words",
        sa.Column("reference", sa.String(), primary_key=True),
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("at", _TIME, nullable=False),
        sa.Column("word", sa.Text(), nullable=False),
    )
    op.create_index("surecall_early_words_by_time", "surecall_early_words", ["at"])
    op.create_table(
        "surecall_controls",
        *(sa.Column(name, sa.String(), primary_key=True) for name in ("tenant", "tool", "mode")),
        sa.Column("since", _TIME, nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
    )
    op.create_table("surecall_served_tools", sa.Column("name", sa.String(), primary_key=True))


def _extend_ledger() -> None:
    for name in ("requester", "waits_for", "reference"):
        op.add_column("surecall_ledger", sa.Column(name, sa.String(), nullable=True))
    for name in ("wake_at", "last_word_at"):
        op.add_column("surecall_ledger", sa.Column(name, _TIME, nullable=True))
    op.add_column("surecall_ledger", sa.Column("last_word_succeeded", sa.Boolean(), nullable=True))
    op.execute("UPDATE surecall_ledger SET wake_at = follow_up_at WHERE follow_up_at IS NOT NULL")
    _index_where_set("surecall_ledger", "wake", "wake_at")
    _index_where_set("surecall_ledger", "by_reference", "reference")
    _index_where_set("surecall_ledger", "by_role", "waits_for", "tenant", "claimed_at", "key")
    _index_where_set("surecall_ledger", "by_requester", "requester", "claimed_at", "key")


def _add_limits() -> None:
    op.create_table(
        "surecall_limit_totals",
        sa.Column("bucket", sa.String(), primary_key=True),
        sa.Column("tenant", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("used", sa.Text(), nullable=False),
        sa.Column("outdated_from", _TIME, nullable=True),
        sa.Column("empty_at", _TIME, nullable=True),
        sa.Column("window_seconds", sa.Double(), nullable=True),
        sa.Column("last_key", sa.String(), nullable=True),
    )
    op.create_index("surecall_limit_totals_by_name", "surecall_limit_totals", ["tenant", "name", "bucket"])
    _index_where_set("surecall_limit_totals", "ending", "empty_at")
    total = sa.ForeignKey("surecall_limit_totals.bucket", ondelete="CASCADE")
    op.create_table(
        "surecall_limit_shares",
        sa.Column("key", sa.String(), primary_key=True),
        sa.Column("bucket", sa.String(), total, primary_key=True),
        sa.Column("at", _TIME, nullable=False),
        sa.Column("amount", sa.Text(), nullable=False),
    )
    op.create_index("surecall_limit_shares_by_time", "surecall_limit_shares", ["bucket", "at", "key"])


def _index_where_set(table: str, name: str, *columns: str) -> None:
    only = sa.text(f"{columns[0]} IS NOT NULL")
    op.create_index(f"{table}_{name}", table, list(columns), sqlite_where=only, postgresql_where=only)
