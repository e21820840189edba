"""The shop's own database, which its refund and cancel actions keep beside Surecall's ledger."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import Session, select

from activities.tables import Order, Payout, Table
from tests.chaos.fleet import PATIENCE_SECONDS

_TOTAL_CENTS = 1_000_00  # Room for many refunds, so that no balance hides a second payment.


@dataclass
class Books:
    orders: dict = field(default_factory=dict)
    """(status, refunded_cents) for each order."""
    payouts: dict = field(default_factory=dict)
    """(order, cents) for each idempotency key."""

    def errors(self, payments, succeeded, cancellations):
        """`succeeded` and `cancellations` are keys. The books may lack a payment that is still unknown."""
        paid = {it.key: (it.order_id, int(it.amount * 100)) for it in payments if it.order_id in self.orders}
        booked, found = defaultdict(int), []
        for key, (order, cents) in self.payouts.items():
            booked[order] += cents
            if paid.get(key) != (order, cents):
                found.append(f"{order}: the gateway has no such payment as the payout {key}")
        found += [
            f"{paid[key][0]}: no payout for {key}" for key in paid.keys() & succeeded - set(self.payouts)
        ]
        may_be_cancelled = {paid[key][0] for key in paid.keys() & cancellations}
        must_be_cancelled = {paid[key][0] for key in paid.keys() & cancellations & succeeded}
        for order, (status, refunded) in self.orders.items():
            if refunded != booked[order]:
                found.append(f"{order}: {refunded} cents are refunded, and its payouts make {booked[order]}")
            if order not in may_be_cancelled if status == "cancelled" else order in must_be_cancelled:
                found.append(f"{order}: it is {status}")
        return found


class Shop:
    def __init__(self, url):
        self.url = url
        driven = sa.make_url(url).set(drivername="postgresql+psycopg")
        self._engine = sa.create_engine(driven, poolclass=sa.NullPool, isolation_level="REPEATABLE READ")
        Table.metadata.create_all(self._engine)

    async def place(self, order_id, principal):
        now = datetime.now(UTC)
        order = Order(
            tenant=principal.tenant,
            id=order_id,
            customer=principal.user,
            item="Lamp",
            status="pending",
            total_cents=_TOTAL_CENTS,
            address="1 Example Street",
            phone="",
            placed_at=now,
            promised_at=now,
        )
        await self._run(lambda db: db.exec(insert(Order).values(order.model_dump()).on_conflict_do_nothing()))

    async def books(self):
        return await self._run(
            lambda db: Books(
                {it.id: (it.status, it.refunded_cents) for it in db.exec(select(Order))},
                {it.key: (it.order_id, it.cents) for it in db.exec(select(Payout))},
            )
        )

    async def _run(self, work):
        """Waits out a restart of PostgreSQL."""

        def in_transaction():
            with Session(self._engine) as session, session.begin():
                return work(session)

        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return await asyncio.to_thread(in_transaction)
            except sa.exc.OperationalError:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.3)
