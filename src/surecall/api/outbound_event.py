"""What `App(on_event=)` is given. Its JSON form is a webhook's body, and a public contract."""

from datetime import datetime

from pydantic import BaseModel

from surecall.api.approvals import ApprovalRequest
from surecall.api.events import Event


class OutboundEvent(BaseModel, frozen=True):
    """An event of a conversation, with whose it is."""

    id: str
    """Unique among all events, and the same each time that this one is delivered."""
    type: str
    """The same as `data.type`. Later releases add types, so ignore those that you do not know."""
    timestamp: datetime
    """When it happened."""
    agent: str
    tenant: str
    user: str
    """The conversation's owner."""
    conversation_id: str
    data: Event
    """As `Chat.events` gives it. `data.id` rises within a conversation, with gaps."""
    text: str | None = None
    """What to send the user, in their language: a write's late outcome, or a request that waits for them."""
    approval: ApprovalRequest | None = None
    """Of an `approval` event: the request as staff see it. Do not pass it on to the user."""
