"""The tables that outlive a conversation: the ledger, limits and controls. `tables` names them."""

from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Field

from surecall.store.table_parts import Row, partial_index, sealed

NOT_SUCCEEDED = "state <> 'succeeded'"


class LedgerRow(Row, table=True):
    """Outlives its conversation: erasure empties what is nullable, and the write still cannot repeat."""

    __tablename__ = "surecall_ledger"
    __table_args__ = (
        sa.UniqueConstraint("intent", "generation"),
        partial_index("surecall_ledger_one_unresolved", "blocks", unique=True),
        partial_index("surecall_ledger_by_conversation", "conversation"),
        sa.Index("surecall_ledger_by_time", "claimed_at", "key"),
        sa.Index("surecall_ledger_by_tenant", "tenant", "claimed_at", "key"),
        # With their last columns, a filter on both tool and state reads no row that it leaves out.
        sa.Index("surecall_ledger_by_tool", "tenant", "tool", "claimed_at", "key", "state"),
        partial_index(
            "surecall_ledger_by_state", "tenant", "state", "claimed_at", "key", "tool", where=NOT_SUCCEEDED
        ),
        sa.Index("surecall_ledger_by_resource", "resource_lock", "claimed_at"),
        partial_index("surecall_ledger_follow_ups", "follow_up_at"),
        partial_index("surecall_ledger_incidents", "incidents"),
        partial_index("surecall_ledger_by_shared_intent", "shared_intent"),
        partial_index("surecall_ledger_wake", "wake_at"),
        partial_index("surecall_ledger_by_reference", "reference"),
        partial_index("surecall_ledger_by_parent", "parent"),
        partial_index("surecall_ledger_by_role", "waits_for", "tenant", "claimed_at", "key"),
        partial_index("surecall_ledger_by_requester", "requester", "claimed_at", "key"),
    )

    key: str = Field(primary_key=True)
    intent: str
    generation: int
    tenant: str
    agent: str
    # Whose tool it is. After a transfer, that is not the agent in the conversation's address.
    tool_agent: str | None
    tool: str
    arguments_digest: str
    state: str
    doubted: bool
    fence: int
    # The resource's lock name, until the write is resolved and the application has heard so.
    blocks: str | None
    claimed_at: datetime
    updated_at: datetime
    lease_until: datetime
    conversation: str | None
    request: str | None = sealed(nullable=True)
    result: str | None = sealed(nullable=True)
    resource_lock: str | None
    # Who made the latest claim, so that they can find it if its acknowledgement is lost.
    holder: str | None
    # The JSON Schema of the tool's result, kept while an operator may have to give one.
    receipt_schema: str | None
    # When a late outcome is next to be passed on to the application.
    follow_up_at: datetime | None
    # Those that stand, separated by spaces.
    incidents: str | None
    # Where `intent` is one tool's own: what it would be if no other tool had that name.
    shared_intent: str | None
    # When the write's own workflow must be started or woken, unless it gets there by itself.
    wake_at: datetime | None
    # While it awaits approval: a digest of who asked, and whose turn it is. That is "" for the requester.
    requester: str | None
    waits_for: str | None
    # A digest of the provider's reference, and the provider's latest word.
    reference: str | None
    last_word_succeeded: bool | None
    last_word_at: datetime | None
    # Of a step or its undo: the key of the write that it is part of.
    parent: str | None


class LedgerResourceRow(Row, table=True):
    """A resource of a write, beside the one in its ledger row. The columns mean what they do there."""

    __tablename__ = "surecall_ledger_resources"
    __table_args__ = (
        sa.Index("surecall_ledger_resources_by_time", "resource_lock", "claimed_at"),
        partial_index("surecall_ledger_resources_blocked", "blocks"),
    )

    key: str = Field(primary_key=True)
    resource_lock: str = Field(primary_key=True)
    claimed_at: datetime
    blocks: str | None


class EarlyWordRow(Row, table=True):
    """A provider's word on a reference that no write has yet."""

    __tablename__ = "surecall_early_words"
    __table_args__ = (sa.Index("surecall_early_words_by_time", "at"),)

    reference: str = Field(primary_key=True)
    id: str = Field(primary_key=True)
    at: datetime
    word: str = sealed()


class LimitTotalRow(Row, table=True):
    """Outlives an erasure, and says nothing of whose it is: `bucket` is a digest."""

    __tablename__ = "surecall_limit_totals"
    __table_args__ = (
        sa.Index("surecall_limit_totals_by_name", "tenant", "name", "bucket"),
        partial_index("surecall_limit_totals_ending", "empty_at"),
    )

    bucket: str = Field(primary_key=True)
    tenant: str
    name: str
    used: str = sealed()
    # No share is older than this.
    outdated_from: datetime | None
    # When the newest share leaves the window.
    empty_at: datetime | None
    # The latest write that took a share. Its request has the limit as it was declared then.
    window_seconds: float | None = Field(sa_type=sa.Double)
    last_key: str | None


class LimitShareRow(Row, table=True):
    __tablename__ = "surecall_limit_shares"
    __table_args__ = (sa.Index("surecall_limit_shares_by_time", "bucket", "at", "key"),)

    key: str = Field(primary_key=True)
    bucket: str = Field(primary_key=True, foreign_key="surecall_limit_totals.bucket", ondelete="CASCADE")
    at: datetime
    amount: str = sealed()


class ControlRow(Row, table=True):
    """An empty `tenant` or `tool` stands for all."""

    __tablename__ = "surecall_controls"

    tenant: str = Field(primary_key=True)
    tool: str = Field(primary_key=True)
    mode: str = Field(primary_key=True)
    since: datetime
    note: str = sealed()


class ServedToolRow(Row, table=True):
    __tablename__ = "surecall_served_tools"

    name: str = Field(primary_key=True)
