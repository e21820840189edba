"""The workflow of a write that outlives its turn: it waits for staff or a provider, and passes outcomes on.

The ledger's row says where the write stands. A new run, after a reset or termination, goes on from there.
"""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from surecall.api.approvals import ApprovalDecision
from surecall.workflows import activity_stubs, payloads, ui_summaries
from surecall.workflows.inbox import parse
from surecall.workflows.payloads import Judged, JudgeRequest, WriteStanding

_MAX_WAITING_DECISIONS = 1_000


@workflow.defn(name=payloads.WRITE_WORKFLOW, sandboxed=False)
class Write:
    @workflow.init
    def __init__(self, key: str) -> None:
        self._key = key
        self._decisions: list[JudgeRequest] = []
        self._is_woken = False

    @workflow.run
    async def run(self, key: str) -> str:
        while True:
            self._is_woken, ready = False, None
            while self._decisions:
                request = self._decisions.pop(0)
                summary = ui_summaries.of_decision(request.decision)
                ready = (await activity_stubs.start(payloads.JUDGE, request, Judged, summary)).ready
            standing = ready or await activity_stubs.start(
                payloads.ADVANCE, key, WriteStanding, "Do what is due"
            )
            workflow.set_current_details(ui_summaries.of_write(standing))
            if self._has_news():
                continue  # A withdrawal goes before a commit.
            if standing.commit:
                await activity_stubs.start(payloads.COMMIT_APPROVED, key, type(None), "Commit", key=key)
            elif standing.seconds is None:
                return standing.state
            elif workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(key)
            else:
                with suppress(TimeoutError):
                    await workflow.wait_condition(
                        self._has_news,
                        timeout=timedelta(seconds=max(standing.seconds, 0.01)),
                        timeout_summary=ui_summaries.of_write_wait(standing),
                    )

    def _has_news(self) -> bool:
        return self._is_woken or bool(self._decisions)

    @workflow.signal
    def decide(self, *arguments: Any) -> None:
        if len(self._decisions) >= _MAX_WAITING_DECISIONS:
            workflow.logger.warning("Too many decisions are waiting, and one was dropped.")
            return
        try:
            self._decisions.append(JudgeRequest(key=self._key, decision=parse(ApprovalDecision, arguments)))
        except ApplicationError as error:
            self._decisions.append(JudgeRequest(key=self._key, problem=error.message))

    @workflow.signal
    def wake(self) -> None:
        """The ledger's row has changed."""
        self._is_woken = True
