"""Running the calls of one model response, each as soon as those it waits for are over."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from temporalio import workflow

from surecall.api.messages import Confirmation, Decision, Write
from surecall.rules.schedule import Delegated, PlannedCall
from surecall.workflows import activity_stubs, payloads, ui_summaries
from surecall.workflows.delegate_stub import run_delegate
from surecall.workflows.local_attempts import LocalAttempts
from surecall.workflows.payloads import (
    CallOutcome,
    CallRequest,
    DelegateOutcome,
    DelegateRequest,
    InTurn,
    OpenCard,
    PlacedCall,
    Step,
)

_ACTIVITY = {"read": payloads.READ, "write": payloads.WRITE, "action": payloads.PREPARE}
_NO_FAILURES = ("OK", "OUTCOME_UNKNOWN", "PENDING")


class Calls:
    def __init__(
        self,
        attempts: LocalAttempts,
        turn: InTurn,
        step: Step,
        halted: Callable[[], object],
        on_approval: Callable[[Decision], None] = lambda _: None,
    ) -> None:
        self._attempts = attempts
        self._turn = turn
        self._step = step
        self._halted = halted
        self._on_approval = on_approval
        self._outcomes = {position: call.outcome for position, call in enumerate(step.calls) if call.outcome}
        self._is_final = False
        self._is_committing = False
        self._running_actions: set[int] = set()
        self._cards: dict[int, list[OpenCard]] = {}
        """A call has one of its own, or its delegate's."""
        self._begun_delegates: set[int] = set()
        self._writes = {write.key: write for write in step.writes}
        units: dict[object, list[int]] = {}
        for position, call in enumerate(step.calls):
            if not call.outcome and call.twin_of is None:
                units.setdefault(position if call.group is None else ("group", call.group), []).append(
                    position
                )
        self._waiting = list(units.values())

    @property
    def open_cards(self) -> list[OpenCard]:
        """No more than one response can have, so that they fit a payload. Delegates' others come later."""
        cards = [it for position in sorted(self._cards) for it in self._cards[position]]
        return cards[: payloads.MAX_CALLS_IN_RESPONSE]

    @property
    def cards(self) -> list[Confirmation]:
        return [it.card for it in self.open_cards]

    @property
    def writes(self) -> list[Write]:
        return list(self._writes.values())

    @property
    def outcomes(self) -> list[tuple[PlannedCall, str]]:
        return [(self._step.calls[position], self._outcomes[position]) for position in sorted(self._outcomes)]

    async def run(self) -> None:
        """Until everything is over, or waits for a card. After a halt, nothing more starts."""
        started: list[asyncio.Task[None]] = []
        while True:
            for unit in [] if self._halted() else [unit for unit in self._waiting if self._is_ready(unit)]:
                self._waiting.remove(unit)
                started.append(asyncio.create_task(self._run_together(unit)))
            if not started:
                return
            done, _ = await workflow.wait(started, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                started.remove(task)
                task.result()

    async def close(
        self, card_id: str, decision: Decision | None, traceparent: str | None = None
    ) -> CallOutcome:
        """Approve or decline a card or, without a decision, let it expire. A delegate then goes on."""
        position, closed = next(
            (position, it) for position, cards in self._cards.items() for it in cards if it.card.id == card_id
        )
        self._cards[position].remove(closed)
        about = {"decision": decision, "decision_traceparent": traceparent}
        by = decision and ui_summaries.quoted(decision.principal.user)
        outcome: CallOutcome | None
        if decision and decision.approve:
            key = closed.at.call.key
            outcome = await self._write(payloads.COMMIT, closed.at, f"approved by {by}", key=key, **about)
        else:
            note = f"declined by {by}" if decision else "expired"
            outcome = await self._attempt(payloads.CLOSE_CARD, closed.at, note, stop=None, **about)
        assert outcome
        if position in self._begun_delegates:
            self._waiting.append([position])
        else:
            self._take(position, outcome)
        return outcome

    def _is_ready(self, unit: Sequence[int]) -> bool:
        calls = [self._step.calls[position] for position in unit]
        if not all(other in self._outcomes for call in calls for other in call.waits_for):
            return False
        # After a final error nothing more is changed. What is left is answered NOT_RUN.
        if not self._is_final or unit[0] in self._begun_delegates:
            return True
        return all((call.effect == "read" and not call.delegated) or self._is_skipped(call) for call in calls)

    def _is_skipped(self, call: PlannedCall) -> bool:
        return any(self._outcomes[other] != "OK" for other in call.needs)

    async def _run_together(self, unit: Sequence[int]) -> None:
        if self._step.calls[unit[0]].effect == "write" and self._attempts.may_have_missed_news:
            await self._attempts.catch_up()
            if self._halted():
                return
        if len(unit) == 1:
            outcomes = [await self._run_one(unit[0])]
        else:
            outcomes = await asyncio.gather(*map(self._run_one, unit))
            # A replay was done by an earlier call, and is not undone.
            if any(it and it.outcome not in _NO_FAILURES for it in outcomes):
                for index, it in reversed(list(enumerate(outcomes))):
                    if it and it.outcome == "OK" and not it.replayed:
                        outcomes[index] = await self._write(
                            payloads.COMPENSATE, self._at(unit[index]), "is undone"
                        )
        for position, outcome in zip(unit, outcomes, strict=True):
            if outcome:
                self._take(position, outcome)

    async def _run_one(self, position: int) -> CallOutcome | None:
        call = self._step.calls[position]
        name, at = _ACTIVITY[call.effect], self._at(position)
        if self._is_skipped(call):
            return await self._attempt(name, at, "is skipped: a prerequisite failed", skip=True)
        if call.delegated:
            return await self._delegate(position, call.delegated)
        if call.effect == "write":
            return await self._write(name, at, key=call.key)
        if call.effect == "read":
            return await self._attempt(name, at, stop=self._halted)
        self._running_actions.add(position)
        try:
            outcome = await self._attempt(name, at, stop=self._halted)
            return await self._commit_unasked(position) if outcome and outcome.needs_no_card else outcome
        finally:
            self._running_actions.remove(position)

    async def _delegate(self, position: int, to: Delegated) -> CallOutcome | None:
        is_resumed = position in self._begun_delegates
        # One that goes on begins by finding its last step, which takes no model call.
        local_seconds = self._step.local_seconds if is_resumed else None
        if position in self._step.local_delegates:
            local_seconds = payloads.LOCAL_SECONDS_WITH_MODEL
        asked = DelegateRequest(
            message_id=self._turn.message_id,
            traceparent=self._turn.traceparent,
            workflow_id=self._turn.workflow_id or workflow.info().workflow_id,
            agent=to.agent,
            arguments=self._step.calls[position].arguments,
            number=to.number,
            is_resumed=is_resumed or None,
            local_seconds=local_seconds,
        )
        self._begun_delegates.add(position)
        # A cancellation that has come already must keep it from starting.
        await self._attempts.catch_up()
        with self._attempts.writing():
            ended = await run_delegate(self._step.conversation, asked, self._halted) or DelegateOutcome()
        self._writes |= {write.key: write for write in ended.writes}
        self._show(position, ended.cards)
        return ended.outcome

    async def _commit_unasked(self, position: int) -> CallOutcome | None:
        """In the model's order and one at a time, as writes go."""
        await workflow.wait_condition(
            lambda: position == min(self._running_actions) and not self._is_committing
        )
        self._is_committing = True
        try:
            await self._attempts.catch_up()
            if self._halted() or self._is_final:
                return None
            return await self._write(
                payloads.WRITE, self._at(position), "needs no card", key=self._step.calls[position].key
            )
        finally:
            self._is_committing = False

    async def _write(
        self, name: str, at: PlacedCall, note: str | None = None, *, key: str | None = None, **about: Any
    ) -> CallOutcome:
        """Always a regular activity, which nothing cancels."""
        call, request = at.call, self._request(at, **about)
        summary = ui_summaries.of_call(call, note)
        with self._attempts.writing():
            return await activity_stubs.start(
                name, request, CallOutcome, summary, seconds=call.timeout, key=key
            )

    async def _attempt(
        self,
        name: str,
        at: PlacedCall,
        note: str | None = None,
        *,
        stop: Callable[[], object] | None = None,
        **about: Any,
    ) -> CallOutcome | None:
        call = at.call
        return await self._attempts.run(
            name,
            self._request(at, **about),
            CallOutcome,
            ui_summaries.of_call(call, note),
            local=at.seq != self._step.seq or at.position not in self._step.regular,
            local_name=None if self._step.unlabelled else payloads.labelled(name, call.tool),
            seconds=call.timeout,
            stop=stop,
        )

    def _at(self, position: int) -> PlacedCall:
        return PlacedCall(seq=self._step.seq, position=position, call=self._step.calls[position])

    def _request(self, at: PlacedCall, **about: Any) -> CallRequest:
        return CallRequest(
            conversation=self._step.conversation,
            seq=at.seq,
            position=at.position,
            tool=at.call.tool,
            call_id=at.call.call_id,
            message_id=self._turn.message_id,
            traceparent=self._turn.traceparent,
            workflow_id=self._turn.workflow_id,
            **about,
        )

    def _take(self, position: int, outcome: CallOutcome) -> None:
        self._is_final |= bool(outcome.final)
        if outcome.write:
            self._writes[outcome.write.key] = outcome.write
        if outcome.card is None:
            self._outcomes[position] = outcome.outcome
            return
        self._show(position, [OpenCard(at=self._at(position), card=outcome.card, approval=outcome.approval)])

    def _show(self, position: int, cards: Sequence[OpenCard]) -> None:
        self._cards[position] = list(cards)
        for approval in filter(None, (it.approval for it in cards)):
            self._on_approval(approval)
