"""The shop's tables. Every key starts with the tenant, and money is whole cents."""

from datetime import datetime
from decimal import Decimal

from sqlalchemy import Index
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel


class Table(SQLModel, registry=registry()):
    """Has metadata of its own, so that the shop can share a process and a database with other tables."""

    tenant: str = Field(primary_key=True)


class Order(Table, table=True):
    __tablename__ = "shop_orders"
    __table_args__ = (Index("shop_orders_by_customer", "tenant", "customer", "placed_at"),)

    id: str = Field(primary_key=True)
    customer: str
    item: str
    status: str  # pending, shipped, delivered or cancelled
    total_cents: int
    refunded_cents: int = 0
    address: str
    phone: str
    risk_score: int = 0
    placed_at: datetime
    promised_at: datetime

    @property
    def total(self) -> Decimal:
        return Decimal(self.total_cents).scaleb(-2)

    @property
    def refundable(self) -> Decimal:
        return Decimal(self.total_cents - self.refunded_cents).scaleb(-2)

    @property
    def outstanding(self) -> bool:
        return self.status in ("pending", "shipped")


class BankAccount(Table, table=True):
    __tablename__ = "shop_bank_accounts"

    customer: str = Field(primary_key=True)
    kind: str = Field(primary_key=True)  # checking or savings
    gateway_id: str


class Entry(Table):
    """Something that happened. Its idempotency key is its primary key, so it can be written only once."""

    key: str = Field(primary_key=True)


class Payout(Entry, table=True):
    __tablename__ = "shop_payouts"

    order_id: str
    cents: int  # Negative for a payment that came back.
    payment_id: str


class Note(Entry, table=True):
    __tablename__ = "shop_notes"

    order_id: str = Field(index=True)
    text: str
    written_at: datetime


class Ticket(Entry, table=True):
    __tablename__ = "shop_tickets"

    conversation_id: str
    reason: str
