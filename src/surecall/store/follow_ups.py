"""Late outcomes that the application has yet to hear of, and the groups of writes that they may doom."""

import time
from dataclasses import dataclass, replace
from datetime import timedelta

import sqlalchemy as sa

from surecall.journal.entries import AttemptFailed
from surecall.rules import idempotency
from surecall.rules.ledger import WITHOUT_EFFECT, Incident, State
from surecall.rules.result import Result
from surecall.rules.step_state import StepState
from surecall.store import calls, journal, late_outcomes, ledger, locks, tables
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.ledger import Entry
from surecall.store.write_transactions import Extras

_LONGEST_PAUSE = timedelta(minutes=5)
_SHORTEST_PAUSE = timedelta(seconds=1)
_ENDED = (State.SUCCEEDED, State.FAILED, State.NOT_APPLIED, State.UNDONE, State.REVERSED)


def show_receipt(tx: Tx, key: str, shown: Result, extras: Extras, problem: str | None, fits: bool) -> Entry:
    """Give an operator's receipt the form that the tool's own would have had."""
    entry = ledger.look_again(tx, key)
    if not (entry.request and entry.conversation and entry.result and entry.result.awaits_view):
        return entry
    changes = {"result": shown, "awaits_view": None, "exact": entry.result.exact if fits else None}
    conversation, proposal = entry.conversation, entry.request.proposal
    entry = ledger.change(tx, entry, result=entry.result.model_copy(update=changes))
    marked = shown.as_untrusted() if proposal.is_untrusted else shown
    calls.add_pages(tx, conversation, marked.with_its_trust(extras.pages))
    if problem:
        journal.append(tx, AttemptFailed(about=proposal.subject(key), outcome="BAD_RECEIPT", cause=problem))
    for call in calls.one_for_each_conversation(calls.awaiting_news(tx, key, even_ok=True)):
        late_outcomes.complete(tx, call, entry.seen_by(call.proposal.principal.user).write)
    return entry


@dataclass(frozen=True)
class Telling:
    news: Entry | None
    """What `on_settled` must hear next. None where the write has moved on."""
    began: float
    """By this process's monotonic clock, no later than the lock's lease began."""


def begin_telling(tx: Tx, seen: Entry, holder: str) -> Telling | None:
    """None while another attempt runs the hook."""
    began = time.monotonic()
    if not locks.acquire(tx, idempotency.telling_lock(seen.key), 1, holder):
        return None
    entry = ledger.peek(tx, seen.key)
    if entry is None or not _is_unchanged(entry, seen):
        return Telling(None, began)
    success = entry.result and entry.result.unheard
    return Telling(replace(entry, state=State.SUCCEEDED, result=success) if success else entry, began)


def note_heard(tx: Tx, told: Entry, heard: State) -> None:
    """Once the application knows the last state, its resource is free."""
    entry = ledger.look_again(tx, told.key)
    if not _is_unchanged(entry, told):
        return
    if heard is entry.state:
        ledger.change(tx, entry, blocks=None, incidents=entry.without(Incident.ON_SETTLED_FAILED))
    elif entry.result:
        ledger.change(tx, entry, result=entry.result.model_copy(update={"unheard": None}))


def repeat_if_overtaken(tx: Tx, told: Entry) -> None:
    """After a hook that may have outlasted its lock, and so may have ended after that of a later state."""
    entry = ledger.look_again(tx, told.key)
    is_untold = entry.result and entry.result.unheard
    if entry.request and entry.state is not told.state and entry.state in _ENDED and not is_untold:
        ledger.change(tx, entry, follow_up_at=entry.read_at)


def note_failure(tx: Tx, told: Entry, cause: str) -> None:
    """Try again later, and less often as time goes on."""
    entry = ledger.look_again(tx, told.key)
    if _is_unchanged(entry, told) and entry.request and entry.request.told_by_hand != entry.state:
        pause = min(max((entry.read_at - entry.updated_at) / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        entry = ledger.change(tx, entry, follow_up_at=entry.read_at + pause)
        ledger.raise_incident(tx, entry, Incident.ON_SETTLED_FAILED, cause=cause)


def finish(tx: Tx, told: Entry) -> None:
    entry = ledger.look_again(tx, told.key)
    if _is_unchanged(entry, told) and entry.request:
        result = entry.result and entry.result.model_copy(update={"unheard": None})
        ledger.change(tx, entry, follow_up_at=None, result=entry.request.keeps_of(result))


def _is_unchanged(entry: Entry, told: Entry) -> bool:
    """Otherwise there is newer news, and the follow-up stays due."""
    now, then = ((it.state, it.updated_at, it.follow_up_at) for it in (entry, told))
    return entry.follow_up_at is not None and now == then


def groups_of(tx: Tx, entry: Entry) -> list[list[Call]]:
    """The calls that ran together with each call whose answer this write's outcome overtakes."""
    groups, steps = [], tables.steps.c
    for call in calls.awaiting_news(tx, entry.key, even_ok=entry.state is State.REVERSED):
        step = sa.select(steps.state).where(steps.conversation == call.conversation, steps.seq == call.seq)
        planned = tx.open_as(StepState, tx.execute(step).scalar_one()).calls
        if (group := planned[call.position].group) is not None:
            siblings = calls.of_step(tx, call.conversation, call.seq)
            groups.append([it for it, plan in zip(siblings, planned, strict=False) if plan.group == group])
    return groups


def to_undo(tx: Tx, group: list[Call]) -> list[Call]:
    """Once one of a group has failed, those that made a write that stands, the last first."""
    entries = [ledger.peek(tx, call.ledger_key) if call.ledger_key else None for call in group]
    without_effect = (*WITHOUT_EFFECT, State.NOT_APPLIED)
    pairs = list(zip(group, entries, strict=True))
    if not any(entry.state in without_effect if entry else call.answer for call, entry in pairs):
        return []
    return [
        call
        for call, entry in reversed(pairs)
        if entry and entry.state is State.SUCCEEDED and entry.is_from(call) and not _was_tried(tx, entry)
    ]


def _was_tried(tx: Tx, done: Entry) -> bool:
    """By Surecall, or by an operator who has acknowledged that Surecall could not."""
    if done.request is None or done.request.has_compensate is False:
        return True
    undoing = ledger.peek(tx, done.request.proposal.undoing.key)
    # One that is in flight may yet fail to start, after the attempt that made it has been given up.
    return undoing is not None and undoing.state not in (State.NOT_APPLIED, State.IN_FLIGHT)
