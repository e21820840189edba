"""The rules of the loop: `decide` says what a step does, and `apply` what follows from how that went."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

from surecall.api.citations import Citation
from surecall.api.messages import Flag, Message, Status
from surecall.api.mode import Mode
from surecall.base_models import Json, JsonObject
from surecall.rules import compaction, endings, handoff, preload, wire
from surecall.rules.budget import Budget, Spend
from surecall.rules.sentences import Sentences
from surecall.rules.step_draft import Draft, charged, cited

RECEIPT = "receipt"
_TOO_LARGE = ("context_overflow", "request_too_large")
# What Gemini refused for its content would make it refuse every later request too.
_REFUSED_CONTENT = ("prompt_blocked", "bad_request", *_TOO_LARGE)


@dataclass(frozen=True)
class Share:
    """A budget that a delegate draws on, with what others have spent of it."""

    budget: Budget
    others: Spend
    prefix: str = ""
    """Of the reason with which it ends a turn."""


@dataclass(frozen=True)
class Policy:
    """What the rules need to know of the agent and the worker's settings."""

    agent_exists: bool
    turn_budget: Budget
    conversation_budget: Budget
    sentences: Sentences
    reads: Collection[str]
    compact_after_tokens: int
    always_streams: bool
    preload: Sequence[str] = ()
    shares: Sequence[Share] = ()


@dataclass(frozen=True)
class PassToStaff:
    """While a person has the conversation, messages only join the transcript, for the model to read later."""

    message: Message


@dataclass(frozen=True)
class HandOff:
    """A tool has asked for a person."""

    reason: str | None


@dataclass(frozen=True)
class Stop:
    """The turn is ended from outside, which does not count against the agent."""

    reason: str
    text: str = ""
    detail: str | None = None


@dataclass(frozen=True)
class GiveUp:
    """The agent cannot go on, and the model is not asked."""

    reason: str
    detail: str


@dataclass(frozen=True)
class Compact:
    """The transcript must shrink first. Nothing is stored."""


@dataclass(frozen=True)
class Preload:
    """Surecall makes these calls itself, and the model is not asked yet."""

    tools: Sequence[str]


@dataclass(frozen=True)
class Receipted:
    """The receipts of the turn's writes are its answer, and the model is not asked again."""

    text: str


@dataclass(frozen=True)
class Ask:
    prompt: JsonObject
    ending: str | None
    """Why the model gets no tools and must answer now."""
    seconds_left: float
    calls_left: float
    streams: bool
    must_be_priced: bool
    """A budget in dollars cannot be kept with a model whose price is not known."""


@dataclass(frozen=True)
class Round:
    """One request to the model, with its retries."""

    ask: Ask
    mode: Mode
    spent: Spend
    on_fallback_model: bool


@dataclass(frozen=True)
class Replied:
    round: Round
    prompt: JsonObject
    """As it was answered: files may have been left out."""
    content: JsonObject
    text: str
    """For the user: checked, scrubbed, and with Surecall's own lines."""
    has_calls: bool
    flags: Sequence[Flag] | None
    context_tokens: int
    signed: str | None = None
    without_signatures: bool = False
    output: Json = None
    untrusted: Sequence[str] = ()
    """What Gemini itself has read for this reply, such as "a web search"."""
    citations: Sequence[Citation] = ()


@dataclass(frozen=True)
class Failed:
    """No try gave a reply."""

    round: Round
    code: str
    detail: str


Decision = PassToStaff | HandOff | Stop | GiveUp | Preload | Compact | Ask
Outcome = PassToStaff | Preload | Receipted | HandOff | Stop | GiveUp | Replied | Failed

HOOK_FAILED = GiveUp(
    "hook_failed", "The agent's `instructions` or `choose_mode` failed. The audit trail has the cause."
)


def decide(draft: Draft, policy: Policy, halt: str | None) -> Decision:
    """The first rule that holds wins."""
    message, standing = draft.state.message, draft.state.standing
    is_new_turn = draft.round == 0
    tool_wants_a_person = draft.state.progress.ending == "hand_off"
    context_is_full = compaction.is_due(
        standing.context_tokens, standing.compacted_tokens, policy.compact_after_tokens
    )
    # A hand-back that leaves a question open has ended the handoff already, and the model answers.
    if message and (standing.handed_off or message.kind in ("hand_off", "reply")):
        return PassToStaff(message)
    if tool_wants_a_person and policy.agent_exists:
        return HandOff(draft.hand_off_reason)
    if halt:
        return Stop(halt)
    if not policy.agent_exists:
        return Stop("unknown_agent", policy.sentences.fallback, "A deploy has removed this agent.")
    if is_new_turn and (limit := policy.conversation_budget.reached(standing.spent)):
        detail = f"The conversation has used up its {limit} budget. Start a new one, or raise the budget."
        return GiveUp(f"conversation_{limit}_budget", detail)
    for share in policy.shares:
        # The agent that asked will answer for it, so it needs no round of its own to say so.
        if limit := share.budget.reached(share.others + draft.state.progress.spent):
            return GiveUp(f"{share.prefix}{limit}_budget", f"The shared {limit} budget is used up.")
    if tools := preload.due(draft, policy.preload):
        return Preload(tools)
    if context_is_full and not draft.was_compacted:
        return Compact()
    return _ask(draft, policy)


def _ask(draft: Draft, policy: Policy) -> Ask:
    (prompt,), state = draft.contents, draft.state
    budgets = [(policy.turn_budget, state.progress.spent), (policy.conversation_budget, state.standing.spent)]
    budgets += [(it.budget, it.others + state.progress.spent) for it in policy.shares]
    ending = state.progress.ending or _budget_near_its_end(draft, policy)
    return Ask(
        # The prompt says why there are no tools. Changing the instructions for that would spoil the cache.
        prompt=wire.with_note(prompt, endings.last_words(ending)) if ending else prompt,
        ending=ending,
        seconds_left=float("inf") if ending else min(it.seconds_left(spent) for it, spent in budgets),
        calls_left=min(it.calls_left(spent) for it, spent in budgets),
        streams=bool(state.stream or policy.always_streams),
        must_be_priced=any(it.dollars for it, _ in budgets),
    )


def _budget_near_its_end(draft: Draft, policy: Policy) -> str | None:
    standing = draft.state.standing
    if limit := policy.conversation_budget.near(standing.spent, standing.last_round):
        return f"conversation_{limit}_budget"
    # An earlier turn's last round says little about whether this turn's first will fit.
    estimate = standing.last_round if draft.round else Spend()
    for share in policy.shares:
        if limit := share.budget.near(share.others + draft.state.progress.spent, estimate):
            return f"{share.prefix}{limit}_budget"
    limit = policy.turn_budget.near(draft.state.progress.spent, estimate)
    return limit and f"{limit}_budget"


def has_only_written(draft: Draft, calls: int) -> bool:
    """Whether the last response's `calls` all made writes, the turn has no others, and nothing went wrong."""
    state = draft.state
    went_well = all(call.outcome == "OK" for call in state.progress.calls[-calls:]) and not state.setbacks
    return went_well and [write.state for write in state.writes] == ["succeeded"] * calls


def compaction_may_help(draft: Draft, failure_code: str, *, has_history: bool) -> bool:
    return failure_code in _TOO_LARGE and has_history and not draft.was_compacted


def apply(draft: Draft, outcome: Outcome, policy: Policy) -> Draft:
    """The finished step. It ends the turn, unless the model has replied with calls."""
    match outcome:
        case PassToStaff(message):
            return _passed_to_staff(draft, message, policy)
        case Preload():
            return preload.scheduled(draft)
        case Receipted(text):
            draft = replace(draft, contents=(*draft.contents, wire.model_text(text)))
            return _counted(draft.ended("answered", text, RECEIPT))
        case HandOff(reason):
            return _stopped(
                _with_staff(draft, handoff.begun(reason)),
                policy,
                "handed_off",
                policy.sentences.handoff,
                "hand_off",
                reason,
            )
        case Stop(reason, text, detail):
            return _stopped(draft, policy, "stopped", text, reason, detail)
        case GiveUp(reason, detail):
            return _counted(_stopped(draft, policy, "stopped", policy.sentences.fallback, reason, detail))
        case Replied():
            return _counted(_replied(_after(draft, outcome.round), outcome, policy))
        case Failed():
            return _counted(_failed(_after(draft, outcome.round), outcome, policy))
    assert_never(outcome)


def may_hand_off(draft: Draft, outcome: Outcome) -> bool:
    """The agent's `hand_off_when` is asked about each turn that the agent itself has ended."""
    return draft.state.turn is not None and isinstance(outcome, GiveUp | Receipted | Replied | Failed)


def hand_off(draft: Draft, policy: Policy) -> Draft:
    """For an ended turn, where `hand_off_when` says so."""
    turn = draft.state.turn
    assert turn
    text = f"{turn.text}\n{policy.sentences.handoff}"
    reason = "policy" if turn.reason in (None, RECEIPT) else turn.reason
    return _with_staff(draft, handoff.begun(reason)).ended("handed_off", text, "hand_off", reason)


def _with_staff(draft: Draft, now: handoff.Handoff) -> Draft:
    return draft.with_standing(replace(draft.state.standing, handed_off=True, handoff=now))


def _passed_to_staff(draft: Draft, message: Message, policy: Policy) -> Draft:
    before = draft.state.standing
    draft = draft.with_standing(replace(before, handed_off=False, handoff=None, failed_turns=0))
    if message.kind == "hand_back":
        return draft.ended("answered", "", "hand_back")
    so_far = before.handoff or handoff.begun(None if before.handed_off else message.text)
    draft = _with_staff(draft, handoff.after(so_far, message))
    if message.kind == "reply":
        return draft.ended("handed_off", message.text, "staff_reply")
    if before.handed_off or not policy.agent_exists:
        return draft.ended("handed_off", "", "waiting_for_staff")
    return draft.ended("handed_off", policy.sentences.handoff, "hand_off", message.text)


def _stopped(
    draft: Draft, policy: Policy, status: Status, text: str, reason: str, detail: str | None
) -> Draft:
    """End in Surecall's own words, which say what was done and take the model's turn."""
    text = endings.joined(text, endings.lines(draft.outcomes(whole=True), policy.sentences))
    if draft.contents:
        draft = replace(draft, contents=(*draft.contents, wire.model_text(text or endings.FILLER)))
    return draft.ended(status, text, reason, detail)


def _after(draft: Draft, round: Round) -> Draft:
    state = replace(
        charged(draft.state, round.spent + Spend(rounds=1)),
        mode=round.mode,
        on_fallback_model=round.on_fallback_model,
        stream=round.ask.streams or None,
    )
    return replace(draft, state=state, contents=(round.ask.prompt,))


def _replied(draft: Draft, reply: Replied, policy: Policy) -> Draft:
    draft = draft.exposed_to(*reply.untrusted) if reply.untrusted else draft
    contents, before = (reply.prompt, reply.content), draft.state.standing
    compacted_tokens = before.compacted_tokens
    if draft.was_compacted:
        # This round's own results came after the compaction, and the next one can drop them.
        compacted_tokens = max(reply.context_tokens - compaction.droppable_tokens(contents, policy.reads), 0)
    standing = replace(
        before,
        last_round=reply.round.spent,
        context_tokens=reply.context_tokens,
        compacted_tokens=compacted_tokens,
        signatures_refused=before.signatures_refused + reply.without_signatures,
    )
    state = replace(draft.state, standing=standing, signed=reply.signed)
    state = cited(state, reply.citations)
    if reply.has_calls:
        state = replace(state, text=reply.text or None, flags=(*state.flags, *(reply.flags or ())))
        return replace(draft, state=state, contents=contents)
    ending = reply.round.ask.ending
    answered = replace(draft, state=state, contents=contents, answer_flags=reply.flags, output=reply.output)
    return answered.ended(endings.status_of(ending), reply.text, ending)


def _failed(draft: Draft, failure: Failed, policy: Policy) -> Draft:
    ending, detail, message = (
        failure.round.ask.ending,
        failure.detail,
        draft.opening and draft.opening.message,
    )
    if failure.code in _REFUSED_CONTENT:
        # A message can go altogether, but the calls of the step before need their answers.
        draft = replace(draft, contents=() if draft.opening else (compaction.withhold(draft.contents[0]),))
    if failure.code == "bad_request" and message and message.files:
        detail = f"A file may be damaged or need a password. Send another copy. Otherwise: {detail}"
    if ending == "invalid_calls":
        return _stopped(draft, policy, "needs_clarification", policy.sentences.clarification, ending, detail)
    return _stopped(draft, policy, "stopped", policy.sentences.fallback, ending or failure.code, detail)


def _counted(draft: Draft) -> Draft:
    """Keep count of the turns in a row that have ended without an answer."""
    turn, standing = draft.state.turn, draft.state.standing
    if turn is None:
        return draft
    failed_turns = 0 if turn.status == "answered" else standing.failed_turns + 1
    return draft.with_standing(replace(standing, failed_turns=failed_turns))
