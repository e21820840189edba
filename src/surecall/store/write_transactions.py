"""The transactions of a write, in the order in which it needs them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from surecall.api.files import File
from surecall.api.messages import CardState
from surecall.base_models import Json
from surecall.journal.entries import CallNotes, Evidence, IncidentNotes, Verdicts
from surecall.rules import idempotency, provenance, standard_results
from surecall.rules.call_errors import Grounds, NeedsCard, Refused
from surecall.rules.ledger import UNRESOLVED, Event, Incident, State, instead_of_calling, is_stopped
from surecall.rules.limits import Terms
from surecall.rules.quorum import Tally
from surecall.rules.sentences import Sentences
from surecall.store import (
    approvals,
    calls,
    clearance,
    confirmations,
    controls,
    files,
    journal,
    late_outcomes,
    ledger,
    limits,
    locks,
    repeats,
    step_findings,
)
from surecall.store.call_results import Answering, answered
from surecall.store.calls import Call
from surecall.store.confirmations import Card
from surecall.store.database import Tx
from surecall.store.ledger import Entry, Finding, Survey
from surecall.store.sealed import Answer, Proposal, StoredPlan, WriteRequest

_CARDS_TURNED_DOWN = 2


@dataclass(frozen=True)
class Extras:
    """What is stored beside a result: its further pages, and its files."""

    pages: Mapping[str, Json] = field(default_factory=dict)
    files: Sequence[File] = ()


@dataclass(frozen=True)
class Attempt:
    entry: Entry
    """As it was claimed."""
    is_retry: bool
    claimed: float
    """By this process's monotonic clock, no later than the claim's lease began."""


def show_card(
    tx: Tx,
    call: Call,
    plan: StoredPlan,
    terms: Terms,
    expires: timedelta,
    sentences: Sentences,
    must_ask: bool,
) -> Card | None:
    """Nobody is asked to approve what would be refused, or what they have just turned down.

    None where the user need not be asked.
    """
    proposal = call.proposal
    if proposal.effect != "read":
        _refuse_if_stopped(
            controls.in_force(tx, proposal.principal.tenant, proposal.tool), is_first_attempt=True
        )
        refuse_if_blocked(ledger.survey(tx, proposal).blocker)
        _refuse_if_unaware(tx, call)
    earlier = repeats.turned_down(tx, call)
    is_same = any(it.digest == plan.digest or it.summary == plan.summary for it in earlier)
    if is_same or len(earlier) >= _CARDS_TURNED_DOWN:
        raise Refused(standard_results.barred(proposal.tool))
    if terms.are_declared:
        clearance.refuse_if_requested(tx, proposal, plan)
    now = tx.now()
    found = clearance.assess(tx, proposal, plan, terms, Tally(), sentences, now)
    # After a no, a smaller amount must not get through for needing no card.
    if not (must_ask or earlier or found.tally.waits_for_requester):
        return None
    if proposal.is_run:
        raise Refused(standard_results.NEEDS_USER)
    if not calls.hold_open(tx, call):
        raise Refused(standard_results.NOT_RUN)
    warnings = provenance.warnings(proposal.trace, sentences)
    warnings += [sentences.twin_warning] if repeats.is_on_another_card(tx, call, plan) else []
    warnings += [*found.warnings, *([sentences.staff_warning] if found.tally.involves_staff else [])]
    origins = proposal.trace.origins if proposal.trace else {}
    plan = plan.model_copy(
        update={"warnings": tuple(warnings), "over_limits": found.tally.limits, "origins": origins}
    )
    return confirmations.show(tx, call, plan, now + expires)


def lock(tx: Tx, holder: str, proposal: Proposal) -> Survey | None:
    """Take the resource, or the last of several. None while somebody else has it."""
    return ledger.survey(tx, proposal) if locks.acquire(tx, proposal.lock, 1, holder) else None


def claim(
    tx: Tx,
    holder: str,
    call: Call,
    request: WriteRequest,
    verdicts: Verdicts,
    receipt_schema: Json,
    sentences: Sentences,
) -> Attempt | None:
    """Swap the resource's lock for a ledger row, use up the approvals, and take a share of each limit.

    None means "look again": another claim came first, or this one ends without a call.
    """
    proposal, terms, began = request.proposal, request.terms, time.monotonic()
    control = controls.in_force(tx, proposal.principal.tenant, proposal.tool)
    if request.waiting and request.waiting.is_trial:  # Staff may have paid it by hand, as in any trial.
        control = control or "shadow"
    _refuse_if_stopped(control, is_first_attempt=not request.undoes)
    if not all(locks.release(tx, name, holder) for name in proposal.locks_to_take):
        return None  # Somebody else has had the resource meanwhile, so the checks are stale.
    if (entry := ledger.claim(tx, call.conversation, request, holder, receipt_schema)) is None:
        return None
    if terms and not request.waiting:
        clearance.refuse_if_requested(tx, proposal, request.plan)
    found = terms and clearance.assess(
        tx, proposal, request.plan, terms, request.tally, sentences, entry.read_at
    )
    if proposal.is_run and found and found.tally.involves_requester and not request.waiting:
        raise Refused(standard_results.NEEDS_USER)
    if (
        found
        and found.tally.waits_for_requester
        and request.plan
        and not (request.approval or request.waiting)
    ):
        raise NeedsCard
    if not request.undoes:
        _take_call(tx, call, request, entry)
    event = instead_of_calling(control, lacks_approval=bool(found and found.tally.open_stage))
    if found and event is Event.HOLD:
        warnings = [*provenance.warnings(proposal.trace, sentences, for_staff=True), *found.warnings]
        approvals.put_aside(tx, entry, found.tally, warnings, is_trial=control == "shadow")
    elif event:
        ledger.withdraw_claim(tx, entry, event, request)
    if event:
        return None
    if terms and found:
        limits.take(tx, entry.key, terms, found.used, entry.claimed_at)
    ledger.journal_claim(tx, entry, verdicts)
    return Attempt(entry, is_retry=False, claimed=began)


def _take_call(tx: Tx, call: Call, request: WriteRequest, entry: Entry) -> None:
    """Tie the call and its card to the write. One that has awaited approval was answered long ago."""
    proposal = request.proposal
    if not request.waiting and not calls.hold_open(tx, call, entry.key):
        raise Refused(standard_results.NOT_RUN)
    if proposal.generation and repeats.place_of(tx, [proposal.intent])[1] < proposal.generation:
        # The write that this one replaces was declared failed, and has landed since.
        raise Refused(standard_results.CARD_CLOSED[CardState.STALE], CardState.STALE)
    if not request.waiting:
        _refuse_if_unaware(tx, call)
    if open_write := repeats.unresolved_before(tx, call):
        raise Refused(standard_results.RESOURCE_BLOCKED, grounds=Grounds(blocked_by=open_write.key))
    if request.waiting and entry.claimed_at >= request.waiting.expires_at:
        raise Refused(standard_results.HELD_TOO_LONG)
    if approval := request.approval:
        # A late signal beats an expired timer, so the workflow's word on time is not enough.
        if entry.claimed_at > approval.expires_at:
            raise Refused(standard_results.CARD_CLOSED[CardState.EXPIRED], CardState.EXPIRED)
        confirmations.close(tx, call, CardState.APPROVED, approval.decision, entry.key)


def _refuse_if_stopped(control: str | None, *, is_first_attempt: bool) -> None:
    if is_stopped(control, is_first_attempt=is_first_attempt):
        raise Refused(standard_results.PAUSED)


def claim_retry(tx: Tx, holder: str, seen: Entry, until: datetime, verdicts: Verdicts) -> Attempt | None:
    """None where the write has moved on since `seen`, it is too late to try again, or a control is on."""
    began = time.monotonic()
    if is_stopped(controls.in_force(tx, seen.tenant, seen.tool), is_first_attempt=False):
        return None
    entry = ledger.claim_again(tx, seen, holder) if tx.now() < until else None
    if entry is None:
        return None
    ledger.journal_claim(tx, entry, verdicts)
    return Attempt(entry, is_retry=True, claimed=began)


def resume_claim(tx: Tx, holder: str, key: str, is_retry: bool) -> Attempt | None:
    """Take up a claim whose acknowledgement was lost. None where it never stood, or must be made anew."""
    began, mine = time.monotonic(), ledger.peek(tx, key)
    if mine is None or mine.holder != holder:
        return None
    control = controls.in_force(tx, mine.tenant, mine.tool)
    entry = ledger.look_again(tx, key, mine.fence)
    if entry.holder != holder or entry.state not in UNRESOLVED:
        return None
    if control or is_retry:
        # The outage may have been long: a pause may have begun, or the provider forgotten the key.
        evidence = Evidence(cause="The database did not acknowledge the claim, so no call was made.")
        ledger.report(tx, key, Finding(Event.NO_EFFECT, evidence, fence=entry.fence, is_retry=is_retry))
        return None
    if entry.state is State.IN_FLIGHT:
        ledger.renew(tx, entry)
    elif again := ledger.claim_again(tx, entry, holder):
        ledger.journal_claim(tx, entry := again)
    else:
        return None
    return Attempt(entry, is_retry=False, claimed=began)


def record_timeout(tx: Tx, attempt: Attempt, cause: str) -> Entry:
    """The outcome is unknown, and the call goes on."""
    claimed = attempt.entry
    evidence = Evidence(cause=cause, timed_out=True)
    entry = ledger.report(tx, claimed.key, Finding(Event.DOUBT, evidence, fence=claimed.fence))
    ledger.renew(tx, claimed)
    is_own = entry.state is State.UNKNOWN and entry.fence == claimed.fence
    if is_own and entry.progress and not step_findings.open_step(tx, entry):
        return ledger.note_progress(tx, entry, is_in_doubt=True)  # It hangs between its steps.
    return entry


def record(
    tx: Tx, seen: Entry, finding: Finding, extras: Extras, answering: Answering | None = None
) -> tuple[Entry, Answer | None]:
    """Record how an attempt has ended and, where that settles the write, answer the call that made it."""
    entry = _report(tx, seen.key, finding, extras)
    if entry.state in UNRESOLVED:
        locks.release(tx, idempotency.running_lock(seen.key), str(seen.holder))
    is_settled = entry.state in (State.SUCCEEDED, State.FAILED, State.PENDING)
    return entry, answering.offer(tx, entry) if answering and is_settled else None


def record_reconciled(tx: Tx, key: str, finding: Finding, extras: Extras, was_running: bool) -> Entry:
    entry = ledger.look_again(tx, key)
    if finding.event is Event.DISPROOF and (was_running or ledger.is_running(tx, key)):
        return entry  # The call could still land after the reconciler had looked. It is asked again later.
    return _report(tx, key, finding, extras)


def record_undoing(tx: Tx, call: Call, notes: CallNotes, is_late: bool) -> Answer:
    """The end of a compensation, however it went. A late one leaves the call's answer as it was given."""
    entry = ledger.look_again(tx, call.proposal.key)
    is_undone = entry.state is State.UNDONE
    if not is_undone:
        cause = IncidentNotes(cause=notes["cause"]) if "cause" in notes else IncidentNotes()
        ledger.raise_incident(tx, entry, Incident.COMPENSATION_FAILED, **cause)
    answer = Answer(
        result=standard_results.UNDONE if is_undone else standard_results.UNDO_FAILED,
        write=entry.write,
        seconds=call.answer.seconds if call.answer else 0,
    )
    if not is_late and calls.replace_success(tx, call, answer):
        journal.append(tx, answered(call, answer, notes))
    return answer


def _report(tx: Tx, key: str, finding: Finding, extras: Extras) -> Entry:
    entry = ledger.report(tx, key, finding)
    if (
        entry.conversation
        and entry.result
        and finding.result
        and entry.result.result is finding.result.result
    ):
        result = entry.result.result
        result = result.as_untrusted() if entry.request and entry.request.proposal.is_untrusted else result
        calls.add_pages(tx, entry.conversation, result.with_its_trust(extras.pages))
        files.add(tx, entry.conversation, extras.files)
    return entry


def refuse_if_blocked(blocker: Entry | None) -> None:
    """Any other blocker is worth waiting for."""
    if blocker and blocker.state is State.PENDING:
        raise Refused(standard_results.BLOCKED_BY_PENDING, grounds=Grounds(blocked_by=blocker.key))
    if blocker and (blocker.state is State.UNKNOWN or Incident.ON_SETTLED_FAILED in blocker.incidents):
        raise Refused(standard_results.RESOURCE_BLOCKED, grounds=Grounds(blocked_by=blocker.key))


def _refuse_if_unaware(tx: Tx, call: Call) -> None:
    """A "try again" must not pay twice where the first write turned out well while the model was thinking."""
    for news in late_outcomes.untold(tx, call.conversation).values():
        entry = ledger.peek(tx, news.key)
        earlier = entry and entry.request and entry.request.proposal
        if news.state == State.SUCCEEDED and earlier and call.proposal.may_repeat(earlier):
            raise Refused(standard_results.already_done(news.summary), grounds=Grounds(done_by=news.key))
