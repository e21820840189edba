"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_REFUSAL = "'surecall_audit is append-only'"
_NOT_ERASED = """OLD.event = 'erased' OR NOT EXISTS (
    SELECT 1 FROM surecall_audit WHERE workflow_id = OLD.workflow_id AND id > OLD.id AND event = 'erased'
)"""
_APPEND_ONLY = {
    "sqlite": [
        f"""CREATE TRIGGER surecall_audit_no_update BEFORE UPDATE ON surecall_audit
            BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END""",
        f"""CREATE TRIGGER surecall_audit_no_delete BEFORE DELETE ON surecall_audit WHEN {_NOT_ERASED}
            BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END""",
        # INSERT OR REPLACE fires neither of the others.
        f"""CREATE TRIGGER surecall_audit_no_replace BEFORE INSERT ON surecall_audit
            WHEN EXISTS (SELECT 1 FROM surecall_audit WHERE id = NEW.id)
            BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END""",
    ],
    "postgresql": [
        f"""CREATE FUNCTION surecall_audit_guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF TG_OP <> 'DELETE' THEN RAISE EXCEPTION {_REFUSAL}; END IF;
            IF {_NOT_ERASED} THEN RAISE EXCEPTION {_REFUSAL}; END IF;
            RETURN OLD;
        END $$""",
        """CREATE TRIGGER surecall_audit_no_change BEFORE UPDATE OR DELETE ON surecall_audit
            FOR EACH ROW EXECUTE FUNCTION surecall_audit_guard()""",
        """CREATE TRIGGER surecall_audit_no_truncate BEFORE TRUNCATE ON surecall_audit
            EXECUTE FUNCTION surecall_audit_guard()""",
    ],
}


def _partial_index(name: str, table: str, columns: list[str], where: str, *, unique: bool = False) -> None:
    only = sa.text(where)
    op.create_index(name, table, columns, unique=unique, sqlite_where=only, postgresql_where=only)


def upgrade() -> None:
    op.create_table(
        "surecall_audit",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("tenant", sa.String(), nullable=False),
        sa.Column("workflow_id", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=True),
        sa.Column("event", sa.String(), nullable=False),
        sa.Column("message_id", sa.String(), nullable=True),
        sa.Column("call_id", sa.String(), nullable=True),
        sa.Column("tool", sa.String(), nullable=True),
        sa.Column("outcome", sa.String(), nullable=True),
        sa.Column("ledger_key", sa.String(), nullable=True),
        sa.Column("trace_id", sa.String(), nullable=True),
        sa.Column("response_id", sa.String(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("surecall_audit_by_conversation", "surecall_audit", ["workflow_id", "id"])
    op.create_index("surecall_audit_by_tenant", "surecall_audit", ["tenant", "at", "id"])
    op.create_index("surecall_audit_by_user", "surecall_audit", ["tenant", "user_id", "at", "id"])
    _partial_index("surecall_audit_tombstones", "surecall_audit", ["workflow_id", "id"], "event = 'erased'")
    _partial_index(
        "surecall_audit_orphans",
        "surecall_audit",
        ["workflow_id", "at"],
        "event IN ('refusal', 'attempt_failed')",
    )
    _partial_index(
        "surecall_audit_labels",
        "surecall_audit",
        ["workflow_id", "message_id", "id"],
        "event IN ('feedback', 'judge')",
    )
    for kind in ("trace", "response", "call"):
        _partial_index(
            f"surecall_audit_by_{kind}", "surecall_audit", [f"{kind}_id"], f"{kind}_id IS NOT NULL"
        )
    op.create_table(
        "surecall_conversations",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("workflow_id", sa.String(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("tenant", sa.String(), nullable=False),
        sa.Column("conversation_id", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("active_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("handed_off", sa.Boolean(), nullable=False),
        sa.Column("checkpoint", sa.Text(), nullable=True),
        sa.Column("checkpoint_seq", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("workflow_id"),
    )
    newest = ["created_at", "id"]
    op.create_index("surecall_conversations_by_tenant", "surecall_conversations", ["tenant", *newest])
    op.create_index(
        "surecall_conversations_by_user", "surecall_conversations", ["tenant", "user_id", *newest]
    )
    _partial_index(
        "surecall_conversations_handed_off", "surecall_conversations", ["tenant", *newest], "handed_off"
    )
    op.create_table(
        "surecall_ledger",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("intent", sa.String(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("tenant", sa.String(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("tool", sa.String(), nullable=False),
        sa.Column("arguments_digest", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("doubted", sa.Boolean(), nullable=False),
        sa.Column("fence", sa.Integer(), nullable=False),
        sa.Column("blocks", sa.String(), nullable=True),
        sa.Column("claimed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("lease_until", sa.DateTime(timezone=True), nullable=False),
        sa.Column("conversation", sa.String(), nullable=True),
        sa.Column("request", sa.Text(), nullable=True),
        sa.Column("result", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("intent", "generation"),
    )
    _partial_index(
        "surecall_ledger_by_conversation", "surecall_ledger", ["conversation"], "conversation IS NOT NULL"
    )
    _partial_index(
        "surecall_ledger_one_unresolved", "surecall_ledger", ["blocks"], "blocks IS NOT NULL", unique=True
    )
    op.create_index("surecall_ledger_by_time", "surecall_ledger", ["claimed_at", "key"])
    op.create_table(
        "surecall_locks",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("holder", sa.String(), nullable=False),
        sa.Column("lease_until", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name", "slot"),
    )
    op.create_table(
        "surecall_calls",
        sa.Column("conversation", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("ledger_key", sa.String(), nullable=True),
        sa.Column("outcome", sa.String(), nullable=True),
        sa.Column("proposal", sa.Text(), nullable=False),
        sa.Column("answer", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("conversation", "seq", "position"),
    )
    _partial_index("surecall_calls_by_key", "surecall_calls", ["ledger_key"], "ledger_key IS NOT NULL")
    op.create_table(
        "surecall_confirmations",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("conversation", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("tenant", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("tool", sa.String(), nullable=False),
        sa.Column("tool_version", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("plan", sa.Text(), nullable=False),
        sa.Column("decision", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("conversation", "seq", "position"),
    )
    op.create_table(
        "surecall_notices",
        sa.Column("conversation", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("told", sa.Boolean(), nullable=False),
        sa.Column("write", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("conversation", "id"),
    )
    op.create_table(
        "surecall_pages",
        sa.Column("conversation", sa.String(), nullable=False),
        sa.Column("cursor", sa.String(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("conversation", "cursor"),
    )
    op.create_table(
        "surecall_retries",
        sa.Column("conversation", sa.String(), nullable=False),
        sa.Column("work", sa.String(), nullable=False),
        sa.Column("retries", sa.Integer(), nullable=False),
        sa.Column("note", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("conversation", "work"),
    )
    op.create_table(
        "surecall_samples",
        sa.Column("conversation", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("conversation", "seq"),
    )
    op.create_index("surecall_samples_by_time", "surecall_samples", ["at"])
    op.create_table(
        "surecall_steps",
        sa.Column("conversation", sa.String(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("message_id", sa.String(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("contents", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("conversation", "seq"),
        sa.UniqueConstraint("conversation", "message_id", "round"),
    )

    for statement in _APPEND_ONLY[op.get_bind().dialect.name]:
        op.execute(statement)
