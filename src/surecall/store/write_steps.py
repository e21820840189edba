"""The transactions of a write's steps. Each locks the step's row before its parent's."""

import time
from datetime import timedelta

from surecall.base_models import Json
from surecall.journal.entries import Verdicts
from surecall.rules.ledger import UNRESOLVED, Incident, State, is_stopped
from surecall.store import controls, ledger, step_findings
from surecall.store.database import Tx
from surecall.store.ledger import Entry
from surecall.store.sealed import Progress, WriteRequest, WriteResult
from surecall.store.write_transactions import Attempt


def claim(
    tx: Tx, holder: str, claimed: Entry, request: WriteRequest, receipt_schema: Json, timeout: timedelta
) -> Attempt | None:
    """Start a step or an undo for the attempt `claimed`, or try one again. None where it must not run now."""
    began = time.monotonic()
    if _is_stopped(tx, claimed):
        return None
    seen = ledger.look(tx, request.proposal.key)
    if (parent := _still_held(tx, claimed)) is None:
        return None
    progress = parent.progress or Progress()
    if progress.is_stuck or (progress.failure and not request.undoes):
        return None
    if seen and seen.state is State.UNKNOWN:
        entry = ledger.claim_again(tx, seen, holder) if _may_retry(tx, seen, timeout) else None
    else:
        assert parent.conversation
        entry = ledger.claim(tx, parent.conversation, request, holder, receipt_schema)
    if entry is None:
        return None
    ledger.note_progress(tx, parent, is_in_doubt=False)
    ledger.renew(tx, claimed)
    ledger.journal_claim(tx, entry)
    return Attempt(entry, is_retry=bool(seen and seen.state is State.UNKNOWN), claimed=began)


def renew(tx: Tx, step: Entry, claimed: Entry) -> None:
    """Together, so that whoever finds the parent's lease lapsed finds the step's lapsed too."""
    ledger.renew(tx, step)
    ledger.renew(tx, claimed)


def claim_resume(tx: Tx, holder: str, seen: Entry, timeout: timedelta, verdicts: Verdicts) -> Attempt | None:
    """Run the write again from the top. None while a step runs, or halts the rest."""
    began = time.monotonic()
    if _is_stopped(tx, seen):
        return None
    step = look_at_open_step(tx, seen)
    now = ledger.look_again(tx, seen.key)
    if now.progress != seen.progress or ledger.is_running(tx, seen.key):
        return None
    is_unwinding = bool(now.progress and now.progress.failure)
    if step and (is_unwinding or not _may_retry(tx, step, timeout)):
        return None
    if (entry := ledger.claim_again(tx, now, holder)) is None:
        return None
    ledger.journal_claim(tx, entry := ledger.note_progress(tx, entry, has_news=False), verdicts)
    return Attempt(entry, is_retry=True, claimed=began)


def look_at_open_step(tx: Tx, parent: Entry) -> Entry | None:
    step = step_findings.open_step(tx, parent)
    return step and ledger.look_again(tx, step.key)


def take_news(tx: Tx, key: str) -> Entry | None:
    """The write, if it may be able to go on. Its workflow is woken only when something has happened."""
    entry = ledger.look_again(tx, key)
    if entry.state is State.UNKNOWN and entry.progress:
        return ledger.note_progress(tx, entry, has_news=False)
    return None


def begin_unwinding(tx: Tx, claimed: Entry, failure: WriteResult) -> WriteResult | None:
    """Why the write fails. None where the attempt no longer speaks for it."""
    if (parent := _still_held(tx, claimed)) is None or parent.progress is None:
        return None
    failure = parent.progress.failure or failure
    ledger.note_progress(tx, parent, failure=failure)
    return failure


def note_doubt(tx: Tx, claimed: Entry, is_in_doubt: bool) -> None:
    """Whether the code between the steps may have had an effect of its own."""
    if (parent := _still_held(tx, claimed)) and parent.progress:
        ledger.note_progress(tx, parent, is_in_doubt=is_in_doubt)


def give_up(tx: Tx, seen: Entry, cause: str) -> Entry:
    """Leave the steps that stand to an operator."""
    if (parent := _still_held(tx, seen)) is None or (parent.progress and parent.progress.is_stuck):
        return seen
    parent = ledger.note_progress(tx, parent, is_stuck=True)
    return ledger.raise_incident(tx, parent, Incident.STEPS_STUCK, cause=cause)


def _still_held(tx: Tx, claimed: Entry) -> Entry | None:
    parent = ledger.look_again(tx, claimed.key, claimed.fence)
    return parent if parent.fence == claimed.fence and parent.state in UNRESOLVED else None


def _is_stopped(tx: Tx, parent: Entry) -> bool:
    return is_stopped(controls.in_force(tx, parent.tenant, parent.tool), is_first_attempt=False)


def _may_retry(tx: Tx, entry: Entry, timeout: timedelta) -> bool:
    """Only where the retry ends while the provider still holds the key."""
    window = entry.step and entry.step.retry_window
    if not window or entry.state is not State.UNKNOWN or entry.reference:
        return False
    return entry.read_at < entry.claimed_at + window - timeout and not ledger.is_running(tx, entry.key)
