"""What the model activity does besides, for a step that asks delegates and for a delegate's own steps."""

from collections.abc import Sequence
from dataclasses import replace

from surecall.activities.calls.guards import admit, limited
from surecall.activities.calls.scheduling import Candidate
from surecall.activities.model.ask import Response
from surecall.activities.model.load import Loaded
from surecall.activities.runtime import Runtime
from surecall.api.errors import Rejected
from surecall.journal.entries import CallNotes, Verdicts
from surecall.rules import delegation, standard_results, turn
from surecall.rules.call_errors import Refused, ToolFault
from surecall.rules.result import Result
from surecall.rules.schedule import Delegated
from surecall.rules.step_state import StepState
from surecall.store import delegations
from surecall.store.call_results import Answering
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.delegations import Delegation
from surecall.store.sealed import Answer, Report
from surecall.store.transcript import Conversation, StoredStep
from surecall.tools.delegate_tool import DelegateTool

_PASSED = dict.fromkeys(("schema", "authorization", "rules"), "passed")


async def with_shares(runtime: Runtime, loaded: Loaded, policy: turn.Policy) -> turn.Policy:
    """A delegate reads what its siblings have spent before each of its steps, and streams nothing."""
    if (own := loaded.conversation.delegation) is None:
        return policy
    spenders = await runtime.database.read(
        delegations.spenders, loaded.conversation.id, own.call.proposal.message_id
    )
    return replace(policy, always_streams=False, shares=delegation.shares(own.number, own.task, spenders))


async def refusal(runtime: Runtime, loaded: Loaded) -> Response | None:
    """The guards of the call that asks run just before the delegate's first step."""
    own = loaded.conversation.delegation
    if own is None or loaded.transcript.last:
        return None
    proposal, verdicts = own.call.proposal, Verdicts()
    notes, tool = CallNotes(verdicts=verdicts), runtime.tool_of(proposal)
    try:
        if not (isinstance(tool, DelegateTool) and tool.agent == own.agent):
            raise Refused(standard_results.TOOL_CHANGED)
        await limited(runtime, tool.timeout, admit(runtime, tool, proposal, verdicts))
    except Rejected as rejection:
        result = Result.of_rejection(rejection)
    except Refused as refused:
        result = refused.result
        if cause := refused.grounds.get("cause"):
            notes["cause"] = cause
    except ToolFault as fault:
        result, notes["cause"] = standard_results.failed(timed_out=fault.timed_out), fault.stack
    else:
        return None
    return Response(turn.Stop("refused"), refusal=(result, notes))


def concluded(conversation: Conversation, state: StepState, response: Response) -> StepState:
    if not (conversation.delegation and state.turn):
        return state
    refused = response.refusal[0] if response.refusal else None
    return delegation.concluded(
        state, has_answered=isinstance(response.outcome, turn.Replied | turn.Receipted), refused=refused
    )


def number(tx: Tx, conversation: Conversation, message_id: str, candidates: Sequence[Candidate]) -> None:
    """Give each call to a delegate its number, or refuse it. A delegate cannot transfer the conversation."""
    own, count, taken = conversation.delegation, None, 0
    for candidate in (it for it in candidates if not it.refusal):
        if own and candidate.tool and candidate.tool.transfers_to:
            candidate.refusal = delegation.NO_TRANSFER
        elif isinstance(candidate.tool, DelegateTool):
            count = count or delegations.count(tx, conversation.id, message_id)
            candidate.refusal = delegation.refusal(own.task if own else None, taken, count.in_turn)
            taken += not candidate.refusal
            delegated = Delegated(agent=candidate.tool.agent, number=count.last_number + taken)
            candidate.delegated = None if candidate.refusal else delegated


def record(
    tx: Tx,
    conversation: Conversation,
    step: StoredStep,
    calls: Sequence[Call],
    policy: turn.Policy,
    response: Response,
) -> None:
    """In the transaction that stores `step`. So a delegate ends if and only if its call has its answer."""
    own, state, asked = conversation.delegation, step.state, []
    for call, planned in zip(calls, state.calls, strict=False):
        if to := planned.delegated:
            proposal = call.proposal
            request = proposal.arguments["request"]
            task = delegation.task_for(to.agent, request, state, step.seq, policy, own.task if own else None)
            asked.append(Delegation(to.number, to.agent, call, task))
    delegations.add(tx, asked)
    if own is None:
        return
    delegations.note_step(tx, conversation.id, own.number, step.seq, delegation.spent_by(state))
    if state.result:
        spent, has_attempts = state.progress.spent, any(it.effect != "read" for it in state.progress.calls)
        report = Report(number=own.number, spent=spent, has_attempts=has_attempts, citations=state.citations)
        has_begun = step.round or response.result
        notes = response.refusal[1] if response.refusal else CallNotes(verdicts=_PASSED if has_begun else {})
        answer = Answer(result=state.result, seconds=round(spent.seconds, 4), report=report)
        Answering(own.call, notes=notes | CallNotes(tries=1)).settle(tx, answer)
