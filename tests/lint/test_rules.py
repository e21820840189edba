"""Each rule of the pre-launch check, on what it must report and on what it must leave alone."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from surecall import Agent, Budget, Limit, Role, User, anyone
from surecall.lint import review

TEXT, OBJECT, NUMBER = {"type": "string"}, {"type": "object"}, {"type": "number"}
NEUTRAL = "Applies to exactly one parcel in the warehouse."


def handler(ctx, args) -> str: ...


def new_agent(**options):
    return Agent("shop", instructions="Help.", authorize=anyone, **options)


def declare(name="parcel", effect="read", description=NEUTRAL, properties=None, agent=None, **schema):
    agent = agent or new_agent()
    agent.add_tool(
        name=name,
        description=description,
        parameters={"properties": properties or {}, **schema},
        effect=effect,
        handler=handler,
        **({"resource": "parcel"} if effect == "action" else {}),
    )
    return agent


def causes(rule, agent):
    return [finding.cause for finding in review(agent) if finding.rule == rule]


def one_of(*choices):
    return {"type": "string", "enum": list(choices)}


@pytest.mark.parametrize(
    ("reported", "name", "effect", "properties"),
    [
        (True, "manage_order", "write", {"action": TEXT, "payload": OBJECT}),
        (True, "manage_order", "read", {"action": TEXT, "payload": OBJECT}),
        (True, "order", "action", {"operation": one_of("cancel", "refund")}),
        (True, "order", "write", {"action": one_of("取消", "查询")}),
        (True, "call_api", "read", {"endpoint": TEXT, "params": {}}),
        (True, "handle_order", "write", {"data": OBJECT}),
        (True, "report", "read", {"sql": TEXT}),
        (False, "search_audit", "read", {"action": TEXT}),
        (False, "search_audit", "read", {"action": one_of("create", "delete")}),
        (False, "log_visit", "write", {"action": TEXT}),
        (False, "ship_order", "write", {"method": one_of("air", "sea"), "type": TEXT}),
        (False, "process_return", "write", {"data": OBJECT | {"properties": {"order_id": TEXT}}}),
    ],
)
def test_catch_all(reported, name, effect, properties):
    assert bool(causes("catch-all", declare(name, effect, properties=properties))) == reported


@pytest.mark.parametrize(
    ("reported", "description"),
    [
        *((True, it) for it in ("Orders", "Get order.", "Handles order stuff.", "TODO: write this later")),
        *((True, it) for it in ("A tool for various order operations", "Gets the data.", "处理订单相关操作")),
        *((False, it) for it in ("Get the details of an item.", "Cancel an order.", "查询订单的物流状态")),
        *((False, it) for it in ("Process a refund for a delivered order.", "Todo items due today, listed.")),
        *((False, it) for it in ("Отменить заказ до отправки", "注文をキャンセルする")),
    ],
)
def test_vague_description(reported, description):
    assert bool(causes("vague-description", declare(description=description))) == reported


@pytest.mark.parametrize(
    ("reported", "first", "second"),
    [
        (True, "Get the status of an order.", "Fetches order status information"),
        (True, "List a customer's open orders, newest first.", "List all customer open orders, newest first"),
        (True, "查询订单的详细信息", "获取订单详情。"),
        (False, "Get the details of an order.", "Get the details of a product."),
        (False, "Convert dollars to euros.", "Convert euros to dollars."),
        (False, "List customer orders that have shipped.", "List customer orders that have not shipped."),
        (False, "查询订单的物流状态", "查询订单的退款状态"),
    ],
)
def test_similar_descriptions(reported, first, second):
    agent = declare("second", description=second, agent=declare("first", description=first))
    assert ["first" in cause for cause in causes("similar-descriptions", agent)] == [True] * reported


@pytest.mark.parametrize(
    ("reported", "name", "effect", "description"),
    [
        (True, "get_refund", "write", NEUTRAL),
        (True, "checkOrder", "action", NEUTRAL),
        (True, "cancel_order", "read", NEUTRAL),
        (True, "refund_order", "read", NEUTRAL),
        (True, "orders.delete", "read", NEUTRAL),
        (True, "find_and_cancel_order", "read", NEUTRAL),
        (True, "get_order", "read", "Look up an order and cancel it if it is late."),
        (True, "order", "read", "Deletes old orders."),
        (True, "get_order", "read", "查询订单并取消它"),
        (True, "order", "read", "修改订单的收货地址"),
        (False, "get_or_create_cart", "write", NEUTRAL),
        (False, "check_out", "action", NEUTRAL),
        (False, "add_to_list", "write", NEUTRAL),
        (False, "refund_policy", "read", "Refund policy for a product."),
        (False, "can_cancel", "read", "Say whether it is possible to cancel an order."),
        (False, "get_order", "read", "Returns an order. Use cancel_order to cancel it."),
        (False, "list_payments", "read", "List the charges and refunds of an order."),
        (False, "transfer_to_human", "read", "Transfer the user to a human."),
        (False, "fetch_page", "read", "Sends an HTTP GET request for a page."),
        (False, "get_refund", "read", "退款进度查询"),
    ],
)
def test_hidden_write(reported, name, effect, description):
    assert bool(causes("hidden-write", declare(name, effect, description))) == reported


@pytest.mark.parametrize(
    ("reported", "properties"),
    [
        *(
            (True, {it: TEXT})
            for it in ("user_id", "tenantId", "customer_id", "is_admin", "api_key", "用户ID")
        ),
        (True, {"filter": {"properties": {"tenant": TEXT}}}),
        *((False, {it: TEXT}) for it in ("order_id", "recipient_id", "owner", "user_agent", "page_token")),
        (False, {"invitees": {"type": "array", "items": {"properties": {"user_id": TEXT}}}}),
    ],
)
def test_identity_parameter(reported, properties):
    assert bool(causes("identity-parameter", declare(properties=properties))) == reported


class Order(BaseModel):
    order_id: str
    links: dict[str, str] = {"$ref": "#/a/default/that/is/no/reference"}


@pytest.mark.parametrize(
    ("reported", "result", "view"),
    [
        *((True, it, None) for it in (..., Any, dict, dict[str, Any], list[dict])),
        *((False, it, None) for it in (None, str, Order, list[Order], Order | None)),
        (False, dict, Order),
    ],
)
def test_untyped_result(reported, result, view):
    def get_order(): ...

    get_order.__annotations__ = {} if result is ... else {"return": result}
    (agent := new_agent()).read(get_order, description=NEUTRAL, view=view)
    assert bool(causes("untyped-result", agent)) == reported


@pytest.mark.parametrize(
    ("reported", "name", "description", "properties"),
    [
        *((True, it, NEUTRAL, {}) for it in ("refund_order", "issue_refund", "payInvoice", "transfer_funds")),
        (True, "transfer", NEUTRAL, {"amount": NUMBER}),
        (True, "adjust", NEUTRAL, {"amount": NUMBER, "currency": TEXT}),
        (True, "cancel_order", "Cancel an order and refund the customer.", {}),
        (True, "cancel_order", "取消订单并退款", {}),
        *((False, it, NEUTRAL, {}) for it in ("add_refund_note", "transfer_ticket", "add_payment_method")),
        (False, "log_water", NEUTRAL, {"amount": NUMBER}),
        (False, "flag_order", "Flag an order. Nothing is refunded.", {}),
        (False, "annotate", "为订单添加退款备注", {}),
    ],
)
def test_unconfirmed_money(reported, name, description, properties):
    assert bool(causes("unconfirmed-money", declare(name, "write", description, properties))) == reported
    assert not causes("unconfirmed-money", declare(name, "action", description, properties))


@pytest.mark.parametrize(
    ("reported", "effect", "options"),
    [
        (True, "action", {"approvals": []}),
        (True, "action", {"approvals": lambda plan: [User()]}),
        (False, "action", {"approvals": [Role("manager")]}),
        (False, "action", {"approvals": [], "limits": [Limit(100, of="amount")]}),
        (False, "write", {"limits": [Limit(100, of="amount")]}),
    ],
)
def test_money_needs_somebodys_word_or_a_limit(reported, effect, options):
    agent, parameters = new_agent(), {"properties": {"amount": {"type": "number"}}}
    usual = {"description": NEUTRAL, "parameters": parameters, "handler": handler, "resource": "order"}
    agent.add_tool(name="refund", effect=effect, **usual, **options)
    assert bool(causes("unconfirmed-money", agent)) == reported


class Line(BaseModel):
    note: str | None = None
    parts: Annotated[list["Line"], Field(max_length=5)] = []


@pytest.mark.parametrize(
    ("reported", "effect", "name", "hint"),
    [
        ("`note`", "write", "note", str),
        ("`note`", "write", "note", Annotated[str, Field(pattern=r"^\w+$")]),
        ("`line.note`", "write", "line", Line),
        ("`ids`", "read", "ids", list[int] | None),
        ("`limit`", "read", "limit", int),
        ("negative", "write", "amount", Annotated[Decimal, Field(le=50)]),
        ("no maximum", "write", "amount_cents", Annotated[int, Field(gt=0)]),
        (None, "write", "note", Annotated[str, Field(max_length=500)] | None),
        (None, "write", "note", Annotated[str, Field(pattern=r"^[\w+]{1,9}$")]),
        (None, "write", "reason", Literal["late", "broken"]),
        (None, "write", "order_id", str),
        (None, "read", "ids", Annotated[list[int], Field(max_length=20)]),
        (None, "read", "columns", list[Literal["a", "b"]]),
        (None, "read", "page_size", Annotated[int, Field(le=100)]),
        (None, "read", "min_amount", Decimal),
        (None, "write", "amount", Annotated[Decimal, Field(gt=0, le=50)]),
    ],
)
def test_missing_limit_in_arguments(reported, effect, name, hint):
    namespace = {"hint": hint}
    exec(f"def parcel({name}: hint) -> str: ...", namespace)
    getattr(agent := new_agent(), effect)(namespace["parcel"], description=NEUTRAL)
    assert [reported in cause for cause in causes("missing-limit", agent)] == [True] * bool(reported)


def test_a_confirmed_amount_needs_a_floor_but_no_ceiling():
    assert causes("missing-limit", declare(effect="action", properties={"amount": NUMBER}))
    assert not causes(
        "missing-limit", declare(effect="action", properties={"amount": NUMBER | {"minimum": 1}})
    )


def test_a_budget_that_is_switched_off():
    (cause,) = causes("missing-limit", new_agent(budget=Budget(rounds=None, time=None)))
    assert "`rounds`, `time`" in cause
    assert not review(new_agent(budget=Budget(tokens=None, dollars=1)))
    assert not review(
        new_agent(budget=Budget(time=None), conversation_budget=Budget(time=timedelta(hours=1)))
    )


def tree(*required):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}, "required": list(required)}
    return {"properties": {"root": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}}


@pytest.mark.parametrize(
    ("reported", "schema"),
    [
        (True, {"properties": {"ids": {"type": "array"}}}),
        (True, {"properties": {"a": TEXT}, "required": ["b"]}),
        (True, tree("next")),
        (True, {"properties": {"sku": one_of(*map(str, range(1001)))}}),
        (False, {"properties": {"pair": {"type": "array", "prefixItems": [TEXT, TEXT]}}}),
        (False, {"properties": {"a": TEXT, "b": TEXT}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}),
        (False, tree()),
        (False, {"properties": {"country": one_of(*map(str, range(250)))}}),
    ],
)
def test_rejected_schema(reported, schema):
    assert bool(causes("rejected-schema", declare(**schema))) == reported


def test_an_agent_that_no_worker_would_start():
    (agent := new_agent()).read(lambda: None, name="parcel", description=NEUTRAL, after="nothing")
    (cause,) = causes("invalid-agent", agent)
    assert "names nothing" in cause


@given(st.text(min_size=1).filter(str.strip), st.text(), st.sampled_from(["read", "write", "action"]))
def test_any_wording_is_judged_and_a_copy_of_it_is_noticed(description, field, effect):
    agent = declare("first", effect, description, {field: TEXT})
    assert causes("similar-descriptions", declare("second", effect, description, agent=agent))
