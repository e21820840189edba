"""The bytes of images and PDFs.

A client uploads a message's files before it sends the message, so perhaps before the conversation exists.
They are filed under the workflow and the sender, and the step that takes the message up claims them.
Until then each file lists the messages that wait with it, so that a refused one takes back only its own.
"""

import base64
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from surecall.api.errors import FileQuotaExceeded, MessageConflict, UnknownConversation, WrongUser
from surecall.api.file_refs import FileRef
from surecall.api.files import File
from surecall.api.messages import Address, Message
from surecall.rules import idempotency
from surecall.store import transcript
from surecall.store.database import Tx
from surecall.store.lookup import unknown
from surecall.store.tables import UNCLAIMED, conversations, files, ledger

# Long enough for a message to wait behind a card, or for workers that are down over a weekend.
UNCLAIMED_FOR = timedelta(days=7)
_EXPIRED_AT_ONCE = 5
# This bounds how many rows a user has, and so the cost of adding them up.
LEAST_COUNTED_BYTES = 100_000
_f = files.c


class _Stored(FileRef, frozen=True):
    """The `ref` column."""

    senders: frozenset[str] = frozenset({"unknown"})
    """The messages that have uploaded it. Once it is claimed, these mean nothing."""

    @property
    def ref(self) -> FileRef:
        return FileRef(**self.model_dump(exclude={"senders"}))


def upload(tx: Tx, address: Address, message: Message, given: Iterable[File], quota_mb: int) -> None:
    """What SQL can tell is refused before any byte is written: deleted rows take room until a vacuum."""
    user = message.principal.user
    _take_turns(tx, address.tenant, user)
    if conversation := transcript.find(tx, address.workflow_id):
        _require_acceptable(tx, conversation, message)
    held = _unclaimed(tx, address, message)
    _require_room(tx, address, message, quota_mb)
    owner = {"workflow_id": address.workflow_id, "user_id": user, "tenant": address.tenant}
    for file in given:
        senders = {_sender(message), *held.get(file.ref, ())}
        values = {"ref": tx.seal(_Stored(**dict(file.ref), senders=senders))}
        _put(tx, owner, file, values | ({"for_user": True} if message.kind == "user" else {}))


def withdraw(tx: Tx, address: Address, message: Message) -> None:
    """Delete a refused message's files, except those that another message has brought too."""
    user = message.principal.user
    _take_turns(tx, address.tenant, user)
    for ref, senders in _unclaimed(tx, address, message).items():
        own = (*_of(address.workflow_id, user, [ref]), _f.conversation.is_(None))
        if others := senders - {_sender(message)}:
            tx.execute(files.update().where(*own), {"ref": tx.seal(_Stored(**dict(ref), senders=others))})
        else:
            tx.execute(files.delete().where(*own))


def _take_turns(tx: Tx, tenant: str, user: str) -> None:
    """Or a user's simultaneous uploads would each find room. SQLite has one writer anyway."""
    if not tx.is_sqlite:
        lock = int(idempotency.fingerprint("files", tenant, user)[:15], 16)
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.literal(lock, sa.BigInteger))))


def _sender(message: Message) -> str:
    """Messages that conflict share an ID, and a repeat shares everything."""
    return idempotency.fingerprint(
        message.message_id, message.kind, message.text, *(it.id for it in message.files)
    )


def _unclaimed(tx: Tx, address: Address, message: Message) -> dict[FileRef, frozenset[str]]:
    own = _of(address.workflow_id, message.principal.user, message.files)
    found = tx.execute(sa.select(_f.ref).where(*own, _f.conversation.is_(None))).scalars()
    return {stored.ref: stored.senders for stored in (tx.open_as(_Stored, it) for it in found)}


def _require_acceptable(tx: Tx, conversation: transcript.Conversation, message: Message) -> None:
    if conversation.user != message.principal.user:
        raise WrongUser("This conversation belongs to another user. Use another conversation ID.")
    if transcript.latest_step(tx, conversation.id, message.message_id):
        first = transcript.first_step(tx, conversation.id, message.message_id).state.message
        if first and first.files != message.files:
            raise MessageConflict("This message_id was already used with other files. Give each its own.")


def _require_room(tx: Tx, address: Address, message: Message, quota_mb: int) -> None:
    c, user = conversations.c, message.principal.user
    here = set(tx.execute(sa.select(_f.id).where(*_of(address.workflow_id, user, message.files))).scalars())
    if not (new := [ref for ref in message.files if ref.id not in here]):
        return  # A repeat must get its answer, however full the quota is.
    own = sa.select(c.id).where(c.tenant == address.tenant, c.user_id == user)
    claimed = sa.select(_f.ref).where(_f.conversation.in_(own))
    waiting = sa.select(_f.ref).where(sa.text(UNCLAIMED), _f.tenant == address.tenant, _f.user_id == user)
    stored = [tx.open_as(_Stored, it) for it in tx.execute(sa.union_all(claimed, waiting)).scalars()]
    if sum(max(ref.size, LEAST_COUNTED_BYTES) for ref in (*stored, *new)) > quota_mb * 10**6:
        raise FileQuotaExceeded(
            f"This user's files would take more than the {quota_mb:,} MB allowed. Send the message without "
            "files, have older conversations erased, or have SURECALL_FILE_QUOTA_MB raised."
        )


def add(tx: Tx, conversation: str, given: Collection[File]) -> None:
    """A result's files. The user may fetch them, as they may read the rest of what the model saw."""
    if given:
        c = conversations.c
        owner = tx.execute(sa.select(c.workflow_id, c.user_id, c.tenant).where(c.id == conversation)).one()
        for file in given:
            _put(tx, dict(owner._mapping), file, {"conversation": conversation, "for_user": True})


def _put(tx: Tx, owner: dict[str, str], file: File, values: dict[str, Any]) -> None:
    values = values | {"at": datetime.now(UTC)}
    again = files.update().where(*_of(owner["workflow_id"], owner["user_id"], [file.ref]))
    if tx.execute(again, values).rowcount:
        return
    row = {"id": file.ref.id, "ref": tx.seal(file.ref), "data": tx.seal_bytes(base64.b64encode(file.data))}
    if not tx.insert_if_new(files, owner | row | {"for_user": False} | values):
        tx.execute(again, values)


def _of(workflow_id: str, user: str, refs: Sequence[FileRef]) -> list[sa.ColumnElement[bool]]:
    return [_f.workflow_id == workflow_id, _f.user_id == user, _f.id.in_([ref.id for ref in refs])]


def are_uploaded(tx: Tx, workflow_id: str, message: Message) -> bool:
    """Whether the sender has put each file into this conversation, and as its reference describes it."""
    found = sa.select(_f.ref).where(*_of(workflow_id, message.principal.user, message.files))
    found = found.where(_f.for_user) if message.kind == "user" else found
    return {tx.open_as(_Stored, ref).ref for ref in tx.execute(found).scalars()} == set(message.files)


def claim(tx: Tx, conversation: transcript.Conversation, refs: Sequence[FileRef]) -> None:
    own = _of(conversation.address.workflow_id, conversation.user, refs)
    tx.execute(files.update().where(*own, _f.conversation.is_(None)), {"conversation": conversation.id})


def copy(tx: Tx, key: str, conversation: str, refs: Sequence[FileRef]) -> None:
    """The files of a write that is replayed here, where another of the user's conversations made it."""
    source = sa.select(ledger.c.conversation).where(
        ledger.c.key == key, ledger.c.conversation != conversation
    )
    found = sa.select(_f.ref, _f.data).where(_f.conversation.in_(source), _f.id.in_([it.id for it in refs]))
    add(tx, conversation, [_file(tx, row) for row in tx.execute(found).all()])


def encoded(tx: Tx, conversation: str, ids: Collection[str]) -> dict[str, str]:
    """In base64, by ID. The newest message has not claimed its own yet."""
    c = conversations.c
    own = sa.and_(c.workflow_id == _f.workflow_id, c.user_id == _f.user_id)
    found = sa.select(_f.id, _f.data).join(conversations, own).where(c.id == conversation, _f.id.in_(ids))
    return {row.id: tx.open_bytes(row.data).decode() for row in tx.execute(found)}


def read(tx: Tx, address: Address, reader: str | None, id: str) -> File:
    """With `reader`, a user, only what that user's transcript lists."""
    if (conversation := transcript.find(tx, address.workflow_id)) is None:
        raise unknown(address)
    if reader not in (None, conversation.user):
        raise WrongUser("This conversation belongs to another user.")
    found = sa.select(_f.ref, _f.data).where(_f.conversation == conversation.id, _f.id == id)
    row = tx.execute(found.where(_f.for_user) if reader else found).first() if id.isprintable() else None
    if row is None:
        raise UnknownConversation("This conversation has no such file. Take the ID from its transcript.")
    return _file(tx, row)


def _file(tx: Tx, row: Any) -> File:
    return File(base64.b64decode(tx.open_bytes(row.data)), tx.open_as(_Stored, row.ref).name)


def forget_strays(tx: Tx, tenant: str, user: str) -> None:
    """What the user uploaded for a new conversation that somebody else then began first."""
    c = conversations.c
    is_taken = sa.exists().where(c.workflow_id == _f.workflow_id, c.user_id != user)
    tx.execute(files.delete().where(sa.text(UNCLAIMED), _f.tenant == tenant, _f.user_id == user, is_taken))


def expire(tx: Tx) -> int:
    """Delete a few uploads that no message has claimed in time, and say how many."""
    is_stale = (sa.text(UNCLAIMED), _f.at < datetime.now(UTC) - UNCLAIMED_FOR)
    some = sa.select(*files.primary_key).where(*is_stale).limit(_EXPIRED_AT_ONCE)
    return int(tx.execute(files.delete().where(sa.tuple_(*files.primary_key).in_(some), *is_stale)).rowcount)
