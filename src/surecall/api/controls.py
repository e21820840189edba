"""An operator's switch over writes."""

from datetime import datetime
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
