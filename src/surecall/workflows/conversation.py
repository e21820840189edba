"""The conversation workflow: one turn at a time, each a loop of model response, calls and confirmations."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, FailureError

from surecall.api.errors import Interrupted, InvalidMessage
from surecall.api.messages import Address, Decision, Turn
from surecall.workflows import activity_stubs, payloads, ui_summaries
from surecall.workflows.alarm import Alarm
from surecall.workflows.calls import Calls
from surecall.workflows.inbox import Pending, Ruling, parse, refuse
from surecall.workflows.payloads import (
    Found,
    InTurn,
    ModelRequest,
    Received,
    Review,
    ReviewRequest,
    Start,
    Step,
)
from surecall.workflows.steps import Steps
from surecall.workflows.text_handlers import TextHandlers

# Recorded histories replay only under the numbers that they were recorded with.
_MAX_HISTORY_EVENTS = 2_000
_MAX_HISTORY_BYTES = 2_000_000
_FIRST_IDLE_SECONDS = 3_600.0
_EARLIER_RUN = 0  # As an arrival number: before all of this run's.


# Nothing of the application's runs here, so the sandbox would only cost time.
@workflow.defn(name=payloads.CONVERSATION, sandboxed=False)
class Conversation(TextHandlers):
    """To add to it, subclass it under the same workflow name and list that in `App(workflows=...)`."""

    address: Address

    @workflow.run
    async def run(self, start: Any = None) -> None:
        self._open(parse(Start, [start]))
        await workflow.wait_condition(lambda: self._is_open)  # Handlers that came with the start go first.
        serving = asyncio.create_task(self._serve())
        try:
            await asyncio.shield(serving)
        except asyncio.CancelledError:
            self._is_cancelled = True
            for pending in self._inbox.messages[:1]:
                pending.halt = "cancelled"
            await serving
            for pending in list(self._inbox.messages):
                self._inbox.fail(
                    pending, refuse(Interrupted, "The workflow was cancelled. Send the message again.")
                )
            await self._release_callers()
            raise
        await self._release_callers()
        if self._inbox.has_work or self._history_is_full():
            carried = self._inbox.carried(self._idle_seconds)
            workflow.continue_as_new(self._start.model_copy(update={"carried": carried}))

    async def after_turn(self, turn: Turn) -> None:
        """For subclasses. It can run again for the same `turn.message_id`."""

    def _open(self, start: Start) -> None:
        if start.workflow_id != workflow.info().workflow_id:
            raise refuse(InvalidMessage, f"This conversation's workflow ID must be {start.workflow_id}")
        self.address = Address(agent=start.agent, tenant=start.tenant, conversation_id=start.conversation_id)
        self._start = start.model_copy(update={"carried": None})
        self._idle_seconds = start.carried.idle_seconds if start.carried else _FIRST_IDLE_SECONDS
        self._idle_alarm = Alarm("Close if idle")
        self._is_cancelled = False
        self._steps = Steps(self._attempts)
        self._inbox.tenant = start.tenant
        if start.carried:
            self._inbox.restore(start.carried)
        self._admit_callers()

    async def _serve(self) -> None:
        inbox = self._inbox
        while not (self._is_cancelled or self._history_is_full()):
            if inbox.messages and not inbox.decision_is_next():
                await self._take_turn(inbox.messages[0])
            elif inbox.decisions:
                await self._review(inbox.decisions[0])
            elif not await self._wait_for_work():
                return

    async def _take_turn(self, pending: Pending) -> None:
        """Returns early when history is full. The next run finds the turn's steps in SQL and goes on."""
        summary = ui_summaries.of_message(pending.message) if pending.round == 0 else "Resume the turn"
        turn = InTurn(message_id=pending.message.message_id, traceparent=pending.message.traceparent)
        if pending.message.is_run and self._inbox.owner is None:
            # Nobody waits to press Stop, so a whole run may take one task. Even a refused one then closes.
            self._attempts.limit, self._steps.calls_model_locally = payloads.LOCAL_SECONDS_WITH_MODEL, True
            self._idle_seconds = 0
        try:
            while not (step := await self._next_step(pending, summary)).turn:
                pending.round = step.round
                calls = Calls(self._attempts, turn, step, lambda: pending.halt, self._see_through)
                if not await self._answer(calls, pending, step):
                    return
                pending.round += 1
                summary = ui_summaries.of_answers(calls.outcomes)
                if self._history_is_full() and not pending.halt:
                    return
        except ActivityError as error:
            self._inbox.fail(pending, activity_stubs.cause_of(error))
            self._inbox.shown.clear()
            return
        self._idle_seconds = self._idle_seconds if step.idle_seconds is None else step.idle_seconds
        self._inbox.finish(pending, step.turn)
        self._attempts.note_answer()
        self._inbox.shown.clear()
        try:
            await self.after_turn(step.turn)
        except FailureError:
            workflow.logger.exception("after_turn failed, and the conversation goes on.")

    async def _next_step(self, pending: Pending, summary: str) -> Step:
        def note_owner() -> None:
            self._inbox.owner = pending.message.principal.user

        return await self._steps.next(self._request(pending), summary, lambda: pending.halt, note_owner)

    def _request(self, pending: Pending) -> ModelRequest:
        message = pending.message
        if pending.round:
            return ModelRequest(
                message_id=message.message_id, round=pending.round, traceparent=message.traceparent
            )
        start = None if self._inbox.owner else self._start
        return ModelRequest(message_id=message.message_id, round=0, message=message, start=start)

    async def _answer(self, calls: Calls, pending: Pending, step: Step) -> bool:
        """Run one response's calls, and wait for the user where they need it. False when history is full."""
        inbox, has_progressed = self._inbox, False
        while True:
            await calls.run()
            if pending.halt or not calls.cards:
                return True
            inbox.shown = {card.id: inbox.shown.get(card.id, inbox.arrivals) for card in calls.cards}
            if has_progressed and self._history_is_full():
                return False
            has_progressed = True
            # A card whose approval is being seen through is not open, and must not be shown again.
            if not any(it.arrival == _EARLIER_RUN for it in inbox.decisions):
                pending.turn = Turn(
                    message_id=pending.message.message_id,
                    status="awaiting_confirmation",
                    text=step.text or "",
                    confirmations=calls.cards,
                    writes=calls.writes,
                    notices=list(step.notices),
                    agent=step.agent,
                    citations=step.citations or [],
                )
            await self._wait_for_user(calls, pending)

    async def _wait_for_user(self, calls: Calls, pending: Pending) -> None:
        inbox = self._inbox
        soonest = min(calls.cards, key=lambda card: card.expires_at)
        length = workflow.info().get_current_history_length()

        def has_filled_up() -> bool:
            """Callers who ask again add to history without bringing any work."""
            return workflow.info().get_current_history_length() > length and self._history_is_full()

        # Current details are no command, so history stays as it is. A subclass may have set its own.
        shown = f"\n\n{ui_summaries.of_cards(calls.cards)}"
        workflow.set_current_details(workflow.get_current_details() + shown)
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: bool(pending.halt or inbox.next_for_cards()) or has_filled_up(),
                timeout=max(soonest.expires_at - workflow.now(), timedelta(milliseconds=1)),
                timeout_summary=ui_summaries.of_wait(str(inbox.owner), soonest),
            )
        workflow.set_current_details(workflow.get_current_details().replace(shown, ""))
        event = inbox.next_for_cards()
        if pending.halt:
            pending.turn = None
        elif event is None and has_filled_up() and workflow.now() < soonest.expires_at:
            return
        elif event is None:
            pending.turn = None
            await calls.close(soonest.id, None)
        elif isinstance(event, Pending):
            if await self._is_new(event):
                pending.halt, pending.turn = "superseded", None
        elif (decision := event.decision) and inbox.is_for_open_card(decision):
            if decision.approve and self._attempts.may_have_missed_news:
                await self._attempts.catch_up()
                return  # The decision is still first in its queue.
            pending.turn = None
            outcome = await calls.close(decision.confirmation_id, decision, event.traceparent)
            inbox.rule(event, Ruling(outcome.refusal, pending))
        else:
            await self._review(event)

    def _see_through(self, approval: Decision) -> None:
        """An earlier run began this commit and was ended. It comes before anything else."""
        self._inbox.decisions.insert(0, Received(arrival=_EARLIER_RUN, decision=approval))

    async def _is_new(self, typed: Pending) -> bool:
        """A late repeat of an old message, or a message that will be refused, must not withdraw a card."""
        summary = f"Check message {ui_summaries.quoted(typed.message.message_id)}"
        try:
            found = await self._attempts.finish(payloads.FIND_TURN, self._request(typed), Found, summary)
        except ActivityError as error:
            self._inbox.fail(typed, activity_stubs.cause_of(error))
            return False
        if found.turn:
            self._inbox.finish(typed, found.turn)
        return found.turn is None

    async def _review(self, received: Received) -> None:
        """Audit a decision that meets no open card, or resume the turn that an earlier run showed it in."""
        inbox, request = self._inbox, ReviewRequest(address=self.address, received=received)
        review = await self._attempts.finish(
            payloads.REVIEW_DECISION, request, Review, "Review a decision with no open card"
        )
        pending = inbox.resume(review.resume) if review.resume else None
        if review.card_is_open:
            inbox.decisions[inbox.decisions.index(received)] = received.model_copy(update={"resumed": True})
        else:
            inbox.rule(received, Ruling(review.refusal, pending, review.turn))

    async def _wait_for_work(self) -> bool:
        """False once idle for long enough. One timer serves many turns, since each timer is billed."""
        until = workflow.now() + timedelta(seconds=self._idle_seconds)

        def is_needed() -> bool:
            return self._inbox.has_work or self._is_cancelled or self._history_is_full()

        while not is_needed():
            if workflow.now() >= until:
                return False
            await self._idle_alarm.wait(until, is_needed)
        return True

    def _history_is_full(self) -> bool:
        info = workflow.info()
        return (
            info.get_current_history_length() > _MAX_HISTORY_EVENTS
            or info.get_current_history_size() > _MAX_HISTORY_BYTES
            or info.is_continue_as_new_suggested()
        )

    async def _release_callers(self) -> None:
        """Whoever still waits is told `working`, and the client asks the next run."""
        self._is_leaving = True
        await workflow.wait_condition(workflow.all_handlers_finished)
