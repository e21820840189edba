"""Removing conversations from SQL. The ledger keeps what stops a write from repeating."""

import time
from datetime import UTC, datetime
from typing import Literal

import sqlalchemy as sa
from pydantic_core import to_json

from surecall.api.errors import DatabaseUnavailable, SurecallError
from surecall.api.messages import CardState
from surecall.journal.entries import ApprovalChanged, Erased, Subject, address_of
from surecall.store.database import Database, Tx
from surecall.store.journal import IS_AUDITED, columns_of
from surecall.store.keyset import unindexed
from surecall.store.ledger import entry_of
from surecall.store.tables import (
    MAY_BE_ORPHAN,
    TOMBSTONE,
    UNCLAIMED,
    calls,
    cards,
    conversations,
    files,
    journal,
    ledger,
    outbox,
)

Reason = Literal["unresolved_write", "open_confirmation", "undelivered_events", "active"]

_LEDGER_CONTENT = ("conversation", "request", "result", "follow_up_at")
_BATCH = 200
_CHECKPOINT_SECONDS = 60
_c, _a, _f = conversations.c, journal.c, files.c
_HAS_NO_CONVERSATION = ~sa.exists().where(_c.workflow_id == _a.workflow_id)
# The workflow IDs of files whose message never began a conversation.
_ONLY_UPLOADED = sa.select(_f.workflow_id).where(
    sa.text(UNCLAIMED), ~sa.exists().where(_c.workflow_id == _f.workflow_id)
)


class Kept(SurecallError):
    """Why a conversation must stay. Raised inside `remove`, it undoes the transaction."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def is_known(tx: Tx, workflow_id: str) -> bool:
    """Now, or before an erasure."""
    traces = (sa.exists().where(table.workflow_id == workflow_id) for table in (_c, _a, _f))
    return bool(tx.execute(sa.select(sa.or_(*traces))).scalar())


def of_user(tx: Tx, tenant: str, user: str) -> list[str]:
    """The workflow IDs of the user's conversations, and of those that they addressed and never existed."""
    owned = sa.select(_c.workflow_id).where(_c.tenant == tenant, _c.user_id == user)
    addressed = sa.select(_a.workflow_id).where(_a.tenant == tenant, _a.user_id == user, _HAS_NO_CONVERSATION)
    uploaded = _ONLY_UPLOADED.where(_f.tenant == tenant, _f.user_id == user)
    return sorted(tx.execute(sa.union(owned, addressed, uploaded)).scalars())


def quiet_since(tx: Tx, cutoff: datetime, tenant: str | None, after: str) -> list[str]:
    """The next batch of conversations whose last turn ended before `cutoff`."""
    found = sa.select(_c.workflow_id).where(_c.active_at < cutoff, _c.workflow_id > after)
    found = found if tenant is None else found.where(unindexed(_c.tenant) == tenant)
    return list(tx.execute(found.order_by(_c.workflow_id).limit(_BATCH)).scalars())


def orphans_since(tx: Tx, cutoff: datetime, tenant: str | None, after: str) -> list[str]:
    """As `quiet_since`, for workflow IDs that have audit rows or files and no conversation."""
    found = sa.select(_a.workflow_id).where(
        sa.text(MAY_BE_ORPHAN), _a.workflow_id > after, _HAS_NO_CONVERSATION
    )
    found = found if tenant is None else found.where(unindexed(_a.tenant) == tenant)
    quiet = found.group_by(_a.workflow_id).having(sa.func.max(_a.at) < cutoff)
    uploaded = _ONLY_UPLOADED.where(_f.at < cutoff, _f.workflow_id > after)
    uploaded = uploaded if tenant is None else uploaded.where(_f.tenant == tenant)
    return list(tx.execute(sa.union(quiet, uploaded).order_by("workflow_id").limit(_BATCH)).scalars())


def require_removable(tx: Tx, workflow_id: str, cutoff: datetime | None) -> str | None:
    """The conversation's row ID, if it has one. With `cutoff`, it must also have been quiet since then."""
    conversation: str | None = tx.execute(sa.select(_c.id).where(_c.workflow_id == workflow_id)).scalar()
    if conversation is None:
        return None
    _require_resolved(tx, conversation)
    if cutoff is None:
        return conversation
    live_card = sa.select(cards.c.id).where(
        cards.c.conversation == conversation,
        cards.c.state == CardState.PENDING,
        cards.c.expires_at >= tx.now(),
    )
    if tx.execute(live_card).first():
        raise Kept("open_confirmation", "A confirmation is still open.")
    if tx.execute(sa.select(outbox.c.agent).where(outbox.c.conversation == conversation)).first():
        raise Kept("undelivered_events", "`on_event` has yet to take its events. See `surecall events list`.")
    # A turn under way, or a write resolved since, leaves audit rows that are not old enough to go.
    newest = sa.select(_a.at).where(_a.workflow_id == workflow_id, IS_AUDITED).order_by(_a.id.desc()).limit(1)
    if (at := tx.execute(newest).scalar()) and at >= cutoff:
        raise Kept("active", "Its audit trail has newer events.")
    return conversation


def awaited_writes(tx: Tx, workflow_id: str) -> list[str]:
    """The keys of the writes that awaited approval. Their own workflows' histories hold their plans."""
    found = sa.select(_a.ledger_key).where(_a.workflow_id == workflow_id, _a.event == ApprovalChanged.KIND)
    return list(tx.execute(found.distinct()).scalars())


def _require_resolved(tx: Tx, conversation: str) -> None:
    c = ledger.c
    may_be_open = sa.or_(*(column.is_not(None) for column in (c.blocks, c.incidents, c.follow_up_at)))
    rows = tx.execute(ledger.select().where(c.conversation == conversation, may_be_open)).all()
    if keys := [it.key for it in rows if it.blocks or it.incidents or entry_of(tx, it).awaits_follow_up]:
        raise Kept(
            "unresolved_write",
            f"The outcome of {', '.join(keys)} is not known yet, or has not been dealt with. Wait, or use "
            "`surecall ledger resolve` or `acknowledge`.",
        )


def remove(tx: Tx, workflow_id: str, cutoff: datetime | None) -> bool:
    """False where nothing was left to remove."""
    if tx.is_sqlite:
        tx.connection.exec_driver_sql("PRAGMA secure_delete=ON")
    writes = 0
    if conversation := require_removable(tx, workflow_id, cutoff):
        emptied = ledger.update().where(ledger.c.conversation == conversation)
        # Locks go ledger first. Deleting the calls then waits for a claim under way, and bars later ones.
        tx.execute(sa.select(ledger.c.key).where(ledger.c.conversation == conversation).with_for_update())
        # An answer holds its call and then needs the conversation, for its event.
        tx.execute(sa.select(calls.c.seq).where(calls.c.conversation == conversation).with_for_update())
        tx.execute(conversations.delete().where(_c.id == conversation))
        _require_resolved(tx, conversation)
        writes = tx.execute(emptied, dict.fromkeys(_LEDGER_CONTENT)).rowcount
    content = sa.and_(_a.workflow_id == workflow_id, sa.text(f"NOT {TOMBSTONE}"))
    rows = tx.execute(sa.select(sa.func.count()).select_from(journal).where(content, IS_AUDITED)).scalar()
    uploads = files.delete().where(_f.workflow_id == workflow_id)
    had_uploads = tx.execute(uploads.where(_f.at < cutoff) if cutoff else uploads).rowcount
    if not (conversation or rows or had_uploads):
        return False
    tombstone = Erased(
        about=Subject(address_of(workflow_id), None),
        outcome="pruned" if cutoff else "erased",
        at=datetime.now(UTC),
        audit_rows=rows,
        writes=writes,
    )
    # Not sealed: a tombstone stays for ever, and so would its key.
    row = columns_of(tombstone) | {"detail": to_json(tombstone.detail()).decode()}
    tombstone_id = tx.execute(journal.insert().returning(_a.id), row).scalar()
    tx.execute(journal.delete().where(content, _a.id < tombstone_id))
    return True


def purge_file(database: Database) -> None:
    """Rewrite a SQLite file. `secure_delete` alone leaves copies of rows that once moved between pages."""
    if not database.is_sqlite:
        return
    deadline = time.monotonic() + _CHECKPOINT_SECONDS
    with database.connect() as tx:
        tx.connection.exec_driver_sql("VACUUM")
        while tx.connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            if time.monotonic() > deadline:
                raise DatabaseUnavailable(
                    f"The rows are changed, but a reader keeps their old bytes in {database}. "
                    "Close it, and run this again."
                )
            time.sleep(0.05)
