"""The bytes of images and PDFs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "surecall_files",
        sa.Column("workflow_id", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("tenant", sa.String(), nullable=False),
        sa.Column("conversation", sa.String(), nullable=True),
        sa.Column("for_user", sa.Boolean(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ref", sa.Text(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("workflow_id", "user_id", "id"),
    )
    op.create_index("surecall_files_by_conversation", "surecall_files", ["conversation", "id"])
    only = sa.text("conversation IS NULL")
    op.create_index(
        "surecall_files_unclaimed", "surecall_files", ["at"], sqlite_where=only, postgresql_where=only
    )
