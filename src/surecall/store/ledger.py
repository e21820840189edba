"""The ledger of writes. Each change locks the row and follows the table in `rules.ledger`."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Unpack

import sqlalchemy as sa

from surecall.base_models import Json
from surecall.journal.entries import Evidence, IncidentNotes, IncidentRaised, Verdicts, WriteChanged
from surecall.rules import idempotency
from surecall.rules.ledger import (
    COUNTED,
    UNRESOLVED,
    WAITING,
    Event,
    Facts,
    Incident,
    State,
    after,
    incident_of,
    is_outdated,
)
from surecall.rules.write_steps import OPEN
from surecall.store import calls, journal, late_outcomes, limits, locks, references, resources, step_findings
from surecall.store.database import Tx
from surecall.store.ledger_entry import Entry as Entry
from surecall.store.ledger_entry import Finding as Finding
from surecall.store.ledger_entry import entry_of as entry_of
from surecall.store.sealed import Acceptance, Progress, Proposal, WriteRequest
from surecall.store.tables import ledger, ledger_resources

_UNSTARTED = (State.NOT_APPLIED, State.AWAITING_APPROVAL)
_LONGEST_PAUSE = timedelta(hours=1)
_c = ledger.c
_BY_KEY = ledger.select().where(_c.key == sa.bindparam("wanted"))
_LOCKED = _BY_KEY.with_for_update()
_CHANGE = ledger.update().where(_c.key == sa.bindparam("wanted"))
_BY_BLOCK = resources.writes_where(lambda of: of.blocks == sa.bindparam("lock"))
_BLOCKING = _c.blocks.in_([sa.bindparam("lock"), sa.bindparam("older_lock")])
_OWN_OR_BLOCKING = sa.union_all(
    ledger.select().where(sa.or_(_c.key == sa.bindparam("wanted"), _BLOCKING)),
    resources.further(ledger_resources.c.blocks == sa.bindparam("lock")),
)


def peek(tx: Tx, key: str) -> Entry | None:
    """Read the row without locking or changing it."""
    row = tx.execute(_BY_KEY, {"wanted": key}).first()
    return row and entry_of(tx, row)


def look(tx: Tx, key: str, fence: int | None = None) -> Entry | None:
    """Lock the row and read it. A lapsed lease is noticed here, unless by the holder of `fence` itself."""
    row = tx.execute(_LOCKED, {"wanted": key}).first()
    if row is None:
        return None
    entry = entry_of(tx, row)
    if entry.has_lapsed and entry.fence != fence:
        return _move(tx, entry, Finding(Event.DOUBT, Evidence(cause="The worker's lease lapsed.")))
    return entry


def look_again(tx: Tx, key: str, fence: int | None = None) -> Entry:
    entry = look(tx, key, fence)
    assert entry, "ledger rows are never deleted"
    return entry


def peek_blockers(tx: Tx, proposal: Proposal) -> list[Entry]:
    rows = (row for lock in proposal.locks_to_take for row in tx.execute(_BY_BLOCK, {"lock": lock}).all())
    return [entry_of(tx, row) for row in rows]


@dataclass(frozen=True)
class Survey:
    is_started: bool
    blocker: Entry | None = None
    """The write that keeps others off the resource: it is unresolved, or the application has yet to hear."""


def survey(tx: Tx, proposal: Proposal) -> Survey:
    """Whether this write has been started already and, if not, what blocks its resource."""
    for lock in proposal.locks_to_take:
        names = {"wanted": proposal.key, "lock": lock, "older_lock": proposal.older_lock or lock}
        rows = tx.execute(_OWN_OR_BLOCKING, names).all()
        if any(row.key == proposal.key and row.state not in _UNSTARTED for row in rows):
            return Survey(True)
        blocking = (row for row in rows if row.key != proposal.key or row.blocks == proposal.lock)
        for entry in (entry_of(tx, row) for row in blocking):
            if (now := look_again(tx, entry.key) if entry.has_lapsed else entry).blocks == entry.blocks:
                return Survey(False, now)
    return Survey(False)


def claim(
    tx: Tx, conversation: str, request: WriteRequest, holder: str, receipt_schema: Json = None
) -> Entry | None:
    """Start a write that is known not to have happened. None where another claim came first."""
    proposal, now = request.proposal, tx.now()
    known: dict[str, Any] = {
        "state": State.IN_FLIGHT,
        "blocks": proposal.lock,
        "claimed_at": now,
        "updated_at": now,
        "lease_until": now + locks.LEASE,
        "conversation": conversation,
        "holder": holder,
        "follow_up_at": None,
    }
    identity: dict[str, Any] = {
        "key": proposal.key,
        "tenant": proposal.principal.tenant,
        "agent": proposal.address.agent,
        "tool_agent": proposal.tool_agent,
        "tool": proposal.tool,
        "arguments_digest": proposal.digest,
        "doubted": False,
        "fence": 1,
        "parent": request.step and request.step.parent,
    }
    values = known | {
        "request": tx.seal(request),
        "resource_lock": proposal.lock,
        "receipt_schema": json.dumps(receipt_schema) if receipt_schema else None,
    }
    shared = None if proposal.shared_intent == proposal.intent else proposal.shared_intent
    intent = {"intent": proposal.intent, "generation": proposal.generation, "shared_intent": shared}
    if tx.insert_if_new(ledger, identity | intent | values):
        entry = Entry(**identity, **known, request=request, result=None, read_at=now)
        resources.note(tx, entry)
        return entry
    if (seen := look(tx, proposal.key)) is None or seen.arguments_digest != proposal.digest:
        return None
    is_approved = seen.state is State.AWAITING_APPROVAL and seen.is_approved_as(request)
    if not (is_approved or seen.state is State.NOT_APPLIED):
        return None
    if any(it.key != proposal.key for it in peek_blockers(tx, proposal)):
        return None
    again = {"wanted": proposal.key, "fence": seen.fence + 1, "requester": None, "waits_for": None}
    tx.execute(_CHANGE, values | again)
    resources.note(tx, entry := look_again(tx, proposal.key))
    return entry


def withdraw_claim(tx: Tx, entry: Entry, event: Event, request: WriteRequest) -> Entry:
    """Of a claim that this transaction has made. Nobody has seen it, so it counts as no attempt."""
    state = after(entry.state, event)
    is_waiting = state is State.AWAITING_APPROVAL
    moved = change(
        tx,
        entry,
        state=state,
        fence=entry.fence - 1,
        request=request,
        blocks=idempotency.private_lock(entry.key) if is_waiting else None,
        # It keeps its place in the approvers' queue.
        claimed_at=request.waiting.since if is_waiting and request.waiting else entry.claimed_at,
        wake_at=entry.read_at if request.waiting else None,
    )
    _journal_finding(tx, moved, finding := Finding(event), is_ignored=False)
    if request.waiting and not is_waiting:
        _tell_conversations(tx, moved, finding)
    return moved


def claim_again(tx: Tx, seen: Entry, holder: str) -> Entry | None:
    """Retry an `unknown` write under the same key. None where the row has moved on since `seen`."""
    now = tx.now()
    values: dict[str, Any] = {
        "state": State.IN_FLIGHT,
        "fence": seen.fence + 1,
        "holder": holder,
        "updated_at": now,
        "lease_until": now + locks.LEASE,
    }
    unchanged = _CHANGE.where(_c.state == State.UNKNOWN, _c.fence == seen.fence)
    if not tx.execute(unchanged, {"wanted": seen.key, **values}).rowcount:
        return None
    return replace(seen, doubted=True, read_at=now, **values)


def renew(tx: Tx, claimed: Entry) -> None:
    """Say that the attempt still runs: by the row's lease or, once that is no longer its own, by a lock."""
    held = _CHANGE.where(_c.state == State.IN_FLIGHT, _c.fence == claimed.fence)
    if tx.execute(held, {"wanted": claimed.key, "lease_until": tx.now() + locks.LEASE}).rowcount:
        return
    if look_again(tx, claimed.key).state in UNRESOLVED:
        locks.hold(tx, idempotency.running_lock(claimed.key), claimed.fence, str(claimed.holder))


def is_running(tx: Tx, key: str) -> bool:
    """Whether a live worker still runs a call whose outcome has been recorded as unknown."""
    return locks.is_held(tx, idempotency.running_lock(key))


def report(tx: Tx, key: str, finding: Finding) -> Entry:
    return _move(tx, look_again(tx, key, finding.fence), finding)


def due(tx: Tx, agents: Collection[str], limit: int) -> list[str]:
    """Unresolved writes that nobody is working on, the longest neglected first."""
    found = sa.select(_c.key).where(
        _c.blocks.is_not(None), _c.state.in_(UNRESOLVED), _c.agent.in_(agents), _c.lease_until < tx.now()
    )
    found = found.where(_c.parent.is_(None))  # A step is reached through its parent.
    return list(tx.execute(found.order_by(_c.lease_until).limit(limit)).scalars())


def postpone(tx: Tx, key: str) -> None:
    """While a write is `unknown`, its lease only says when the sweeper should look again."""
    if claimed_at := tx.execute(sa.select(_c.claimed_at).where(_c.key == key)).scalar():
        now = tx.now()
        next_look = now + min((now - claimed_at) / 4, _LONGEST_PAUSE)
        tx.execute(_CHANGE.where(_c.state == State.UNKNOWN), {"wanted": key, "lease_until": next_look})


def change(tx: Tx, entry: Entry, **values: Any) -> Entry:
    """Of a row that this transaction has locked."""
    if values.get("follow_up_at"):
        values["wake_at"] = values["follow_up_at"]
    changed, columns = replace(entry, **values), dict(values)
    for name in values.keys() & {"request", "result"}:
        columns[name] = values[name] and tx.seal(values[name])
    if "incidents" in values:
        columns["incidents"] = " ".join(values["incidents"]) or None
    if "last_word" in values:
        columns["last_word_succeeded"], columns["last_word_at"] = columns.pop("last_word")
    if changed.state not in (*UNRESOLVED, *WAITING):
        columns["receipt_schema"] = None
    if changed.has_waited:
        columns |= _queue_columns(changed)
    tx.execute(_CHANGE, {"wanted": entry.key, **columns})
    if "blocks" in values:
        resources.note(tx, changed)
    return changed


def _queue_columns(entry: Entry) -> dict[str, str | None]:
    """By which approvers and the requester find a write that awaits approval."""
    assert entry.request
    if entry.state is not State.AWAITING_APPROVAL:
        return {"requester": None, "waits_for": None}
    open_stage, user = entry.request.tally.open_stage, entry.request.proposal.principal.user
    role = (open_stage.stage.role or "") if open_stage else None
    return {"requester": idempotency.requester(entry.tenant, user), "waits_for": role}


def note_progress(tx: Tx, entry: Entry, **changes: Any) -> Entry:
    """Of a row that this transaction has locked."""
    assert entry.request
    if (progress := (entry.progress or Progress()).model_copy(update=changes)) == entry.progress:
        return entry
    return change(tx, entry, request=entry.request.model_copy(update={"progress": progress}))


def raise_incident(tx: Tx, entry: Entry, incident: Incident, **notes: Unpack[IncidentNotes]) -> Entry:
    """Of a row that this transaction has locked."""
    if incident in entry.incidents:
        return entry
    if entry.request:
        about = entry.request.proposal.subject(entry.key)
        journal.append(tx, IncidentRaised(about=about, outcome=incident, **notes))
    return change(tx, entry, incidents=(*entry.incidents, incident))


def _move(tx: Tx, entry: Entry, finding: Finding) -> Entry:
    facts = Facts(
        is_retry=finding.is_retry,
        holds_fence=finding.fence in (None, entry.fence),
        was_approved=entry.has_waited,
        was_accepted=entry.reference is not None,
        was_returned=(entry.last_word is not None and not entry.last_word.succeeded)
        or step_findings.was_taken_back(tx, entry),
    )
    if entry.progress and entry.state in OPEN and not is_outdated(finding.event, facts):
        weighed, progress = step_findings.weighed(tx, entry, entry.progress, finding)
        entry = note_progress(tx, entry, **dict(progress))
        if isinstance(weighed, Incident):
            entry = raise_incident(
                tx, entry, weighed, cause="It went through while its steps were being undone."
            )
            weighed = replace(finding, event=Event.DOUBT, result=None, acceptance=None)
        finding = weighed
    if state := after(entry.state, finding.event, facts):
        moved = change(tx, entry, **_changes(entry, state, finding))
        _adjust_limits(tx, entry, moved)
        _journal_finding(tx, moved, finding, is_ignored=False)
        if moved.parent:
            _tell_parent(tx, entry, moved, finding)
        else:
            _tell_others(tx, entry, moved, finding)
    else:
        _journal_finding(tx, moved := entry, finding, is_ignored=True)
    if learned := references.changes(tx, moved, finding):
        moved = change(tx, moved, **learned)
    if state is State.SUCCEEDED and references.is_lost(moved):
        moved = raise_incident(tx, moved, Incident.REFERENCE_UNKNOWN)
    if incident := incident_of(entry.state, finding.event, facts):
        return raise_incident(tx, moved, incident)
    return moved


def _changes(entry: Entry, state: State, finding: Finding) -> dict[str, Any]:
    is_late = entry.doubted or state in (State.UNKNOWN, State.PENDING) or finding.is_late
    values: dict[str, Any] = {"state": state, "doubted": is_late, "updated_at": entry.read_at}
    if entry.state in WAITING or state in WAITING:
        values |= {"wake_at": entry.read_at, "lease_until": entry.read_at}
    if state is State.UNKNOWN and entry.progress and entry.progress.has_news:
        values |= {"wake_at": entry.read_at, "lease_until": entry.read_at}
    if entry.state is State.FAILED and state is State.UNKNOWN:  # Another write may have its resource by now.
        blocks = entry.blocks or idempotency.private_lock(entry.key)
        values |= {"blocks": blocks, "result": None, "follow_up_at": None}
    if state in UNRESOLVED or finding.event is Event.STEP_PENDING:
        return values
    if state is State.AWAITING_APPROVAL:
        return values | {"blocks": idempotency.private_lock(entry.key)}
    if finding.acceptance:
        return values | _acceptance_changes(entry, finding.acceptance)
    return values | _ending_changes(entry, state, finding, is_late)


def _acceptance_changes(entry: Entry, acceptance: Acceptance) -> dict[str, Any]:
    accepted = acceptance.model_copy(update={"since": entry.read_at})
    return {
        "request": entry.request and entry.request.model_copy(update={"accepted": accepted}),
        "result": None,
        "reference": idempotency.reference(entry.tenant, accepted.reference),
        "blocks": (accepted.blocks and entry.blocks) or idempotency.private_lock(entry.key),
        "lease_until": accepted.next_look(entry.read_at),
        "follow_up_at": None,
    }


def _ending_changes(entry: Entry, state: State, finding: Finding, is_late: bool) -> dict[str, Any]:
    values: dict[str, Any] = {}
    request, result = entry.request, finding.result
    if state is State.UNDONE:
        values["incidents"] = entry.without(Incident.COMPENSATION_FAILED)
    if entry.progress:
        values["incidents"] = tuple(
            it for it in values.get("incidents", entry.incidents) if it is not Incident.STEPS_STUCK
        )
    if state is State.REVERSED and Incident.REFERENCE_UNKNOWN in entry.incidents:
        values["incidents"] = entry.without(Incident.REFERENCE_UNKNOWN)
    if state is State.REVERSED and result and entry.step and entry.result:
        result = result.model_copy(update={"exact": entry.result.exact})  # A replay must get past the step.
    if state is State.REVERSED and result and entry.follow_up_at:
        result = result.model_copy(update={"unheard": entry.result})
    if request and state in (State.SUCCEEDED, State.FAILED, State.REVERSED):
        values["result"] = result if is_late else request.keeps_of(result)
    if not (is_late and request) or request.undoes or request.step:
        return values | {"blocks": None}
    # The next write to the resource must find the application's own records up to date.
    must_wait = request.has_on_settled is not False or (result and result.awaits_view)
    return values | {
        "follow_up_at": entry.read_at,
        "blocks": (entry.blocks or finding.frees) if must_wait else None,
    }


def _adjust_limits(tx: Tx, before: Entry, entry: Entry) -> None:
    """An erased write no longer says whether it has shares, and can take none anew."""
    terms = entry.request and entry.request.terms
    if before.state in COUNTED and entry.state not in COUNTED:
        if entry.request is None or (terms and terms.shares):
            limits.give_back(tx, entry.key)
    elif entry.state in COUNTED and before.state not in COUNTED and terms:
        used = limits.weigh(tx, entry.tenant, terms, entry.read_at)
        limits.take(tx, entry.key, terms, used, entry.read_at)


def _tell_others(tx: Tx, before: Entry, entry: Entry, finding: Finding) -> None:
    """The write that this one undoes, and the conversations whose answer is now out of date."""
    if entry.state in UNRESOLVED:
        # In a turn, the call's own answer says so.
        if entry.progress and entry.progress.is_untold:
            if finding.event is Event.DOUBT:
                _tell_conversations(tx, note_progress(tx, entry, is_untold=False), finding)
        elif before.state is State.PENDING or (entry.has_waited and not before.doubted):
            _tell_conversations(tx, entry, finding)
        return
    if before.doubted:
        locks.forget(tx, idempotency.running_lock(entry.key))
    if (request := entry.request) and request.undoes and entry.state is State.SUCCEEDED:
        is_late = bool(entry.doubted or request.is_late)
        undone = Finding(Event.COMPENSATION, Evidence(by=entry.key), is_late=is_late, frees=before.blocks)
        report(tx, request.undoes, undone)
    elif (
        request
        and request.undoes
        and entry.state is not State.PENDING
        and (entry.state is State.FAILED or entry.doubted)
    ):
        raise_incident(tx, look_again(tx, request.undoes), Incident.COMPENSATION_FAILED, undo=entry.key)
    is_over_waiting = entry.has_waited and entry.state is not State.AWAITING_APPROVAL
    # An earlier call, whose attempts never left, has reported this key as failed.
    is_made_after_all = entry.fence > 1 and entry.state in COUNTED
    if entry.doubted or entry.state is State.UNDONE or is_over_waiting or is_made_after_all:
        _tell_conversations(tx, entry, finding)


def _tell_parent(tx: Tx, before: Entry, entry: Entry, finding: Finding) -> None:
    """Of what has become of a step outside the attempt that made it."""
    assert entry.parent
    if before.doubted and entry.state not in UNRESOLVED:
        locks.forget(tx, idempotency.running_lock(entry.key))
    if entry.request and entry.request.undoes and entry.state is State.SUCCEEDED:
        report(tx, entry.request.undoes, Finding(Event.COMPENSATION, Evidence(by=entry.key)))
    if before.state is State.IN_FLIGHT or entry.state is State.UNDONE:
        return
    parent, evidence = look_again(tx, entry.parent), Evidence(by=entry.key)
    if entry.state is State.REVERSED:
        # Where the parent has a provider of its own, one step's return does not say how that will end.
        if entry.is_undo or (
            parent.state is not State.SUCCEEDED and (parent.reference or parent.state not in OPEN)
        ):
            raise_incident(tx, parent, Incident.CONFLICTING_WORDS, cause=f"Its step {entry.key} came back.")
        else:
            _move(tx, parent, Finding(Event.RETURN, evidence, finding.result, is_late=True))
    elif parent.state is State.REVERSED and before.state is State.REVERSED:
        if all(it.state is not State.REVERSED for it in step_findings.steps_of(tx, parent.key)):
            _move(tx, parent, Finding(Event.SUCCESS, evidence, finding.result, is_late=True))
    elif parent.state is State.FAILED and parent.progress and entry.state in COUNTED and not entry.is_undo:
        failure = parent.progress.failure or parent.result
        parent = note_progress(tx, parent, failure=failure, has_news=True, is_untold=True)
        _move(tx, parent, Finding(Event.UNWINDING, evidence))
    elif (parent.state in OPEN and parent.reference is None) or parent.state is State.UNKNOWN:
        if entry.state not in OPEN:
            parent = change(tx, note_progress(tx, parent, has_news=True), wake_at=parent.read_at)
        if parent.state is State.PENDING:
            _move(
                tx, parent, Finding(Event.DEADLINE if entry.state in OPEN else Event.STEP_SETTLED, evidence)
            )
        elif parent.state is State.UNKNOWN and entry.state is State.PENDING:
            _move(tx, parent, Finding(Event.DOUBT, evidence))


def _tell_conversations(tx: Tx, entry: Entry, finding: Finding) -> None:
    # A receipt that has yet to pass its view is announced once it has.
    awaits_receipt = bool(finding.result and finding.result.awaits_view)
    waiting = calls.awaiting_news(tx, entry.key, even_ok=finding.is_late)
    for call in calls.one_for_each_conversation(waiting):
        write = entry.seen_by(call.proposal.principal.user).write
        late_outcomes.add(tx, call, write, awaits_receipt=awaits_receipt)


def journal_claim(tx: Tx, entry: Entry, verdicts: Verdicts | None = None) -> None:
    if entry.request:
        claim = WriteChanged(
            about=entry.request.proposal.subject(entry.key), outcome=entry.state, fence=entry.fence
        )
        if entry.parent:
            claim.parent = entry.parent
        if verdicts is not None:
            claim.verdicts = dict(verdicts)
        journal.append(tx, claim)


def _journal_finding(tx: Tx, entry: Entry, finding: Finding, *, is_ignored: bool) -> None:
    if entry.request is None:
        return
    about = entry.request.proposal.subject(entry.key)
    changed = WriteChanged(about=about, outcome=entry.state, **finding.evidence)
    if entry.parent:
        changed.parent = entry.parent
    if is_ignored:
        changed.ignored = finding.event
    else:
        changed.event = finding.event
    if finding.result and finding.event is not Event.DISPROOF:
        changed.raw, changed.receipt = finding.result.raw, finding.result.result.for_model()
    journal.append(tx, changed)
