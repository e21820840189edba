from hypothesis import given
from hypothesis import strategies as st

from surecall.rules import idempotency

CONFUSABLE = st.text('ab:/", \\', max_size=3)
PARTS = st.tuples(CONFUSABLE, CONFUSABLE, CONFUSABLE)


def test_the_hashes_that_stored_ledgers_hold_never_change():
    """Were one to change, a write recorded by an earlier release could run again."""
    intent = idempotency.message_intent("acme", "pay", "surecall/support/acme/c1", "m1", "abc", None)
    assert intent == "0e16fd887c9d3718b47d2d16603831e4"
    assert idempotency.idempotency_key(intent, 0) == "sc_0cf9121a6301949c7cefa96e0e3b8021"
    assert idempotency.idempotency_key(intent, 1) == "sc_89655c2568f004e4d55945dbe51043c1"
    assert idempotency.business_intent("acme", "pay", "订单") == "6c87ce1560eb0dbb8efb5fe03e1d8fd4"
    assert idempotency.undo_intent("sc_1") == "b6a2526e026c37fd0cb785e89b66aa2c"
    assert idempotency.resource_lock("acme", "order:A") == "dc2a9c0f85d31c5679ed152855648d64"
    assert idempotency.call_lock("acme", "pay", "abc", None) == "020ef4ae117f2c4958059a5ac3c6a290"
    personal = idempotency.message_intent("acme", "pay", "surecall/support/acme/c1", "m1", "abc", "u1")
    assert personal == "5cde3b0560c901bbd46bdc67a8eb05ad"
    assert idempotency.business_intent("acme", "pay", "7", "billing") == "06bc3d3cc57fd4299cc62647c18e5937"
    assert idempotency.call_lock("acme", "pay", "abc", "u1") == "7dd1d7db4950868291e572be8bee9756"
    assert idempotency.concurrency_lock("support", "pay") == "9298cfca3985a209966ffe533e575baf"


@given(PARTS, st.integers(0, 6), st.integers(0, 6))
def test_moving_text_from_one_part_to_the_next_gives_another_intent(parts, cut, other_cut):
    text = "".join(parts)
    moved = (text[:cut], text[cut : cut + other_cut], text[cut + other_cut :])
    assert (idempotency.business_intent(*parts) == idempotency.business_intent(*moved)) == (parts == moved)


def test_a_resource_is_of_one_tenant_only():
    assert idempotency.resource_lock("acme", "order:A") != idempotency.resource_lock("globex", "order:A")
