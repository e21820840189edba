"""Beginning a conversation with what was said elsewhere. No workflow runs until its first new message."""

import asyncio
from collections.abc import Sequence

from surecall.api.errors import MessageConflict, WrongUser
from surecall.api.history import History
from surecall.api.messages import Address, Principal
from surecall.api.validation import checked
from surecall.journal.entries import HistoryImported, Subject
from surecall.rules import past_turns
from surecall.rules.step_draft import Draft
from surecall.store import journal, transcript
from surecall.store.database import Database, Tx
from surecall.store.transcript import StoredStep


async def begin(
    database: Database, address: Address, principal: Principal, messages: object, *, trusted: bool
) -> None:
    history = checked(History, messages=messages)
    drafts = await asyncio.to_thread(past_turns.drafts_of, history, principal, trusted=trusted)
    about = Subject(address, principal.user)
    entry = HistoryImported(about=about, messages=len(history.messages), trusted=trusted)
    await database.write(_store, principal.user, drafts, entry)


def _store(tx: Tx, user: str, drafts: Sequence[Draft], entry: HistoryImported) -> None:
    address = entry.about.address
    transcript.create(tx, address, user)
    conversation = transcript.find(tx, address.workflow_id)
    assert conversation
    if conversation.user != user:
        raise WrongUser("This conversation belongs to another user. Use another conversation ID.")
    for seq, draft in enumerate(drafts, 1):
        step = StoredStep(seq, draft.message_id, 0, draft.state)
        if transcript.append(tx, conversation.id, step, draft.contents) is None:
            if transcript.latest_step(tx, conversation.id, drafts[-1].message_id):
                return  # A repeat.
            raise MessageConflict("This conversation has begun already. Import into a new conversation ID.")
    journal.append(tx, entry)
