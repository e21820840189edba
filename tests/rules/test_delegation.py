"""However the model calls of a tree of delegates interleave, they keep to the outer budget."""

from dataclasses import dataclass, field, replace

from hypothesis import given
from hypothesis import strategies as st

from surecall import Budget, Principal
from surecall.rules import delegation, turn
from surecall.rules.budget import Spend
from surecall.rules.delegation import Spender, Task
from surecall.rules.sentences import ENGLISH
from surecall.rules.step_draft import charged
from surecall.rules.step_state import StepState

ROUND = Spend(rounds=1)


def policy(budget, shares=()):
    return turn.Policy(True, budget, Budget(), ENGLISH, (), 10**9, False, shares=shares)


@dataclass(eq=False)
class Worker:
    """It stores a step for each reply, as the model activity does."""

    number: int
    asked_in: int
    task: Task
    state: StepState
    seq: int
    stored: Spender | None = None
    asked: turn.Ask | None = None
    has_ended: bool = False
    delegates: list["Worker"] = field(default_factory=list)


def asked_by(state, seq, budget, own, numbers):
    task = delegation.task_for("a", "Go.", state, seq, policy(budget), own)
    return [Worker(it, seq, task, task.state, delegation.start_of(it)) for it in numbers]


@given(st.integers(2, 25), st.integers(1, 4), st.randoms(use_true_random=False))
def test_delegates_pass_a_budget_only_by_calls_that_were_under_way(limit, width, random):
    outer = charged(StepState(Principal(tenant="t", user="u"), ""), ROUND)
    everybody = asked_by(outer, 1, Budget(rounds=limit), None, range(1, width + 1))
    first, calls, most_at_once = list(everybody), 1, 1
    while ready := [it for it in everybody if not it.has_ended and all(d.has_ended for d in it.delegates)]:
        it = random.choice(ready)
        if it.asked is None:
            spent = sum((d.state.progress.spent for d in it.delegates), Spend())
            it.state, it.delegates = charged(it.state, spent), []
            shares = delegation.shares(it.number, it.task, [each.stored for each in everybody if each.stored])
            draft = replace(delegation.first_draft("m", it.task), state=it.state)
            if isinstance(decision := turn.decide(draft, policy(Budget(), shares), None), turn.Ask):
                it.asked, calls = decision, calls + 1
                most_at_once = max(most_at_once, sum(each.asked is not None for each in everybody))
                continue
            it.has_ended = True
        else:
            it.state, it.has_ended, it.asked = charged(it.state, ROUND), bool(it.asked.ending), None
        it.seq += 1
        it.stored = Spender(it.number, it.asked_in, it.seq, delegation.spent_by(it.state))
        if not (it.has_ended or delegation.refusal(it.task, 0, len(everybody))):
            numbers = range(len(everybody) + 1, len(everybody) + 1 + random.randrange(3))
            it.delegates = asked_by(it.state, it.seq, Budget(), it.task, numbers)
            everybody += it.delegates
    assert sum(it.state.progress.spent.rounds for it in first) == calls - 1
    assert limit <= calls + 1 <= limit + most_at_once - 1  # With the outer agent's answer.


@given(st.integers(1, 2_000_000))
def test_a_block_of_steps_is_one_delegations_and_fits_the_column(number):
    block = delegation.steps_of(number)
    assert delegation.number_of(block[0]) == delegation.number_of(block[-1]) == number
    assert -(2**31) < block[0] < block[-1] < delegation.start_of(number - 1) < 0
