"""Sample records. ORD_123 exists in both tenants, to show that an ID alone names nothing."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from activities.gateway import CLOSED_ACCOUNT
from activities.tables import BankAccount, Order

DELIVERY_TIME = timedelta(days=5)

_ORDERS = [
    # tenant, customer, ID, item, status, cents, days since it was placed
    ("acme", "u1", "ORD_123", "Wireless headphones", "delivered", 40_00, 10),
    ("acme", "u1", "ORD_124", "Desk lamp", "pending", 25_50, 1),
    ("acme", "u1", "ORD_125", "Espresso grinder", "shipped", 89_99, 8),  # late
    ("acme", "u1", "ORD_126", "Hiking backpack", "shipped", 120_00, 2),
    *(("acme", "u1", f"ORD_{100 + n}", f"Notebook no. {n}", "delivered", 6_50, 90 - n) for n in range(1, 13)),
    ("acme", "u2", "ORD_200", "Mechanical keyboard", "delivered", 75_00, 12),
    ("globex", "u1", "ORD_123", "Garden hose", "pending", 18_00, 1),
    ("globex", "u2", "ORD_300", "Cast iron pan", "delivered", 55_00, 20),
]


def sample_accounts() -> Iterator[BankAccount]:
    for tenant, customer in dict.fromkeys(order[:2] for order in _ORDERS):
        yield BankAccount(
            tenant=tenant, customer=customer, kind="checking", gateway_id=f"ba_{tenant}_{customer}"
        )
    yield BankAccount(tenant="acme", customer="u1", kind="savings", gateway_id=CLOSED_ACCOUNT)


def sample_orders() -> Iterator[Order]:
    now = datetime.now(UTC).replace(microsecond=0)
    for tenant, customer, order_id, item, status, cents, age in _ORDERS:
        placed_at = now - timedelta(days=age)
        yield Order(
            tenant=tenant,
            id=order_id,
            customer=customer,
            item=item,
            status=status,
            total_cents=cents,
            address="1 Example Street, Springfield",
            phone="+1 202 555 0142",
            risk_score=12,
            placed_at=placed_at,
            promised_at=placed_at + DELIVERY_TIME,
        )
