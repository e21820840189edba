"""Learning a provider's reference for a write that has ended, so that a later return can find the write."""

from typing import Any

from surecall.rules import idempotency
from surecall.rules.ledger import MONEY_MOVED, Incident, State
from surecall.store import step_findings
from surecall.store.database import Tx
from surecall.store.ledger_entry import Entry, Finding


def changes(tx: Tx, entry: Entry, finding: Finding) -> dict[str, Any]:
    """`entry` is as the finding has left it. A finding that changes no state can still name the reference."""
    given = _named_by(entry, finding)
    if given is None or entry.state not in (*MONEY_MOVED, State.FAILED):
        return {}
    # A provider that has spoken of the write by its key has left that key in the reference's place.
    if entry.reference not in (None, idempotency.reference(entry.tenant, entry.key)):
        return {}
    reference = idempotency.reference(entry.tenant, given)
    if entry.progress and any(it.reference == reference for it in step_findings.steps_of(tx, entry.key)):
        return {}
    # Its workflow looks for the words that came before.
    incidents = entry.without(Incident.REFERENCE_UNKNOWN)
    return {"reference": reference, "incidents": incidents, "wake_at": entry.read_at}


def is_lost(entry: Entry) -> bool:
    """Whether a write that has just succeeded may have been accepted under a reference that nobody kept."""
    may_be_pending = entry.request is not None and entry.request.reference_place is not None
    was_in_doubt = entry.progress.is_in_doubt if entry.progress else entry.doubted
    return may_be_pending and was_in_doubt and entry.reference is None


def _named_by(entry: Entry, finding: Finding) -> str | None:
    if finding.acceptance:
        return finding.acceptance.reference
    place = entry.request and entry.request.reference_place
    receipt = finding.result and finding.result.awaits_view and finding.result.exact
    return finding.reference or (place.read(receipt.value) if place and receipt else None)
