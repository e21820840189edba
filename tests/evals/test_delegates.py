import pytest

from surecall.evals.case_files import EvalError
from surecall.evals.recording import Recording
from surecall.testing import call
from tests.evals.playing import calls_of
from tests.helpers.bank import Bank
from tests.helpers.desks import Cast, ask, billing, desk, request_in

CASE = """
- id: both
  principal: {tenant: acme, user: u1}
  say: Refund A, and look at B.
  calls: [ask_billing, ask_billing, {tool: refund, args: {order_id: A}}, get_order]
  decide: confirm
  writes: 1
"""


async def test_a_case_has_the_calls_of_delegates_and_replays_whichever_of_them_asks_first(run):
    def working(request):
        if request.results:
            return "Fine."
        is_refund = request_in(request) == "A"
        return (
            call("prepare_refund", order_id="A", amount=5) if is_refund else call("get_order", order_id="B")
        )

    bank, made = Bank(), Recording()
    front = desk("front", billing(bank))
    recorded = await run(
        CASE, front, Cast(front=[[ask("billing", it) for it in "AB"]], billing=working), record=made
    )
    assert recorded.ok, recorded.cases[0].cause
    (responses,) = next(iter(made.cases["both"].values())).turns
    late = responses[1].delegate
    responses.sort(key=lambda it: it.delegate == late)
    replayed = await run(CASE, front, None, replay=made)
    assert replayed.ok, replayed.cases[0].cause
    for report in (recorded, replayed):
        assert [it.tool for it in calls_of(report.cases[0])] == [
            "ask_billing",
            "prepare_refund",
            "ask_billing",
            "get_order",
        ]
    assert bank.paid == []


def test_a_stub_is_for_a_delegates_tools_and_not_for_the_delegate(load):
    with pytest.raises(EvalError, match="Stub that agent's tools instead"):
        load("- {id: a, say: Hi, stubs: [{tool: ask_billing, result: 1}]}", desk("front", billing(Bank())))
