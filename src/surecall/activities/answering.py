"""Giving a call its one answer, in the same transaction as its audit record and the end of its card."""

from dataclasses import dataclass, field, replace

from surecall.core import answers
from surecall.core.confirmation import CardState
from surecall.core.ledger import State
from surecall.core.messages import Decision
from surecall.core.model import Json, JsonObject
from surecall.core.results import Result
from surecall.store import audit, calls, cards, ledger
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.records import Answer


@dataclass
class Answering:
    """What is recorded beside a call's result."""

    call: Call
    seconds: float = 0
    detail: JsonObject = field(default_factory=dict)
    pages: dict[str, Json] = field(default_factory=dict)
    decision: Decision | None = None

    def give(self, tx: Tx, result: Result, card_state: CardState = CardState.BLOCKED) -> Answer | None:
        """Answer a call that has changed nothing. None where it may have: then only the ledger can say."""
        if stored := self._store(tx, Answer(result=result, seconds=self.seconds), card_state):
            return stored
        call = calls.reread(tx, self.call)
        if call.answer or not call.ledger_key:
            return call.answer
        entry = ledger.look(tx, call.ledger_key)
        if entry is None or entry.state is not State.NOT_APPLIED:
            return None
        return self.settle(tx, Answer(result=result, write=entry.write, seconds=self.seconds))

    def give_from_ledger(self, tx: Tx, key: str) -> Answer:
        entry = ledger.look_again(tx, key)
        is_own = entry.request is not None and entry.request.origin == self.call.reference
        is_replay = not is_own and entry.state in (State.SUCCEEDED, State.FAILED)
        result = entry.answer.as_replay() if is_replay else entry.answer
        return self.settle(tx, Answer(result=result, write=entry.write, seconds=self.seconds))

    def settle(self, tx: Tx, answer: Answer) -> Answer:
        """`answer`, unless an overlapping attempt gave its own first."""
        first = self._store(tx, answer, CardState.APPROVED) or calls.reread(tx, self.call).answer
        assert first
        return first

    def _store(self, tx: Tx, answer: Answer, card_state: CardState) -> Answer | None:
        call = self.call
        if not calls.answer(tx, call, answer):
            return None
        key = answer.write.key if answer.write else None
        calls.add_pages(tx, call.conversation, self.pages)
        if call.proposal.effect == "action":
            cards.close(tx, call, card_state, self.decision, key)
        audit.append(tx, event_of(call, answer, self.detail))
        return answer


def event_of(call: Call, answer: Answer, detail: JsonObject) -> audit.Event:
    detail = detail | {
        "version": call.proposal.version,
        "seconds": answer.seconds,
        "view": answer.result.for_model(),
    }
    key = answer.write.key if answer.write else None
    return audit.about(call.proposal, "call", answer.result.outcome, detail, key)


def close_unanswered(tx: Tx, call: Call, twin: Call | None) -> Call | None:
    """Answer a call that no activity will. None while its write is still in flight."""
    answering = Answering(call)
    if twin and twin.answer:
        result = twin.answer.result
        repeated = twin.answer.model_copy(
            update={"result": result.as_replay() if result.ok else result, "seconds": 0}
        )
        return replace(call, answer=answering.settle(tx, repeated))
    card = cards.of_call(tx, call) if call.proposal.effect == "action" else None
    result = answers.CARD_CLOSED[CardState.SUPERSEDED] if card else answers.NOT_RUN
    if answer := answering.give(tx, result, CardState.SUPERSEDED):
        return replace(call, answer=answer)
    key = calls.reread(tx, call).ledger_key
    entry = ledger.look(tx, key) if key else None
    if entry is None or entry.state is State.IN_FLIGHT:
        return None
    return replace(call, answer=answering.give_from_ledger(tx, entry.key))
