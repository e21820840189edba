"""The ledger as an operator sees and settles it."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Any

import jsonschema
import sqlalchemy as sa
from pydantic import BaseModel

from surecall.api.errors import InvalidMessage, LedgerError
from surecall.api.page import Page
from surecall.base_models import Json
from surecall.journal.audit import AuditRecord
from surecall.journal.entries import Evidence, IncidentAcknowledged
from surecall.redaction.scrub import scrub, scrub_text
from surecall.rules.ledger import UNRESOLVED, WAITING, Event, Incident, State
from surecall.store import (
    approvals,
    audit_pages,
    controls,
    journal,
    keyset,
    ledger,
    references,
    step_findings,
    tables,
)
from surecall.store.database import Tx
from surecall.store.ledger import Entry, Finding
from surecall.store.sealed import WriteResult

# A worker takes a second to pass an outcome on. After this long, none serves the write's agent.
OVERDUE = timedelta(minutes=1)

_c, _other = tables.ledger.c, tables.ledger.alias().c
# As a subquery on the partial indexes, or SQLite walks the whole ledger.
_IS_OPEN = _c.key.in_(
    sa.union(*(sa.select(_other.key).where(it.is_not(None)) for it in (_other.blocks, _other.incidents)))
)
_MAY_NEED_OPERATOR = sa.union(
    sa.select(_other.key).where(_other.incidents.is_not(None)),
    sa.select(_other.key).where(_other.blocks.is_not(None), _other.state.not_in(WAITING)),
)
_s = tables.steps.c
_AFTER_TURN = sa.select(sa.func.max(_s.seq) + 1).where(
    _s.conversation == sa.bindparam("of"), _s.message_id == sa.bindparam("message")
)
# A tool is listed for the agents that made this many of its latest writes.
_WRITES_ASKED = 200


class WriteRecord(BaseModel, frozen=True):
    """Erasure leaves only the fields up to `erased`."""

    key: str
    state: State
    needs_operator: bool
    being_retried: bool
    """Its outcome is unknown, and a worker is trying it again now. A verdict must wait for that."""
    incidents: list[Incident]
    tenant: str
    agent: str
    tool: str
    attempts: int
    claimed_at: datetime
    updated_at: datetime
    parent: str | None = None
    """Of a step or its undo: the key of the write that it is part of. `summary` is the step's name."""
    erased: bool
    conversation_id: str | None = None
    user: str | None = None
    summary: str | None = None
    resource: str | None = None
    arguments: Json = None
    plan: Json = None
    receipt: Json = None
    resolved_by: str | None = None
    """The operator on whose word the state and the receipt rest."""
    settled_by: str | None = None
    """Whose word the state is: "tool", "reconciler", "provider" or a person's name."""
    reason: str | None = None
    approved_by: list[str] = []
    approval_id: str | None = None
    reference: str | None = None
    """The provider's, where the write has been pending."""
    deadline: datetime | None = None


class WriteHistory(WriteRecord, frozen=True):
    history: list[AuditRecord]
    steps: list[WriteRecord] = []
    """Its steps in order, and then their undos."""
    cursor: str | None = None
    """With it, the conversation's transcript ends with the turn that asked for the write."""
    receipt_schema: Json = None
    """The JSON Schema that an operator's receipt must fit, while the write is unresolved."""

    def was_resolved(
        self, *, by: str, succeeded: bool, reason: str, receipt: Json, reference: str | None = None
    ) -> bool:
        """Whether just this verdict has settled it. Its sender may not have got the answer."""
        verdict = {"by": by, "operator": True, "reason": scrub_text(reason)}
        verdict |= {"reference": reference} if reference else {}
        return self.state is (State.SUCCEEDED if succeeded else State.FAILED) and any(
            verdict.items() <= it.detail.items() and it.detail.get("raw") == scrub(receipt)
            for it in self.history
        )

    def was_acknowledged(self, *, by: str, reason: str) -> bool:
        said = {"by": by, "reason": scrub_text(reason)}
        return not self.incidents and any(
            it.event == "acknowledgement" and it.detail == said for it in self.history
        )


def listing(
    tx: Tx,
    filters: Mapping[str, str | None],
    agents: Collection[str] | None,
    states: Collection[State],
    period: tuple[datetime | None, datetime | None],
    cursor: str | None,
    limit: int,
    with_incidents: bool = False,
) -> Page[WriteRecord]:
    """`filters` are column values, with None for any. Without `states`, the writes that need an operator."""
    keyset.check_limit(limit)
    since, until = period
    wanted = [_c[name] == it for name, it in filters.items() if it is not None]
    wanted.append(sa.or_(_c.parent.is_(None), _c.incidents.is_not(None)))
    wanted += [_c.agent.in_(agents)] if agents is not None else []
    wanted += [_c.claimed_at >= since] if since else []
    wanted += [_c.claimed_at < until] if until else []
    now, order = tx.now(), (_c.claimed_at, _c.key)
    has_incident = sa.or_(
        _c.incidents.is_not(None), sa.and_(_c.blocks.is_not(None), _c.follow_up_at < now - OVERDUE)
    )
    is_in_doubt = sa.or_(
        _c.state == State.UNKNOWN,
        sa.and_(_c.state == State.IN_FLIGHT, sa.or_(_c.doubted, _c.lease_until < now)),
    )
    if not states:
        wanted = [
            _among(
                _MAY_NEED_OPERATOR, *wanted, has_incident if with_incidents else has_incident | is_in_doubt
            )
        ]
    elif with_incidents:
        wanted = [_among(_MAY_NEED_OPERATOR, *wanted, has_incident, _c.state.in_(states))]
    elif State.SUCCEEDED not in states and filters["tenant"] is not None:
        wanted += [sa.tuple_(*order) < keyset.place_of(cursor)] if cursor is not None else []
        wanted = [_c.key.in_(_newest_in(states, wanted, limit + 1))]
    elif set(states) <= {*UNRESOLVED, *WAITING}:
        wanted += [_IS_OPEN, _c.state.in_(states)]
    elif set(states) != set(State):
        wanted.append(_c.state.in_(states))
    query = tables.ledger.select().where(*wanted)
    return keyset.newest_first(
        tx, query, order, cursor, limit, lambda row: record_of(ledger.entry_of(tx, row, now))
    )


def _among(keys: sa.CompoundSelect[Any], *wanted: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """Of a few `keys`. A planner that saw `wanted` beside the order would walk the whole ledger for them."""
    few = keys.subquery()
    if_wanted = sa.select(_c.key).where(_c.key == few.c.key, *wanted).correlate(few).scalar_subquery()
    return _c.key.in_(sa.select(if_wanted).select_from(few))


def _newest_in(
    states: Collection[State], wanted: list[sa.ColumnElement[bool]], limit: int
) -> sa.CompoundSelect[Any]:
    """One walk of the index for each state, since no single walk gives several in order."""
    found = sa.select(_c.key).where(*wanted, sa.text(tables.NOT_SUCCEEDED)).correlate(None)
    newest = found.order_by(_c.claimed_at.desc(), _c.key.desc()).limit(limit)
    return sa.union_all(*(sa.select(newest.where(_c.state == it).subquery()) for it in set(states)))


def tools(tx: Tx, tenant: str, agents: Collection[str] | None) -> list[str]:
    """It steps through the index from one name to the next, where DISTINCT would read every write."""
    found, name = [], ""
    following = (
        sa.select(_c.tool).where(_c.tenant == tenant, _c.tool > sa.bindparam("name")).order_by(_c.tool)
    )
    while name := tx.execute(following.limit(1), {"name": name}).scalar():
        newest = (
            sa.select(_c.agent).where(_c.tenant == tenant, _c.tool == name).order_by(_c.claimed_at.desc())
        )
        latest = sa.select(newest.limit(_WRITES_ASKED).subquery()).distinct()
        if agents is None or not set(agents).isdisjoint(tx.execute(latest).scalars()):
            found.append(name)
    return found


def require_tool(tx: Tx, name: str) -> None:
    """A filter on a misspelt name finds nothing, which reads as if all were well."""

    def has(*wanted: sa.ColumnElement[bool]) -> bool:
        return tx.execute(sa.select(_c.key).where(*wanted).limit(1)).first() is not None

    if has(_c.tool == name) or not has():
        return
    if controls.short_name(name) not in controls.served(tx) or has(_c.tool == f"prepare_{name}"):
        raise InvalidMessage(f"No write or action is named {name!r}. An action is named prepare_NAME.")


def history(tx: Tx, key: str, tenant: str | None) -> WriteHistory:
    entry, events, cursor = _find(tx, key, tenant), [], None
    if entry.request:
        call = entry.request.proposal
        events = audit_pages.of_write(tx, call.address, key, call.message_id, call.call_id)
        cursor = tx.execute(_AFTER_TURN, {"of": entry.conversation, "message": call.message_id}).scalar()
    steps = [record_of(it) for it in step_findings.steps_of(tx, key)]
    return WriteHistory(
        **dict(record_of(entry)),
        history=events,
        steps=steps,
        cursor=cursor and str(cursor),
        receipt_schema=_receipt_schema(tx, key),
    )


def resolve(
    tx: Tx, key: str, tenant: str | None, verdict: WriteResult, reference: str | None = None
) -> WriteRecord:
    steps = step_findings.steps_of(tx, key) if _find(tx, key, tenant).progress else []
    steps = [ledger.look_again(tx, it.key) for it in steps if not it.is_undo]  # Locked before their parent.
    entry = ledger.look_again(tx, key)
    state, succeeded = entry.state, verdict.result.ok
    if state is State.IN_FLIGHT:
        raise LedgerError(f"A worker is running {key} now. Wait for it, and look again.")
    if succeeded and state is State.FAILED and Incident.CONFLICTING_WORDS in entry.incidents:
        # The verdict may rest on a look at the provider from before the failure.
        raise LedgerError(
            f"{key} is already failed, by its provider's word. If the provider's records show a later "
            "success, pass on both words with `settle`, the failure first, and each with its time as `at`."
        )
    if (
        reference
        and entry.request
        and entry.request.accepted
        and entry.request.accepted.reference != reference
    ):
        raise LedgerError(f"{key} was accepted under another reference. Check the key, or leave it out.")
    lacks_only_reference = state is State.SUCCEEDED and references.is_lost(entry)
    if state not in (State.UNKNOWN, *WAITING) and not (lacks_only_reference and reference):
        raise LedgerError(f"{key} is already {state}. Only an unknown or a waiting write can be resolved.")
    if not succeeded and ledger.is_running(tx, key):
        raise LedgerError(
            f"A worker is running {key} now, past its timeout, so it can still go through. Wait for it. "
            "If it hangs for good, restart that worker, and then look at the provider again."
        )
    step_findings.refuse_if_halted(tx, entry)
    if not succeeded and entry.progress and entry.progress.failure and not entry.progress.is_stuck:
        raise LedgerError(f"The steps of {key} are being undone. Wait for a worker to finish that.")
    if verdict.exact:
        _check_receipt(tx, key, verdict.exact.value)
    elif succeeded and entry.step and not _may_be_null(_receipt_schema(tx, key)):
        raise LedgerError(f"The rest of {entry.parent} needs this step's result. Give it as the receipt.")
    evidence = Evidence(by=verdict.by, operator=True, reason=verdict.reason)
    if reference:
        evidence["reference"] = reference
    if state is State.AWAITING_APPROVAL and not succeeded:
        return record_of(approvals.end(tx, ledger.look_again(tx, key), "void", verdict, evidence))
    if not succeeded and entry.progress and entry.progress.is_stuck:
        for step in (it for it in steps if it.state is State.SUCCEEDED):  # The operator has undone these.
            ledger.report(tx, step.key, Finding(Event.COMPENSATION, evidence))
    event = Event.SUCCESS if succeeded else Event.DISPROOF
    finding = Finding(event, evidence, verdict, is_late=state in WAITING, reference=reference)
    return record_of(ledger.report(tx, key, finding))


def _receipt_schema(tx: Tx, key: str) -> Json:
    stored = tx.execute(sa.select(_c.receipt_schema).where(_c.key == key)).scalar()
    return stored and json.loads(stored)


def _may_be_null(schema: Json) -> bool:
    return not schema or jsonschema.Draft202012Validator(schema).is_valid(None)


def _check_receipt(tx: Tx, key: str, receipt: Json) -> None:
    if schema := _receipt_schema(tx, key):
        validator = jsonschema.Draft202012Validator(
            schema, format_checker=jsonschema.FormatChecker(["date", "uuid"])
        )
        if misfit := jsonschema.exceptions.best_match(validator.iter_errors(receipt)):
            why = misfit.message
            if misfit.validator != "required":  # Other messages quote the value.
                why = f"expected {misfit.validator} {json.dumps(misfit.validator_value)[:200]}"
            raise LedgerError(
                f"The receipt does not fit the tool's result type, at {misfit.json_path}: {why}. "
                "Correct it, or leave it out."
            )


def is_passed_on(tx: Tx, key: str) -> WriteRecord | None:
    """The write, once a worker has done what follows from its outcome, or has failed to."""
    entry = ledger.peek(tx, key)
    return record_of(entry) if entry and (entry.incidents or not entry.awaits_follow_up) else None


def acknowledge(tx: Tx, key: str, tenant: str | None, by: str, reason: str) -> WriteRecord:
    """The operator has done by hand what Surecall could not, so it must not do that as well."""
    _find(tx, key, tenant)
    entry = ledger.look_again(tx, key)
    if not (standing := _incidents_of(entry)):
        raise LedgerError(
            f"{key} has no incident to acknowledge. `surecall ledger list` shows those that do."
        )
    request, blocks = entry.request, entry.blocks
    for incident in standing:
        if request is None:  # It was erased before the incident.
            break
        about = request.proposal.subject(key)
        journal.append(tx, IncidentAcknowledged(about=about, outcome=incident, by=by, reason=reason))
        if incident is Incident.ON_SETTLED_FAILED:
            request, blocks = request.model_copy(update={"told_by_hand": entry.state}), None
        elif incident is Incident.COMPENSATION_FAILED:
            request = request.model_copy(update={"has_compensate": False})
    due = entry.follow_up_at and entry.read_at
    return record_of(ledger.change(tx, entry, incidents=(), request=request, blocks=blocks, follow_up_at=due))


def incidents(tx: Tx) -> Counter[tuple[str, Incident]]:
    """How many stand, by agent and kind."""
    unsealed = sa.select(*(sa.null().label(it.name) if it.info.get("sealed") else it for it in _c))
    # Thousands of writes can be open only because they wait.
    may_have = _c.state.not_in(UNRESOLVED), sa.or_(_c.incidents.is_not(None), _c.follow_up_at.is_not(None))
    rows, now = tx.execute(unsealed.where(_IS_OPEN, *may_have)).all(), tx.now()
    entries = (ledger.entry_of(tx, row, now) for row in rows)
    return Counter((entry.agent, incident) for entry in entries for incident in _incidents_of(entry))


def _incidents_of(entry: Entry) -> list[Incident]:
    is_overdue = entry.blocks and entry.follow_up_at and entry.follow_up_at < entry.read_at - OVERDUE
    return list(dict.fromkeys([*entry.incidents, *([Incident.ON_SETTLED_FAILED] if is_overdue else [])]))


def _find(tx: Tx, key: str, tenant: str | None) -> Entry:
    row = tx.execute(tables.ledger.select().where(_c.key == key)).first()
    if row is None or tenant not in (None, row.tenant):
        raise LedgerError(f"The ledger has no write {key!r}. `surecall ledger list --all` gives the keys.")
    return ledger.entry_of(tx, row)


def record_of(entry: Entry) -> WriteRecord:
    standing, result = _incidents_of(entry), entry.result
    is_retried = entry.state is State.IN_FLIGHT and entry.doubted and not entry.has_lapsed
    record = WriteRecord(
        key=entry.key,
        state=entry.state,
        needs_operator=bool(standing) or entry.has_lapsed or entry.state is State.UNKNOWN or is_retried,
        being_retried=is_retried,
        incidents=standing,
        tenant=entry.tenant,
        agent=entry.agent,
        tool=entry.tool,
        attempts=entry.fence,
        claimed_at=entry.claimed_at,
        updated_at=entry.updated_at,
        parent=entry.parent,
        erased=entry.request is None,
    )
    if not (request := entry.request):
        return record
    content = {
        "conversation_id": request.proposal.address.conversation_id,
        "user": request.proposal.principal.user,
        "summary": request.summary,
        "resource": ", ".join(request.proposal.resources) or None,
        "arguments": scrub(request.proposal.arguments),
        "plan": request.plan and scrub(request.plan.stored),
        "receipt": result.raw if result and result.awaits_view else entry.answer.data,
        "resolved_by": result.by if result and result.by_operator else None,
        "settled_by": result and result.by,
        "reason": result and result.reason,
        "approved_by": list(dict.fromkeys(vote.user for vote in request.tally.votes)),
        "approval_id": request.waiting and request.waiting.id,
        "reference": request.accepted and request.accepted.reference,
        "deadline": request.accepted and request.accepted.deadline,
    }
    return record.model_copy(update=content)
