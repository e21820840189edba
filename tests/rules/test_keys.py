from hypothesis import given
from hypothesis import strategies as st

from surecall.core import keys

CONFUSABLE = st.text('ab:/", \\', max_size=3)
PARTS = st.tuples(CONFUSABLE, CONFUSABLE, CONFUSABLE)


def test_the_hashes_that_stored_ledgers_hold_never_change():
    """Were one to change, a write recorded by an earlier release could run again."""
    intent = keys.default_intent("acme", "pay", "surecall/support/acme/c1", "m1", "abc")
    assert intent == "0e16fd887c9d3718b47d2d16603831e4"
    assert keys.idempotency_key(intent, 0) == "sc_0cf9121a6301949c7cefa96e0e3b8021"
    assert keys.idempotency_key(intent, 1) == "sc_89655c2568f004e4d55945dbe51043c1"
    assert keys.business_intent("acme", "pay", "订单") == "6c87ce1560eb0dbb8efb5fe03e1d8fd4"
    assert keys.undo_intent("sc_1") == "b6a2526e026c37fd0cb785e89b66aa2c"
    assert keys.resource_lock("acme", "order:A", "pay", "abc") == "dc2a9c0f85d31c5679ed152855648d64"
    assert keys.resource_lock("acme", None, "pay", "abc") == "020ef4ae117f2c4958059a5ac3c6a290"
    assert keys.concurrency_lock("support", "pay") == "9298cfca3985a209966ffe533e575baf"


@given(PARTS, st.integers(0, 6), st.integers(0, 6))
def test_moving_text_from_one_part_to_the_next_gives_another_intent(parts, cut, other_cut):
    text = "".join(parts)
    moved = (text[:cut], text[cut : cut + other_cut], text[cut + other_cut :])
    assert (keys.business_intent(*parts) == keys.business_intent(*moved)) == (parts == moved)


def test_a_resource_is_shared_by_all_tools_of_one_tenant_only():
    lock = keys.resource_lock("acme", "order:A", "pay", "abc")
    assert lock == keys.resource_lock("acme", "order:A", "refund", "xyz")
    assert lock != keys.resource_lock("globex", "order:A", "pay", "abc")
