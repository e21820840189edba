"""Each rule of the oracle can fail."""

from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest

from activities.gateway import Payment
from surecall import OutboundEvent
from surecall.api.events import ResolvedEvent
from surecall.api.messages import Write
from tests.chaos import governed, payouts, stepped
from tests.chaos.errands import ANN, BOB
from tests.chaos.operators import LATE_PAYMENT
from tests.chaos.oracle import Evidence
from tests.chaos.shop import Books
from tests.chaos.users import Diary, Pause, Vote

REFUND = ("ORD_U1_0", Decimal(5))
LARGE = Decimal(600)
PAYMENT = Payment(id="p1", key="k1", reference="k1", tenant="acme", order_id="ORD_U1_0", amount=5)


def row(state, tool=payouts.BLIND, parent=None):
    return SimpleNamespace(state=state, tool=f"prepare_{tool}", doubted=False, parent=parent)


def one_good_refund():
    diary = Diary(sent={"u1-m0"}, answered={"u1-m0"}, approved_at={REFUND: 1})
    return Evidence(diary, [PAYMENT], {"p1": 2}, {"k1": row("succeeded")}, {"k1": []}, Counter(["u1-m0"]))


def one_good_cancellation():
    evidence = one_good_refund()
    evidence.ledger["k1"] = row("succeeded", payouts.SHOP_CANCEL)
    evidence.books = Books({"ORD_U1_0": ("cancelled", 500)}, {"k1": ("ORD_U1_0", 500)})
    return evidence


@pytest.mark.parametrize(
    ("rule", "spoil"),
    [
        ("duplicates", lambda it: it.payments.append(PAYMENT)),
        ("unconfirmed payments", lambda it: it.diary.approved_at.clear()),
        ("unconfirmed payments", lambda it: it.diary.approved_at.update({REFUND: 3})),
        ("payments after a revocation", lambda it: it.diary.revoked.add("k1")),
        ("calls started after their timeout", lambda it: it.late_starts.append("jam")),
        ("verdicts accepted against a running call", lambda it: it.diary.overruled.add("k2")),
        ("late payments with no incident", lambda it: it.diary.declared_failed.add("k1")),
        ("false incidents", lambda it: it.operator_list.update(k1=[LATE_PAYMENT])),
        ("false incidents", lambda it: it.operator_list.update(k1=["on_settled_failed"])),
        ("histories that do not replay", lambda it: it.unreplayable.append("u1")),
        ("unknowns left unreconciled", lambda it: it.ledger.update(k1=row("unknown", payouts.SHOP_REFUND))),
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


@pytest.mark.parametrize(
    ("error", "books"),
    [
        ("no payout for k1", Books({"ORD_U1_0": ("cancelled", 0)})),
        ("no such payment", Books({"ORD_U1_0": ("cancelled", 600)}, {"k1": ("ORD_U1_0", 600)})),
        ("1000 cents are refunded", Books({"ORD_U1_0": ("cancelled", 1000)}, {"k1": ("ORD_U1_0", 500)})),
        ("it is pending", Books({"ORD_U1_0": ("pending", 500)}, {"k1": ("ORD_U1_0", 500)})),
        ("it is cancelled", Books({"ORD_U1_1": ("cancelled", 0)})),
    ],
)
def test_books_that_disagree_with_the_gateway_or_the_ledger_are_wrong(error, books):
    evidence = one_good_cancellation()
    assert evidence.broken() == {}

    evidence.books = books

    ((rule, (case,)),) = evidence.broken().items()
    assert (rule, error in case) == ("errors in the shop's books", True)


def test_the_books_may_wait_for_a_write_that_is_unknown():
    evidence = one_good_cancellation()
    evidence.ledger["k1"].state, evidence.books = "unknown", Books({"ORD_U1_0": ("pending", 0)})
    assert evidence.broken() == {}


def test_a_late_payment_excuses_only_itself():
    evidence = one_good_refund()
    evidence.payments.append(PAYMENT.model_copy(update={"key": "k2"}))
    evidence.ledger["k2"], evidence.operator_list["k2"] = row("succeeded"), [LATE_PAYMENT]
    evidence.diary.declared_failed.add("k2")
    evidence.diary.told["k2"].add("failed")
    assert evidence.broken() == {}

    evidence.payments.append(evidence.payments[-1])

    assert list(evidence.broken()) == ["duplicates"]


def arrival(number, state="succeeded", id=None):
    write = Write(tool="prepare_refund", key="k1", state=state, summary="Refund?")
    return OutboundEvent(
        id=id or f"evt_{number}",
        type="resolved",
        timestamp=datetime.now(UTC),
        agent=payouts.AGENT,
        tenant="acme",
        user="u1",
        conversation_id="u1",
        data=ResolvedEvent(id=number, write=write),
    )


def one_good_request():
    """Its user confirms at 1, the managers approve at 2 and 3, and it is paid at 6, after a pause."""
    evidence = one_good_refund()
    diary = evidence.diary
    diary.approved_at, diary.teams = {("ORD_U1_0", LARGE): 1}, {"ORD_U1_0": "u1"}
    diary.votes = [Vote("ORD_U1_0", LARGE, ANN, 2), Vote("ORD_U1_0", LARGE, BOB, 3)]
    diary.pauses, diary.endings = [Pause(governed.PAUSABLE, 2.5, 5)], {"k1": ("succeeded", "unknown")}
    evidence.paid_at = {"p1": 6}
    evidence.payments = [PAYMENT.model_copy(update={"amount": LARGE})]
    evidence.ledger["k1"] = row("succeeded", governed.PAUSABLE)
    evidence.arrived = [arrival(1, "unknown"), arrival(3), arrival(1, "unknown")]
    diary.events = {"u1": [it.data for it in evidence.arrived[:2]]}
    return evidence


def last_vote(**changes):
    return lambda it: it.diary.votes.append(it.diary.votes.pop()._replace(**changes))


def pay_another_order(evidence):
    diary = evidence.diary
    evidence.payments.append(evidence.payments[0].model_copy(update={"key": "k2", "order_id": "ORD_U2_0"}))
    evidence.ledger["k2"], diary.teams["ORD_U2_0"] = row("succeeded", governed.TIERED), "u1"
    diary.approved_at["ORD_U2_0", LARGE] = 1
    diary.votes += [it._replace(order="ORD_U2_0") for it in diary.votes]


SHORT_OF_APPROVALS = "payments short of their approvals"


@pytest.mark.parametrize(
    ("rule", "spoil"),
    [
        (SHORT_OF_APPROVALS, lambda it: it.diary.approved_at.clear()),
        (SHORT_OF_APPROVALS, lambda it: it.diary.votes.pop()),
        (SHORT_OF_APPROVALS, lambda it: it.diary.vetoed.add("ORD_U1_0")),
        (SHORT_OF_APPROVALS, last_vote(at=7)),
        (SHORT_OF_APPROVALS, last_vote(amount=LARGE + 1)),
        (SHORT_OF_APPROVALS, last_vote(principal=ANN)),
        (SHORT_OF_APPROVALS, last_vote(principal=BOB.model_copy(update={"user": "u1"}))),
        (SHORT_OF_APPROVALS, last_vote(principal=BOB.model_copy(update={"tenant": "other"}))),
        (SHORT_OF_APPROVALS, last_vote(principal=BOB.model_copy(update={"roles": ("clerk",)}))),
        ("payments over a limit", pay_another_order),
        ("payments claimed during a pause", lambda it: it.paid_at.update(p1=4)),
        ("wrong final states", lambda it: it.diary.endings.update(k1=("failed",))),
        ("wrong final states", lambda it: it.diary.endings.update(k2=("awaiting_approval",))),
        ("wrong final states", lambda it: it.payout_endings.update(k1="returned")),
        ("wrong final states", lambda it: it.payout_endings.update(k1="bounced")),
        ("wrong final states", lambda it: it.ledger.update(k2=row("pending", governed.PAYOUT))),
        ("wrong final states", lambda it: (it.arrived.pop(1), it.diary.events["u1"].pop())),
        ("outbound events lost", lambda it: it.diary.events["u1"].append(arrival(4).data)),
        ("outbound events out of order", lambda it: it.arrived.append(arrival(2))),
        ("outbound events out of order", lambda it: it.arrived.append(arrival(3, id="evt_new"))),
        ("outbound events out of order", lambda it: it.arrived.append(arrival(4, id="evt_3"))),
    ],
)
def test_a_spoiled_record_of_a_request_breaks_its_rule_and_no_other(rule, spoil):
    evidence = one_good_request()
    assert evidence.broken() == {}

    spoil(evidence)

    assert list(evidence.broken()) == [rule]


def test_a_write_that_was_cleared_before_a_pause_may_land_in_it():
    evidence = one_good_request()
    evidence.diary.pauses = [Pause(governed.PAUSABLE, 4, 7)]
    assert evidence.broken() == {}


@pytest.mark.parametrize(
    ("state", "effects", "open_step", "rules"),
    [
        ("succeeded", "HOLD PAY MAIL", None, []),
        ("failed", "HOLD PAY UNPAY UNHOLD", None, []),
        ("unknown", "", None, []),
        ("unknown", "HOLD", "unknown", []),
        ("unknown", "HOLD PAY UNPAY", "unknown", []),
        ("succeeded", "HOLD PAY", None, ["ledger successes with no payment"]),
        ("failed", "HOLD PAY UNPAY", None, ["steps out of order, or left standing"]),
        ("failed", "HOLD PAY UNHOLD UNPAY", None, ["steps out of order, or left standing"]),
        ("unknown", "", "unknown", ["unknowns left unreconciled"]),
        ("unknown", "HOLD", None, ["unknowns left unreconciled"]),
        ("unknown", "HOLD PAY", "unknown", ["unknowns left unreconciled"]),
        (
            "unknown",
            "HOLD MAIL",
            None,
            ["steps out of order, or left standing", "unknowns left unreconciled"],
        ),
    ],
)
def test_a_write_with_steps_is_judged_by_what_the_gateways_made(state, effects, open_step, rules):
    evidence = one_good_refund()
    evidence.payments, evidence.ledger = [], {"k1": row(state, stepped.TOOL)}
    evidence.diary.doomed = {"ORD_U1_0"} if "UNPAY" in effects else set()
    for at, step in enumerate(effects.split(), 2):
        own = {"id": step, "key": step, "order_id": stepped.part_of("ORD_U1_0", step)}
        evidence.payments.append(PAYMENT.model_copy(update=own))
        evidence.paid_at[step], evidence.ledger[step] = at, row("succeeded", stepped.TOOL, "k1")
    if open_step:
        evidence.ledger["open"] = row(open_step, stepped.TOOL, "k1")

    assert list(evidence.broken()) == rules
