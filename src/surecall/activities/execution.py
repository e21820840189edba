"""The frame around every tool activity: find the call, count the try, and turn any ending into an answer."""

import time
from collections.abc import Awaitable, Callable

from surecall.activities.answering import Answering
from surecall.activities.faults import Refused, ToolFault
from surecall.activities.guards import Verdicts
from surecall.activities.runtime import CRASHES_ALLOWED, Runtime, try_again
from surecall.core import answers
from surecall.core.confirmation import CardState
from surecall.core.errors import Rejected, UnknownConversation
from surecall.core.results import Result
from surecall.core.steps import CallOutcome, CallRequest
from surecall.store import audit, calls
from surecall.store.calls import Call
from surecall.store.records import Answer
from surecall.tools import Retry, Tool


class Execution:
    """One attempt at one call."""

    def __init__(self, runtime: Runtime, call: Call, request: CallRequest, tries: int) -> None:
        self.runtime = runtime
        self.call = call
        self.tries = tries
        self.proposal = call.proposal
        if request.decision:
            # The approver's roles are the fresher ones. That this is the same user is judged before any use.
            self.proposal = call.proposal.model_copy(update={"principal": request.decision.principal})
        self.tool = runtime.tool_of(call.proposal)
        self.retry = self.tool.retry if self.tool else Retry()
        self.verdicts: Verdicts = {}
        self.answering = Answering(
            call, detail={"verdicts": self.verdicts, "tries": tries}, decision=request.decision
        )
        self._started = time.monotonic()

    @property
    def has_tries_left(self) -> bool:
        return self.tries < self.retry.attempts

    @property
    def may_run(self) -> bool:
        return self.tries <= self.retry.attempts + CRASHES_ALLOWED

    def runnable_tool(self) -> Tool:
        """The tool as the model saw it. A read may have changed, since its arguments are checked again."""
        tool = self.tool
        if tool is None or (tool.effect != "read" and tool.version != self.proposal.version):
            raise Refused(answers.TOOL_CHANGED, CardState.CHANGED)
        if not self.may_run:
            raise Refused(answers.failed(timed_out=False), detail={"cause": "Its worker died on every try."})
        return tool

    def again(self, code: str) -> Exception:
        return try_again(code, self.retry.delay(self.tries))

    async def answer(self, result: Result, card_state: CardState = CardState.BLOCKED) -> Answer:
        self._stop_clock()
        answer = await self.runtime.database.write(self.answering.give, result, card_state)
        if answer is None:
            raise try_again("WRITE_IN_FLIGHT", 0.1)
        return answer

    async def answer_from_ledger(self, key: str) -> Answer:
        self._stop_clock()
        return await self.runtime.database.write(self.answering.give_from_ledger, key)

    def _stop_clock(self) -> None:
        self.answering.seconds = round(time.monotonic() - self._started, 4)

    async def answer_fault(self, fault: ToolFault) -> Answer:
        result = answers.failed(timed_out=fault.timed_out)
        if not self.has_tries_left:
            self.answering.detail["cause"] = fault.stack
            return await self.answer(result)
        failed = audit.about(self.proposal, "attempt_failed", result.outcome, {"cause": fault.stack})
        await self.runtime.database.write(audit.append, failed)
        raise self.again(result.outcome)


async def find_call(runtime: Runtime, request: CallRequest) -> Call:
    call = await runtime.database.read(calls.get, request.conversation, request.seq, request.position)
    if call is None:
        raise UnknownConversation("The conversation is no longer in the database. Start a new one.")
    return call


async def execute(
    runtime: Runtime,
    call: Call,
    request: CallRequest,
    phase: str,
    body: Callable[[Execution], Awaitable[Answer | CallOutcome]],
) -> CallOutcome:
    if call.answer:
        return outcome_of(call.answer)
    tries, _ = await runtime.count_try(call.conversation, f"{phase} {call.seq}/{call.position}")
    execution = Execution(runtime, call, request, tries)
    try:
        if request.skip:
            raise Refused(answers.PREREQUISITE_FAILED)
        ended = await body(execution)
    except Rejected as rejection:
        ended = await execution.answer(Result.of_rejection(rejection))
    except Refused as refused:
        execution.answering.detail.update(refused.detail)
        ended = await execution.answer(refused.result, refused.card_state)
    except ToolFault as fault:
        ended = await execution.answer_fault(fault)
    return outcome_of(ended) if isinstance(ended, Answer) else ended


def outcome_of(answer: Answer) -> CallOutcome:
    return CallOutcome(outcome=answer.result.outcome, replayed=answer.result.replayed, write=answer.write)
