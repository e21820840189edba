"""The search index, and the indexes by which the ledger is filtered."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_LEDGER = "surecall_ledger"


def upgrade() -> None:
    op.create_table(
        "surecall_search_terms",
        sa.Column("term", sa.BigInteger(), primary_key=True),
        sa.Column("of_write", sa.Boolean(), primary_key=True),
        sa.Column("tenant", sa.String(), primary_key=True),
        sa.Column("entry", sa.BigInteger(), primary_key=True),
        sa.Column("source", sa.Integer(), nullable=False),
        sa.Column(
            "conversation",
            sa.String(),
            sa.ForeignKey("surecall_conversations.id", ondelete="CASCADE"),
            nullable=False,
        ),
    )
    op.create_index("surecall_search_terms_by_conversation", "surecall_search_terms", ["conversation"])
    backlog = op.create_table(
        "surecall_search_backlog",
        sa.Column("first", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("last", sa.BigInteger(), nullable=False),
        sa.Column("followed_at", sa.DateTime(timezone=True), nullable=True),
    )
    # A migration has no keys, so the whole journal is left to be indexed.
    op.bulk_insert(backlog, [{"first": 1, "last": 2**63 - 1}])
    op.create_index(f"{_LEDGER}_by_tenant", _LEDGER, ["tenant", "claimed_at", "key"])
    op.create_index(f"{_LEDGER}_by_tool", _LEDGER, ["tenant", "tool", "claimed_at", "key", "state"])
    only = sa.text("state <> 'succeeded'")
    op.create_index(
        f"{_LEDGER}_by_state",
        _LEDGER,
        ["tenant", "state", "claimed_at", "key", "tool"],
        sqlite_where=only,
        postgresql_where=only,
    )
