"""A small payment service (`server`), and how the shop talks to it (`client`)."""

import os
import re
from decimal import Decimal
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

DEFAULT_PORT = 8787
CLOSED_ACCOUNT = "ba_closed"
"""A payout to this account arrives, and then comes back."""


class PaymentRequest(BaseModel, frozen=True, extra="forbid"):
    reference: str = Field(min_length=1, max_length=255)
    """The payer's own name for this payment, by which it can be looked up."""
    tenant: str = Field(min_length=1, max_length=255)
    order_id: str = Field(min_length=1, max_length=255)
    amount: Decimal = Field(gt=0, max_digits=12, decimal_places=2)
    account: str | None = Field(None, min_length=1, max_length=255)
    """A bank account, where money arrives later. Without one it goes back to the card, at once."""


class Payment(PaymentRequest, frozen=True):
    id: str
    key: str
    status: Literal["pending", "paid", "returned"] = "paid"
    reason: str | None = None
    """Why it was returned."""


class Payments(BaseModel, frozen=True):
    count: int
    payments: list[Payment]


class PaymentEvent(BaseModel, frozen=True):
    """A webhook's body."""

    type: Literal["payment.changed"] = "payment.changed"
    timestamp: AwareDatetime
    data: Payment


def webhook_secret() -> str:
    """For the two programs that share it: the gateway and the receiver."""
    secret = os.environ.get("SHOP_WEBHOOK_SECRET", "")
    if not re.fullmatch(r"(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?", secret):
        raise SystemExit("Set SHOP_WEBHOOK_SECRET to 24 bytes or more in base64: `openssl rand -base64 32`.")
    return secret
