"""Reading a conversation's events by their IDs. Each is in the journal, or else is provisional text."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import TypeAdapter

from surecall.api.events import ApprovalEvent, Event, ResolvedEvent
from surecall.api.outbound_event import OutboundEvent
from surecall.journal import projection
from surecall.journal.entries import ApprovalChanged, CallAnswered
from surecall.journal.outbound import is_outbound, text_of
from surecall.rules.sentences import Catalogue
from surecall.rules.step_state import StepState
from surecall.store import journal as entries
from surecall.store.database import Tx
from surecall.store.tables import NUMBERED, cards, conversations, journal, provisional_text, steps, streams

_EVENTS_IN_A_BATCH = 200

_EVENTS = TypeAdapter[list[Event]](list[Event])
_c, _j, _p, _s = conversations.c, journal.c, provisional_text.c, streams.c
_OF = sa.bindparam("of", type_=sa.String)
_NEXT, _LAST = sa.bindparam("next", type_=sa.Integer), sa.bindparam("last", type_=sa.Integer)
_SOURCES = ((_j, sa.and_(_j.conversation == _OF, sa.text(NUMBERED))), (_p, _p.conversation == _OF))

_POSITIONS = (
    sa.select(_c.workflow_id, _c.id, _c.user_id, sa.func.coalesce(_s.last_event, 0))
    .select_from(conversations.outerjoin(streams))
    .where(_c.workflow_id.in_(sa.bindparam("workflow_ids", expanding=True)))
)


def _in_batch(c: Any, own: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """A range and no LIMIT: PostgreSQL takes a conversation for a short one, and would sort all its rows."""
    holding_next = sa.select(sa.func.max(c.first_event)).where(own, c.first_event <= _NEXT)
    start = sa.func.coalesce(holding_next.correlate(None).scalar_subquery(), _NEXT)
    return sa.and_(own, c.first_event.between(start, _LAST), c.last_event >= _NEXT)


# A read's raw result can take 16 MB, and its event needs none of it.
_IS_WITHOUT_WRITE = sa.and_(_j.event == CallAnswered.KIND, _j.ledger_key.is_(None))
_DETAIL = sa.case((_IS_WITHOUT_WRITE, sa.null()), else_=_j.detail).label("detail")
_PROVISIONAL = {"first_event": _p.first_event, "last_event": _p.last_event, "detail": _p.events}
_JOURNALED = sa.select(*(_DETAIL if it is _j.detail else it for it in _j)).where(_in_batch(*_SOURCES[0]))
_OWNER = sa.select(_c.agent, _c.tenant, _c.user_id.label("user"), _c.conversation_id).where(_c.id == _OF)
# One statement, so that both tables are read at the same moment.
_SINCE = sa.union_all(
    _JOURNALED,
    sa.select(*(_PROVISIONAL.get(it.name, sa.null()) for it in _j)).where(_in_batch(*_SOURCES[1])),
).order_by("first_event")
_FIRSTS_OF_MESSAGE = [
    sa.select(sa.func.min(c.first_event)).where(own, c.message_id == sa.bindparam("message_id"))
    for c, own in _SOURCES
]
_HEAD = sa.select(_s.last_event).where(_s.conversation == _OF)
_MESSAGE_AND_HEAD = sa.select(*(it.scalar_subquery() for it in (*_FIRSTS_OF_MESSAGE, _HEAD)))
_LATEST_OF_A_TURN = sa.union_all(
    *(
        sa.select(c.first_event, c.message_id)
        .where(own, c.first_event <= _LAST, c.message_id.is_not(None))
        .order_by(c.first_event.desc())
        .limit(1)
        .subquery()
        .select()
        for c, own in _SOURCES
    )
)


class Position(NamedTuple):
    conversation: str
    user: str
    last: int


def positions(tx: Tx, workflow_ids: Collection[str]) -> dict[str, Position]:
    """How far each of these conversations has got. One that does not exist is left out."""
    rows = tx.execute(_POSITIONS, {"workflow_ids": list(workflow_ids)})
    return {workflow_id: Position(*position) for workflow_id, *position in rows}


def since(tx: Tx, conversation: str, after: int) -> list[Event]:
    """The next events, though perhaps not all."""
    batch = {"of": conversation, "next": after + 1, "last": after + _EVENTS_IN_A_BATCH}
    return [event for row in tx.execute(_SINCE, batch).all() for event in _numbered(tx, row, after)]


def outbound(
    tx: Tx, conversation: str, after: int, last: int, catalogues: Mapping[str, Catalogue]
) -> tuple[list[OutboundEvent], int]:
    """The next events for `on_event`, up to the ID `last` at most, and the ID that was read up to."""
    through = min(last, after + _EVENTS_IN_A_BATCH)
    batch = {"of": conversation, "next": after + 1, "last": through}
    owner = tx.execute(_OWNER, {"of": conversation}).mappings().first()
    rows = tx.execute(_JOURNALED.order_by(_j.first_event), batch).all() if owner else []
    events = []
    numbered = ((row, event) for row in rows for event in _numbered(tx, row, after))
    for row, event in numbered:
        if not is_outbound(event) or (event.id or 0) > through:
            continue
        fields = dict(owner)
        if isinstance(event, ApprovalEvent | ResolvedEvent):
            state = _latest_state(tx, conversation)
            catalogue = catalogues.get((state and state.standing.agent) or "") or catalogues[owner["agent"]]
            fields["text"] = text_of(event, catalogue.of(state.principal if state else None))
        if isinstance(event, ApprovalEvent) and isinstance(it := entries.entry_of(tx, row), ApprovalChanged):
            fields["approval"] = it.request
        id = _outbound_id(row, event)
        events.append(OutboundEvent(id=id, type=event.type, timestamp=row.at, data=event, **fields))
    return events, through


def _latest_state(tx: Tx, conversation: str) -> StepState | None:
    found = sa.select(steps.c.state).where(steps.c.conversation == conversation).order_by(steps.c.seq.desc())
    sealed = tx.execute(found.limit(1)).scalar()
    return tx.open_as(StepState, sealed) if sealed else None


def _outbound_id(row: Any, event: Event) -> str:
    """With the time, since a restored database gives the event IDs that it has forgotten to new events."""
    identity = f"{row.conversation} {event.id} {row.at.timestamp():.6f}"
    return f"evt_{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


def _numbered(tx: Tx, row: Any, after: int) -> list[Event]:
    numbered = zip(range(row.first_event, row.last_event + 1), _events(tx, row), strict=False)
    return [event.model_copy(update={"id": id}) for id, event in numbered if id > after]


def _events(tx: Tx, row: Any) -> list[Event]:
    if row.event is None:
        return _EVENTS.validate_json(tx.open_bytes(row.detail))
    if row.detail is None:
        return [projection.result_of(entries.subject_of(row), row.outcome, None)]
    return projection.events_of(entries.entry_of(tx, row))


def before_message(tx: Tx, conversation: str, message_id: str, *, default: int | None = None) -> int:
    """Where to read from, to get all of a message's events. If it has none: `default`, or the newest ID."""
    *firsts, head = tx.execute(_MESSAGE_AND_HEAD, {"of": conversation, "message_id": message_id}).one()
    return int(min((it - 1 for it in firsts if it), default=(head or 0) if default is None else default))


def before_unstored(tx: Tx, conversation: str) -> int:
    """Where to read from, to get all that the stored transcript does not show yet."""
    found = sa.select(sa.func.coalesce(_s.before_unstored, _s.last_event))
    return int(tx.execute(found.where(_s.conversation == conversation)).scalar() or 0)


def message_at(tx: Tx, conversation: str, event_id: int) -> str | None:
    """The turn that this event is part of, or follows."""
    rows = tx.execute(_LATEST_OF_A_TURN, {"of": conversation, "last": event_id}).all()
    return str(max(rows).message_id) if rows else None


def first_step(tx: Tx, conversation: str) -> int | None:
    """The first that has events. 0.1.0 recorded none."""
    step: int | None = tx.execute(sa.select(_s.first_step).where(_s.conversation == conversation)).scalar()
    return step


def message_of_card(tx: Tx, conversation: str, card_id: str) -> str | None:
    shown_in = sa.and_(steps.c.conversation == cards.c.conversation, steps.c.seq == cards.c.seq)
    found = sa.select(steps.c.message_id).join(cards, shown_in)
    message_id: str | None = tx.execute(
        found.where(cards.c.id == card_id, cards.c.conversation == conversation)
    ).scalar()
    return message_id
