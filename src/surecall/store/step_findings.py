"""The steps of a write, and what they make of a finding about it."""

from dataclasses import replace

import sqlalchemy as sa

from surecall.api.errors import LedgerError
from surecall.rules.ledger import Event, Incident, State
from surecall.rules.write_steps import OPEN, Standing, weigh
from surecall.store.database import Tx
from surecall.store.ledger_entry import Entry, Finding, entry_of
from surecall.store.sealed import Progress
from surecall.store.tables import ledger

_OF_PARENT = ledger.select().where(ledger.c.parent == sa.bindparam("of"))


def steps_of(tx: Tx, key: str) -> list[Entry]:
    """In the order in which they began, undos included. None is locked."""
    found = [entry_of(tx, row) for row in tx.execute(_OF_PARENT, {"of": key}).all()]
    return sorted(found, key=lambda it: (it.step.number if it.step else 0, it.claimed_at))


def open_step(tx: Tx, entry: Entry) -> Entry | None:
    """The step or undo that halts the rest."""
    return next((it for it in steps_of(tx, entry.key) if it.state in OPEN), None) if entry.progress else None


def was_taken_back(tx: Tx, entry: Entry) -> bool:
    """Whether the write has ended with a step that no longer stands, which a slow attempt cannot know."""
    if entry.progress is None or entry.state not in (State.FAILED, State.REVERSED):
        return False
    return any(it.state in (State.REVERSED, State.UNDONE) for it in steps_of(tx, entry.key))


def refuse_if_halted(tx: Tx, entry: Entry) -> None:
    if step := open_step(tx, entry):
        raise LedgerError(
            f"{entry.key} waits for its step {step.key}, which is {step.state}. Settle that first."
        )


def weighed(
    tx: Tx, entry: Entry, progress: Progress, finding: Finding
) -> tuple[Finding | Incident, Progress]:
    """The finding to record in place of `finding`, and the write's progress after it."""
    rows = steps_of(tx, entry.key)
    standing = Standing(
        [it.state for it in rows if not it.is_undo],
        [it.state for it in rows if it.is_undo],
        is_unwinding=progress.failure is not None,
    )
    event = weigh(finding.event, standing, by_operator=finding.evidence.get("operator", False))
    if isinstance(event, Incident):
        return event, progress.model_copy(update={"is_stuck": True})
    if event is Event.UNWINDING:
        progress = progress.model_copy(
            update={"failure": progress.failure or finding.result, "has_news": True}
        )
    if entry.state is State.PENDING and event in (Event.UNWINDING, Event.STEP_SETTLED):
        progress = progress.model_copy(update={"is_untold": True})
    if event is not finding.event:
        finding = replace(finding, event=event, result=None, acceptance=None)
    return finding, progress
