"""The pages on approvals, limits and pending writes, with the README's refund."""

from decimal import Decimal
from types import SimpleNamespace

import pytest

from surecall import Agent, Principal, anyone
from surecall.testing import call
from surecall.testing.harness import USER
from tests.helpers.waiting import until
from tests.manual.pages import block
from tests.manual.running import runs


@pytest.fixture
async def names(manual, orders, surecall):
    """The README's, with an agent that has no tools yet, and more to refund."""

    async def refundable(order_id):
        return Decimal(5_000)

    orders.refundable = refundable
    agent = Agent("support", instructions="Help.", authorize=anyone)
    return await manual.python("README.md", "# app.py") | {"agent": agent, "client": surecall.client}


async def refund(surecall, amount):
    surecall.gemini.script(call("prepare_refund", order_id="ORD_123", amount=amount), "There.")
    chat = surecall.chat("support")
    turn = await chat.send("A refund, please.")
    return await chat.confirm(turn.confirmations[0].id) if turn.confirmations else turn


@runs(python=[("README.md", "who_approves")])
async def test_the_readmes_policy_is_short_and_has_three_tiers(manual, names, surecall):
    given = await manual.python("README.md", "who_approves", **names)
    assert sum(map(bool, block("README.md", "who_approves").text.splitlines())) < 14
    options = {"resource": "order:{order_id}", "approvals": given["who_approves"], "limits": given["daily"]}
    names["agent"].action(names["Refund"], **options)
    async with surecall.worker(names["agent"]):
        turns = [await refund(surecall, amount) for amount in (19, 400, 501, 600)]
    assert [[it.state for it in turn.writes] for turn in turns] == [["succeeded"]] * 2 + [
        ["awaiting_approval"],
        [],
    ]


@runs(python=["approvals.md"])
async def test_a_manager_approves_one_refund_and_edits_another(manual, names, orders, surecall):
    await manual.python("approvals.md", "def who_approves", **names)
    async with surecall.worker(names["agent"]):
        await refund(surecall, 900)
        names = await manual.python("approvals.md", "manager = ", Principal=Principal, **names)
        await refund(surecall, 800)
        names["request"] = (await surecall.client.approvals.list(principal=names["manager"])).items[0]
        await manual.python("approvals.md", "edit={", user=USER, **names)
    assert [it.amount for it in orders.paid] == [900, 600]


@runs(python=["limits.md"])
async def test_limits_a_pause_and_a_shadow(manual, names, orders, surecall):
    await manual.python("limits.md", "limits = [", **names)
    await manual.python("limits.md", "controls.shadow", **names)
    async with surecall.worker(names["agent"]):
        turns = [await refund(surecall, 10)]
        await surecall.client.controls.resume("refund", tenant="acme", by="ops1", reason="It went well.")
        await manual.python("limits.md", "controls.pause", **names)
        turns += [await refund(surecall, amount) for amount in (1_000, 1)]
    assert [turn.writes[0].state for turn in turns] == ["simulated", "succeeded", "awaiting_approval"]


@runs(python=["pending.md"])
async def test_a_transfer_is_settled_by_its_providers_word(manual, names, surecall):
    states = {}

    async def transfer(invoice_id, key):
        return "tr_1"

    async def set_state(invoice_id, state):
        states[invoice_id] = state

    yours = {"bank": SimpleNamespace(transfer=transfer), "invoices": SimpleNamespace(set_state=set_state)}
    await manual.python("pending.md", "def pay_invoice", **names | yours)
    surecall.gemini.script(call("pay_invoice", invoice_id="INV_1"), "There.")
    async with surecall.worker(names["agent"]):
        turn = await surecall.chat("support").send("Pay INV_1")
        assert turn.text.endswith(block("pending.md", "On its way").text.strip())
        await manual.python("pending.md", "records.settle", **names)
        assert await until(lambda: states) == {"INV_1": "succeeded"}
