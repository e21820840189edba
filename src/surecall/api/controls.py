"""An operator's switch over writes, and where the limits stand."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

ControlMode = Literal["pause", "shadow"]


class Control(BaseModel, frozen=True):
    """A pause or a shadow that is on."""

    mode: ControlMode
    tool: str | None
    """None is every write and action."""
    tenant: str | None
    """None is every tenant."""
    by: str
    reason: str
    since: datetime


class LimitUsage(BaseModel, frozen=True):
    """One running total of a limit. The fields after `used` are the latest write's, and go with it."""

    tenant: str
    name: str
    window_seconds: float | None
    """None where a write counts for ever."""
    used: Decimal
    """By the writes that are in the window now."""
    subject: str | None = None
    """Whose total it is: a user, the tenant, a conversation, or what the limit's template gave."""
    of: str | None = None
    """The field that is added up. None where writes are counted."""
    maximum: Decimal | None = None
    """The lowest, where the tool has several limits of this name."""
    refuses_past: Decimal | None = None
    """The lowest maximum that nobody may waive."""
