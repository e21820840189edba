"""What a delegate is given, what it may spend, and what it tells the agent that asked.

A delegate's steps are steps of the outer conversation and of its turn. Each delegation has a block of
negative step numbers, so its calls, cards and writes need nothing of their own, and the outer transcript,
which counts up from 1, leaves them out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from surecall.base_models import JsonObject, Record
from surecall.redaction.scrub import scrub_text
from surecall.rules import endings, frames, setbacks, standard_results, wire
from surecall.rules.budget import Budget, Spend
from surecall.rules.progress import Progress
from surecall.rules.result import Result
from surecall.rules.sentences import ENGLISH
from surecall.rules.step_draft import Draft, spend_on_calls
from surecall.rules.step_state import Standing, StepState
from surecall.rules.turn import Policy, Share

MAX_DEPTH = 3
MAX_AT_ONCE = 8
MAX_IN_TURN = 32
_BLOCK = 1_000
_FITS_ITS_BLOCK = Share(Budget(rounds=_BLOCK - 100), Spend())

TOO_DEEP = Result.error(
    "DELEGATION_LIMIT", "Not run: you cannot ask another agent. Answer as far as you can."
)
TOO_MANY_AT_ONCE = Result.error(
    "TOO_MANY_CALLS", "Not run: too many agents were asked at once. Call it again.", retryable=True
)
TOO_MANY_IN_TURN = Result.error(
    "DELEGATION_LIMIT", "Not run: no more agents can be asked for this reply. Answer as far as you can."
)
NO_TRANSFER = Result.error(
    "TOOL_NOT_ALLOWED", "Not run: you do not have the conversation. Answer the agent that asked you."
)


def start_of(number: int) -> int:
    """The step number before a delegation's first. Delegations count from 1 in each conversation."""
    return -(number + 1) * _BLOCK


def number_of(seq: int) -> int | None:
    """The delegation that has this step."""
    return -(seq // _BLOCK) - 1 if seq < 0 else None


def steps_of(number: int) -> range:
    return range(start_of(number) + 1, start_of(number) + _BLOCK)


class Allowance(Record):
    """A budget of an agent that waits at the step `seq`, with what it had spent by then."""

    budget: Budget
    seq: int
    spent: Spend
    prefix: str = ""


class Task(Record):
    """Stored with the step that asks. Users' databases hold these: only add to them."""

    request: str
    depth: int
    allowances: tuple[Allowance, ...]
    state: StepState
    """What the delegate's first step begins with."""


@dataclass(frozen=True)
class Spender:
    """A delegation as of its latest step. `spent` includes the delegates that have answered it."""

    number: int
    asked_in: int
    seq: int
    spent: Spend


def task_for(agent: str, request: str, asker: StepState, seq: int, policy: Policy, own: Task | None) -> Task:
    """`asker` is the state of the step `seq`, which asks, and `own` its task if it is a delegate itself."""
    last = asker.standing.last_round
    # The asker needs one more round, for its answer.
    owed = spend_on_calls(asker.calls) + Spend(rounds=1, tokens=last.tokens, dollars=last.dollars)
    allowances = [Allowance(budget=policy.turn_budget, seq=seq, spent=asker.progress.spent + owed)]
    if own:
        elapsed = Spend(seconds=asker.progress.spent.seconds)
        allowances += [it.model_copy(update={"spent": it.spent + elapsed}) for it in own.allowances]
    else:
        spent = asker.standing.spent + owed
        allowances += [
            Allowance(budget=policy.conversation_budget, seq=seq, spent=spent, prefix="conversation_")
        ]
    state = StepState(
        principal=asker.principal,
        message_digest=asker.message_digest,
        progress=Progress(barred=asker.progress.barred),
        standing=Standing(agent=agent, is_run=asker.standing.is_run, watch=asker.standing.watch),
        setbacks=(),
    )
    return Task(
        request=scrub_text(request),
        depth=own.depth + 1 if own else 1,
        allowances=tuple(allowances),
        state=state,
    )


def first_draft(message_id: str, task: Task) -> Draft:
    return Draft(message_id, 0, task.state, (wire.user_text(endings.from_agent(task.request)),))


def refusal(own: Task | None, at_once: int, in_turn: int) -> Result | None:
    """For one more delegate, beside the `at_once` of this response and the turn's earlier `in_turn`."""
    if own and own.depth >= MAX_DEPTH:
        return TOO_DEEP
    if in_turn + at_once >= MAX_IN_TURN:
        return TOO_MANY_IN_TURN
    return TOO_MANY_AT_ONCE if at_once >= MAX_AT_ONCE else None


def spent_by(state: StepState) -> Spend:
    """What others must count of a delegate. Its time runs beside theirs."""
    return (state.progress.spent + spend_on_calls(state.calls)).model_copy(update={"seconds": 0})


def shares(number: int, task: Task, spenders: Sequence[Spender]) -> list[Share]:
    """The budgets above the delegation `number`, each with what everybody else has spent of it."""

    def under(seq: int) -> Spend:
        running = (it for it in spenders if it.asked_in == seq and it.number != number)
        return sum((it.spent + under(it.seq) for it in running), Spend())

    return [
        _FITS_ITS_BLOCK,
        *(Share(it.budget, it.spent + under(it.seq), it.prefix) for it in task.allowances),
    ]


def concluded(state: StepState, *, has_answered: bool, refused: Result | None = None) -> StepState:
    """A delegate's last step, with the result of the call that asked it. That is never a record."""
    origin = "untrusted" if state.standing.is_exposed else "model"
    return replace(
        state, result=refused or _result(state, has_answered).model_copy(update={"origin": origin})
    )


def _result(state: StepState, has_answered: bool) -> Result:
    turn = state.turn
    assert turn
    if turn.status == "handed_off":
        return Result(ok=False, code="HANDED_OFF", message=turn.detail, final=True, hand_off=True)
    # What bars this agent from trying again must bar the one that asked, or it would ask another.
    is_final = state.progress.ending == "final_error"
    if not has_answered:
        outcomes = setbacks.outcomes(state.writes, state.setbacks or (), whole=True)
        record = " ".join(endings.correction(outcomes, ENGLISH))
        return standard_results.delegate_stopped(str(turn.reason), record, final=is_final)
    data: JsonObject = {"answer": turn.text if turn.output is None else turn.output}
    if state.writes:
        data["writes"] = [
            it.model_dump(mode="json", exclude={"key"}, exclude_none=True) for it in state.writes
        ]
    summary = None if turn.status == "answered" else "It had to answer before it had finished."
    return Result(ok=True, summary=summary, data=frames.defused_throughout(data), final=is_final or None)
