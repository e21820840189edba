"""The frame around every tool activity: find the call, count the try, and turn any ending into an answer."""

import time
from collections.abc import Awaitable, Callable

from temporalio.exceptions import ApplicationError

from surecall.activities.runtime import CRASHES_ALLOWED, Runtime, try_again
from surecall.api.errors import Rejected, UnknownConversation
from surecall.api.messages import CardState, Decision
from surecall.journal.entries import AttemptFailed, CallNotes, Verdicts
from surecall.rules import standard_results
from surecall.rules.call_errors import AlreadyRequested, Grounds, Refused, ToolFault
from surecall.rules.ledger import WAITING
from surecall.rules.result import Result
from surecall.store import calls, journal, try_counts
from surecall.store.call_results import Answering
from surecall.store.calls import Call
from surecall.store.sealed import Answer
from surecall.tools import Retry, Tool
from surecall.tools.invocation import LANE, Lane
from surecall.workflows.payloads import CallOutcome, CallRequest

_LANES: dict[str, Lane] = {"read": "read", "prepare": "prepare"}


class Execution:
    """One attempt at one call."""

    def __init__(
        self, runtime: Runtime, call: Call, tries: int, spent: float = 0, decision: Decision | None = None
    ) -> None:
        self.runtime = runtime
        self.call = call
        self.tries = tries
        self.proposal = call.proposal
        self.tool = runtime.tool_of(call.proposal)
        self.retry = self.tool.retry if self.tool else Retry()
        self.verdicts: Verdicts = {}
        self.answering = Answering(
            call, time.monotonic() - spent, CallNotes(verdicts=self.verdicts, tries=tries), decision=decision
        )

    @property
    def has_tries_left(self) -> bool:
        return self.tries < self.retry.attempts

    @property
    def may_run(self) -> bool:
        return self.tries <= self.retry.attempts + CRASHES_ALLOWED

    def runnable_tool(self) -> Tool:
        """The tool as the model saw it. A read may have changed, since its arguments are checked again."""
        tool, proposal = self.tool, self.proposal
        is_binding = proposal.effect != "read" or proposal.has_card
        if tool is None or (is_binding and not tool.is_as(proposal.version, proposal.contract)):
            raise Refused(standard_results.TOOL_CHANGED, CardState.CHANGED)
        if not self.may_run:
            raise Refused(
                standard_results.failed(timed_out=False),
                grounds=Grounds(cause="Its worker died on every try."),
            )
        return tool

    def again(self, code: str) -> Exception:
        return try_again(code, self.runtime.runner.delay(self.retry, self.tries))

    async def answer(self, result: Result, card_state: CardState = CardState.BLOCKED) -> Answer:
        answer = await self.runtime.database.write(self.answering.give, result, card_state)
        if answer is None:
            raise try_again("WRITE_IN_FLIGHT", 0.1)
        return answer

    async def answer_from_ledger(self, key: str) -> Answer:
        return await self.runtime.database.write(self.answering.give_from_ledger, key)

    async def answer_fault(self, fault: ToolFault) -> Answer:
        result = standard_results.failed(timed_out=fault.timed_out)
        if not self.has_tries_left:
            self.answering.notes["cause"] = fault.stack
            return await self.answer(result)
        failed = AttemptFailed(about=self.proposal.subject(), outcome=result.outcome, cause=fault.stack)
        await self.runtime.database.write(journal.append, failed)
        raise self.again(result.outcome)


Body = Callable[[Execution], Awaitable[Answer | CallOutcome]]


async def find_call(runtime: Runtime, request: CallRequest) -> Call:
    call = await runtime.database.read(calls.get, request.conversation, request.seq, request.position)
    if call is None:
        raise UnknownConversation("The conversation is no longer in the database. Start a new one.")
    return call


async def find_new_call(runtime: Runtime, request: CallRequest) -> Call:
    """For the first activity of a call."""
    return runtime.fresh.call(request.seq, request.position) or await find_call(runtime, request)


async def execute(runtime: Runtime, call: Call, request: CallRequest, phase: str, body: Body) -> CallOutcome:
    if call.answer:
        return outcome_of(call.answer)
    work = f"{phase} {call.seq}/{call.position}"
    tries, spent = await runtime.count_try(call.conversation, work)
    run = Execution(runtime, call, tries, spent or 0, request.decision)
    LANE.set(_LANES.get(phase, "recheck"))
    try:
        ended = await (run.answer(standard_results.PREREQUISITE_FAILED) if request.skip else _end(run, body))
    except ApplicationError as retry:
        delay = retry.next_retry_delay.total_seconds() if retry.next_retry_delay else 0
        spent = run.answering.seconds + delay
        await runtime.database.write(try_counts.leave_note, call.conversation, work, spent)
        raise
    if isinstance(ended, CallOutcome):
        return ended
    runtime.fresh.note(call, ended)
    if ended.write and ended.write.state in WAITING:
        runtime.has_due_writes.set()  # Not before the answer, whose lock on the row would hide it.
    return outcome_of(ended)


async def _end(run: Execution, body: Body) -> Answer | CallOutcome:
    try:
        return await body(run)
    except Rejected as rejection:
        return await run.answer(Result.of_rejection(rejection))
    except Refused as refused:
        notes: Grounds = run.answering.notes
        notes.update(refused.grounds)
        return await run.answer(refused.result, refused.card_state)
    except AlreadyRequested as earlier:
        return await run.answer_from_ledger(earlier.key)
    except ToolFault as fault:
        return await run.answer_fault(fault)


def outcome_of(answer: Answer) -> CallOutcome:
    result = answer.result
    return CallOutcome(
        outcome=result.outcome, replayed=result.replayed, final=result.final, write=answer.write
    )
