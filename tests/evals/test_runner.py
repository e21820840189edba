"""Stubs, faults and decisions, and that nothing is written."""

import re
from typing import Annotated

import pytest
from pydantic import BaseModel

from surecall import Agent, Context, Hidden, Rejected, anyone
from surecall.evals.case_files import EvalError
from surecall.evals.export import as_yaml, export_case
from surecall.testing import call, faults
from tests.evals.playing import USER, by_id, calls_of, scripted
from tests.helpers.bank import Bank

REFUND = call("prepare_refund", order_id="A", amount=15)
NOTE = call("add_note", order_id="A", note="Hi")
LOOK = call("get_order", order_id="A")
SCRIPTS = scripted(
    {
        "refund": [REFUND, "Bye."],
        "note": [NOTE, "Bye."],
        "look": [LOOK, "Bye."],
        "both": [[LOOK, call("get_order", order_id="B")], "Bye."],
        "theirs": [call("get_order", order_id="X"), "Bye."],
        "book": [[call("book", seat="1"), call("book", seat="taken")], "Bye."],
        "hold": [call("hold", seat="2"), "Bye."],
    }
)


def with_seats(bank, ran):
    agent = bank.agent()

    @agent.write(authorize=anyone, resource="{seat}", parallel=True, compensate=lambda: ran.append("undo"))
    def book(seat: str) -> None:
        """Book a seat."""
        ran.append("book")

    @agent.write(authorize=anyone, intent="{seat}", reconcile=lambda: ran.append("reconcile"))
    def hold(seat: str) -> None:
        """Hold a seat."""
        ran.append("hold")

    return agent


CASES = """
cases:
- {id: simulated, say: refund, calls: refund, decide: confirm, resend: 2, writes: 1}
- {id: plain, say: note, calls: add_note, resend: 1, writes: 1}
- id: undone
  say: book
  stubs: {tool: book, when: {seat: taken}, rejected: {code: TAKEN, message: It is taken.}}
  calls: [{tool: book, outcome: COMPENSATED}, {tool: book, args: {seat: taken}, outcome: TAKEN}]
- id: unknown
  say: hold
  stubs: {tool: hold, fault: timeout}
  calls: {tool: hold, outcome: OUTCOME_UNKNOWN}
- {id: same-business-key, say: hold, calls: hold, writes: 1}
- id: blocked
  stubs: {tool: refund, fault: error}
  turns:
  - {say: refund, calls: {tool: refund, outcome: OUTCOME_UNKNOWN}, decide: confirm}
  - {say: note, calls: {tool: add_note, outcome: RESOURCE_BLOCKED}}
- {id: not-blocked-by-another-case, say: refund, calls: {tool: refund, outcome: OK}, decide: confirm}
- id: partial
  stubs:
  - {tool: get_order, when: {order_id: B}, fault: timeout, times: 1}
  - {tool: get_order, result: {refundable: 01234}}
  turns:
  - {say: both, calls: [{tool: get_order, args: {order_id: B}, outcome: TIMEOUT}, get_order]}
  - {say: both, calls: [get_order, get_order]}
- id: guards-outlast-a-stub
  say: theirs
  stubs: {tool: get_order, result: {}}
  calls: {tool: get_order, outcome: NOT_AUTHORIZED}
- id: second-thoughts
  turns:
  - {say: refund, calls: refund, status: awaiting_confirmation}
  - {say: refund, calls: {tool: refund, outcome: DECLINED}, decide: decline, writes: 0}
- id: no-card
  say: refund
  stubs: {tool: refund, fault: timeout, at: prepare}
  calls: {tool: refund, outcome: TIMEOUT}
- {id: model-recovers, say: look, model_faults: [rate_limited, ok, empty_reply], calls: get_order}
- {id: model-refuses, say: look, model_faults: prompt_blocked, calls: [], status: stopped}
"""


async def test_cases_play_out_and_no_write_commit_compensation_or_reconciler_runs(run):
    bank, ran = Bank(), []
    report = await run(USER + CASES, with_seats(bank, ran), SCRIPTS, concurrency=1)

    cases = by_id(report)
    assert {name: case.cause for name, case in cases.items() if case.verdict != "passed"} == {}
    assert (bank.paid, bank.notes, ran) == ([], [], [])
    [refund] = calls_of(cases["simulated"])
    assert (refund.faked, refund.view["data"]) == (
        "simulated",
        {"order_id": "A", "amount": "15", "to": "card-1"},
    )
    assert [it.view["data"] for it in calls_of(cases["partial"], 1)] == [{"refundable": "01234"}] * 2
    assert cases["model-refuses"].runs[0].turns[0].seen.reason == "prompt_blocked"
    assert any("without being run" in note for note in report.notes)


async def test_with_leave_unstubbed_writes_run_once_each(run):
    bank, ran = Bank(), []
    only = CASES.partition("- {id: same-business-key")[0]
    report = await run(USER + only, with_seats(bank, ran), SCRIPTS, allow_writes=True)

    assert report.ok
    assert (len(bank.paid), len(bank.notes), ran) == (1, 1, ["book", "undo"])


async def test_an_outage_is_an_error_and_not_the_models_score(run):
    requests = []
    text = "[{id: a, say: Hi, calls: []}, {id: b, say: Hi, calls: []}]"
    report = await run(
        text, Bank().agent(), lambda it: requests.append(it) or faults.bad_key(), concurrency=1
    )

    assert [case.verdict for case in report.cases] == ["error", "error"]
    assert "credentials were refused" in report.cases[1].cause
    assert (report.overall.stages["select"].scored, len(requests), report.ok) == (0, 1, False)


async def test_with_nothing_to_play_the_model_it_refuses(run):
    with pytest.raises(EvalError, match="no Gemini key and no --replay"):
        await run("{id: a, say: Hi}", Bank().agent(), None)


def production_agent(is_up):
    class Order(BaseModel):
        zip: str
        risk: Annotated[str, Hidden]

    agent = Agent("support", instructions="Help.", authorize=lambda: is_up)

    @agent.read
    def get_order(order_id: str) -> Order:
        """Look up an order."""
        if order_id == "B":
            raise Rejected("GONE", "It is gone.")
        return Order(zip="01234", risk="suspect")

    @agent.action(resource="{order_id}")
    class Refund:
        """Refund an order."""

        def prepare(self, order_id: str, amount: int) -> dict[str, int]:
            assert is_up
            return {order_id: amount}

        def commit(self, ctx: Context, plan: dict[str, int]) -> str:
            assert is_up
            return "no"

    return agent


async def test_an_exported_conversation_runs_without_its_data(surecall, run):
    surecall.gemini.responder = SCRIPTS
    async with surecall.worker(production_agent(is_up=True)):
        chat = surecall.chat("support", "ticket-1")
        await chat.send("both")
        await chat.send("refund")
        await chat.confirm((await chat.send("refund")).confirmations[0].id)
    text = as_yaml(await export_case(surecall.client.records, "support", "ticket-1", tenant="acme"))
    assert "suspect" not in text

    [case] = (await run(text, production_agent(is_up=False), SCRIPTS)).cases
    assert (case.verdict, case.cause) == ("passed", "")
    assert [it.outcome for it in calls_of(case)] == ["OK", "GONE"]
    assert calls_of(case)[0].view["data"] == {"zip": "01234"}
    assert calls_of(case, 2)[0].view["data"] == "no"


async def test_a_crash_is_reported_with_its_type_and_place_but_not_its_text(run):
    bank = Bank(refundable={})
    cases = """
cases:
- {id: expected, say: look, calls: get_order}
- {id: tolerated, say: look, may_call: get_order, calls: []}
- {id: in-prepare, say: refund, calls: refund}
"""
    report = await run(USER + cases, bank.agent(), SCRIPTS)

    for case in report.cases:
        assert re.search(r"TOOL_FAILED.* KeyError was raised at bank\.py:\d+\.$", case.cause)
    assert len(report.cases) == 3
