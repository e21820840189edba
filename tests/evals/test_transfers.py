"""Cases in which the conversation is transferred, and cases of typed runs."""

import pytest
from pydantic import BaseModel

from surecall import Agent
from surecall.evals.case_files import EvalError
from surecall.testing import call
from tests.evals.playing import USER, by_id, scripted
from tests.helpers.bank import Bank


class Verdict(BaseModel):
    team: str


FRONT = Agent("front", instructions="Route.", transfers=[Bank().agent("clerk", output=Verdict)])
CASES = f"""{USER}cases:
  - id: right
    run: refund
    calls: [transfer_to_clerk, {{tool: refund, outcome: NEEDS_USER}}]
    answered_by: clerk
    output: {{team: billing}}
  - {{id: wrong, run: refund, answered_by: front, output: {{team: repairs}}}}
"""


async def test_a_case_names_the_specialists_tools_and_scores_who_answers_what(run):
    replies = [
        call("transfer_to_clerk"),
        call("prepare_refund", order_id="A", amount=5),
        '{"team": "billing"}',
    ]
    cases = by_id(await run(CASES, FRONT, scripted({"refund": replies})))
    assert {id: it.runs[0].turns[0].problems for id, it in cases.items()} == {
        "right": [],
        "wrong": [
            "The answer came from clerk, not front.",
            'In the output, team was "billing", not "repairs".',
        ],
    }


def test_an_agent_that_no_transfer_leads_to_is_a_mistake(load):
    with pytest.raises(EvalError, match="Did you mean `clerk`"):
        load("- {id: a, say: Hi, answered_by: clark}", FRONT)
