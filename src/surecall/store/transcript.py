"""Conversations and their steps."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import sqlalchemy as sa

from surecall.api.messages import Address
from surecall.base_models import JsonObject
from surecall.rules.delegation import number_of, start_of, steps_of
from surecall.rules.handoff import Handoff
from surecall.rules.signatures import Signatures
from surecall.rules.step_state import StepState
from surecall.store import delegations, tables
from surecall.store.database import Tx
from surecall.store.delegations import Delegation
from surecall.store.tables import conversations, steps


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str
    address: Address
    user: str
    checkpoint_seq: int
    delegation: Delegation | None = None
    """Set where the transcript in question is a delegate's."""

    @property
    def thread(self) -> str:
        """Tells its transcript from all others."""
        return f"{self.id}/{self.delegation.number}" if self.delegation else self.id


@dataclass(frozen=True, slots=True)
class StoredStep:
    seq: int
    message_id: str
    round: int
    state: StepState


@dataclass(frozen=True, slots=True)
class Transcript:
    """What the model is sent, as of the step `last`."""

    checkpoint_seq: int = 0
    contents: tuple[JsonObject, ...] = ()
    size: int = 0
    last: StoredStep | None = None
    signatures: Signatures = field(default_factory=Signatures, compare=False)
    """Shared with the transcripts that extend this one."""

    @property
    def seq(self) -> int:
        return self.last.seq if self.last else min(self.checkpoint_seq, 0)

    def plus(self, step: StoredStep, contents: Sequence[JsonObject], size: int) -> "Transcript":
        self.signatures.digests.update(filter(None, [step.state.signed]))
        whole = (*self.contents, *contents)
        return Transcript(self.checkpoint_seq, whole, self.size + size, step, self.signatures)


_c = conversations.c
_FIND = sa.select(_c.id, _c.agent, _c.tenant, _c.conversation_id, _c.user_id, _c.checkpoint_seq).where(
    _c.workflow_id == sa.bindparam("workflow_id")
)
_TOUCH = conversations.update().where(_c.id == sa.bindparam("conversation"))
_STEPS = sa.select(steps.c.seq, steps.c.message_id, steps.c.round, steps.c.state).where(
    steps.c.conversation == sa.bindparam("conversation")
)
_SINCE = _STEPS.add_columns(steps.c.contents).where(steps.c.seq >= sa.bindparam("seq")).order_by(steps.c.seq)
_SINCE_IN_BLOCK = _SINCE.where(steps.c.seq < sa.bindparam("stop"))
_OF_MESSAGE = _STEPS.where(steps.c.message_id == sa.bindparam("message_id"))
_LATEST_OF_MESSAGE = _OF_MESSAGE.order_by(steps.c.round.desc()).limit(1)


def find(tx: Tx, workflow_id: str) -> Conversation | None:
    row = tx.execute(_FIND, {"workflow_id": workflow_id}).first()
    if row is None:
        return None
    address = Address.model_construct(agent=row.agent, tenant=row.tenant, conversation_id=row.conversation_id)
    return Conversation(row.id, address, row.user_id, row.checkpoint_seq)


def of_delegate(tx: Tx, conversation: Conversation, number: int) -> Conversation | None:
    found = delegations.find(tx, conversation.id, number)
    return replace(conversation, delegation=found[0], checkpoint_seq=found[1]) if found else None


def create(tx: Tx, address: Address, user: str) -> None:
    now = datetime.now(UTC)
    row = {
        "id": secrets.token_hex(12),
        "workflow_id": address.workflow_id,
        "agent": address.agent,
        "tenant": address.tenant,
        "conversation_id": address.conversation_id,
        "user_id": user,
        "created_at": now,
        "active_at": now,
        "handed_off": False,
        "checkpoint_seq": 0,
    }
    tx.insert_if_new(conversations, row)


def catch_up(tx: Tx, conversation: Conversation, known: Transcript | None) -> Transcript:
    """Steps never change, so only those after `known` are read."""
    if known is None or known.checkpoint_seq != conversation.checkpoint_seq:
        known = _from_checkpoint(tx, conversation)
    # Just after a checkpoint, the last step is the one that it covers.
    first = known.seq + 1 if known.last else known.checkpoint_seq
    query, values = _SINCE, {"conversation": conversation.id, "seq": first}
    if own := conversation.delegation:
        query, values = _SINCE_IN_BLOCK, values | {"stop": steps_of(own.number).stop}
    rows = tx.execute(query, values).all()
    if not rows:
        return known
    fresh = [row.contents for row in rows if row.seq > known.checkpoint_seq]
    contents = [content for sealed in fresh for content in tx.open(sealed)]
    known.signatures.digests.update(_signed(tx, [row.state for row in rows[:-1]]))
    return known.plus(_step(tx, rows[-1]), contents, sum(map(len, fresh)))


def _checkpoint_row(conversation: Conversation) -> tuple[sa.Table, sa.ColumnElement[bool]]:
    if (own := conversation.delegation) is None:
        return conversations, _c.id == conversation.id
    table = tables.delegations
    return table, sa.and_(table.c.conversation == conversation.id, table.c.number == own.number)


def _from_checkpoint(tx: Tx, conversation: Conversation) -> Transcript:
    table, own = _checkpoint_row(conversation)
    row = tx.execute(sa.select(table.c.checkpoint, table.c.checkpoint_seq).where(own)).first()
    if row is None or row.checkpoint is None:
        return Transcript(start_of(conversation.delegation.number) if conversation.delegation else 0)
    contents = tuple(tx.open(row.checkpoint))
    # What a checkpoint keeps is the end of the transcript, and a step gives it at least one content.
    kept = steps.c.seq.between(row.checkpoint_seq - len(contents), row.checkpoint_seq)
    states = tx.execute(
        sa.select(steps.c.state).where(steps.c.conversation == conversation.id, kept)
    ).scalars()
    signatures = Signatures(_signed(tx, states))
    return Transcript(row.checkpoint_seq, contents, len(row.checkpoint), signatures=signatures)


def _signed(tx: Tx, states: Iterable[str]) -> set[str]:
    return {digest for state in states if (digest := tx.open(state).get("signed"))}


def save_checkpoint(tx: Tx, conversation: Conversation, seq: int, contents: Sequence[JsonObject]) -> bool:
    table, own = _checkpoint_row(conversation)
    change = table.update().where(own, table.c.checkpoint_seq < seq)
    return bool(tx.execute(change, {"checkpoint": tx.seal(contents), "checkpoint_seq": seq}).rowcount)


def latest_step(tx: Tx, conversation: str, message_id: str) -> StoredStep | None:
    row = tx.execute(_LATEST_OF_MESSAGE, {"conversation": conversation, "message_id": message_id}).first()
    return row and _step(tx, row)


def first_step(tx: Tx, conversation: str, message_id: str) -> StoredStep:
    values = {"conversation": conversation, "message_id": message_id}
    return _step(tx, tx.execute(_OF_MESSAGE.where(steps.c.round == 0), values).one())


def append(tx: Tx, conversation: str, step: StoredStep, contents: Sequence[JsonObject]) -> int | None:
    """The stored size, or None where another attempt has already taken this place."""
    now = datetime.now(UTC)
    sealed = tx.seal(contents)
    row = {
        "conversation": conversation,
        "seq": step.seq,
        "message_id": step.message_id,
        "round": step.round if step.seq > 0 else step.seq,
        "at": now,
        "state": tx.seal(step.state),
        "contents": sealed,
    }
    if not tx.insert_if_new(steps, row):
        return None
    is_hand_back = step.state.message and step.state.message.kind == "hand_back"
    if step.seq > 0 and (step.state.turn or is_hand_back):  # The turn after a hand-back can wait at a card.
        standing = step.state.standing
        tx.execute(
            _queued(standing.handoff, now) if standing.handoff else _TOUCH,
            {"conversation": conversation, "active_at": now, "handed_off": standing.handed_off},
        )
    return len(sealed)


def _queued(handoff: Handoff, now: datetime) -> sa.Update:
    """A user who writes again while they wait keeps their place in the queue."""
    keeps_place = sa.and_(_c.handed_off, _c.staff_replied == handoff.staff_replied)
    since = sa.case((keeps_place, _c.waiting_since), else_=sa.literal(now, _c.waiting_since.type))
    return _TOUCH.values(staff_replied=handoff.staff_replied, waiting_since=since)


def _step(tx: Tx, row: sa.Row[*tuple[object, ...]]) -> StoredStep:
    round = steps_of(number).index(row.seq) if (number := number_of(row.seq)) else row.round
    return StoredStep(row.seq, row.message_id, round, tx.open_as(StepState, row.state))
