import itertools

from surecall.rules.ledger import WITHOUT_EFFECT, Event, Incident, State, after
from surecall.rules.write_steps import OPEN, Standing, weigh

OF_STEPS = [it for it in State if it not in (State.AWAITING_APPROVAL, State.SIMULATED)]
REPORTED = [it for it in Event if it not in (Event.HOLD, Event.SIMULATION)]  # These end a first claim.


def test_no_event_ends_a_write_against_what_its_steps_say():
    flags = [(False, True)] * 2
    for state, event, steps, is_unwinding, by_operator in itertools.product(
        OPEN, REPORTED, itertools.combinations_with_replacement(OF_STEPS, 2), *flags
    ):
        weighed = weigh(event, Standing(steps, (), is_unwinding), by_operator=by_operator)
        following = None if isinstance(weighed, Incident) else after(state, weighed)
        is_open = bool(set(steps) & set(OPEN))
        if following in (*WITHOUT_EFFECT, State.NOT_APPLIED):
            assert not is_open and State.SUCCEEDED not in steps, (state, event, steps)
        if following is State.SUCCEEDED:
            assert not is_open and (by_operator or not is_unwinding), (state, event, steps)


def test_a_write_ends_as_usual_where_its_steps_do_not_object():
    assert weigh(Event.SUCCESS, Standing([State.SUCCEEDED, State.FAILED])) is Event.SUCCESS
    assert weigh(Event.UNWOUND, Standing([State.UNDONE], [State.SUCCEEDED], True)) is Event.UNWOUND
    assert weigh(Event.DOUBT, Standing([State.SUCCEEDED, State.PENDING])) is Event.STEP_PENDING
