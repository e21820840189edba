"""Where a reader who has lost its place starts to read a conversation's events."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa
from pydantic_core import to_json

from surecall.admin import timeline
from surecall.admin.timeline import CallRecord, CardRecord, Resolved, Said, TurnRecord
from surecall.api import events as ev
from surecall.api.approvals import ApprovalRequest
from surecall.api.messages import Address, CardState, Confirmation, Message, Principal, Turn
from surecall.store import approvals, event_stream, transcript
from surecall.store.database import Tx
from surecall.store.event_stream import Position
from surecall.store.tables import steps

MAX_TURNS = 200

_s = steps.c
_OLDEST_TURN = (
    sa.select(_s.message_id)
    .where(_s.conversation == sa.bindparam("of"), _s.round == 0)
    .order_by(_s.seq.desc())
    .offset(MAX_TURNS - 1)
    .limit(1)
)


class Past(NamedTuple):
    after: int = 0
    """The number of the event to read on from."""
    earlier: tuple[ev.Event, ...] = ()
    """Unnumbered events, for the turns of a release that recorded none."""
    requests: tuple[ApprovalRequest, ...] = ()
    """Those that await approval now. Their events may lie before `after`."""


def find(tx: Tx, address: Address, position: Position, seen: int) -> Past:
    """From the turn that the event `seen` is part of, since the client may have only some of that turn."""
    owner = Principal(tenant=address.tenant, user=position.user)
    requests = tuple(approvals.open_in(tx, position.conversation, owner, for_staff=False))
    return _start(tx, address, position, seen)._replace(requests=requests)


def _start(tx: Tx, address: Address, position: Position, seen: int) -> Past:
    conversation = position.conversation
    oldest = tx.execute(_OLDEST_TURN, {"of": conversation}).scalar()
    reached = event_stream.message_at(tx, conversation, seen) if 0 < seen <= position.last else None
    starts = (event_stream.before_message(tx, conversation, it, default=0) for it in (oldest, reached) if it)
    if after := max(starts, default=0):
        return Past(after)
    if (step := event_stream.first_step(tx, conversation)) == 1:
        return Past()
    turns = timeline.read(tx, address, position.user, str(step) if step else None, MAX_TURNS).turns
    return Past(0, tuple(event for turn in turns for event in _retold(turn)))


def stored_message(tx: Tx, conversation: str, message_id: str) -> Message | None:
    """None until its turn's first step is stored."""
    if transcript.latest_step(tx, conversation, message_id) is None:
        return None
    return transcript.first_step(tx, conversation, message_id).state.message


def _retold(turn: TurnRecord) -> Iterator[ev.Event]:
    id, text, card = turn.message_id, "", None
    for entry in turn.entries:
        match entry:
            case Said(kind="user" | "reply" as kind):
                yield ev.MessageEvent(message_id=id, kind=kind, text=entry.text, author=entry.author)
            case Said():
                text = entry.text
                yield ev.TextEvent(message_id=id, step=0, text=text)
            case CardRecord():
                card = entry
            case CallRecord(call_id=call_id, tool=tool):
                text, arguments = "", to_json(entry.arguments).decode()
                yield ev.CallEvent(message_id=id, call_id=call_id, tool=tool, arguments=arguments)
                if entry.outcome:
                    yield ev.ResultEvent(
                        message_id=id, call_id=call_id, tool=tool, outcome=entry.outcome, write=entry.write
                    )
                elif card and card.state is CardState.PENDING:
                    shown = Confirmation.model_validate(dict(card))
                    yield ev.ConfirmationEvent(message_id=id, call_id=call_id, confirmation=shown)
                card = None
    if turn.status not in ("unfinished", "awaiting_confirmation"):
        ended = Turn(message_id=id, status=turn.status, text=text, reason=turn.reason)
        yield ev.TurnEvent(message_id=id, turn=ended)
    for entry in turn.entries:
        if isinstance(entry, Resolved):
            yield ev.ResolvedEvent(message_id=id, write=entry.write)
