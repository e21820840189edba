"""The bytes of images and PDFs.

A client uploads a message's files before it sends the message, so perhaps before the conversation exists.
They are filed under the workflow and the sender, and the step that takes the message up claims them.
"""

import base64
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from surecall.core.attachments import File, FileRef
from surecall.core.errors import UnknownConversation, WrongUser
from surecall.core.messages import Address, Message
from surecall.store import transcript
from surecall.store.database import Tx
from surecall.store.finding import unknown
from surecall.store.tables import UNCLAIMED, conversations, files, ledger

# Long enough for a message to wait behind a card, or for workers that are down over a weekend.
UNCLAIMED_FOR = timedelta(days=7)
_EXPIRED_AT_ONCE = 5
_f = files.c


def upload(tx: Tx, address: Address, message: Message, given: Iterable[File]) -> None:
    user = message.principal.user
    if (conversation := transcript.find(tx, address.workflow_id)) and conversation.user != user:
        raise WrongUser("This conversation belongs to another user. Use another conversation ID.")
    owner = {"workflow_id": address.workflow_id, "user_id": user, "tenant": address.tenant}
    for file in given:
        _put(tx, owner, file, {"for_user": True} if message.kind == "user" else {})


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
    return {tx.open_as(FileRef, ref) for ref in tx.execute(found).scalars()} == set(message.files)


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
    return File(base64.b64decode(tx.open_bytes(row.data)), tx.open_as(FileRef, row.ref).name)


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
