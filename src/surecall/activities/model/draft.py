"""The next step of a transcript, while it is being put together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from pydantic_core import to_json

from surecall.activities.calls import scheduling
from surecall.api.messages import Flag, Message, Status, Turn, Write
from surecall.base import JsonObject
from surecall.journal.entries import JournalEntry, MessageReceived, Subject, TurnEnded
from surecall.quality import feedback
from surecall.redaction.scrub import scrub_text
from surecall.rules import endings, idempotency, setbacks, standard_results, visible_files, wire
from surecall.rules.budget import Spend
from surecall.rules.progress import PastCall, Progress
from surecall.rules.schedule import critical_path
from surecall.store import calls, files, late_news, provisional_text, transcript
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.provisional_text import TextAttempt
from surecall.store.sealed import Standing, StepState, StoredPlan
from surecall.store.transcript import Conversation, StoredStep, Transcript

_CARD_CHARACTERS = 2_000


def digest_of(message: Message) -> str:
    return idempotency.fingerprint(
        message.kind, scrub_text(message.text), *(file.id for file in message.files)
    )


def _attempt(call: Call, plan: StoredPlan | None) -> setbacks.Attempt:
    assert call.answer
    proposal = call.proposal
    name = proposal.tool.removeprefix("prepare_") if proposal.effect == "action" else proposal.tool
    return setbacks.Attempt(
        proposal.tool,
        name.replace("_", " ").capitalize(),
        proposal.digest,
        proposal.resource,
        proposal.arguments,
        call.answer.result,
        call.answer.write,
        plan.summary if plan else None,
    )


def joined(said: str, lines: Sequence[str]) -> str:
    """Scrubbed apart, or the start of a secret in the model's words could take Surecall's lines with it."""
    said = scrub_text(said)
    return "\n".join([said.strip(), *lines]).strip() if lines else said


@dataclass
class Draft:
    conversation: Conversation
    transcript: Transcript
    message_id: str
    round: int
    state: StepState
    contents: list[JsonObject]
    notes: Mapping[str, str]
    entries: list[JournalEntry] = field(default_factory=list)
    candidates: list[scheduling.Candidate] = field(default_factory=list)
    notice_ids: Sequence[int] = ()
    calls: list[Call] = field(default_factory=list)
    flags: list[Flag] | None = None
    """None unless the answer check has run."""
    is_sampled: bool = False

    @classmethod
    def of_message(
        cls,
        conversation: Conversation,
        known: Transcript,
        message: Message,
        news: Mapping[int, Write],
        notes: Mapping[str, str],
    ) -> Self:
        # The client has scrubbed the text already, but a raw Temporal caller may not have.
        message = message.model_copy(update={"text": scrub_text(message.text)})
        standing = known.last.state.standing if known.last else Standing()
        paged = bool(known.last and known.last.state.progress.paged)
        state = StepState(
            principal=message.principal,
            message_digest=digest_of(message),
            message=message,
            asked_mode=message.mode,
            stream=message.stream or None,
            progress=Progress(failed_turns=standing.failed_turns, paged=paged),
            standing=standing,
            setbacks=(),
            notices=tuple(endings.note(write, notes) for write in news.values()),
        )
        said = wire.user_message(
            map(endings.news_for_model, news.values()), message.files, endings.framed(message)
        )
        draft = cls(conversation, known, message.message_id, 0, state, [said], notes, notice_ids=list(news))
        draft.entries.append(MessageReceived(about=draft.about, outcome=message.kind, message=message))
        return draft

    @classmethod
    def of_answers(
        cls,
        conversation: Conversation,
        known: Transcript,
        answered: Sequence[Call],
        plans: Mapping[int, StoredPlan],
        notes: Mapping[str, str],
    ) -> Self:
        """`plans` has what the calls' cards showed, by position."""
        assert known.last
        before = known.last.state
        given = [(call.proposal, call.answer) for call in answered if call.answer]
        assert len(given) == len(answered), "Gemini refuses a transcript with an unanswered call"
        past = [
            (
                PastCall(tool=call.tool[:64], effect=call.effect, outcome=it.result.outcome),
                call.fingerprint,
                it.result,
            )
            for call, it in given
        ]
        writes = {write.key: write for write in (*before.writes, *(it.write for _, it in given if it.write))}
        attempts = [_attempt(it, plans.get(it.position)) for it in answered if it.proposal.effect != "read"]
        earlier = setbacks.of_writes(before.writes) if before.setbacks is None else before.setbacks
        shown = (f"{it.summary} {to_json(it.shown).decode()}"[:_CARD_CHARACTERS] for it in plans.values())
        changes = {
            "writes": tuple(writes.values()),
            "setbacks": setbacks.after_round(earlier, attempts),
            "cards": (*before.cards, *shown),
            "progress": before.progress.after_round(before.mode, past),
        }
        state = before.model_copy(
            update={"message": None, "calls": (), "text": None, "signed": None} | changes
        )
        responses = wire.function_responses(
            (call.wire_id, call.tool, it.result.for_model()) for call, it in given
        )
        responses = visible_files.with_results_files(responses, [it.result.files for _, it in given])
        draft = cls(
            conversation, known, known.last.message_id, known.last.round + 1, state, [responses], notes
        )
        seconds = critical_path([call.waits_for for call in before.calls], [it.seconds for _, it in given])
        # A call that a limit turned away uses none of the budget: the model may be told to make it again.
        taken = sum(
            it.result not in (standard_results.OVER_BUDGET, standard_results.TOO_MANY_CALLS)
            for _, it in given
        )
        draft.spend(Spend(calls=taken, seconds=seconds))
        return draft

    @cached_property
    def speech(self) -> TextAttempt:
        return TextAttempt(self.conversation.id, self.message_id, self.transcript.seq + 1, self.state.message)

    def change(self, **values: Any) -> None:
        self.state = self.state.model_copy(update=values)

    def change_standing(self, **values: Any) -> None:
        self.change(standing=self.state.standing.model_copy(update=values))

    def spend(self, spend: Spend) -> None:
        self.change(progress=self.state.progress.plus(spend))
        self.change_standing(spent=self.state.standing.spent + spend)

    def announce(self, ending: str) -> None:
        """Tell the model why it gets no tools. Changing the instructions for that would spoil the cache."""
        self.contents[0] = wire.with_note(self.contents[0], endings.last_words(ending))

    def outcomes(self, *, whole: bool) -> list[tuple[str, str]]:
        return setbacks.outcomes(self.state.writes, self.state.setbacks or (), whole=whole)

    @property
    def about(self) -> Subject:
        return Subject(self.conversation.address, self.conversation.user, self.message_id)

    def finish(self, status: Status, text: str, reason: str | None = None, detail: str | None = None) -> None:
        """`text` has been scrubbed."""
        state = self.state
        self.change(
            turn=Turn(
                message_id=self.message_id,
                status=status,
                text=text.strip(),
                writes=list(state.writes),
                notices=list(state.notices),
                flags=[*state.flags, *(self.flags or [])],
                reason=reason,
                detail=detail and scrub_text(detail),
            )
        )

    def stop(self, status: Status, text: str, reason: str, detail: str | None = None) -> None:
        """End in Surecall's own words, which say what was done and take the model's turn."""
        text = joined(text, endings.lines(self.outcomes(whole=True), self.notes))
        if self.contents:
            self.contents.append(wire.model_text(text or endings.FILLER))
        self.finish(status, text, reason, detail)

    def save(self, tx: Tx) -> Transcript | None:
        """None where another attempt has taken this place in the transcript."""
        conversation, seq = self.conversation.id, self.transcript.seq + 1
        self.calls, planned, refusals = scheduling.plan(tx, conversation, seq, self.candidates)
        step = StoredStep(seq, self.message_id, self.round, self.state.model_copy(update={"calls": planned}))
        size = transcript.append(tx, conversation, step, self.contents)
        if size is None:
            return None
        calls.add(tx, self.calls)
        if (message := self.state.message) and message.files:
            files.claim(tx, self.conversation, message.files)
        if self.contents:
            late_news.mark_told(tx, conversation, self.notice_ids)
        if self.is_sampled:
            feedback.add_sample(tx, conversation, seq)
        turn = self.state.turn
        entries = [*self.entries, *refusals, *([self._ended(turn)] if turn else [])]
        provisional_text.settle(tx, self.speech, self._streamed_text(step.state), entries)
        return self.transcript.plus(step, self.contents, size)

    def _streamed_text(self, state: StepState) -> str:
        if state.turn:
            return state.turn.text if state.stream else ""
        # What the model says beside its calls is unchecked, and stays only where it introduces a card.
        return (
            (state.text or "") if any(it.effect == "action" and not it.outcome for it in state.calls) else ""
        )

    def _ended(self, turn: Turn) -> TurnEnded:
        return TurnEnded(
            about=self.about,
            outcome=turn.status,
            turn=turn,
            spent=self.state.progress.spent,
            checked=self.flags is not None,
            flags=turn.flags,
        )
