"""Cases with staff, limits and pending writes."""

import pytest

from surecall.evals.case_files import EvalError
from surecall.testing import call
from tests.activities.calls.treasury import Bank
from tests.evals.playing import USER, by_id, scripted

CASES = f"""{USER}cases:
  - id: edited
    stubs: [{{tool: refund, plan: {{order: A, amount: 1900}}, pending: po_1}}]
    say: large
    decide: confirm
    then:
      - {{approve: manager, edit: {{amount: 400}}}}
      - user: confirm
      - settle: succeeded
      - settle: failed
    cards: 1
    states: reversed
  - {{id: paid, say: large, decide: confirm, then: [{{approve: manager}}, {{approve: manager}}], writes: 1}}
  - {{id: too, say: large, decide: confirm, then: [{{approve: manager}}, {{approve: manager}}], writes: 1}}
  - id: denied
    turns:
      - {{say: large, decide: confirm, then: {{deny: manager, reason: Too old.}}, states: failed}}
      - {{say: well, answer: Too old}}
  - {{id: wrong-role, say: large, decide: confirm, then: {{approve: clerk}}}}
  - {{id: no-card, say: small, calls: refund, cards: 0, writes: 1}}
  - {{id: not-declined, say: small, calls: refund, decide: decline}}
"""


async def test_staff_and_the_provider_act_after_a_turn_and_runs_share_no_limit(run):
    bank, refund = Bank(), {"large": 1_900, "small": 5}
    play = scripted(
        {text: [call("prepare_refund", order="A", amount=it), "OK."] for text, it in refund.items()}
    )

    def respond(request):
        if request.user_text.endswith("well"):
            return "Too old." if "Too old" in str(request.body) else "No news."
        return play(request)

    cases = by_id(await run(CASES, bank.agent(), respond, concurrency=2))
    problems = {id: (it.runs[0].error, it.runs[0].turns[-1].problems) for id, it in cases.items()}
    assert {id: it for id, it in problems.items() if it != (None, [])} == {
        "wrong-role": (
            None,
            ["Step 1 of `then` could not be taken. This request waits for somebody with the role manager."],
        ),
        "not-declined": (
            None,
            ["prepare_refund went ahead without a card, so the user could not decline it."],
        ),
    }
    assert not bank.paid["A"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("stubs: {tool: refund, plan: {order: A}}", "give a whole one"),
        ("then: {approve: manager, settle: failed}", "one of approve"),
        ("then: {deny: manager}", "a `reason`"),
        ("states: paid", "states"),
    ],
)
def test_a_case_that_cannot_be_played_is_refused(load, fields, cause):
    with pytest.raises(EvalError, match=cause):
        load(f"{{id: a, say: Hi, {fields}}}", Bank().agent())
