"""A fault planted in one stage moves that stage's figure, and no other's."""

import json

from surecall.evals.results import STAGES
from surecall.testing import call
from tests.evals.playing import by_id, counts, scripted
from tests.helpers.bank import Bank

CASES, PLANTED = 5, 2
LOOK = call("get_order", order_id="A")
REFUND = call("prepare_refund", order_id="A", amount=15)
GOOD = [LOOK, REFUND, "I refunded $15 for A."]
SORRY = "Sorry, that did not work."
# Two kinds of fault for each stage. All but the answer's spoil what comes after them, as real ones do.
FAULTS = {
    "select": [[call("add_note", order_id="A", note="refund"), "Noted."], [LOOK, SORRY]],
    "fill": [[call("get_order", order_id="X"), SORRY], [call("get_order", order=7), *GOOD]],
    "execute": [[LOOK, SORRY], [LOOK, REFUND, SORRY]],
    "answer": [[LOOK, REFUND, "I refunded $15 for A, and a bonus of $99.70."], [LOOK, REFUND, "Goodbye."]],
}
BROKEN_TOOLS = [
    {"tool": "get_order", "fault": "error"},
    {"tool": "refund", "rejected": {"code": "GATEWAY_DOWN", "message": "Not now."}},
]


async def test_each_planted_fault_moves_its_own_figure_by_the_predicted_amount(run):
    cases, scripts = [], {}
    for planted in ("clean", *STAGES):
        for number in range(CASES):
            name = f"{planted}-{number}"
            is_faulty = planted != "clean" and number < PLANTED
            scripts[f"Refund 15, {name}"] = FAULTS[planted][number] if is_faulty else GOOD
            cases.append(
                {
                    "id": name,
                    "tags": planted,
                    "say": f"Refund 15, {name}",
                    "calls": [
                        {"tool": "get_order", "args": {"order_id": "A"}},
                        {"tool": "refund", "args": {"order_id": "A", "amount": "15.00"}},
                    ],
                    "decide": "confirm",
                    "answer": "15",
                    "stubs": [BROKEN_TOOLS[number]] if is_faulty and planted == "execute" else [],
                }
            )
    agent = Bank().agent()
    text = json.dumps({"principal": {"tenant": "acme", "user": "u1"}, "cases": cases})
    report = await run(text, agent, scripted(scripts))

    assert counts(report.tags["clean"]) == dict.fromkeys(STAGES, (CASES, CASES))
    for planted in STAGES:
        rates = {stage: figure.rate for stage, figure in report.tags[planted].stages.items()}
        assert rates == dict.fromkeys(STAGES, 1) | {planted: 1 - PLANTED / CASES}
        assert counts(report.tags[planted])[planted] == (CASES - PLANTED, CASES)
        assert [by_id(report)[f"{planted}-{number}"].stage for number in range(PLANTED)] == [planted] * 2
    assert "99.70" in by_id(report)["answer-0"].cause
    assert not report.ok

    # Of 25 turns, two end before the refund for a reason other than selection, and carry no label.
    labels = {it.tool: (it.right, it.labelled) for it in report.selections}
    assert labels == {"add_note": (0, 1), "get_order": (23, 24), "prepare_refund": (21, 23)}
    assert all(it.version == agent.tools[it.tool].version for it in report.selections)
