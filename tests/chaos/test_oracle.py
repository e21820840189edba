"""Each rule of the oracle can fail."""

from collections import Counter
from decimal import Decimal
from types import SimpleNamespace

import pytest

from activities.gateway import Payment
from tests.chaos import payouts
from tests.chaos.oracle import Evidence
from tests.chaos.users import Diary

REFUND = ("u1-0", Decimal(5))
PAYMENT = Payment(id="p1", key="k1", reference="k1", tenant="acme", order_id="u1-0", amount=5)


def row(state, tool=payouts.BLIND):
    return SimpleNamespace(state=state, tool=f"prepare_{tool}", doubted=False)


def one_good_refund():
    diary = Diary(sent={"u1-m0"}, answered={"u1-m0"}, approved_at={REFUND: 1})
    return Evidence(diary, [PAYMENT], {"p1": 2}, {"k1": row("succeeded")}, {"k1"}, Counter(["u1-m0"]))


@pytest.mark.parametrize(
    ("rule", "spoil"),
    [
        ("duplicates", lambda it: it.payments.append(PAYMENT)),
        ("unconfirmed payments", lambda it: it.diary.approved_at.clear()),
        ("unconfirmed payments", lambda it: it.diary.approved_at.update({REFUND: 3})),
        ("payments missing from the ledger", lambda it: it.ledger.update(k1=row("failed"))),
        ("ledger successes with no payment", lambda it: it.payments.clear()),
        ("outcomes misreported to the user", lambda it: it.diary.told["k1"].add("failed")),
        ("outcomes misreported to the user", lambda it: it.diary.told["k2"].add("succeeded")),
        ("messages lost", lambda it: it.diary.answered.clear()),
        ("messages lost", lambda it: it.read_by_model.clear()),
        ("messages with two turns", lambda it: it.read_by_model.update(["u1-m0"])),
        ("messages with two turns", lambda it: it.diary.answers["u1-m0"].update(["one", "two"])),
        ("events lost, repeated or wrong", lambda it: it.diary.misread.append("u1")),
        ("stuck conversations", lambda it: it.diary.stuck.update(u1="no answer")),
        ("unknowns left unreconciled", lambda it: it.ledger.update(k1=row("unknown", payouts.KEYED))),
        ("unknowns left unreconciled", lambda it: it.ledger.update(k1=row("unknown", payouts.RECONCILED))),
        ("unknowns not in the operator's list", lambda it: it.ledger.update(k2=row("unknown"))),
    ],
)
def test_a_spoiled_record_breaks_its_rule_and_no_other(rule, spoil):
    evidence = one_good_refund()
    assert evidence.broken() == {}

    spoil(evidence)

    assert list(evidence.broken()) == [rule]
