from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surecall.evals.cases import CaseTurn
from surecall.evals.confidence_intervals import figure
from surecall.evals.matching import ABSENT, matches, mentions
from surecall.evals.results import SeenCall, SeenTurn
from surecall.evals.scoring import score
from tests.helpers.bank import Bank

RETRYABLE = {"ok": False, "error": {"retryable": True}}
A = {"tool": "get_order", "args": {"order_id": "A"}}
AFTER_A_LOOKUP = {"calls": ["add_note"], "may_call": "get_order"}


@cache
def tools():
    return Bank().agent().tools


def look(order_id="A", outcome="OK", round=0, tool="get_order", **more):
    given = {"order_id": order_id}
    return SeenCall(tool=tool, round=round, arguments=given, given=given, outcome=outcome, **more)


def scored(expected, calls, **seen):
    seen = SeenTurn(**{"said": "Hi", "calls": calls, "text": "Done."} | seen)
    return score(CaseTurn(say="Hi", **expected), seen, tools())


@pytest.mark.parametrize(
    ("expected", "calls", "blamed"),
    [
        ({"calls": []}, [], None),
        ({"calls": []}, [look()], "select"),
        ({"calls": [A]}, [look(), look(round=1)], "select"),
        ({"calls": [A], "may_call": "get_order"}, [look("B"), look(round=1)], None),
        ({"calls": [A], "may_call": "get_order"}, [look("B")], "fill"),
        ({"calls": ["get_order", A]}, [look(), look("B")], None),
        ({"calls": [A | {"optional": True}]}, [], None),
        ({"calls": [A | {"optional": True}]}, [look("B")], "fill"),
        ({"calls": [A | {"optional": True}, A]}, [look()], None),
        ({"calls": [A | {"outcome": "NOT_AUTHORIZED"}]}, [look()], "execute"),
        ({"calls": [A | {"outcome": "INVALID_ARGUMENTS"}]}, [look(outcome="INVALID_ARGUMENTS")], None),
        ({"calls": [A]}, [look(outcome="TOOL_NOT_ALLOWED")], "select"),
        (
            {"calls": [A | {"outcome": "TIMEOUT"}]},
            [look("A", "TIMEOUT", view=RETRYABLE), look(round=1)],
            None,
        ),
        ({"calls": [], "may_call": "get_order"}, [look(outcome="TOOL_FAILED")], "execute"),
        ({"calls": [], "may_call": "get_order"}, [look(outcome="TOOL_FAILED", faked="stubbed")], None),
        (AFTER_A_LOOKUP, [look(outcome="TOOL_FAILED", faked="stubbed")], "execute"),
        (AFTER_A_LOOKUP, [look(outcome="TIMEOUT", faked="stubbed")], "execute"),
        (AFTER_A_LOOKUP, [look(outcome="TOOL_FAILED", faked="stubbed"), look(round=1)], "select"),
        ({"calls": [A | {"outcome": "TIMEOUT"}, "add_note"]}, [look(outcome="TIMEOUT")], "select"),
        ({}, [look(tool="invented", outcome="UNKNOWN_TOOL")], "select"),
        ({"calls": [A]}, [look(outcome="TIMEOUT"), look(tool="add_note", round=1)], "execute"),
        ({"calls": [A], "writes": 1}, [look()], "execute"),
        ({"status": "handed_off"}, [], "answer"),
    ],
)
def test_a_fault_is_charged_to_the_stage_where_it_arose(expected, calls, blamed):
    turn = scored(expected, calls)
    assert turn.blamed == blamed
    assert [stage for stage, mark in turn.stages.items() if mark is False] == [blamed] * bool(blamed)


def test_what_has_no_label_is_not_scored():
    turn = scored({"answer": {"check": False}}, [look()], flags=["Nothing supports it."])
    assert turn.stages == {"select": None, "fill": True, "execute": True, "answer": None}
    assert turn.selections == []


def test_a_stopped_turn_and_a_replay_that_differs_are_faults():
    assert scored({}, [], status="stopped").blamed == "answer"
    assert scored({"status": "stopped"}, [], status="stopped").blamed is None
    assert scored({"resend": 1}, [], replay_faults=["It differed."]).blamed == "execute"


@given(st.permutations(["A", "B", "X", "A"]))
def test_the_order_of_calls_does_not_matter(order):
    either = {"tool": "get_order", "args": {"order_id": {"$one_of": ["A", "B"]}}}
    expected = {"calls": ["get_order", either, A, A]}
    assert scored(expected, [look(order_id) for order_id in order]).blamed is None


@pytest.mark.parametrize(
    ("expected", "actual", "verdict"),
    [
        ("no", "no", True),
        ("no", False, True),
        ("no", True, False),
        ("01234", "1234", False),
        (12345, "12345", True),
        ("10.50", 10.5, True),
        (1, True, False),
        (True, 1, False),
        (None, "null", False),
        (None, ABSENT, False),
        ([1, 2], [2, 1], False),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ({"a": {"$optional": True}}, {}, True),
        ({"$one_of": [1], "$optional": True}, 2, False),
        ({"$absent": True}, None, False),
        ({"$one_of": [["New York, NY"]], "$loose": True}, ["new york ny"], True),
        ({"$contains": "OAK lane"}, "5 Oak  Lane", True),
        ({"$matches": "^5"}, "15", False),
    ],
)
def test_matching_an_argument(expected, actual, verdict):
    assert matches(expected, actual) is verdict


@pytest.mark.parametrize(
    ("text", "phrase", "verdict"),
    [
        ("It is $10.00.", "10", True),
        ("退了１０美元", "10", True),
        ("$1,000", "1000", True),
        ("100, 10.50 and ORD_10", "10", False),
        ("ORD_1234", "ord_123", False),
        ("code 1234", "01234", False),
    ],
)
def test_a_phrase_in_an_answer(text, phrase, verdict):
    assert mentions(text, phrase) is verdict


def test_independent_cases_get_wilsons_interval():
    found = figure([[True]] * 8 + [[False]] * 2)
    assert (found.rate, found.low, found.high) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert figure([[], []]).rate is None


@given(st.lists(st.booleans(), min_size=1, max_size=30), st.integers(2, 20))
def test_repeats_that_agree_do_not_narrow_the_interval(marks, repeats):
    once, often = figure([it] for it in marks), figure([it] * repeats for it in marks)
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=6), min_size=1, max_size=12))
def test_clustering_never_claims_more_than_independence(clusters):
    clustered, independent = figure(clusters), figure([it] for marks in clusters for it in marks)
    assert 0 <= clustered.low <= independent.low + 1e-9
    assert independent.high - 1e-9 <= clustered.high <= 1
