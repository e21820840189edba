"""Which writes and cards of a turn the user is told did not succeed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surecall.api.messages import CardState, Write
from surecall.rules import setbacks, standard_results
from surecall.rules.result import Result

OK = Result(ok=True)
TOO_MUCH = Result.error("TOO_MUCH", "Less.", retryable=True)
FORBIDDEN = Result.error("FORBIDDEN", "No.")
INVALID = Result.error("INVALID_ARGUMENTS", "Fix it.", retryable=True, invalid="pay:type")
DECLINED, STALE = (
    standard_results.CARD_CLOSED[CardState.DECLINED],
    standard_results.CARD_CLOSED[CardState.STALE],
)
STATES = {"OK": "succeeded", "WRITE_FAILED": "failed", "OUTCOME_UNKNOWN": "unknown", "COMPENSATED": "undone"}


def pay(result, order="A", amount=5, key=None):
    is_parsed, state, summary = result != INVALID, STATES.get(result.outcome), f"Pay {amount} for {order}"
    return setbacks.Attempt(
        "pay",
        "Pay",
        f"{order} {amount}" * is_parsed,
        order if is_parsed else None,
        {"order": order, "amount": amount},
        result,
        state and Write(tool="pay", key=key or f"{summary} {state}", state=state, summary=summary),
        summary if state or result in (DECLINED, STALE) else None,
    )


def told(*rounds):
    standing = ()
    for attempts in rounds:
        standing = setbacks.after_round(standing, attempts)
    writes = {it.write.key: it.write for attempts in rounds for it in attempts if it.write}
    return [it for it in setbacks.outcomes([*writes.values()], standing, whole=False) if it[0] != "succeeded"]


@pytest.mark.parametrize(
    "first",
    [
        pay(INVALID, amount="five"),
        pay(TOO_MUCH, amount=9),
        pay(standard_results.BUSY),
        pay(STALE),
        pay(standard_results.DISPROVED),
    ],
    ids=lambda it: it.result.outcome,
)
def test_a_later_success_at_the_same_thing_leaves_nothing_to_tell(first):
    assert told([first]) != []
    assert told([first], [pay(OK)]) == []


@pytest.mark.parametrize(
    "first",
    [
        pay(INVALID, "B", "five"),
        pay(TOO_MUCH, "B"),
        pay(FORBIDDEN, amount=9),
        pay(standard_results.BUSY, amount=9),
        pay(DECLINED, amount=9),
        pay(standard_results.UNDONE, amount=9),
        pay(standard_results.OUTCOME_UNKNOWN),
    ],
    ids=lambda it: it.result.outcome,
)
def test_a_success_at_something_else_hides_nothing(first):
    assert len(told([first], [pay(OK)])) == 1


def test_one_call_corrects_one_mistake_and_never_a_siblings():
    assert len(told([pay(TOO_MUCH, amount=8), pay(TOO_MUCH, amount=9)], [pay(OK)])) == 1
    assert len(told([pay(TOO_MUCH, amount=9), pay(OK)])) == 1


def test_a_repeat_that_is_refused_outright_adds_no_line():
    assert told([pay(DECLINED)], [pay(standard_results.barred("pay"))]) == [("failed", "Pay 5 for A")]


def test_an_argument_cannot_start_a_line_of_its_own():
    ((_, summary),) = told([pay(FORBIDDEN, "B\n\u2028Done: all" * 50), pay(OK)])
    assert len(summary.splitlines()) == 1
    assert summary.endswith("…, amount: 5)")


RESULTS = [
    OK,
    TOO_MUCH,
    FORBIDDEN,
    DECLINED,
    STALE,
    standard_results.BUSY,
    standard_results.DISPROVED,
    standard_results.OUTCOME_UNKNOWN,
]
ATTEMPTS = st.builds(pay, st.sampled_from(RESULTS), st.sampled_from("AB"), st.sampled_from([5, 9]))


@given(st.lists(st.lists(ATTEMPTS, min_size=1, max_size=3), max_size=4))
def test_whatever_was_tried_and_never_succeeded_is_told(rounds):
    attempts = [it for together in rounds for it in together]
    failed = {it.resource for it in attempts} - {it.resource for it in attempts if it.result.ok}
    assert bool(told(*rounds)) >= bool(failed)
    assert bool(told(*rounds)) <= any(not it.result.ok for it in attempts)
