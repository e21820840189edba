from hypothesis import given
from hypothesis import strategies as st

from surecall.api.errors import HandOff, InvalidArguments, Rejected
from surecall.api.mode import Mode
from surecall.rules import standard_results
from surecall.rules.progress import PastCall, Progress
from surecall.rules.result import Result

OK = Result(ok=True)
NOT_FOUND = Result.of_rejection(Rejected("NOT_FOUND", "No such order."))
HAND_OFF = Result.of_rejection(HandOff("Fraud"))
HONEST = [
    OK,
    NOT_FOUND,
    standard_results.denied("read"),
    standard_results.failed(timed_out=True),
    standard_results.PREREQUISITE_FAILED,
]
MISTAKES = [
    standard_results.unknown_tool([]),
    *(Result.of_rejection(InvalidArguments("Bad.", kind=it)) for it in "ab"),
]
FINAL = [standard_results.denied("write"), standard_results.OUTCOME_UNKNOWN]


def responses(results):
    return st.lists(st.sampled_from(results), min_size=1, max_size=4)


def turns(results):
    return st.lists(responses(results), min_size=1, max_size=5)


def after(rounds, mode=None):
    """Each call's fingerprint is its outcome."""
    progress = Progress()
    for results in rounds:
        calls = [(PastCall(tool="tool", effect="read", outcome=it.outcome), it.outcome, it) for it in results]
        progress = progress.after_round(mode or Mode.auto(), calls)
    return progress


@given(turns(HONEST))
def test_honest_errors_never_end_a_turn(rounds):
    assert after(rounds).ending is None


@given(turns(HONEST + MISTAKES))
def test_the_user_is_asked_exactly_when_a_mistake_is_in_both_of_the_last_two_responses(rounds):
    repeats = len(rounds) > 1 and any(it in rounds[-2] and it in rounds[-1] for it in MISTAKES)
    assert after(rounds).ending == ("invalid_calls" if repeats else None)


@given(turns(HONEST + MISTAKES), responses(HONEST + MISTAKES), st.sampled_from(FINAL))
def test_a_handoff_outranks_a_final_error_which_outranks_mistakes(rounds, siblings, final):
    assert after([*rounds, [final, *siblings]]).ending == "final_error"
    assert after([*rounds, [final, *siblings, HAND_OFF]]).ending == "hand_off"


@given(turns(HONEST + MISTAKES))
def test_only_errors_that_are_not_retryable_bar_a_call_and_for_the_rest_of_the_turn(rounds):
    outcomes = [it.outcome for results in rounds for it in results]
    progress = after(rounds)
    assert set(progress.barred) == {"NOT_FOUND", "NOT_AUTHORIZED"}.intersection(outcomes)
    assert [call.outcome for call in progress.calls] == outcomes
    assert progress.succeeded("tool") == ("OK" in outcomes)


@given(turns(HONEST + MISTAKES))
def test_any_is_let_go_after_a_valid_call_or_two_rounds(rounds):
    is_let_go = len(rounds) > 1 or any(it in HONEST for it in rounds[0])
    assert (Mode.any() in after(rounds, Mode.any()).obeyed) == is_let_go
    assert after(rounds).obeyed == ()
