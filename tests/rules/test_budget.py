from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from surecall.rules.budget import DEFAULT_TURN_BUDGET, Budget, Spend

amounts, limits = st.integers(0, 20), st.integers(1, 60)
spends = st.builds(Spend, rounds=amounts, calls=amounts, seconds=amounts, tokens=amounts, dollars=amounts)
budgets = st.fixed_dictionaries({}, optional=dict.fromkeys(Budget.model_fields, st.none() | limits)).map(
    Budget.model_validate
)


@given(budgets, spends, spends)
def test_a_limit_once_reached_stays_reached_and_is_also_near(budget, spent, more):
    if budget.reached(spent):
        assert budget.reached(spent + more)
        assert budget.near(spent, more)


@given(spends, spends)
def test_no_limit_is_never_near(spent, last_round):
    assert Budget().near(spent, last_round) is None


@given(st.sampled_from(["rounds", "tokens", "dollars"]), limits)
def test_rounds_of_one_size_end_with_an_answer_inside_the_limit_and_waste_little_of_it(name, limit):
    budget, each = Budget(**{name: limit + 3}), Spend(rounds=1, tokens=3, dollars=Decimal(3))
    spent = each
    while not budget.near(spent, each):
        spent += each
    with_answer = getattr(spent + each, name)
    if spent != each:  # Nothing is known of a round's size before the first.
        assert limit + 3 - getattr(each, name) <= with_answer <= limit + 3


@given(limits, spends)
def test_what_is_left_runs_out_exactly_at_the_limit(limit, spent):
    calls, time = Budget(calls=limit), Budget(time=timedelta(seconds=limit))
    assert (calls.calls_left(spent) == 0) == (calls.reached(spent) == "calls")
    assert (time.seconds_left(spent) <= 0) == (time.reached(spent) == "time")


@given(budgets)
def test_setting_or_lifting_one_limit_keeps_the_other_defaults(budget):
    for name, limit in budget.over(DEFAULT_TURN_BUDGET):
        assert limit == getattr(budget if name in budget.model_fields_set else DEFAULT_TURN_BUDGET, name)


@pytest.mark.parametrize(
    "bad", [{"rounds": 0}, {"dollars": -1}, {"dollars": "NaN"}, {"time": 0}, {"round": 5}], ids=str
)
def test_a_senseless_limit_is_refused(bad):
    with pytest.raises(ValidationError):
        Budget(**bad)
