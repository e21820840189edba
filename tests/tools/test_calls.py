import asyncio
import contextvars
import sys
import threading
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from surecall import Context, DefinitionError, Rejected
from surecall.tools import invoke
from tests.tools.declaring import CTX, declare, from_schema, new_agent, refusal


class Order(BaseModel):
    id: str = Field(alias="orderId")


class Paid(BaseModel):
    amount: Decimal


def pay(order: Order, amount: Decimal) -> Paid:
    """Pay."""
    return Paid(amount=amount)


PAYMENT = {"order": {"orderId": "A"}, "amount": "10.50"}


async def test_sync_code_runs_in_many_threads_with_the_callers_context():
    variable, barrier = contextvars.ContextVar("variable"), threading.Barrier(64)
    variable.set("seen")

    def meet():
        barrier.wait(60)
        return variable.get()

    assert await asyncio.gather(*(invoke(meet) for _ in range(64))) == ["seen"] * 64


async def test_invoke_awaits_what_a_lambda_returns_and_survives_stop_iteration():
    assert await invoke(lambda: asyncio.sleep(0, "done")) == "done"
    with pytest.raises(RuntimeError, match="StopIteration"):
        await invoke(next, iter(()))


@pytest.mark.parametrize("verdict", [True, False, None, 0, "", []])
async def test_only_true_authorizes(verdict):
    tool = declare(pay, authorize=lambda: verdict)
    assert await tool.authorize(CTX, tool.parse(PAYMENT)) is (verdict is True)


@pytest.mark.parametrize("verdict", [1, "yes", [True]])
async def test_another_truthy_verdict_is_an_error(verdict):
    def owns():
        return verdict

    tool = declare(pay, authorize=owns)
    with pytest.raises(DefinitionError, match=rf"\(owns\) returned a {type(verdict).__name__};"):
        await tool.authorize(CTX, tool.parse(PAYMENT))


async def test_checks_get_what_they_name_in_order():
    seen = []

    async def first(who: Context, amount):
        seen.append((who, amount))

    tool = declare(
        pay, check=[first, lambda args: seen.append(list(args)), lambda: False, lambda: seen.clear()]
    )
    with pytest.raises(Rejected, match="CHECK_FAILED"):
        await tool.check(CTX, tool.parse(PAYMENT))
    assert seen == [(CTX, Decimal("10.50")), ["order", "amount"]]


async def test_a_returned_complaint_is_no_pass():
    tool = declare(pay, check=lambda: "too high")
    with pytest.raises(DefinitionError, match="raise Rejected"):
        await tool.check(CTX, tool.parse(PAYMENT))


async def test_an_agent_wide_check_may_default_an_argument():
    agent = new_agent(authorize=lambda amount=0: amount < 5)
    agent.read(pay)
    agent.read(lambda: None, name="ping", description="Ping.")
    paying, ping = agent.tools.values()
    assert not await paying.authorize(CTX, paying.parse(PAYMENT))
    assert await ping.authorize(CTX, ping.parse({}))
    with pytest.raises(DefinitionError, match="give it a default"):
        new_agent(authorize=lambda order_id: True).read(pay)


async def test_schema_tool_checks_take_all_arguments_or_name_them():
    for authorize in (lambda ctx, args: "id" in args, lambda id: id is not None):
        tool = from_schema({"properties": {"id": {"type": "string"}}}, authorize=authorize)
        assert await tool.authorize(CTX, tool.parse({"id": "A"}))
        assert not await tool.authorize(CTX, tool.parse({}))


def test_keys_are_canonical():
    tool = declare(pay, "write", resource="order:{order.id}", intent="pay:{order.id}:{amount}")
    assert tool.resources(CTX, tool.parse(PAYMENT)) == ["order:A"]
    assert tool.intent(CTX, tool.parse(PAYMENT)) == tool.intent(CTX, tool.parse(PAYMENT | {"amount": 10.5}))
    tool = declare(pay, "write", resource=lambda order: order.id, intent=lambda ctx: ctx.principal.user)
    assert (tool.resources(CTX, tool.parse(PAYMENT)), tool.intent(CTX, tool.parse(PAYMENT))) == (["A"], "u1")


PAIR = from_schema({"properties": {"a": {}, "b": {}}}, effect="write", intent="{a}{b}")


@settings(derandomize=True, deadline=None, database=None)
@given(st.text('1:"{}\\', min_size=2), st.integers(2, 12))
def test_moving_the_boundary_between_values_changes_the_intent(text, digits):
    pairs = [(text[:cut], text[cut:]) for cut in range(len(text) + 1)]
    pairs += [(int("1" * cut), int("1" * (digits - cut))) for cut in range(1, digits)]
    assert len({PAIR.intent(CTX, PAIR.parse({"a": a, "b": b})) for a, b in pairs}) == len(pairs)


async def test_compensation_gets_the_typed_result_and_not_found_is_no_receipt():
    tool = declare(
        pay, "write", parallel=True, compensate=lambda result: result, reconcile=lambda order: False
    )
    arguments = tool.parse(PAYMENT)
    result = tool.result_type.restore({"amount": "10.50"})
    assert await tool.compensate(CTX, arguments, result) == await tool.run(CTX, arguments)
    assert await tool.reconcile(CTX, arguments, None) is None


@pytest.mark.parametrize("effect", ["write", "action"])
@pytest.mark.parametrize(
    ("raw", "field"),
    [
        ({"token": "[redacted]"}, "token"),
        ({"lines": [{"note": "Use [redacted] here"}]}, "lines[0].note"),
        ({"limits": {"[redacted]": 1}}, "limits"),
    ],
)
def test_only_a_read_takes_the_placeholder_of_a_withheld_value(effect, raw, field):
    message = refusal(from_schema({}, effect=effect, resource="account"), raw).message
    assert message.startswith(f"{field}: ")
    assert "withheld" in message
    assert from_schema({}).parse(raw).values == raw


def test_a_typed_write_refuses_the_placeholder():
    assert refusal(declare(pay, "write"), PAYMENT | {"order": {"orderId": "[redacted]"}}).kind == (
        "withheld:order.orderId"
    )


@pytest.mark.parametrize(
    ("raised", "seen"),
    [(SystemExit, RuntimeError), (KeyboardInterrupt, RuntimeError), (GeneratorExit, GeneratorExit)],
)
async def test_a_request_to_exit_becomes_an_ordinary_error(raised, seen):
    def leave():
        raise raised

    async def leave_later():
        leave()

    for fn in (leave_later, lambda: leave_later(), *([leave] if seen is RuntimeError else [])):
        with pytest.raises(seen):
            await invoke(fn)


def test_a_resource_function_cannot_exit_either():
    tool = declare(pay, "write", resource=lambda: sys.exit(1))
    with pytest.raises(RuntimeError, match="SystemExit"):
        tool.resources(CTX, tool.parse(PAYMENT))
