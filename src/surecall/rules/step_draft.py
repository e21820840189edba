"""A step before it is stored. It begins with a message, or with the answers to the last step's calls."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from pydantic_core import to_json

from surecall.api.citations import Citation, merged
from surecall.api.messages import Flag, Message, Status, Turn, Write
from surecall.base_models import Json, JsonObject
from surecall.redaction.scrub import scrub_text
from surecall.rules import (
    endings,
    found_tools,
    idempotency,
    setbacks,
    standard_results,
    transfers,
    visible_files,
    wire,
)
from surecall.rules.budget import Spend
from surecall.rules.progress import PastCall, Progress
from surecall.rules.provenance import Exposure
from surecall.rules.result import Effect, Result
from surecall.rules.schedule import PlannedCall, critical_path
from surecall.rules.sentences import Sentences
from surecall.rules.step_state import Standing, StepState

_CARD_CHARACTERS = 2_000
# A call that a limit turned away uses none of the budget: the model may be told to make it again.
_TURNED_AWAY = (standard_results.OVER_BUDGET.code, standard_results.TOO_MANY_CALLS.code)


class ShownCard(NamedTuple):
    summary: str
    plan: Json


@dataclass(frozen=True)
class AnsweredCall:
    tool: str
    effect: Effect
    result: Result
    wire_id: str | None = None
    arguments: Json = None
    digest: str = ""
    fingerprint: str = ""
    resource: str | None = None
    write: Write | None = None
    card: ShownCard | None = None
    seconds: float = 0
    citations: list[Citation] | None = None
    """Those of a delegate."""
    delegated_spend: Spend | None = None
    delegated_rounds: "Sequence[Sequence[AnsweredCall]]" = ()
    """Of a delegate: the writes and actions of each of its responses, and of its own delegates'."""


@dataclass(frozen=True)
class Draft:
    message_id: str
    round: int
    state: StepState
    contents: tuple[JsonObject, ...]
    """What the step adds to the transcript: the prompt, and then the model's turn."""
    hand_off_reason: str | None = None
    """Where a tool has asked for a person."""
    was_compacted: bool = False
    answer_flags: Sequence[Flag] | None = None
    """None unless the answer check has run on the turn's answer."""
    output: Json = None
    answered: Sequence[AnsweredCall] = ()
    exposures: tuple[Exposure, ...] = ()
    """Untrusted content that is neither in the message nor in an answer."""
    lead: tuple[JsonObject, ...] = ()
    """The preloaded reads. They join the transcript ahead of `contents`, and only with it."""
    after_preload: StepState | None = None
    """The step of preloaded reads that has held this one's prompt back."""

    @property
    def opening(self) -> StepState | None:
        """The turn's first step, where the prompt is its message. None where the prompt answers calls."""
        return self.after_preload if self.round else self.state

    @property
    def added(self) -> tuple[JsonObject, ...]:
        return (*self.lead, *self.contents) if self.contents else ()

    def exposed_to(self, *names: str) -> Self:
        """`names` are for a card, as in "a web search"."""
        return replace(self, exposures=(*self.exposures, *(Exposure(kind="other", name=it) for it in names)))

    def outcomes(self, *, whole: bool) -> list[tuple[str, str]]:
        return setbacks.outcomes(self.state.writes, self.state.setbacks or (), whole=whole)

    def with_standing(self, standing: Standing) -> Self:
        return replace(self, state=replace(self.state, standing=standing))

    def after_compaction(self, spent: Spend) -> Self:
        state = charged(self.state, spent)
        state = replace(state, standing=replace(state.standing, context_tokens=0))
        return replace(self, state=state, was_compacted=True)

    def ended(self, status: Status, text: str, reason: str | None, detail: str | None = None) -> Self:
        """`text` has been scrubbed."""
        turn = Turn(
            message_id=self.message_id,
            status=status,
            text=text.strip(),
            writes=list(self.state.writes),
            notices=list(self.state.notices),
            citations=self.state.citations or [],
            flags=[*self.state.flags, *(self.answer_flags or ())],
            reason=reason,
            detail=detail and scrub_text(detail),
            agent=self.state.standing.agent,
            output=self.output,
        )
        return replace(self, state=replace(self.state, turn=turn))


def cited(state: StepState, more: Sequence[Citation]) -> StepState:
    return replace(state, citations=merged([*(state.citations or ()), *more])) if more else state


def charged(state: StepState, spent: Spend) -> StepState:
    """To both the turn's budget and the conversation's."""
    standing = replace(state.standing, spent=state.standing.spent + spent)
    return replace(state, progress=state.progress.plus(spent), standing=standing)


def spend_on_calls(calls: Sequence[PlannedCall]) -> Spend:
    return Spend(calls=sum(it.outcome not in _TURNED_AWAY for it in calls))


def digest_of(message: Message) -> str:
    return idempotency.fingerprint(
        message.kind, scrub_text(message.text), *(file.id for file in message.files)
    )


def of_message(
    message: Message, before: StepState | None, news: Collection[Write], sentences: Sentences
) -> Draft:
    """`message` has been scrubbed. `news` has the outcomes that became known since the last turn."""
    standing = before.standing if before else Standing(is_run=message.is_run)
    state = StepState(
        principal=message.principal,
        message_digest=digest_of(message),
        message=message,
        asked_mode=message.mode,
        stream=message.stream or None,
        progress=Progress(failed_turns=standing.failed_turns, paged=bool(before and before.progress.paged)),
        standing=standing,
        setbacks=(),
    )
    state = _with_notices(state, news, sentences)
    prompt = wire.user_message(map(endings.news_for_model, news), message.files, endings.framed(message))
    if message.kind == "hand_back" and standing.handoff and (question := standing.handoff.question):
        # The model answers now, as it would have answered the user: staff lend it no rights and lift no mode.
        standing = replace(standing, handed_off=False, handoff=None, failed_turns=0)
        state = replace(state, principal=question.principal, asked_mode=question.mode, standing=standing)
        prompt = wire.with_note(prompt, endings.STILL_UNANSWERED)
    return Draft(message.message_id, 0, state, (prompt,))


def of_answers(message_id: str, round: int, before: StepState, calls: Sequence[AnsweredCall]) -> Draft:
    for delegated in (each for it in calls for each in it.delegated_rounds):
        progress = before.progress.with_delegated(_past(delegated))
        before = replace(_with_attempts(before, delegated), progress=progress)
    state = replace(
        _with_attempts(before, calls),
        message=None,
        calls=(),
        text=None,
        signed=None,
        progress=before.progress.after_round(before.mode, _past(calls)),
    )
    state = cited(state, [each for it in calls for each in it.citations or ()])
    if to := next((it.result.transfer for it in calls if it.result.transfer), None):
        state = transfers.after(state, to)
    if matches := [name for it in calls for name in it.result.found or ()]:
        found = found_tools.after_searches(state.standing.found, matches)
        state = replace(state, standing=replace(state.standing, found=found))
    seconds = critical_path([it.waits_for for it in before.calls], [it.seconds for it in calls])
    spent = sum(filter(None, (it.delegated_spend for it in calls)), spend_on_calls(before.calls))
    spent = spent.model_copy(update={"seconds": seconds})
    prompt = wire.function_responses((it.wire_id, it.tool, it.result.for_model()) for it in calls)
    prompt = visible_files.with_results_files(prompt, [it.result.files for it in calls])
    hand_off_reason = next((it.result.message for it in calls if it.result.hand_off), None)
    return Draft(message_id, round, charged(state, spent), (prompt,), hand_off_reason, answered=calls)


def with_news(draft: Draft, news: Collection[Write], sentences: Sentences) -> Draft:
    """For a draft of answers, where outcomes became known while a card was open."""
    (prompt,), state = draft.contents, draft.state
    latest = {write.key: write for write in news}
    # The turn's own lines tell of its writes that have a setback, unless those succeed.
    own = {it.key for it in state.writes if it.state != "succeeded"} | {it.key for it in state.setbacks or ()}
    in_lines = [it.key for it in latest.values() if it.key in own and it.state != "succeeded"]
    writes = tuple(latest.get(write.key, write) for write in state.writes)
    prompt = wire.with_note(prompt, " ".join(map(endings.news_for_model, news)))
    state = _with_notices(replace(state, writes=writes), news, sentences, but_for=in_lines)
    return replace(draft, state=state, contents=(prompt,))


def _with_notices(
    state: StepState, news: Collection[Write], sentences: Sentences, but_for: Collection[str] = ()
) -> StepState:
    """One for each write, which says where it stands now. An older release stored them without keys."""
    notices = dict(zip(state.noticed or map(str, range(len(state.notices))), state.notices, strict=True))
    notices |= {write.key: endings.note(write, sentences) for write in news}
    kept = {key: notice for key, notice in notices.items() if key not in but_for}
    return replace(state, notices=tuple(kept.values()), noticed=tuple(kept) or None)


def _past(calls: Sequence[AnsweredCall]) -> list[tuple[PastCall, str, Result]]:
    return [
        (PastCall(tool=it.tool[:64], effect=it.effect, outcome=it.result.outcome), it.fingerprint, it.result)
        for it in calls
    ]


def _with_attempts(state: StepState, calls: Sequence[AnsweredCall]) -> StepState:
    """With the writes, setbacks and cards of one response."""
    writes = {write.key: write for write in (*state.writes, *(it.write for it in calls if it.write))}
    earlier = setbacks.of_writes(state.writes) if state.setbacks is None else state.setbacks
    cards = (f"{it.card.summary} {to_json(it.card.plan).decode()}" for it in calls if it.card)
    return replace(
        state,
        writes=tuple(writes.values()),
        setbacks=setbacks.after_round(earlier, [_attempt(it) for it in calls if it.effect != "read"]),
        cards=(*state.cards, *(card[:_CARD_CHARACTERS] for card in cards)),
    )


def _attempt(call: AnsweredCall) -> setbacks.Attempt:
    name = call.tool.removeprefix("prepare_") if call.effect == "action" else call.tool
    title, card = name.replace("_", " ").capitalize(), call.card.summary if call.card else None
    return setbacks.Attempt(
        call.tool, title, call.digest, call.resource, call.arguments, call.result, call.write, card
    )
