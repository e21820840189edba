"""Appending to the audit trail."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

import sqlalchemy as sa

from surecall.api.messages import Address
from surecall.base import JsonObject
from surecall.request_scope import SCOPE, derived_trace_id
from surecall.store import tables
from surecall.store.database import Tx
from surecall.store.sealed import Proposal

_c = tables.audit.c
_TRACE_OF_TURN = (
    sa.select(_c.trace_id)
    .where(_c.workflow_id == sa.bindparam("workflow_id"), _c.message_id == sa.bindparam("message_id"))
    .where(_c.event == "message")
    .order_by(_c.id.desc())
    .limit(1)
)


@dataclass(slots=True)
class Event:
    address: Address
    user: str | None
    name: str
    outcome: str | None = None
    detail: JsonObject = field(default_factory=dict)
    message_id: str | None = None
    call_id: str | None = None
    tool: str | None = None
    key: str | None = None
    response_id: str | None = None
    trace_id: str | None = None
    """Filled in by `append`."""


def about(
    call: Proposal, name: str, outcome: str | None, detail: JsonObject, key: str | None = None
) -> Event:
    return Event(
        call.address,
        call.principal.user,
        name,
        outcome,
        detail,
        call.message_id,
        call.call_id,
        call.tool,
        key,
    )


def append(tx: Tx, *events: Event) -> None:
    at = datetime.now(UTC)
    for event in events:
        event.trace_id = event.trace_id or _trace_id(tx, event)
    rows = [
        {
            "at": at,
            "tenant": event.address.tenant,
            "workflow_id": event.address.workflow_id,
            "user_id": event.user,
            "event": event.name,
            "message_id": event.message_id,
            "call_id": _column(event.call_id),
            "tool": _column(event.tool),
            "outcome": _column(event.outcome),
            "ledger_key": event.key,
            "trace_id": event.trace_id,
            "response_id": _column(event.response_id),
            "detail": tx.seal(event.detail),
        }
        for event in events
    ]
    tx.insert(tables.audit, rows)
    tx.audited += events


def _trace_id(tx: Tx, event: Event) -> str | None:
    """That of the event's turn, whoever writes it. A decision has that of its own request, if any."""
    scope, workflow_id = SCOPE.get(), event.address.workflow_id
    if scope and scope.workflow_id == workflow_id and event.message_id in (None, scope.message_id):
        is_decision = event.name in ("card_closed", "refusal")
        return scope.decider.trace_id if is_decision and scope.decider else scope.trace_id
    if event.message_id is None:
        return None
    # The sweeper, an operator or a later turn has found out something about an earlier one.
    turn = {"workflow_id": workflow_id, "message_id": event.message_id}
    trace_id: str | None = tx.execute(_TRACE_OF_TURN, turn).scalar()
    return trace_id or derived_trace_id(workflow_id, event.message_id)


def _column(text: str | None) -> str | None:
    # The model chooses these, and PostgreSQL refuses NUL.
    return text and text[:200].replace("\0", "\ufffd")
