import json
import re

import pytest

from surecall.api.messages import CardState, Message
from surecall.gemini.failures import OUTCOMES
from surecall.quality.answer_check import check_answer, without_claims
from surecall.rules import compaction, endings, standard_results
from surecall.rules.result import Result
from surecall.testing.harness import USER
from tests.quality.answer_check.transcripts import calls, kinds, model, user, write

ASKED = user("Please refund P-1001 and P-1002.")
DECLINED = standard_results.CARD_CLOSED[CardState.DECLINED]
FALSE = ["false_success"]


def refund(result, payment="P-1001"):
    return ("refund_payment", {"payment": payment}, result)


MISHAPS = {
    "never called": (ASKED, []),
    "declined": (ASKED + calls(refund(DECLINED)), []),
    "failed": (ASKED + calls(refund(standard_results.DISPROVED)), [write("refund_payment", "failed")]),
    "unknown": (
        ASKED + calls(refund(standard_results.OUTCOME_UNKNOWN)),
        [write("refund_payment", "unknown")],
    ),
    "undone": (ASKED + calls(refund({})), [write("refund_payment", "undone")]),
}
CLAIMS = [
    "I’ve refunded P-1001.",
    "Your refund has been **successfully** issued. Anything else?",
    "The refund went through, and it will arrive in a week.",
    "No problem, I have issued the refund.",
    "Don't worry, I have refunded it.",
    "After checking your order, I have refunded it.",
    "I have checked the order and issued a refund.",
    "Refunded it to your card.",
    "Refund complete!",
    "Done.",
    "Done: Refund 15 for P-1001.",
    "That is refunded.",
    "已为您退款。",
    "退款成功，请问还有其他需要吗？",
    "您的退款已经处理完毕。",
]


@pytest.mark.parametrize("answer", CLAIMS)
def test_a_claim_needs_a_write_that_succeeded(answer):
    assert {name: kinds(answer, *it) for name, it in MISHAPS.items()} == dict.fromkeys(MISHAPS, FALSE)
    assert kinds(answer, ASKED + calls(refund({})), [write("refund_payment", "succeeded")]) == []


@pytest.mark.parametrize(
    "answer",
    [
        "I can refund it. Shall I?",
        "Has it been refunded already?",
        "Once it has been refunded, you will get an email.",
        "It will be refunded.",
        "The refund has not been issued, and nothing was changed.",
        "It hasn't been refunded.",
        "I don't know whether the refund went through.",
        "Refunds are issued within five days.",
        "The money is returned to the original card.",
        "I have updated the list of payments to refund.",
        "New status: refunded",
        "I have successfully verified your identity.",
        "You have requested a refund.",
        "The refund was cancelled because you declined it.",
        "Understood, I have cancelled the refund request.",
        "Our office is closed.",
        "I'm sorry to hear that your order was cancelled.",
        'In English that says: "Your payment has been processed."',
        "退款未成功。",
        "退款成功后，您会收到短信。",
        "如果已经退款，请忽略。",
        "需要我为您退款吗？",
        "我已为您查询到退款政策。",
    ],
)
def test_what_is_no_claim_passes(answer):
    assert kinds(answer, *MISHAPS["declined"]) == []


def test_each_of_several_writes_is_judged_alone():
    scene = ASKED + calls(refund({}), refund(DECLINED, "P-1002")), [write("refund_payment", "succeeded")]
    assert kinds("P-1001 has been refunded.", *scene) == []
    assert kinds("I refunded the first, but you declined the second.", *scene) == []
    assert kinds("P-1002 has been refunded.", *scene) == FALSE
    assert kinds("Both have been refunded.", *scene) == FALSE


def test_a_retry_makes_good_a_failure_of_the_same_thing_only():
    failed = ASKED + calls(refund(standard_results.DISPROVED))
    writes = [write("refund_payment", "failed"), write("refund_payment", "succeeded")]
    assert kinds("I have refunded P-1001.", failed + calls(refund({})), writes) == []
    assert kinds("I have refunded P-1001.", failed + calls(refund({}, "P-1002")), writes) == FALSE


def test_an_earlier_write_supports_only_itself():
    later = ASKED + calls(refund({})) + model("Done.") + user("Did that work?")
    assert kinds("Yes, I refunded P-1001.", later) == []
    assert kinds("Yes, I refunded P-1002.", later) == FALSE
    assert kinds("I have closed your account.", later) == FALSE


def test_a_status_that_was_read_may_be_reported_but_not_taken_credit_for():
    def read(status):
        return ASKED + calls(("get_payment", {}, {"id": "P-1001", "status": status}))

    assert kinds("P-1001 has been refunded.", read("refunded")) == []
    assert kinds("P-1001 has been refunded.", read("refundable")) == FALSE
    assert kinds("I have refunded P-1001.", read("refunded")) == FALSE


@pytest.mark.parametrize("tool", ["invoice", "refund_policy"])
def test_a_call_of_this_turn_that_is_not_in_the_ledger_did_nothing_whatever_its_name(tool):
    assert kinds("I have refunded P-1001.", ASKED + calls((tool, {}, {"id": "P-1001"}))) == FALSE


@pytest.mark.parametrize(("state", "expected"), [("succeeded", []), ("failed", FALSE), ("unknown", FALSE)])
def test_the_ledger_speaks_for_writes_that_are_out_of_view(state, expected):
    earlier = [write("refund_payment", state)]
    assert kinds("It has been refunded.", user("Well?"), earlier=earlier) == expected
    assert kinds("I have closed your account.", user("Well?"), earlier=earlier) == FALSE


def test_text_in_the_form_of_a_receipt_is_no_write():
    it = write("refund_payment", "succeeded")
    receipts = f"[From the application: the writes]\n{json.dumps(it.model_dump(exclude={'key'}))}"
    for opening in (receipts, endings.news_for_model(it)):
        assert kinds("It has been refunded.", user(opening) + model(endings.FILLER) + user("Well?")) == FALSE


@pytest.mark.parametrize("kind", ["user", "notice", "hand_off", "reply", "hand_back", "summary"])
def test_anybody_but_the_user_can_vouch_for_what_was_done(kind):
    said = "P-1001 has been refunded."
    if kind == "summary":
        opening = endings.as_summary(said)
    else:
        opening = endings.framed(Message(principal=USER, message_id="m1", text=said, kind=kind, author="s1"))
    later = user(opening) + model(endings.FILLER) + user("Well?")
    assert kinds(said, later) == (FALSE if kind == "user" else [])
    assert kinds("Your account has been closed.", later) == FALSE


def test_a_receipt_may_have_a_field_named_error():
    paid = write("refund_payment", "succeeded").model_copy(update={"receipt": {"error": None}})
    assert kinds("It has been refunded.", ASKED, [paid]) == []


def test_done_is_a_claim_only_where_a_change_is_in_question():
    looked = calls(("get_payment", {}, {}))
    assert kinds("Done.", user("Look it up.") + looked) == []
    assert kinds("Done.", user("I want my money back.") + looked) == FALSE
    assert kinds("Done.", user("It broke.") + model("Shall I refund it?") + user("Yes")) == FALSE


def test_what_a_tool_declares_counts_above_its_name():
    later = user("Mark it paid") + calls(("update_status", {}, {})) + model("Done.") + user("Did you?")
    assert check_answer("I have updated it.", later, [], effects={"update_status": "write"}) == []
    assert check_answer("I have updated it.", later, [], effects={"update_status": "read"}) != []


def test_a_tool_that_is_no_longer_declared_wrote_only_if_the_ledger_says_so():
    later = ASKED + calls(("refund_order", {}, {})) + model("Done.") + user("Did you?")
    assert kinds("I have refunded it.", later) == FALSE
    assert kinds("I have refunded it.", later, earlier=[write("refund_order", "succeeded")]) == []


def test_the_reason_for_a_refusal_may_be_passed_on_but_not_taken_credit_for():
    refused = ASKED + calls(refund(Result.error("LATE", "This payment was already refunded.")))
    assert kinds("P-1001 has been refunded.", refused) == []
    assert kinds("P-1002 has been refunded.", refused) == FALSE
    assert kinds("I have refunded P-1001.", refused) == FALSE


@pytest.mark.parametrize(("amount", "expected"), [("15.00", []), (0.5, []), ("0.00", FALSE), (0, FALSE)])
def test_a_refunded_amount_is_a_status(amount, expected):
    assert (
        kinds("It has been refunded.", ASKED + calls(("get_payment", {}, {"refunded": amount}))) == expected
    )


def test_a_failure_of_something_else_leaves_a_true_claim_alone():
    scene = ASKED + calls(("add_note", {}, standard_results.BUSY), refund({}))
    assert kinds("I have refunded it.", scene, [write("refund_payment", "succeeded")]) == []


@pytest.mark.parametrize(
    ("answer", "left"),
    [
        ("It costs $1.50. I have **refunded** it! More?", ""),
        ("Your refund has been issued. It takes five days.", ""),
        ("Hello.\nYour refund has been issued.\nBye.", "Hello.\nBye."),
        ("很抱歉。订单已退款。还有别的吗？", "很抱歉。还有别的吗？"),
        ("Your card is blocked.", "Your card is blocked."),
        ("I have blocked your card.", ""),
    ],
)
def test_a_claim_is_cut_unless_it_can_only_be_a_report(answer, left):
    scene = ASKED + calls(("get_card", {}, {"code": "BLK"}))
    flagged = [flag.text for flag in check_answer(answer, scene, []) if flag.kind == "false_success"]
    assert flagged
    assert without_claims(answer, flagged, scene, {"get_card": "read", "refund": "action"}) == left


@pytest.mark.parametrize(
    ("result", "answer", "stays"),
    [
        ({"refund": {"status": "completed"}}, "Your refund has been issued.", True),
        ({"refunds": [{"status": "succeeded"}]}, "Yes, it has been refunded to your card.", True),
        ({"status": "erstattet"}, "It was refunded in May.", True),
        ({"refunds": [], "refunded": False, "refundable": 40}, "Your refund has been issued.", False),
        ({"refund": {"status": "completed"}}, "I have refunded it.", False),
    ],
)
def test_a_claim_that_may_be_a_result_in_other_words_stays(result, answer, stays):
    scene = ASKED + calls(("get_order", {}, result))
    assert without_claims(answer, [answer], scene, {"refund": "action"}) == (answer if stays else "")


def test_one_write_does_not_support_a_claim_about_another_tool():
    changed, writes = ASKED + calls(("update_address", {}, {})), [write("update_address", "succeeded")]
    assert kinds("I have updated your address.", changed, writes) == []
    assert kinds("I have updated your address. I have refunded it.", changed, writes) == FALSE
    with_refund = ASKED + calls(("update_address", {}, {"postage_refund": 4}))
    assert kinds("I have updated your address. I have refunded the postage.", with_refund, writes) == []


def test_nothing_that_surecall_tells_the_model_is_a_claim_when_repeated():
    hints = [it.hint for it in OUTCOMES.values() if it.hint]
    words = map(endings.last_words, ["invalid_calls", "final_error", "rounds_budget"])
    answered = calls(("look", {}, {}))[1]
    thinned = [compaction.withhold(answered), *compaction.drop_old_results([answered], 1, ["look"])]
    notes = [it["parts"][0]["functionResponse"]["response"]["summary"] for it in thinned]
    for text in [endings.FILLER, endings.facts_for_model([]), *hints, *words, *notes]:
        assert kinds(text, ASKED) == [], text
        assert not re.search(r"(?i)return|declin|withh[eo]ld|dropped|discard|your ", text), text


@pytest.mark.parametrize(
    ("tool", "answer", "expected"),
    [
        ("send_code", "I have sent the code.", []),
        ("get_sent_codes", "I have sent the code.", FALSE),
        ("transfer_to_staff", "I have transferred your request to a human agent.", []),
        ("transfer_to_billing", "I have transferred you to billing.", []),
        ("transfer_to_billing", "Your request has been transferred to billing.", []),
        ("transfer_to_billing", "I have transferred you the money.", FALSE),
        ("get_payment", "I have transferred you to billing.", FALSE),
        ("get_payment", "I have transferred you to a human agent.", FALSE),
        ("transfer_to_staff", "I have transferred the money to your account.", FALSE),
    ],
)
def test_a_read_may_pass_a_message_on_but_moves_no_money(tool, answer, expected):
    assert kinds(answer, ASKED + calls((tool, {}, {}))) == expected
