"""The tables. Columns marked `sealed` hold JSON, encrypted when keys are set."""

from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Field

from surecall.store import ledger_tables
from surecall.store.table_parts import Row, conversation_key, counter, partial_index, sealed

# SQLite uses a partial index only for a query that repeats its condition word for word.
HANDED_OFF = "handed_off"
TOMBSTONE = "event = 'erased'"
LABEL = "event IN ('feedback', 'judge')"
NUMBERED = "first_event IS NOT NULL"
RESOLVED = "event = 'resolved'"
UNCLAIMED = "conversation IS NULL"
UNTRIED = "failures = 0"
FAILING = "failures > 0"
NOT_SUCCEEDED = ledger_tables.NOT_SUCCEEDED
MAY_BE_ORPHAN = "event IN ('refusal', 'attempt_failed')"


class ConversationRow(Row, table=True):
    __tablename__ = "surecall_conversations"
    __table_args__ = (
        sa.Index("surecall_conversations_by_tenant", "tenant", "active_at", "id"),
        sa.Index("surecall_conversations_by_user", "tenant", "user_id", "active_at", "id"),
        partial_index("surecall_conversations_handed_off", "tenant", "active_at", "id", where=HANDED_OFF),
        partial_index(
            "surecall_conversations_queue", "tenant", "staff_replied", "waiting_since", "id", where=HANDED_OFF
        ),
    )

    id: str = Field(primary_key=True)
    workflow_id: str = Field(unique=True)
    agent: str
    tenant: str
    conversation_id: str
    user_id: str
    created_at: datetime
    active_at: datetime
    handed_off: bool
    # What the model is sent in place of the steps up to `checkpoint_seq`.
    checkpoint: str | None = sealed(nullable=True)
    checkpoint_seq: int
    # Its place in the queue of handoffs. These mean nothing unless it is handed off.
    staff_replied: bool | None
    waiting_since: datetime | None


class StepRow(Row, table=True):
    """One model response with what prompted it. A transcript is its steps' contents, in order.

    A delegate's steps have a negative `seq`, and the same number as their `round`.
    """

    __tablename__ = "surecall_steps"
    __table_args__ = (sa.UniqueConstraint("conversation", "message_id", "round"),)

    conversation: str = conversation_key()
    seq: int = Field(primary_key=True)
    message_id: str
    round: int
    at: datetime
    state: str = sealed()
    contents: str = sealed()


class CallRow(Row, table=True):
    __tablename__ = "surecall_calls"
    __table_args__ = (partial_index("surecall_calls_by_key", "ledger_key"),)

    conversation: str = conversation_key()
    seq: int = Field(primary_key=True)
    position: int = Field(primary_key=True)
    ledger_key: str | None
    outcome: str | None
    proposal: str = sealed()
    answer: str | None = sealed(nullable=True)


class DelegationRow(Row, table=True):
    """A call that another agent answers. `seq` and `position` are the call's."""

    __tablename__ = "surecall_delegations"
    __table_args__ = (sa.Index("surecall_delegations_by_turn", "conversation", "message_id"),)

    conversation: str = conversation_key()
    number: int = Field(primary_key=True)
    message_id: str
    seq: int
    position: int
    agent: str
    task: str = sealed()
    # What the delegate has spent, as of its step `last_seq`.
    last_seq: int
    spent: str | None = sealed(nullable=True)
    # As in a conversation's row.
    checkpoint: str | None = sealed(nullable=True)
    checkpoint_seq: int


class SourceRow(Row, table=True):
    """A digest of a value that has a trusted source. `step` is 0 but for a pair of a message's words."""

    __tablename__ = "surecall_sources"

    conversation: str = conversation_key()
    term: int = Field(primary_key=True, sa_type=sa.BigInteger)
    step: int = Field(primary_key=True)
    form: int = Field(sa_type=sa.BigInteger)


class PageRow(Row, table=True):
    __tablename__ = "surecall_pages"

    conversation: str = conversation_key()
    cursor: str = Field(primary_key=True)
    data: str = sealed()


class FileRow(Row, table=True):
    """An image or a PDF. It has no `conversation` until the message that brings it is taken up."""

    __tablename__ = "surecall_files"
    __table_args__ = (
        sa.Index("surecall_files_by_conversation", "conversation", "id"),
        partial_index("surecall_files_unclaimed", "at", where=UNCLAIMED),
    )

    workflow_id: str = Field(primary_key=True)
    user_id: str = Field(primary_key=True)
    id: str = Field(primary_key=True)
    tenant: str
    conversation: str | None = Field(foreign_key="surecall_conversations.id", ondelete="CASCADE")
    for_user: bool
    at: datetime
    ref: str = sealed()
    # Base64, not JSON. It comes last, so that SQLite reaches the other columns without reading it.
    data: str = sealed()


class RetryRow(Row, table=True):
    """Temporal's attempt number also counts database outages. This counts the attempts that could work."""

    __tablename__ = "surecall_retries"

    conversation: str = conversation_key()
    work: str = Field(primary_key=True)
    retries: int
    note: str | None = sealed(nullable=True)


class StreamRow(Row, table=True):
    """Where a conversation's events stand. Whoever appends to its journal locks this row."""

    __tablename__ = "surecall_streams"

    conversation: str = conversation_key()
    last_event: int
    # The latest response: its step, the attempt that still writes it, and how many characters may yet go.
    step: int
    writer: str
    shown: int
    message_id: str | None
    first_step: int | None
    # While a response is being written: the event before its first.
    before_unstored: int | None
    # The ID of the latest `resolved` entry that a turn has told the model.
    told_through: int | None = Field(sa_type=sa.BigInteger)


class ProvisionalTextRow(Row, table=True):
    """What readers were sent of a response before its step was stored. Only event streams read it."""

    __tablename__ = "surecall_provisional_text"
    __table_args__ = (
        sa.Index("surecall_provisional_text_by_message", "conversation", "message_id", "first_event"),
    )

    conversation: str = conversation_key()
    first_event: int = Field(primary_key=True)
    last_event: int
    message_id: str | None
    events: str = sealed()


class SubscriptionRow(Row, table=True):
    """An agent whose app has `on_event`. Processes that do not load the app append events too."""

    __tablename__ = "surecall_subscriptions"

    agent: str = Field(primary_key=True)


class OutboxRow(Row, table=True):
    """A conversation with events that `on_event` has yet to take. The journal has the events themselves."""

    __tablename__ = "surecall_outbox"
    __table_args__ = (
        partial_index("surecall_outbox_untried", "due_at", where=UNTRIED),
        partial_index("surecall_outbox_failing", "due_at", where=FAILING),
    )

    conversation: str = conversation_key()
    agent: str
    delivered_event: int
    last_event: int
    waiting: int
    waiting_since: datetime
    # The next try or, while there is a holder, the end of its lease.
    due_at: datetime
    holder: str | None
    failures: int
    cause: str | None


class SampleRow(Row, table=True):
    """The last step of a turn whose answer waits for the judge."""

    __tablename__ = "surecall_samples"
    __table_args__ = (sa.Index("surecall_samples_by_time", "at"),)

    conversation: str = conversation_key()
    seq: int = Field(primary_key=True)
    at: datetime


class CardRow(Row, table=True):
    __tablename__ = "surecall_confirmations"
    __table_args__ = (sa.UniqueConstraint("conversation", "seq", "position"),)

    id: str = Field(primary_key=True)
    conversation: str = Field(foreign_key="surecall_conversations.id", ondelete="CASCADE")
    seq: int
    position: int
    tenant: str
    user_id: str
    tool: str
    tool_version: str
    state: str
    expires_at: datetime
    plan: str = sealed()
    decision: str | None = sealed(nullable=True)


class ReadingRow(Row, table=True):
    """What a text channel's message was taken for. Every redelivery is taken for the same."""

    __tablename__ = "surecall_readings"
    __table_args__ = (sa.Index("surecall_readings_by_time", "conversation", "at"),)

    conversation: str = conversation_key()
    message_id: str = Field(primary_key=True)
    at: datetime
    reading: str = sealed()


class ListingRow(Row, table=True):
    """A card that has been written out as text. `message_id` is its turn's."""

    __tablename__ = "surecall_listings"

    conversation: str = conversation_key()
    message_id: str = Field(primary_key=True)
    confirmation_id: str = Field(primary_key=True)
    number: int | None
    numbered_from: datetime | None
    alone_from: datetime | None


class LockRow(Row, table=True):
    __tablename__ = "surecall_locks"

    name: str = Field(primary_key=True)
    slot: int = Field(primary_key=True)
    holder: str
    lease_until: datetime


class JournalRow(Row, table=True):
    """Append-only, by trigger. Rows can be deleted only from under an `erased` tombstone."""

    __tablename__ = "surecall_journal"
    __table_args__ = (
        sa.Index("surecall_journal_by_conversation", "workflow_id", "id"),
        sa.Index("surecall_journal_by_tenant", "tenant", "at", "id"),
        sa.Index("surecall_journal_by_user", "tenant", "user_id", "at", "id"),
        partial_index("surecall_journal_tombstones", "workflow_id", "id", where=TOMBSTONE),
        partial_index("surecall_journal_orphans", "workflow_id", "at", where=MAY_BE_ORPHAN),
        partial_index("surecall_journal_labels", "workflow_id", "message_id", "id", where=LABEL),
        partial_index("surecall_journal_by_trace", "trace_id"),
        partial_index("surecall_journal_by_response", "response_id"),
        partial_index("surecall_journal_by_call", "call_id"),
        partial_index("surecall_journal_events", "conversation", "first_event", where=NUMBERED),
        partial_index(
            "surecall_journal_events_by_message", "conversation", "message_id", "first_event", where=NUMBERED
        ),
        partial_index("surecall_journal_resolved", "conversation", "id", where=RESOLVED),
    )

    id: int = counter()
    at: datetime
    tenant: str
    workflow_id: str
    user_id: str | None
    event: str
    message_id: str | None
    call_id: str | None
    tool: str | None
    outcome: str | None
    ledger_key: str | None
    trace_id: str | None
    response_id: str | None
    detail: str = sealed()
    # A workflow ID can be used again after an erasure, and this cannot.
    conversation: str | None
    # The IDs of the public events that the entry stands for.
    first_event: int | None
    last_event: int | None
    # None in a row from before the journal.
    version: int | None


class SearchTermRow(Row, table=True):
    """A digest of something that the journal's `entry` can be found by."""

    __tablename__ = "surecall_search_terms"
    __table_args__ = (sa.Index("surecall_search_terms_by_conversation", "conversation"),)

    term: int = Field(primary_key=True, sa_type=sa.BigInteger)
    of_write: bool = Field(primary_key=True)
    tenant: str = Field(primary_key=True)
    entry: int = Field(primary_key=True, sa_type=sa.BigInteger)
    source: int
    conversation: str = Field(foreign_key="surecall_conversations.id", ondelete="CASCADE")


class SearchBacklogRow(Row, table=True):
    """A span of journal IDs that the search index lacks."""

    __tablename__ = "surecall_search_backlog"

    first: int = Field(sa_column=sa.Column(sa.BigInteger, primary_key=True, autoincrement=False))
    last: int = Field(sa_type=sa.BigInteger)
    followed_at: datetime | None


metadata = Row.metadata
conversations = metadata.tables["surecall_conversations"]
steps = metadata.tables["surecall_steps"]
calls = metadata.tables["surecall_calls"]
delegations = metadata.tables["surecall_delegations"]
sources = metadata.tables["surecall_sources"]
pages = metadata.tables["surecall_pages"]
files = metadata.tables["surecall_files"]
retries = metadata.tables["surecall_retries"]
streams = metadata.tables["surecall_streams"]
provisional_text = metadata.tables["surecall_provisional_text"]
subscriptions = metadata.tables["surecall_subscriptions"]
outbox = metadata.tables["surecall_outbox"]
samples = metadata.tables["surecall_samples"]
cards = metadata.tables["surecall_confirmations"]
readings = metadata.tables["surecall_readings"]
listings = metadata.tables["surecall_listings"]
ledger = metadata.tables["surecall_ledger"]
ledger_resources = metadata.tables["surecall_ledger_resources"]
locks = metadata.tables["surecall_locks"]
journal = metadata.tables["surecall_journal"]
early_words = metadata.tables["surecall_early_words"]
limit_totals = metadata.tables["surecall_limit_totals"]
limit_shares = metadata.tables["surecall_limit_shares"]
search_terms = metadata.tables["surecall_search_terms"]
search_backlog = metadata.tables["surecall_search_backlog"]
controls = metadata.tables["surecall_controls"]
served_tools = metadata.tables["surecall_served_tools"]
