"""When a write's own workflow must next look at it. SQL has the time too, in case the workflow is gone."""

from collections.abc import Collection
from datetime import timedelta

import sqlalchemy as sa

from surecall.journal.entries import AttemptFailed, Evidence
from surecall.rules.ledger import Event, State
from surecall.store import approvals, journal, ledger, provider_words, tables
from surecall.store.database import Tx
from surecall.store.ledger import Entry, Finding
from surecall.workflows.payloads import WriteStanding

BATCH = 100
# The workflow's own timer comes first, unless the workflow has been terminated.
_GRACE = timedelta(minutes=1)
_WAKE_AGAIN = timedelta(seconds=10)
_UNREADABLE = timedelta(minutes=5)

_c = tables.ledger.c
_IS_DUE = sa.and_(_c.wake_at <= sa.bindparam("now"), _c.agent.in_(sa.bindparam("agents", expanding=True)))
_DUE = sa.select(_c.key).where(_IS_DUE).order_by(_c.wake_at).limit(BATCH)
_CHANGE = tables.ledger.update().where(_c.key == sa.bindparam("wanted"))


def is_any_due(tx: Tx, agents: Collection[str]) -> bool:
    return tx.execute(_DUE.limit(1), {"now": tx.now(), "agents": list(agents)}).first() is not None


def take_due(tx: Tx, agents: Collection[str]) -> list[str]:
    """No other worker gets these for a while. They come due again, unless their workflows get to them."""
    now = tx.now()
    keys = list(
        tx.execute(_DUE.with_for_update(skip_locked=True), {"now": now, "agents": list(agents)}).scalars()
    )
    tx.execute(tables.ledger.update().where(_c.key.in_(keys)), {"wake_at": now + _WAKE_AGAIN})
    return keys


def wake(tx: Tx, key: str) -> None:
    tx.execute(_CHANGE, {"wanted": key, "wake_at": tx.now()})


def wake_all(tx: Tx) -> None:
    """For when the clock has jumped, which the workflows' own timers do not notice."""
    tx.execute(tables.ledger.update().where(_c.wake_at.is_not(None)), {"wake_at": tx.now()})


def has_caught_up(tx: Tx) -> bool:
    """Whether every write that was woken has been looked at by its workflow."""
    return tx.execute(sa.select(_c.key).where(_c.wake_at <= tx.now() + _WAKE_AGAIN).limit(1)).first() is None


def catch_up(tx: Tx, key: str) -> Entry | None:
    """Apply what time, or a provider's early word, has decided."""
    entry = ledger.look(tx, key)
    return entry and provider_words.take_early(tx, approvals.expire(tx, entry))


def note_polled(tx: Tx, key: str) -> None:
    """The provider has been asked, where it can be. Past the deadline that was the last time."""
    entry = ledger.look_again(tx, key)
    if entry.state is not State.PENDING or not (entry.request and (accepted := entry.request.accepted)):
        return
    if entry.read_at >= accepted.deadline:
        ledger.report(tx, key, Finding(Event.DEADLINE, Evidence(cause="The provider's word is overdue.")))
    else:
        ledger.change(tx, entry, lease_until=accepted.next_look(entry.read_at))


def hold(tx: Tx, key: str, pause: timedelta, cause: str | None = None) -> None:
    """Put off the commit of an approved write."""
    entry = ledger.look_again(tx, key)
    if entry.state is State.AWAITING_APPROVAL and entry.request and (waiting := entry.request.waiting):
        held = waiting.model_copy(update={"is_held": True if cause else waiting.is_held})
        request = entry.request.model_copy(update={"waiting": held})
        ledger.change(tx, entry, lease_until=entry.read_at + pause, request=request)
        if cause:
            about = request.proposal.subject(key)
            journal.append(tx, AttemptFailed(about=about, outcome="COMMIT_HELD", cause=cause))


def put_off(tx: Tx, key: str) -> WriteStanding:
    """For a row that cannot be read."""
    tx.execute(_CHANGE, {"wanted": key, "wake_at": tx.now() + _UNREADABLE + _GRACE})
    return WriteStanding(state="unreadable", seconds=_UNREADABLE.total_seconds())


def standing(tx: Tx, key: str) -> WriteStanding:
    """What the workflow does next."""
    if (entry := ledger.look(tx, key)) is None:
        return WriteStanding(state="missing")
    request, now, times = entry.request, entry.read_at, [entry.follow_up_at]
    approval, is_ready = None, False
    if entry.state is State.AWAITING_APPROVAL:
        # This goes into Temporal's history, which holds what a card shows and never a call's arguments.
        approval = approvals.shown(entry).model_copy(update={"plan": None, "editable": {}})
        is_ready = approval.state == "approved" and entry.lease_until <= now
        times += [approval.expires_at, entry.lease_until if approval.state == "approved" else None]
    elif entry.is_with_provider or (entry.state is State.IN_FLIGHT and request and request.waiting):
        times.append(entry.lease_until)
    elif entry.state is State.UNKNOWN and entry.progress and entry.progress.has_news:
        times.append(now)
    due = min(filter(None, times), default=None)
    tx.execute(_CHANGE, {"wanted": key, "wake_at": due and max(due, now) + _GRACE})
    return WriteStanding(
        state=entry.state,
        seconds=due and max((due - now).total_seconds(), 0),
        commit=is_ready or None,
        approval=approval,
    )


def if_ready(tx: Tx, key: str) -> WriteStanding | None:
    """The standing of a write that has all its approvals, and nothing else to do before its commit."""
    entry = catch_up(tx, key)
    if not entry or entry.state is not State.AWAITING_APPROVAL or entry.follow_up_at:
        return None
    return ready if (ready := standing(tx, key)).commit else None
