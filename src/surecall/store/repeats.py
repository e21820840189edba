"""What earlier writes and cards say about a new call: whether it is one of them, or comes after one."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from surecall.api.messages import CardState
from surecall.rules.idempotency import idempotency_key
from surecall.rules.ledger import COUNTED, UNRESOLVED, WITHOUT_EFFECT, State
from surecall.store import delegations, resources
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.keyset import unindexed
from surecall.store.ledger import Entry, entry_of
from surecall.store.ledger_entry import tool_agent_of
from surecall.store.sealed import Proposal, StoredPlan
from surecall.store.tables import calls, cards, ledger, ledger_resources, steps

RECENTLY = timedelta(hours=24)
_LONGEST_UNKNOWN = timedelta(days=30)
_FORGOTTEN_FAILURES = 20

_c = ledger.c
_INTENTS: sa.BindParameter[Any] = sa.bindparam("intents", expanding=True)
_OF_INTENTS = (
    ledger.select()
    .where(sa.or_(_c.intent.in_(sa.bindparam("or_keys", expanding=True)), _c.shared_intent.in_(_INTENTS)))
    .order_by(_c.generation)
)
# Writes that 0.2.0 settled do not say which resource they had.
_ON_ANY = sa.and_(
    _c.resource_lock.is_(None),
    _c.claimed_at > sa.bindparam("since"),
    unindexed(_c.tenant) == sa.bindparam("of"),
    _c.arguments_digest == sa.bindparam("digest"),
)
_JUST_DONE = sa.and_(_c.state == State.SUCCEEDED, _c.updated_at > sa.bindparam("since"))
# Only the resource may choose the index. The others would lead through every write of a busy tool.
_OF_TOOL = unindexed(_c.tool) == sa.bindparam("name")
_STATE = unindexed(_c.state)
_IS_RECENT = _OF_TOOL, sa.or_(_JUST_DONE, _STATE.in_((State.PENDING, State.UNKNOWN))), _c.parent.is_(None)
_IS_COUNTED = _c.state.in_(COUNTED), _c.parent.is_(None)


def _on_resource(of: Any) -> sa.ColumnElement[bool]:
    return sa.and_(of.resource_lock == sa.bindparam("lock"), of.claimed_at > sa.bindparam("oldest"))


_AWAITING = resources.writes_where(
    lambda of: of.resource_lock == sa.bindparam("lock"), _OF_TOOL, _STATE == State.AWAITING_APPROVAL
)
_RECENT = (
    sa.union_all(
        ledger.select().where(sa.or_(_on_resource(_c), _ON_ANY), *_IS_RECENT),
        resources.further(_on_resource(ledger_resources.c), *_IS_RECENT),
    )
    .order_by(_c.claimed_at.desc())
    .limit(100)
)
_LATER_ON_RESOURCE = resources.writes_where(_on_resource, *_IS_COUNTED, _c.key != sa.bindparam("undo")).limit(
    1
)
_LATER_IN_CONVERSATION = ledger.select().where(
    _c.conversation == sa.bindparam("of"), _c.claimed_at > sa.bindparam("oldest"), *_IS_COUNTED
)
_OF_TURN = sa.select(steps.c.seq).where(
    steps.c.conversation == sa.bindparam("of"), steps.c.message_id == sa.bindparam("message")
)
_BESIDE = sa.select(cards.c.plan).where(
    cards.c.conversation == sa.bindparam("of"),
    cards.c.seq.in_(_OF_TURN),
    sa.or_(cards.c.seq != sa.bindparam("step"), cards.c.position != sa.bindparam("at")),
    cards.c.tool == sa.bindparam("name"),
    cards.c.state == CardState.PENDING,
)
_TURNED_DOWN = (
    sa.select(cards.c.plan, calls.c.proposal)
    .join(calls, sa.and_(*(calls.c[name] == cards.c[name] for name in ("conversation", "seq", "position"))))
    .where(cards.c.conversation == sa.bindparam("of"), cards.c.seq.in_(_OF_TURN))
    .where(cards.c.tool == sa.bindparam("name"), cards.c.state.in_((CardState.DECLINED, CardState.EXPIRED)))
)


def place_of(
    tx: Tx,
    intents: Sequence[str],
    own: Collection[str] = (),
    rivals: Collection[str] = (),
    version: str | None = None,
) -> tuple[str, int]:
    """The intent and generation of a call: that of its earlier rows, or else the first free one of `intents`.

    The agents in `own` have this tool, and those in `rivals` another of the same name. A key changes only
    after a proven failure, and changes back if that write lands after all.
    """
    # A restored ledger may have forgotten failures too. A forgotten payment has its key as its intent.
    later = _keys_from(intents[0], 0)
    rows = tx.execute(_OF_INTENTS, {"intents": intents, "or_keys": [*intents, *later]}).all()
    if failures := sum(row.intent == intents[0] and row.state in WITHOUT_EFFECT for row in rows):
        later |= _keys_from(intents[0], failures)
        rows = tx.execute(_OF_INTENTS, {"intents": intents, "or_keys": [*intents, *later]}).all()
    if paid := [later[row.intent] for row in rows if row.intent in later and row.state in COUNTED]:
        return intents[0], max(paid)
    returned = [later[row.intent] for row in rows if row.intent in later]
    rows = [row for row in rows if row.intent not in later]
    taken = {
        row.intent
        for row in rows
        if tool_agent_of(row) in rivals and not _was_shared(entry_of(tx, row), version)
    }
    used = [row.intent for row in sorted(rows, key=lambda row: tool_agent_of(row) not in own)]
    intent = next((it for it in (*used, *intents) if it not in taken), intents[0])
    generation = 0
    for row in (row for row in rows if row.intent == intent):
        if row.state not in WITHOUT_EFFECT:
            return intent, row.generation
        generation = row.generation + 1
    return intent, max(generation, max(returned, default=-1) + 1)


def _keys_from(intent: str, first: int) -> dict[str, int]:
    return {idempotency_key(intent, it): it for it in range(first, first + _FORGOTTEN_FAILURES + 1)}


def _was_shared(entry: Entry, version: str | None) -> bool:
    """Up to 0.2.0, which noted no holder, tools of one name shared their keys. Look-alikes still do."""
    return entry.holder is None and (entry.request is None or entry.request.proposal.version == version)


def is_changed_since(tx: Tx, done: Entry, call: Call) -> bool:
    """Whether another write may have changed what `done` did, so that its result is no longer current."""
    if is_resource_changed_since(tx, done, call.proposal):
        return True
    in_conversation = tx.execute(
        _LATER_IN_CONVERSATION, {"of": call.conversation, "oldest": done.claimed_at}
    ).all()
    requests = (entry_of(tx, row).request for row in in_conversation)
    proposal = call.proposal
    return any(
        it and it.proposal.message_id == proposal.message_id and it.proposal.may_touch_the_same(proposal)
        for it in requests
    )


def is_resource_changed_since(tx: Tx, done: Entry, proposal: Proposal) -> bool:
    later = _on_each(
        tx, _LATER_ON_RESOURCE, proposal, {"oldest": done.claimed_at, "undo": proposal.undoing.key}
    )
    return proposal.resource is not None and next(later, None) is not None


def _on_each(tx: Tx, query: Any, proposal: Proposal, values: dict[str, Any]) -> Iterator[Any]:
    for lock in proposal.locks_to_take:
        yield from tx.execute(query, values | {"lock": lock}).all()


def unresolved_before(tx: Tx, call: Call) -> Entry | None:
    """A write that may have landed, of which the call may be a rewording. Locks catch all other repeats."""
    proposal = call.proposal
    if not proposal.is_known_by_arguments_alone:
        return None
    of_tool = ledger.select().where(_c.conversation == call.conversation, _c.tool == proposal.tool)
    entries = (
        entry_of(tx, row)
        for row in tx.execute(of_tool.where(_c.state.in_(UNRESOLVED), _c.parent.is_(None))).all()
    )
    return next((it for it in entries if it.request and proposal.may_repeat(it.request.proposal)), None)


def is_on_another_card(tx: Tx, call: Call, plan: StoredPlan) -> bool:
    """Two calls of one response, or of two delegates, can differ in their words and come to the same plan."""
    proposal = call.proposal
    delegations.hold_turn(tx, call.conversation, proposal.message_id)  # Their cards are made in turn.
    values = call.place | {"message": proposal.message_id, "name": proposal.tool}
    beside = tx.execute(_BESIDE, values).scalars().all()
    return any(tx.open_as(StoredPlan, it).digest == plan.digest for it in beside)


def last_done(tx: Tx, proposal: Proposal, plan: StoredPlan, now: datetime) -> Entry | None:
    """The same plan or call on this resource, in any conversation: recently made, or still able to land."""
    values = {
        "since": now - RECENTLY,
        "oldest": now - _LONGEST_UNKNOWN,
        "name": proposal.tool,
        "of": proposal.principal.tenant,
        "digest": proposal.digest,
    }
    entries = (entry_of(tx, row) for row in _on_each(tx, _RECENT, proposal, values))
    return next((it for it in entries if _is_same(it, proposal, plan)), None)


def awaiting_approval(
    tx: Tx, proposal: Proposal, plan: StoredPlan | None, edited: str | None = None
) -> Entry | None:
    """Another request for the same plan, or from the same call, in any conversation."""
    rows = _on_each(tx, _AWAITING, proposal, {"name": proposal.tool})
    for entry in (entry_of(tx, row) for row in rows):
        request = entry.request
        if request and request.plan and plan and request.principal.user != proposal.principal.user:
            # The same arguments can mean each user's own account.
            if request.plan.digest == plan.digest:
                return entry
        elif entry.key != edited and _is_same(entry, proposal, plan):
            return entry
    return None


def _is_same(entry: Entry, proposal: Proposal, plan: StoredPlan | None) -> bool:
    request = entry.request
    if request and not request.proposal.shares_a_lock(proposal):
        return False
    # A plan can hold a balance, and then differs each time for the very same request.
    is_same_plan = request and request.plan and plan and request.plan.digest == plan.digest
    return entry.arguments_digest == proposal.digest or bool(is_same_plan)


def turned_down(tx: Tx, call: Call) -> list[StoredPlan]:
    """The plans of this tool for this resource that the user declined, or let expire, in the call's turn."""
    proposal = call.proposal
    values = {"of": call.conversation, "message": proposal.message_id, "name": proposal.tool}
    return [
        tx.open_as(StoredPlan, row.plan)
        for row in tx.execute(_TURNED_DOWN, values).all()
        if tx.open_as(Proposal, row.proposal).shares_a_lock(proposal)
    ]
