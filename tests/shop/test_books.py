from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from activities import books, database
from activities.gateway import Payment


def payment(key, amount):
    return Payment(id="p", key=key, reference=key, tenant="acme", order_id="ORD_123", amount=amount)


def test_workers_may_set_up_together_and_again_without_undoing_anything(database_url, monkeypatch):
    monkeypatch.setenv("SHOP_DATABASE_URL", database_url)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: database.set_up(), range(4)))
    books.record_payout(payment("k", "0.10"))
    database.set_up()
    assert str(books.order("acme", "ORD_123").refundable) == "39.90"
    database.engine().dispose()


def test_racing_records_of_a_payment_count_once_and_in_one_tenant(shop):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(books.record_payout, [payment(f"k{n % 3}", "0.10") for n in range(24)]))
    assert books.order("acme", "ORD_123").refundable == Decimal("39.70")
    assert books.order("globex", "ORD_123").refundable == Decimal("18.00")


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(cents=st.lists(st.integers(1, 999), max_size=5))
def test_the_balance_falls_by_each_distinct_payment_exactly(shop, cents):
    before = books.order("acme", "ORD_123").refundable
    for amount in cents:
        books.record_payout(payment(f"{before}/{amount}", Decimal(amount) / 100))
    assert before - books.order("acme", "ORD_123").refundable == Decimal(sum(set(cents))) / 100


def test_a_late_repeat_does_not_undo_a_newer_address(shop):
    for key, address in [("k1", "First"), ("k2", "Second"), ("k1", "First")]:
        assert books.change_address(key, "acme", "ORD_124", address)
    assert books.order("acme", "ORD_124").address == "Second"


def test_an_order_that_has_shipped_keeps_its_address(shop):
    assert not books.change_address("k", "acme", "ORD_125", "Elsewhere")
    assert books.order("acme", "ORD_125").address != "Elsewhere"
    assert books.notes("acme", "ORD_125", limit=5) == []


def test_search_is_literal_and_finds_only_the_customers_own(shop):
    def found(text):
        return [order.id for order in books.orders("acme", "u1", matching=text, limit=50)]

    assert found("LAMP desk") == ["ORD_124"]
    assert found("%") == found("keyboard") == found("hose") == []
