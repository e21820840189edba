"""The rules that answer in Gemini's place when there is no key."""

import os
from decimal import Decimal

import pytest

from activities.gateway import client
from activities.support import agent
from surecall import Agent, Principal, anyone
from surecall.api.messages import Message
from surecall.quality.answer_check import check_answer
from surecall.rules import endings, wire
from surecall.testing import StandInRequest, call
from worker import demo

added = Agent("added", instructions="Count points.", authorize=anyone)


@added.read
def get_points(order_id: str, amount: Decimal, reason: str = "") -> int:
    """Count the loyalty points that an amount would earn."""


@added.read
def get_pickup(order_id: str, days: int) -> str:
    """Find a courier."""


@added.read
def get_points_history() -> list[int]:
    """List the loyalty points of earlier years."""


def respond(*contents, mode="AUTO"):
    body = {
        "contents": [wire.user_text(said) if isinstance(said, str) else said for said in contents],
        "tools": [{"functionDeclarations": [*agent.declarations, *added.declarations]}],
        "toolConfig": {"functionCallingConfig": {"mode": mode}},
    }
    return demo.respond(StandInRequest(body, "any"))


def exchange(made, response):
    asked = {"role": "model", "parts": [{"functionCall": {"name": made.name, "args": made.args}}]}
    return asked, wire.function_responses([(None, made.name, response)])


def status(number):
    return call("get_order_status", order_id=f"ORD_{number}")


def refund(number, amount):
    return call("prepare_refund", order_id=f"ORD_{number}", amount=amount)


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("Refund ORD_123", [status(123)]),
        ("Refund ORD_123, it came 12 days late", [status(123)]),
        ("I'd like a refund of 10 for ORD_123", [refund(123, "10")]),
        ("refund $12.50 on ord 123.", [refund(123, "12.50")]),
        ("refund -5 for ORD_123", [refund(123, "-5")]),
        ("Refund 5 for ORD_123 and 6 for ORD_125", [refund(123, "5"), refund(125, "6")]),
        ("where are ORD_123 and ORD_125?", [status(123), status(125)]),
        ("Don't cancel ORD_124", [status(124)]),
        (
            "Refund 5 for ORD_123 and cancel ORD_124",
            [refund(123, "5"), call("prepare_cancel_order", order_id="ORD_124")],
        ),
        ("Pay 20 for ORD_125 to my bank", [call("prepare_bank_payout", order_id="ORD_125", amount="20")]),
        (
            "Send 5 for ORD_123 to my savings",
            [call("prepare_bank_payout", order_id="ORD_123", amount="5", account="savings")],
        ),
        ("Just checking on ORD_123", [status(123)]),
        ("Pay it to my bank", [call("list_orders")]),
        ("Show my orders", [call("list_orders")]),
        ("Where is my order?", [call("list_orders")]),
        ("Where is my lamp?", [call("find_orders", item="lamp")]),
        ("Find my notebooks", [call("find_orders", item="notebook")]),
        (
            "Add a note to ORD_124: ask someone about ORD_123",
            [call("add_order_note", order_id="ORD_124", note="ask someone about ORD_123")],
        ),
        (
            "Change the address of ORD_124 to 5 Oak Lane.",
            [call("prepare_change_address", order_id="ORD_124", address="5 Oak Lane")],
        ),
        ("Points for 12.50 on ORD_123?", [call("get_points", order_id="ORD_123", amount="12.50")]),
        ("points ord 123: a gift: 2", [call("get_points", order_id="ORD_123", reason="a gift: 2")]),
        ('get_points {"amount": 3}', [call("get_points", amount=3)]),
        ("Pickup for ORD_123 in 2 days", [call("get_pickup", order_id="ORD_123", days=2)]),
        ("points {oops", [call("get_points")]),
        ("My points history", [call("get_points_history")]),
        ("Note on ORD_124: no points", [call("add_order_note", order_id="ORD_124", note="no points")]),
        ("A human please", [call("ask_for_person", reason="The customer wrote: A human please")]),
    ],
)
def test_requests_become_calls(text, calls):
    assert respond(text) == calls
    assert isinstance(respond(text, mode="NONE"), str)


def test_the_help_passes_the_answer_check_and_lists_added_tools():
    answer = respond("Hello")
    assert 'points {"order_id": …, "amount": …}' in answer
    assert check_answer(answer, [wire.user_text("Hello")], []) == []


def test_an_added_tools_result_is_not_taken_for_the_shops():
    found = exchange(call("get_points_history"), {"ok": True, "data": {"orders": [1]}})
    assert respond("points history", *found) == 'get_points_history gave {"orders": [1]}'


def test_a_refund_without_an_amount_takes_it_from_the_result():
    found = exchange(status(123), {"ok": True, "data": {"order_id": "ORD_123", "refundable": "7.25"}})
    assert respond("Refund ORD_123", *found) == [refund(123, "7.25")]


def test_follow_ups_use_the_conversation():
    assert respond("Where is ORD_125?", wire.model_text("Late."), "Refund 5 of it") == [refund(125, "5")]
    listed = exchange(call("list_orders"), {"ok": True, "data": {"orders": [], "next_page": 2}})
    assert respond("List", *listed, wire.model_text("…"), "more") == [call("list_orders", page=2)]


@pytest.mark.parametrize(
    ("response", "words"),
    [
        ({"ok": True, "data": {"payment_id": "pay_7", "order_id": "ORD_123", "amount": "5.00"}}, "pay_7"),
        ({"ok": False, "error": {"code": "DECLINED", "message": ""}}, "not changed anything"),
        ({"ok": False, "error": {"code": "OUTCOME_UNKNOWN", "message": ""}}, "do not know"),
        ({"ok": False, "error": {"code": "AMOUNT_TOO_HIGH", "message": "At most 1.00."}}, "At most 1.00."),
    ],
)
def test_the_answer_comes_from_the_result(response, words):
    answer = respond("Refund 5 for ORD_123", *exchange(refund(123, "5"), response))
    assert words in answer
    assert ("refunded" in answer) == response["ok"]


def test_the_services_keep_their_files_in_the_state_folder(tmp_path):
    with demo.services(tmp_path):
        assert os.environ["SHOP_DATABASE_URL"] == f"sqlite:///{tmp_path}/shop.db"
        payment = client.pay("k", "acme", "ORD_123", 1)
    assert "SHOP_GATEWAY_URL" not in os.environ
    with demo.services(tmp_path):
        assert client.find("k") == payment


def test_after_a_hand_back_it_answers_the_customer_and_not_the_note():
    user = Principal(tenant="acme", user="u1")
    note = Message(principal=user, message_id="m1", text="Carry on.", kind="hand_back", author="s1")
    assert respond("Where is ORD_125?", endings.framed(note)) == [status(125)]
