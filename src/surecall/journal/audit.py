"""Journal entries in the form that the audit trail gives them, and what to select them by."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from surecall.api.messages import Address
from surecall.base_models import JsonObject

EventName = Literal[
    "message",
    "model",
    "preload",
    "call",
    "transfer",
    "card_shown",
    "card_closed",
    "approval",
    "control",
    "write",
    "incident",
    "acknowledgement",
    "refusal",
    "attempt_failed",
    "turn",
    "feedback",
    "judge",
    "compaction",
    "import",
    "erased",
]


class AuditRecord(BaseModel, frozen=True):
    id: int
    at: datetime
    tenant: str
    agent: str
    conversation_id: str
    user: str | None
    message_id: str | None
    event: str
    outcome: str | None
    tool: str | None
    call_id: str | None
    ledger_key: str | None
    trace_id: str | None
    response_id: str | None
    detail: JsonObject

    @property
    def address(self) -> Address:
        return Address.model_construct(
            agent=self.agent, tenant=self.tenant, conversation_id=self.conversation_id
        )


@dataclass(frozen=True)
class Selection:
    tenant: str
    since: datetime | None = None
    until: datetime | None = None
    agent: str | None = None
    conversation_id: str | None = None
    user: str | None = None
    events: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    """Any of these, where no one `agent` is given."""
