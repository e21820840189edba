"""A write that waits for approval outside a turn, and a decision on it. Both are public contracts."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, StrictBool, StringConstraints, model_validator
from pydantic_core import to_json

from surecall.api.messages import Name, Principal, Write
from surecall.api.origins import Origin
from surecall.api.validation import MAX_REASON_CHARACTERS
from surecall.base_models import Input, Json, JsonObject

MAX_EDIT_BYTES = 16_000
ID_PREFIX = "ap_"
"""It tells a request's ID from a card's."""

ApprovalState = Literal["waiting", "approved", "denied", "withdrawn", "expired", "void"]


class ApprovalRequest(BaseModel, frozen=True):
    """A write that waits, or has waited, for people to approve it."""

    id: str
    """Names the request with just this plan. An edit gives it another."""
    state: ApprovalState
    """`void`: it ended without a verdict, as when its plan no longer held. `write` says how it stands."""
    workflow_id: str
    """Of the write's own workflow, which takes the `decide` signal."""
    tenant: str
    agent: str
    conversation_id: str
    tool: str
    summary: str
    plan: Json
    warnings: list[str] = []
    origins: dict[str, Origin] = Field({}, exclude_if=lambda origins: not origins)
    """As on a card. What staff have edited is the application's."""
    requested_by: str
    requested_at: datetime
    expires_at: datetime
    role: str | None = None
    """While it waits: whose turn it is. None is the requester's."""
    needed: int = 0
    """How many more of them must approve."""
    approved_by: list[str] = []
    editable: JsonObject = {}
    """The arguments that the role may change, as they stand."""
    over_limits: list[str] = []
    """The names of the limits that approving lets it pass."""
    is_trial: bool = False
    """It was made under a shadow, so approving it only simulates the write."""
    may_decide: bool = False
    """Whether the principal who asked for this record may approve it now."""
    write: Write

    @property
    def waits_for_requester(self) -> bool:
        """As it does after an edit by staff."""
        return self.state == "waiting" and self.role is None

    def for_user(self) -> Self:
        """Without the staff's names, their rights and your limits."""
        return self.model_copy(update={"approved_by": [], "editable": {}, "over_limits": []})


class ApprovalDecision(Input):
    """The `decide` signal of a write's workflow. Sending the same one twice is one decision."""

    principal: Principal
    approval_id: Name
    approve: StrictBool
    edit: JsonObject | None = None
    reason: Annotated[str, StringConstraints(max_length=MAX_REASON_CHARACTERS)] | None = None
    """Staff must give one for a denial. The requester is shown that one."""
    decision_id: Name | None = None
    preview: StrictBool = Field(False, exclude_if=lambda preview: not preview)
    """Plan the edit, and change nothing."""
    edited_id: Name | None = Field(None, exclude_if=lambda id: id is None)
    """The ID that a preview gave. The edit then counts only if it still leads to that plan."""

    @model_validator(mode="after")
    def _sensible(self) -> Self:
        if self.edit and not self.approve:
            raise ValueError("an edit goes with approve=True; a denial ends the request")
        if (self.preview or self.edited_id) and not self.edit:
            raise ValueError("`preview` and `edited_id` go with an edit")
        if len(to_json([self.edit, self.reason])) > MAX_EDIT_BYTES:
            raise ValueError(f"the edit and the reason together are over {MAX_EDIT_BYTES:,} bytes")
        return self
