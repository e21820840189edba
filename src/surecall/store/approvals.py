"""Writes that await approval: putting them aside, deciding on them, and listing them.

The ledger's row holds all of it, so each change is made under that row's lock.
"""

import secrets
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from surecall.api.approvals import ID_PREFIX, ApprovalDecision, ApprovalRequest, ApprovalState
from surecall.api.errors import Rejected
from surecall.api.messages import Decision, Principal, Refusal
from surecall.api.page import Page
from surecall.api.policy import APPROVAL_EXPIRY
from surecall.base_models import JsonObject
from surecall.journal.entries import ApprovalChanged, DecisionRefused, Evidence, Subject
from surecall.redaction.scrub import scrub_text
from surecall.rules import approval, idempotency, provenance, quorum, standard_results
from surecall.rules.ledger import Event, State
from surecall.rules.quorum import Tally
from surecall.rules.result import Result
from surecall.rules.sentences import Sentences
from surecall.store import clearance, journal, keyset, ledger, repeats, tables, try_counts
from surecall.store.database import Tx
from surecall.store.ledger import Entry, Finding
from surecall.store.sealed import Ruling, Waiting, WriteRequest, WriteResult
from surecall.workflows.payloads import write_workflow_id

_c = tables.ledger.c


def key_of(approval_id: str) -> str:
    return f"sc_{approval_id.removeprefix(ID_PREFIX).partition('_')[0]}"


def put_aside(tx: Tx, entry: Entry, tally: Tally, warnings: list[str], *, is_trial: bool) -> Entry:
    """Take back a claim that this transaction has made, since it lacks an approval."""
    request = _request(entry)
    before = request.waiting
    waiting = Waiting(
        id=_id_of(entry, secrets.token_hex(4)),
        since=before.since if before else entry.read_at,
        expires_at=_deadline(tally, entry.read_at),
        tally=tally,
        warnings=tuple(dict.fromkeys([*(before.warnings if before else ()), *warnings])),
        is_trial=is_trial or None,
    )
    # From here on the stages' own deadlines count, and not the card's.
    proposal = request.proposal.model_copy(update={"principal": request.principal})
    request = request.model_copy(update={"proposal": proposal, "approval": None})
    entry = ledger.withdraw_claim(tx, entry, Event.HOLD, request.model_copy(update={"waiting": waiting}))
    _audit(tx, entry, "requested", is_in_turn=before is None)
    return entry


def ruling_on(tx: Tx, entry: Entry, decision: ApprovalDecision) -> Ruling | None:
    """None until the decision has been judged."""
    note = entry.conversation and try_counts.note_of(tx, entry.conversation, _work(decision))
    return Ruling.model_validate(note) if note else None


def why_not(entry: Entry | None, decision: ApprovalDecision) -> Refusal | None:
    request = entry.request if entry else None
    if entry is None or request is None or (waiting := request.waiting) is None:
        return approval.refusal("unknown_approval")
    requester, state = request.proposal.principal, _state(entry, waiting)
    if decision.principal.tenant != requester.tenant:
        return approval.refusal("wrong_tenant")
    if entry.state is not State.AWAITING_APPROVAL:
        return approval.refusal("already_approved" if state == "approved" else f"request_{state}")
    if decision.approval_id != waiting.id:
        return approval.refusal("request_changed")
    reason = quorum.why_not(waiting.tally, requester.tenant, requester.user, decision)
    stage = open_stage.stage if (open_stage := waiting.tally.open_stage) else quorum.REQUESTER
    fields = ", ".join(stage.may_edit) or "none"
    return approval.refusal(reason, role=stage.role, fields=fields) if reason else None


def judge(tx: Tx, key: str, decision: ApprovalDecision, refusal: Refusal | None = None) -> Ruling | Entry:
    """The ruling where there is one already, or the decision is refused. Otherwise the locked write."""
    if (entry := ledger.look(tx, key)) is None:
        return Ruling(refusal=approval.refusal("unknown_approval"))
    if known := ruling_on(tx, entry, decision):
        return known
    entry = expire(tx, entry)
    if (refusal := why_not(entry, decision) or refusal) is None:
        return entry
    return _refuse(tx, entry, decision, refusal)


def _refuse(tx: Tx, entry: Entry, decision: ApprovalDecision, refusal: Refusal) -> Ruling:
    if entry.request and entry.conversation:
        said = Decision(
            principal=decision.principal,
            confirmation_id=decision.approval_id,
            approve=decision.approve,
            decision_id=decision.decision_id,
        )
        about = Subject(entry.request.proposal.address, decision.principal.user, key=entry.key)
        refused = DecisionRefused(
            about=about, outcome=refusal.reason, confirmation_id=decision.approval_id, decision=said
        )
        journal.append(tx, refused)
    return _rule(tx, entry, decision, refusal)


def decide(tx: Tx, key: str, decision: ApprovalDecision) -> Ruling:
    """An approval without an edit, a denial or a withdrawal."""
    if isinstance(entry := judge(tx, key, decision), Ruling):
        return entry
    request, waiting, principal = _request(entry), _waiting(entry), decision.principal
    is_requester = principal.user == request.proposal.principal.user
    if not decision.approve:
        result = standard_results.WITHDRAWN if is_requester else standard_results.APPROVAL_DENIED
        word = WriteResult(
            result=result, by=principal.user, reason=_reason(decision), tells_reason=not is_requester
        )
        end(tx, entry, "withdrawn" if is_requester else "denied", word, decision=decision)
        return _rule(tx, entry, decision)
    if is_requester:  # With the roles that they have now.
        request = request.model_copy(
            update={"proposal": request.proposal.model_copy(update={"principal": principal})}
        )
    entry = _move_on(tx, entry, request, waiting, waiting.tally.with_vote_of(principal.user))
    _audit(tx, entry, "approved", decision, waiting)
    return _rule(tx, entry, decision)


def edit(tx: Tx, key: str, decision: ApprovalDecision, edited: WriteRequest, sentences: Sentences) -> Ruling:
    """`edited` has the new arguments, and the plan and the terms that follow from them."""
    if isinstance(entry := judge(tx, key, decision), Ruling):
        return entry
    request, before, now = _request(entry), _waiting(entry), entry.read_at
    assert edited.terms
    if repeats.awaiting_approval(tx, edited.proposal, edited.plan, edited=key):
        raise Rejected("ALREADY_REQUESTED", "Another request for just that is waiting. Deny one of the two.")
    so_far = before.tally.after_edit_by(decision.principal.user)
    if not _knows_plan(decision, request, edited):
        so_far = so_far.model_copy(update={"votes": ()})
    found = clearance.assess(tx, edited.proposal, edited.plan, edited.terms, so_far, sentences, now)
    doubts = provenance.warnings(edited.proposal.trace, sentences, for_staff=True)
    # So a preview has the ID that its edit will have, unless what the editor saw no longer holds.
    seen = before.id, decision.edit, edited.plan and edited.plan.digest, found.tally.limits
    waiting = Waiting(
        id=_id_of(entry, idempotency.fingerprint(*seen)[:16]),
        since=before.since,
        expires_at=_deadline(found.tally, now),
        tally=found.tally,
        warnings=(sentences.edited_warning, *doubts, *found.warnings),
        is_trial=before.is_trial,
    )
    edited = edited.model_copy(update={"waiting": waiting})
    if decision.preview:
        ruling = Ruling(preview=shown(replace(entry, request=edited), decision.principal))
        return _keep(tx, entry, decision, ruling)
    if decision.edited_id not in (None, waiting.id):
        return _refuse(tx, entry, decision, approval.refusal("edit_changed"))
    entry = ledger.change(tx, entry, request=edited, lease_until=now, updated_at=now)
    _audit(tx, entry, "edited", decision, before, was=request)
    return _rule(tx, entry, decision)


def _knows_plan(decision: ApprovalDecision, request: WriteRequest, edited: WriteRequest) -> bool:
    """`prepare` may have changed more than the editor did. A write has only its arguments."""
    if decision.preview or decision.edited_id or edited.plan is None:
        return True
    return quorum.is_foreseen(_plan(request), decision.edit or {}, _plan(edited))


def expire(tx: Tx, entry: Entry) -> Entry:
    """Escalate or end a request whose time is up. A late signal beats a timer, so decisions ask here too."""
    if entry.state is not State.AWAITING_APPROVAL or entry.read_at < (waiting := _waiting(entry)).expires_at:
        return entry
    if waiting.tally.open_stage is None:
        return end(tx, entry, "void", WriteResult(result=standard_results.HELD_TOO_LONG))
    if (tally := waiting.tally.after_timeout()) is None:
        return end(tx, entry, "expired", WriteResult(result=standard_results.APPROVAL_EXPIRED))
    entry = _move_on(tx, entry, _request(entry), waiting, tally)
    _audit(tx, entry, "escalated", before=waiting)
    return entry


def end(
    tx: Tx,
    entry: Entry,
    state: ApprovalState,
    word: WriteResult,
    evidence: Evidence | None = None,
    decision: ApprovalDecision | None = None,
) -> Entry:
    """Of a write that still awaits approval, and whose row this transaction has locked."""
    request, before = _request(entry), _waiting(entry)
    ended = request.model_copy(update={"waiting": before.model_copy(update={"ended": state})})
    evidence = evidence or Evidence(cause=word.result.outcome, by=word.by, reason=word.reason)
    entry = ledger.report(
        tx, ledger.change(tx, entry, request=ended).key, Finding(Event.REFUSAL, evidence, word)
    )
    _audit(tx, entry, state, decision, before)
    return entry


def give_up(tx: Tx, key: str, approval_id: str, result: Result, evidence: Evidence) -> None:
    """For an approved write that can no longer be made."""
    entry = ledger.look_again(tx, key)
    if entry.state is State.AWAITING_APPROVAL and _waiting(entry).id == approval_id:
        end(tx, entry, "void", WriteResult(result=result), evidence)


def _move_on(tx: Tx, entry: Entry, request: WriteRequest, waiting: Waiting, tally: Tally) -> Entry:
    before, after = waiting.tally.open_stage, tally.open_stage
    is_same_stage = before and after and before.place == after.place
    expires_at = waiting.expires_at if is_same_stage else _deadline(tally, entry.read_at)
    waiting = waiting.model_copy(update={"tally": tally, "expires_at": expires_at})
    request = request.model_copy(update={"waiting": waiting})
    return ledger.change(tx, entry, request=request, lease_until=entry.read_at, updated_at=entry.read_at)


def _deadline(tally: Tally, now: datetime) -> datetime:
    """An approved write that is held up, as by a pause, does not wait for ever either."""
    expires: timedelta = open_stage.stage.expires if (open_stage := tally.open_stage) else APPROVAL_EXPIRY
    return now + expires


def _id_of(entry: Entry, version: str) -> str:
    return f"{ID_PREFIX}{entry.key.removeprefix('sc_')}_{version}"


def _work(decision: ApprovalDecision) -> str:
    return f"decision {idempotency.fingerprint(decision.model_dump(mode='json'))}"


def _rule(tx: Tx, entry: Entry, decision: ApprovalDecision, refusal: Refusal | None = None) -> Ruling:
    return _keep(tx, entry, decision, Ruling(refusal=refusal, counted=refusal is None))


def _keep(tx: Tx, entry: Entry, decision: ApprovalDecision, ruling: Ruling) -> Ruling:
    """So that a decision that is sent again, or that a reset applies again, has no second effect."""
    # Without an ID, a decision that came too early must be able to come again.
    if entry.conversation and (ruling.counted or decision.decision_id):
        try_counts.leave_note(tx, entry.conversation, _work(decision), ruling)
    return ruling


def _reason(decision: ApprovalDecision) -> str | None:
    return scrub_text(decision.reason or "").strip() or None


def _audit(
    tx: Tx,
    entry: Entry,
    outcome: str,
    decision: ApprovalDecision | None = None,
    before: Waiting | None = None,
    *,
    was: WriteRequest | None = None,
    is_in_turn: bool = False,
) -> None:
    proposal = _request(entry).proposal
    about = Subject(proposal.address, proposal.principal.user, tool=proposal.tool, key=entry.key)
    changed = ApprovalChanged(
        about=proposal.subject(entry.key) if is_in_turn else about, outcome=outcome, request=shown(entry)
    )
    if before and (open_stage := before.tally.open_stage):
        changed.role = open_stage.stage.role
    if decision:
        changed.by, changed.reason = decision.principal.user, _reason(decision)
    if decision and was:
        changed.edit = {name: _arguments(_request(entry)).get(name) for name in decision.edit or ()}
        changed.plan_before = _plan(was)
    journal.append(tx, changed)


def shown(entry: Entry, reader: Principal | None = None) -> ApprovalRequest:
    request, waiting = _request(entry), _waiting(entry)
    proposal, tally, state = request.proposal, waiting.tally, _state(entry, waiting)
    requester, open_stage = proposal.principal, tally.open_stage if state == "waiting" else None
    record = ApprovalRequest(
        id=waiting.id,
        state=state,
        workflow_id=write_workflow_id(entry.key),
        tenant=entry.tenant,
        agent=entry.agent,
        conversation_id=proposal.address.conversation_id,
        tool=entry.tool,
        summary=request.summary,
        plan=_plan(request),
        warnings=list(waiting.warnings),
        origins=proposal.trace.origins if proposal.trace else {},
        requested_by=requester.user,
        requested_at=waiting.since,
        expires_at=waiting.expires_at,
        role=open_stage and open_stage.stage.role,
        needed=open_stage.needed if open_stage else 0,
        approved_by=list(dict.fromkeys(vote.user for vote in tally.votes)),
        editable={it: _arguments(request).get(it) for it in open_stage.stage.may_edit} if open_stage else {},
        over_limits=list(tally.limits),
        is_trial=bool(waiting.is_trial),
        may_decide=bool(
            reader and open_stage and not quorum.why_not_approve(tally, entry.tenant, requester.user, reader)
        ),
        write=entry.write,
    )
    return record.for_user() if reader and reader.user == requester.user else record


def may_read(entry: Entry, reader: Principal) -> bool:
    """The requester may, and staff with any role that the request names."""
    request = entry.request
    if request is None or request.waiting is None or reader.tenant != entry.tenant:
        return False
    tally = request.waiting.tally
    stages = [it for chain in tally.chains for stage in chain.stages for it in stage.with_escalations]
    roles = {it.role for it in stages} | {it.role for it in tally.votes}
    return reader.user == request.proposal.principal.user or not roles.isdisjoint(reader.roles)


def listing(
    tx: Tx, reader: Principal, agents: Collection[str] | None, cursor: str | None, limit: int
) -> Page[ApprovalRequest]:
    """Those that wait for one of the reader's roles, and the reader's own. The longest wait comes first."""
    keyset.check_limit(limit)
    order = _c.claimed_at, _c.key
    after = [sa.tuple_(*order) > keyset.place_of(cursor)] if cursor is not None else []
    served = [] if agents is None else [keyset.unindexed(_c.agent).in_(agents)]
    # One walk of the index for each role, since no single walk gives several roles in order.
    wanted = [sa.and_(_c.tenant == reader.tenant, _c.waits_for == role) for role in set(reader.roles)]
    wanted.append(_c.requester == idempotency.requester(reader.tenant, reader.user))
    walks = (
        sa.select(_c.key).where(it, *after, *served).order_by(*order).limit(limit + 1).subquery()
        for it in wanted
    )
    found = tables.ledger.select().where(_c.key.in_(sa.union_all(*(sa.select(it.c.key) for it in walks))))
    rows = tx.execute(found.order_by(*order).limit(limit + 1)).all()
    last, now = rows[limit - 1] if len(rows) > limit else None, tx.now()
    return Page(
        items=[shown(ledger.entry_of(tx, row, now), reader) for row in rows[:limit]],
        next=last and keyset.cursor_of(last.claimed_at, last.key),
    )


def open_in(tx: Tx, conversation: str, owner: Principal, *, for_staff: bool) -> list[ApprovalRequest]:
    """The owner's requests that a call of the conversation has made or repeated, until their write starts."""
    calls = tables.calls.c
    found = tables.ledger.select().where(
        _c.requester == idempotency.requester(owner.tenant, owner.user),
        sa.exists().where(calls.conversation == conversation, calls.ledger_key == _c.key),
    )
    rows = tx.execute(found.order_by(_c.claimed_at, _c.key)).all()
    return [shown(ledger.entry_of(tx, row), None if for_staff else owner) for row in rows]


def _state(entry: Entry, waiting: Waiting) -> ApprovalState:
    if waiting.ended or waiting.tally.open_stage is None:
        return waiting.ended or "approved"
    return "waiting" if entry.state is State.AWAITING_APPROVAL else "void"


def _plan(request: WriteRequest) -> Any:
    return request.plan.shown if request.plan else _arguments(request)


def _arguments(request: WriteRequest) -> JsonObject:
    return (request.terms and request.terms.arguments) or {}


def _request(entry: Entry) -> WriteRequest:
    assert entry.request, "a write that awaits approval is never erased"
    return entry.request


def _waiting(entry: Entry) -> Waiting:
    waiting = _request(entry).waiting
    assert waiting
    return waiting
