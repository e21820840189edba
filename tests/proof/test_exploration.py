import pytest

from surecall.rules.ledger import State
from tests.proof.exploration import SCENARIOS, explore
from tests.proof.planted import BUGS


def test_no_interleaving_breaks_a_promise():
    results = [explore(scenario) for scenario in SCENARIOS]
    assert not [str(it) for it in results if it.broken]
    # The small world has no compensation.
    assert {state for it in results for state in it.states} == {None, *State} - {State.UNDONE}


@pytest.mark.parametrize("bug", [it for it in BUGS if it.scenario is not None], ids=lambda it: it.name)
def test_a_planted_bug_is_caught(bug):
    with bug.planted():
        explored = explore(SCENARIOS[bug.scenario])
    assert explored.broken and explored.broken.kind in bug.breaks


def test_a_failure_comes_with_a_shortest_trace():
    bug = next(it for it in BUGS if it.name == "a shadow lets retries through")
    with bug.planted():
        explored = explore(SCENARIOS[bug.scenario])
    assert str(explored).splitlines()[1:] == [
        "  1. key 0: is asked for",
        "  2. key 0: is claimed to run",
        "  3. key 0: its lease lapses",
        "  4. key 0: is claimed to retry under a shadow",
    ]
