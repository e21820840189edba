"""Appending to the audit trail."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from surecall.core.messages import Address
from surecall.core.model import JsonObject
from surecall.store import tables
from surecall.store.database import Tx
from surecall.store.records import Proposal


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
            "trace_id": None,
            "response_id": _column(event.response_id),
            "detail": tx.seal(event.detail),
        }
        for event in events
    ]
    tx.insert(tables.audit, rows)


def _column(text: str | None) -> str | None:
    # The model chooses these, and PostgreSQL refuses NUL.
    return text and text[:200].replace("\0", "\ufffd")
