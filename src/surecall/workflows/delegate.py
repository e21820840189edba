"""A delegate's workflow: the loop of a turn, as far as its answer or its cards.

It never waits for a person. It returns its cards, the conversation's workflow has them decided, and a new
run goes on from what SQL has. So nothing here is lost when either workflow is terminated or continues as new.
"""

import asyncio

from temporalio import workflow

from surecall.workflows import payloads, ui_summaries
from surecall.workflows.calls import Calls
from surecall.workflows.local_attempts import LocalAttempts
from surecall.workflows.payloads import DelegateOutcome, DelegateRequest, Halt, ModelRequest
from surecall.workflows.steps import Steps


@workflow.defn(name=payloads.DELEGATE, sandboxed=False)
class Delegate:
    def __init__(self) -> None:
        self._halt: Halt | None = None

    @workflow.run
    async def run(self, asked: DelegateRequest) -> DelegateOutcome:
        """If it is cancelled, a write that has started is seen through first."""
        working = asyncio.create_task(self._work(asked))
        try:
            outcome = await asyncio.shield(working)
        except asyncio.CancelledError:
            self._halt = "cancelled"
            await working
            raise
        if outcome is None:
            workflow.continue_as_new(asked.model_copy(update={"is_resumed": True}))
        return outcome

    async def _work(self, asked: DelegateRequest) -> DelegateOutcome | None:
        """None once history is full."""
        attempts = LocalAttempts()
        steps, summary = Steps(attempts), ui_summaries.of_request(asked)
        attempts.limit, steps.calls_model_locally = asked.local_seconds or 0, bool(asked.local_seconds)
        request = ModelRequest(
            message_id=asked.message_id,
            round=0,
            traceparent=asked.traceparent,
            workflow_id=asked.workflow_id,
            delegation=asked.number,
        )
        while not (step := await steps.next(request, summary, lambda: self._halt)).outcome:
            calls = Calls(attempts, asked, step, lambda: self._halt)
            await calls.run()
            if not self._halt:
                if calls.open_cards:
                    return DelegateOutcome(cards=tuple(calls.open_cards), writes=tuple(calls.writes))
                if request.round and workflow.info().is_continue_as_new_suggested():
                    return None
            request = request.model_copy(update={"round": step.round + 1})
            summary = ui_summaries.of_answers(calls.outcomes)
        return DelegateOutcome(outcome=step.outcome, writes=step.writes)
