"""A small payment service (`server`), and how the shop talks to it (`client`)."""

from decimal import Decimal

from pydantic import BaseModel, Field

DEFAULT_PORT = 8787


class PaymentRequest(BaseModel, frozen=True, extra="forbid"):
    reference: str = Field(min_length=1, max_length=255)
    """The payer's own name for this payment, by which it can be looked up."""
    tenant: str = Field(min_length=1, max_length=255)
    order_id: str = Field(min_length=1, max_length=255)
    amount: Decimal = Field(gt=0, max_digits=12, decimal_places=2)


class Payment(PaymentRequest, frozen=True):
    id: str
    key: str


class Payments(BaseModel, frozen=True):
    count: int
    payments: list[Payment]
