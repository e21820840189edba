"""Giving a call its one answer, in the same transaction as its journal entry and the end of its card."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from surecall.api.files import File
from surecall.api.messages import CardState, Decision
from surecall.base_models import Json
from surecall.journal.entries import CallAnswered, CallNotes, Transferred
from surecall.rules import standard_results
from surecall.rules.ledger import State
from surecall.rules.result import Result
from surecall.store import calls, confirmations, files, journal, ledger
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.ledger import Entry
from surecall.store.sealed import Answer


@dataclass
class Answering:
    """What is recorded beside a call's result."""

    call: Call
    started: float | None = None
    """By the monotonic clock, as if the call's tries had followed one another."""
    notes: CallNotes = field(default_factory=lambda: CallNotes())
    pages: dict[str, Json] = field(default_factory=dict)
    files: Sequence[File] = ()
    decision: Decision | None = None

    @property
    def seconds(self) -> float:
        return 0 if self.started is None else round(time.monotonic() - self.started, 4)

    def give(self, tx: Tx, result: Result, card_state: CardState = CardState.BLOCKED) -> Answer | None:
        """Answer with `result`, unless the call has started a write: then only the ledger can say.

        None while that write is in flight.
        """
        proposal = self.call.proposal
        # Locks go in one order everywhere: resource, ledger, limits, call, card.
        entry = ledger.look(tx, proposal.key) if proposal.intent else None
        own = entry if entry and entry.is_from(self.call) else None
        if own and own.state is not State.NOT_APPLIED:
            return None if own.state is State.IN_FLIGHT else self.settle(tx, self._of(own))
        answer = Answer(result=result, write=own and own.write, seconds=self.seconds)
        stored = self._store(tx, answer, card_state, ledger_is_locked=entry is not None)
        return stored or calls.reread(tx, self.call).answer

    def give_from_ledger(self, tx: Tx, key: str) -> Answer:
        return self.settle(tx, self._of(ledger.look_again(tx, key)))

    def offer(self, tx: Tx, own: Entry) -> Answer | None:
        """Answer in the transaction that settles the call's own write. Its claim has closed the card."""
        return self._store(tx, self._of(own), None)

    def settle(self, tx: Tx, answer: Answer) -> Answer:
        """`answer`, unless an overlapping attempt gave its own first."""
        first = self._store(tx, answer, CardState.APPROVED) or calls.reread(tx, self.call).answer
        assert first
        return first

    def _of(self, entry: Entry) -> Answer:
        is_replay = not entry.is_from(self.call) and entry.state in (State.SUCCEEDED, State.FAILED)
        seen = entry.seen_by(self.call.proposal.principal.user)
        result = seen.answer.as_replay() if is_replay else seen.answer
        return Answer(result=result, write=seen.write, seconds=self.seconds)

    def _store(
        self, tx: Tx, answer: Answer, card_state: CardState | None, *, ledger_is_locked: bool = True
    ) -> Answer | None:
        call = self.call
        if call.proposal.is_untrusted and not standard_results.is_fixed(answer.result):
            answer = answer.model_copy(update={"result": answer.result.as_untrusted()})
        if not calls.answer(tx, call, answer, ledger_is_locked=ledger_is_locked):
            return None
        key = answer.write.key if answer.write else None
        calls.add_pages(tx, call.conversation, answer.result.with_its_trust(self.pages))
        files.add(tx, call.conversation, self.files)
        if key and answer.result.replayed and answer.result.files:
            files.copy(tx, key, call.conversation, answer.result.files)
        if card_state and call.proposal.has_card:
            confirmations.close(tx, call, card_state, self.decision, key)
        journal.append(tx, answered(call, answer, self.notes))
        if to := answer.result.transfer:
            proposal = call.proposal
            journal.append(tx, Transferred(about=proposal.subject(), previous=proposal.tool_agent, agent=to))
        return answer


def answered(call: Call, answer: Answer, notes: CallNotes) -> CallAnswered:
    proposal, notes = call.proposal, notes.copy()
    if proposal.digest:  # Its arguments passed when it was planned, whether or not it then ran.
        notes["verdicts"] = {"schema": "passed"} | notes.get("verdicts", {})
    return CallAnswered(
        about=proposal.subject(answer.write.key if answer.write else None),
        outcome=answer.result.outcome,
        step=call.seq,
        position=call.position,
        effect=proposal.effect,
        version=proposal.version,
        seconds=answer.seconds,
        view=answer.result.for_model(),
        write=answer.write,
        **notes,
    )


def close_unanswered(tx: Tx, call: Call, twin: Call | None) -> Call | None:
    """Answer a call that no activity will. None while its write is still in flight."""
    answering = Answering(call)
    if twin and twin.answer:
        result = twin.answer.result
        between = calls.of_step(tx, call.conversation, call.seq)[twin.position + 1 : call.position]
        if result.ok and any(_may_have_changed(it, call) for it in between):
            return replace(call, answer=answering.settle(tx, Answer(result=standard_results.CHANGED_SINCE)))
        repeated = twin.answer.model_copy(
            update={"result": result.as_replay(twin=True) if result.ok else result, "seconds": 0}
        )
        return replace(call, answer=answering.settle(tx, repeated))
    card = confirmations.of_call(tx, call) if call.proposal.has_card else None
    result = standard_results.CARD_CLOSED[CardState.SUPERSEDED] if card else standard_results.NOT_RUN
    answer = answering.give(tx, result, CardState.SUPERSEDED)
    return replace(call, answer=answer) if answer else None


def _may_have_changed(other: Call, call: Call) -> bool:
    answer = other.answer
    has_run = answer and answer.write and answer.write.state != "failed" and not answer.result.replayed
    return bool(has_run) and other.proposal.may_touch_the_same(call.proposal)
