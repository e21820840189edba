"""One journal in place of the audit trail, the events and the notices.

Sealed values are copied as they are, inside the database, so this needs no keys and little memory. None of
the three old tables is left, so an older process that still runs fails instead of writing to one.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_REFUSAL = "'surecall_journal is append-only'"
_NOT_ERASED = """OLD.event = 'erased' OR NOT EXISTS (
    SELECT 1 FROM surecall_journal WHERE workflow_id = OLD.workflow_id AND id > OLD.id AND event = 'erased'
)"""
_APPEND_ONLY = {
    "sqlite": [
        f"""CREATE TRIGGER surecall_journal_no_update BEFORE UPDATE ON surecall_journal
            BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END""",
        f"""CREATE TRIGGER surecall_journal_no_delete BEFORE DELETE ON surecall_journal WHEN {_NOT_ERASED}
            BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END""",
        # INSERT OR REPLACE fires neither of the others.
        f"""CREATE TRIGGER surecall_journal_no_replace BEFORE INSERT ON surecall_journal
            WHEN EXISTS (SELECT 1 FROM surecall_journal WHERE id = NEW.id)
            BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END""",
    ],
    "postgresql": [
        f"""CREATE FUNCTION surecall_journal_guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF TG_OP <> 'DELETE' THEN RAISE EXCEPTION {_REFUSAL}; END IF;
            IF {_NOT_ERASED} THEN RAISE EXCEPTION {_REFUSAL}; END IF;
            RETURN OLD;
        END $$""",
        """CREATE TRIGGER surecall_journal_no_change BEFORE UPDATE OR DELETE ON surecall_journal
            FOR EACH ROW EXECUTE FUNCTION surecall_journal_guard()""",
        """CREATE TRIGGER surecall_journal_no_truncate BEFORE TRUNCATE ON surecall_journal
            EXECUTE FUNCTION surecall_journal_guard()""",
    ],
}
_KEPT_INDEXES = {
    "by_conversation": ("workflow_id id", None),
    "by_tenant": ("tenant at id", None),
    "by_user": ("tenant user_id at id", None),
    "tombstones": ("workflow_id id", "event = 'erased'"),
    "orphans": ("workflow_id at", "event IN ('refusal', 'attempt_failed')"),
    "labels": ("workflow_id message_id id", "event IN ('feedback', 'judge')"),
    "by_trace": ("trace_id", "trace_id IS NOT NULL"),
    "by_response": ("response_id", "response_id IS NOT NULL"),
    "by_call": ("call_id", "call_id IS NOT NULL"),
}
_NEW_INDEXES = {
    "events": ("conversation first_event", "first_event IS NOT NULL"),
    "events_by_message": ("conversation message_id first_event", "first_event IS NOT NULL"),
    "resolved": ("conversation id", "event = 'resolved'"),
}

# Events had no time of their own.
_EVENTS = """
INSERT INTO surecall_journal
    (at, tenant, workflow_id, user_id, event, message_id, detail, conversation, first_event, last_event)
SELECT c.active_at, c.tenant, c.workflow_id, c.user_id, 'older_events', e.message_id, e.events, c.id,
    e.first, e.last
FROM surecall_events e JOIN surecall_conversations c ON c.id = e.conversation
WHERE e.writer IS NULL ORDER BY e.conversation, e.first
"""
# Those that were told come first, so that one ID can say how far the telling has got.
_NOTICES = """
INSERT INTO surecall_journal (at, tenant, workflow_id, user_id, event, outcome, detail, conversation)
SELECT n.at, c.tenant, c.workflow_id, c.user_id, 'resolved', CASE WHEN n.told THEN 'told' END, n.write, c.id
FROM surecall_notices n JOIN surecall_conversations c ON c.id = n.conversation
ORDER BY n.told DESC, n.at
"""
_STREAMS = """
INSERT INTO surecall_streams
    (conversation, last_event, step, writer, shown, message_id, first_step, before_unstored, told_through)
SELECT c.id, coalesce(e.last_event, 0), coalesce(latest.step, 0), coalesce(latest.writer, ''),
    CASE WHEN EXISTS (SELECT 1 FROM surecall_confirmations WHERE conversation = c.id AND seq = latest.step)
        THEN 0 ELSE coalesce(latest.shown, 0) END,
    latest.message_id, e.first_step,
    CASE WHEN latest.writer IS NOT NULL THEN (
        SELECT min(first) - 1 FROM surecall_events
        WHERE conversation = c.id AND writer IS NOT NULL AND first > coalesce(e.latest_stored, 0)
    ) END,
    (SELECT max(id) FROM surecall_journal
        WHERE conversation = c.id AND event = 'resolved' AND outcome = 'told')
FROM surecall_conversations c
LEFT JOIN (
    SELECT conversation, max(last) AS last_event, min(step) AS first_step,
        max(CASE WHEN step IS NOT NULL THEN first END) AS latest_response,
        max(CASE WHEN step IS NOT NULL AND writer IS NULL THEN first END) AS latest_stored
    FROM surecall_events GROUP BY conversation
) e ON e.conversation = c.id
LEFT JOIN surecall_events latest ON latest.conversation = c.id AND latest.first = e.latest_response
"""
_PROVISIONAL_TEXT = """
INSERT INTO surecall_provisional_text (conversation, first_event, last_event, message_id, events)
SELECT conversation, first, last, message_id, events FROM surecall_events WHERE writer IS NOT NULL
"""


def upgrade() -> None:
    dialect = op.get_bind().dialect.name
    if dialect == "postgresql":
        # Nothing may be written between the copying and the dropping.
        op.execute("LOCK TABLE surecall_conversations, surecall_notices, surecall_audit, surecall_events")
        op.execute("DROP FUNCTION surecall_audit_guard CASCADE")
        op.execute("ALTER SEQUENCE surecall_audit_id_seq RENAME TO surecall_journal_id_seq")
        for name in (*_KEPT_INDEXES, "pkey"):
            op.execute(f"ALTER INDEX surecall_audit_{name} RENAME TO surecall_journal_{name}")
    else:
        for name in ("update", "delete", "replace"):
            op.execute(f"DROP TRIGGER surecall_audit_no_{name}")
        for name in _KEPT_INDEXES:  # SQLite cannot rename one.
            op.drop_index(f"surecall_audit_{name}")
    op.rename_table("surecall_audit", "surecall_journal")
    op.add_column("surecall_journal", sa.Column("conversation", sa.String()))
    for name in ("first_event", "last_event", "version"):
        op.add_column("surecall_journal", sa.Column(name, sa.Integer()))
    op.execute(_EVENTS)
    op.execute(_NOTICES)
    for name, (columns, where) in (_NEW_INDEXES | (_KEPT_INDEXES if dialect == "sqlite" else {})).items():
        only = sa.text(where) if where else None
        op.create_index(
            f"surecall_journal_{name}",
            "surecall_journal",
            columns.split(),
            sqlite_where=only,
            postgresql_where=only,
        )
    _create_tables()
    op.execute(_STREAMS)
    op.execute(_PROVISIONAL_TEXT)
    op.drop_table("surecall_events")
    op.drop_table("surecall_notices")
    for statement in _APPEND_ONLY[dialect]:
        op.execute(statement)


def _create_tables() -> None:
    op.create_table(
        "surecall_streams",
        sa.Column("conversation", sa.String(), primary_key=True),
        sa.Column("last_event", sa.Integer(), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("writer", sa.String(), nullable=False),
        sa.Column("shown", sa.Integer(), nullable=False),
        sa.Column("message_id", sa.String()),
        sa.Column("first_step", sa.Integer()),
        sa.Column("before_unstored", sa.Integer()),
        sa.Column("told_through", sa.BigInteger()),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
    )
    op.create_table(
        "surecall_provisional_text",
        sa.Column("conversation", sa.String(), primary_key=True),
        sa.Column("first_event", sa.Integer(), primary_key=True),
        sa.Column("last_event", sa.Integer(), nullable=False),
        sa.Column("message_id", sa.String()),
        sa.Column("events", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["conversation"], ["surecall_conversations.id"], ondelete="CASCADE"),
    )
    op.create_index(
        "surecall_provisional_text_by_message",
        "surecall_provisional_text",
        ["conversation", "message_id", "first_event"],
    )
