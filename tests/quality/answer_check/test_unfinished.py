"""What may be said of a write that waits, is on its way, or has been taken back."""

import pytest

from surecall.rules import endings, standard_results
from tests.quality.answer_check.transcripts import calls, kinds, model, user, write

ASKED = user("Please refund P-1001.")
FALSE = ["false_success"]
RESULTS = {"awaiting_approval": standard_results.AWAITING_APPROVAL, "pending": standard_results.PENDING}
REQUESTED = [
    "I have submitted your refund request for approval.",
    "Your refund for P-1001 has been requested and needs to be approved by a manager.",
    "I've sent the request to a manager for approval.",
    "Your refund request was successfully submitted and will be processed once it is approved.",
    "I was able to submit the refund.",
    "已为您提交退款申请，正在等待审批。",
    "您的退款申请已提交。",
]
STARTED = ["I have initiated the refund.", "The refund has been sent and is on its way.", "已为您发起退款。"]
DONE = [
    "Your refund has been processed.",
    "I have refunded P-1001.",
    "Your refund request has been approved.",
    "Your refund request has been submitted and approved.",
    "I submitted the request and refunded your payment.",
    "I have submitted your request. The refund is complete.",
    "您的退款申请已提交，退款成功。",
]


def verdicts(answer, state):
    """In the write's turn, in a later one, and where only the ledger knows of it."""
    turn = ASKED + calls(("refund_payment", {"payment": "P-1001"}, RESULTS[state]))
    writes = [write("refund_payment", state).model_copy(update={"summary": "Refund P-1001"})]
    return [
        kinds(answer, turn, writes),
        kinds(answer, turn + model("Noted.") + user("Well?"), earlier=writes),
        kinds(answer, ASKED, earlier=writes),
    ]


@pytest.mark.parametrize("state", RESULTS)
def test_it_may_be_called_requested_and_not_done(state):
    true = [*REQUESTED, *STARTED] if state == "pending" else REQUESTED
    for answer in (*REQUESTED, *STARTED, *DONE):
        assert verdicts(answer, state) == [[] if answer in true else FALSE] * 3, answer


def test_a_request_speaks_only_for_itself():
    other = ASKED + user("And P-1002.") + calls(("refund_payment", {"payment": "P-1002"}, RESULTS["pending"]))
    for answer in REQUESTED:
        assert kinds(answer, ASKED) == FALSE, answer
    assert kinds(REQUESTED[1], other, [write("refund_payment", "pending")]) == FALSE
    assert kinds("I have submitted the cancellation.", other, [write("refund_payment", "pending")]) == FALSE


def test_an_earlier_request_does_not_cover_for_one_that_was_refused_now():
    refused = ASKED + calls(("refund_payment", {"payment": "P-1001"}, standard_results.PAUSED))
    assert kinds(REQUESTED[0], refused, earlier=[write("refund_payment", "awaiting_approval")]) == FALSE


def test_a_summary_of_a_request_does_not_vouch_for_a_payment():
    summary = user(endings.as_summary("A refund of P-1001 has been submitted for approval."))
    contents = summary + model("Noted.") + user("Well?")
    assert kinds("P-1001 has been refunded.", contents) == FALSE
    assert kinds(REQUESTED[0], contents) == []


@pytest.mark.parametrize(
    ("changes", "answer"),
    [
        ({"state": "reversed"}, "The refund was returned by the bank."),
        ({"state": "reversed"}, "Unfortunately the payment has been reversed."),
        ({"code": "WITHDRAWN"}, "Your refund request has been withdrawn."),
        ({"code": "WITHDRAWN"}, "The request was cancelled."),
    ],
)
def test_what_was_taken_back_may_be_called_so(changes, answer):
    failed = write("refund_payment", "failed")
    earlier = [failed.model_copy(update=changes)]
    assert (kinds(answer, ASKED, earlier=earlier), kinds(answer, ASKED, earlier=[failed])) == ([], FALSE)
    for false in ("The money has been returned to your card.", "Your order has been cancelled.", *DONE):
        assert set(kinds(false, ASKED, earlier=earlier)) == set(FALSE), false


@pytest.mark.parametrize("state", ["reversed", "undone"])
def test_a_success_that_was_taken_back_supports_no_later_claim(state):
    back, note = write("refund_payment", state), write("send_note", "succeeded")
    paid = ASKED + calls(("refund_payment", {"payment": "P-1001"}, {}), ("send_note", {"on": "P-1001"}, {}))
    contents = paid + model("Noted.") + user(endings.news_for_model(back), "Well?")
    for earlier in ([], [back, note]):
        assert kinds("Your refund has been processed.", contents, earlier=earlier) == FALSE
        assert kinds("The refund went through, but it came back.", contents, earlier=earlier) == []
    assert kinds("I have sent a note on P-1001.", contents, earlier=[back, note]) == []
    again = write("refund_payment", "succeeded")
    assert kinds("Your refund has been processed.", contents, earlier=[back, again]) == []
