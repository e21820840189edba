"""What callers can do to a conversation: its updates, its signal and its queries.

After a reset, Temporal's SDK hands over one task's signals and updates in the order of their events, but
on replay it hands over the signals first. So every handler must come to what it would with signals first.
"""

from collections.abc import Callable, Sequence
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from surecall.api.errors import StillWorking, WrongUser
from surecall.api.messages import Cancel, Decision, Message, Snapshot, Turn, Verdict, Working
from surecall.workflows import activity_stubs, payloads, ui_summaries
from surecall.workflows.inbox import Inbox, Pending, parse, refuse
from surecall.workflows.local_attempts import LocalAttempts, current_task
from surecall.workflows.payloads import Found, ModelRequest

# Temporal allows ten updates in flight. Callers past these counts are told to ask again, so that a crowd
# of messages cannot shut out a decision or a cancellation.
_WAITING_SENDERS = 6
WAITING_CALLERS = 8
# One whose signal never comes keeps its place until the card closes.
_EARLY_CALLERS = 2


class Handlers:
    """Handlers queue and wait, and `cancel` may look a turn up. Only the run method changes anything."""

    def __init__(self) -> None:
        self._inbox = Inbox()
        self._attempts = LocalAttempts()
        self._is_open = False
        self._is_leaving = False
        self._callers = 0
        self._early_signals: list[Sequence[Any]] = []

    @workflow.update
    async def send(self, *arguments: Any) -> Turn | Working:
        await self._opened()
        pending = self._inbox.accept(parse(Message, arguments), current_task())
        return await self._turn_of(pending, _WAITING_SENDERS) or Working()

    @send.validator
    def _check_send(self, *arguments: Any) -> None:
        message = parse(Message, arguments)
        known = self._inbox.check(message) if self._is_open else None
        if known and known.turn is None and self._callers >= _WAITING_SENDERS:
            # Refused here, asking again adds nothing to history however long the turn takes.
            raise refuse(StillWorking, "The message is queued. Send it again later for its answer.")

    @workflow.signal
    async def decide(self, *arguments: Any) -> None:
        if self._is_open:
            self._receive(arguments)
        else:
            self._early_signals.append(arguments)

    def _receive(self, arguments: Sequence[Any]) -> None:
        try:
            decision = parse(Decision, arguments)
        except ApplicationError as error:
            self._inbox.receive(None, current_task(), error.message)
            return
        if decision.decision_id is None:
            decision = decision.model_copy(update={"decision_id": f"signal-{workflow.uuid4().hex}"})
        if not self._inbox.receive(decision, current_task()):
            workflow.logger.warning("Too many decisions are waiting, and one was dropped.")

    @workflow.update
    async def verdict(self, *arguments: Any) -> Verdict | Working:
        """What became of a decision that was signalled. This decides nothing."""
        await self._opened()
        decision = parse(Decision, arguments)
        await self._wait(lambda: not self._inbox.is_waiting(decision), WAITING_CALLERS)
        return await self._verdict_on(decision)

    @workflow.update
    async def early_verdict(self, *arguments: Any) -> Verdict | Working:
        """As `verdict`, for a signal that is on its way.

        Temporal gives an update to a worker at once and queues a signal, unless a task is under way already.
        """
        await self._opened()
        inbox, decision = self._inbox, parse(Decision, arguments)

        def is_judged() -> bool:
            is_expected = inbox.is_for_open_card(decision) or inbox.is_waiting(decision)
            return inbox.ruling(decision) is not None or not is_expected

        await self._wait(is_judged, WAITING_CALLERS)
        return await self._verdict_on(decision)

    @early_verdict.validator
    def _check_early_verdict(self, *arguments: Any) -> None:
        if not (self._is_open and self._inbox.is_for_open_card(parse(Decision, arguments))):
            raise refuse(
                StillWorking, "This run has no such card open. Signal the decision, and ask `verdict`."
            )
        if self._callers >= _EARLY_CALLERS:
            raise refuse(
                StillWorking, "Too many callers are waiting. Signal the decision, and ask `verdict`."
            )
        self._check_verdict(*arguments)

    async def _verdict_on(self, decision: Decision) -> Verdict | Working:
        ruling = self._inbox.ruling(decision)
        if ruling is None:
            return Working()
        if ruling.pending is None:
            return Verdict(refusal=ruling.refusal, turn=ruling.turn)
        turn = await self._turn_of(ruling.pending, WAITING_CALLERS)
        return Verdict(refusal=ruling.refusal, turn=turn) if turn else Working()

    @verdict.validator
    def _check_verdict(self, *arguments: Any) -> None:
        """Its signal may be yet to come in this task. A replay would see that first, but sees no refusal."""
        info = workflow.info()
        if self._is_open and info.run_id != info.original_execution_run_id:
            decision = parse(Decision, arguments)
            if not self._inbox.has_received(decision):
                raise refuse(StillWorking, "This run has no such decision. Signal it, and ask again.")

    @workflow.update
    async def cancel(self, *arguments: Any) -> Verdict | Working:
        """Stop the running turn, or a queued one by name. A write that has started is seen through first."""
        await self._opened()
        cancel = parse(Cancel, arguments)
        self._inbox.check_sender(cancel.principal)
        if cancel.message_id and not self._inbox.messages and self._inbox.owner is None:
            await self._resume(cancel.message_id, cancel.principal.user)
        messages = self._inbox.messages
        pending = next((it for it in messages if cancel.message_id in (None, it.message.message_id)), None)
        if pending is None or (pending is not messages[0] and not workflow.patched("cancel-queued")):
            return Verdict()
        if pending.message.principal.user != cancel.principal.user:
            raise refuse(WrongUser, "Only the conversation's own user can cancel its turn.")
        pending.halt, pending.turn = pending.halt or "cancelled", None
        turn = await self._turn_of(pending, WAITING_CALLERS + 1)
        return Verdict(turn=turn) if turn else Working(message_id=pending.message.message_id)

    @workflow.query
    def state(self) -> Snapshot:
        messages = self._inbox.messages
        turn = messages[0].turn if messages else None
        return Snapshot(
            status="awaiting_confirmation" if turn else "working" if messages else "idle",
            user=self._inbox.owner,
            message_id=messages[0].message.message_id if messages else None,
            confirmations=turn.confirmations if turn else [],
            queued=len(messages[1:]),
            last_turn=self._inbox.last_turn,
        )

    @workflow.query
    def is_stopping(self, message_id: str) -> bool:
        """For a delegate's write. The cancellation of a child workflow takes a trip for each level."""
        return any(it.halt for it in self._inbox.messages if it.message.message_id == message_id)

    async def _resume(self, message_id: str, user: str) -> None:
        """A run that was terminated may have left the turn open, and its cards payable."""
        request = ModelRequest(message_id=message_id, round=0, user=user)
        try:
            found = await activity_stubs.start(
                payloads.FIND_TURN, request, Found, f"Find {ui_summaries.quoted(message_id)}"
            )
        except ActivityError as error:
            raise activity_stubs.cause_of(error) from None
        if found.unfinished and not self._inbox.messages:
            self._inbox.resume(found.unfinished)

    def _admit_callers(self) -> None:
        """The signals that came with the start go ahead of its updates, which wait in `_opened`."""
        for arguments in self._early_signals:
            self._receive(arguments)
        self._early_signals.clear()
        self._is_open = True

    async def _opened(self) -> None:
        # A handler can be called before the run method, and so before the carried queue is back in place.
        if not self._is_open:
            await workflow.wait_condition(lambda: self._is_open)

    async def _turn_of(self, pending: Pending, room: int) -> Turn | None:
        await self._wait(lambda: bool(pending.turn or pending.error), room)
        if pending.error:
            raise ApplicationError(pending.error.message, type=pending.error.type, non_retryable=True)
        return pending.turn

    async def _wait(self, is_over: Callable[[], bool], room: int) -> None:
        if is_over() or self._callers >= room:
            return
        self._callers += 1
        try:
            await workflow.wait_condition(lambda: is_over() or self._is_leaving)
        finally:
            self._callers -= 1
