"""The updates behind `chat.receive`. Each runs one activity, and changes nothing in the workflow."""

from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ActivityError

from surecall.api.errors import StillWorking
from surecall.api.messages import Principal
from surecall.base_models import Record
from surecall.workflows import activity_stubs, payloads, ui_summaries
from surecall.workflows.handlers import WAITING_CALLERS, Handlers
from surecall.workflows.inbox import parse, refuse
from surecall.workflows.payloads import (
    Attemptable,
    Reading,
    ReadTextRequest,
    Start,
    TextReply,
    WriteTextRequest,
)

T = TypeVar("T", bound=Record)


class TextHandlers(Handlers):
    _start: Start

    @workflow.update
    async def read_text(self, *arguments: Any) -> Reading:
        await self._opened()
        request = parse(ReadTextRequest, arguments)
        request = request.model_copy(update={"start": self._start, "is_busy": bool(self._inbox.messages)})
        summary = f"Read message {ui_summaries.quoted(request.message.message_id)}"
        return await self._run_for(request.message.principal, payloads.READ_TEXT, request, Reading, summary)

    @workflow.update
    async def write_text(self, *arguments: Any) -> TextReply:
        await self._opened()
        request = parse(WriteTextRequest, arguments)
        return await self._run_for(
            request.principal, payloads.WRITE_TEXT, request, TextReply, "Write the reply"
        )

    @read_text.validator
    def _check_read_text(self, *arguments: Any) -> None:
        self._check_room(parse(ReadTextRequest, arguments).message.principal)

    @write_text.validator
    def _check_write_text(self, *arguments: Any) -> None:
        self._check_room(parse(WriteTextRequest, arguments).principal)

    def _check_room(self, principal: Principal) -> None:
        if self._is_open:
            self._inbox.check_sender(principal)
        if self._is_leaving or self._callers >= WAITING_CALLERS:
            raise refuse(StillWorking, "The conversation is busy. Ask again.")

    async def _run_for(
        self, principal: Principal, name: str, request: Attemptable, result: type[T], summary: str
    ) -> T:
        self._inbox.check_sender(principal)
        self._callers += 1
        try:
            return await self._attempts.finish(name, request, result, summary, local=self._attempts.is_idle)
        except ActivityError as error:
            raise activity_stubs.cause_of(error) from None
        finally:
            self._callers -= 1
