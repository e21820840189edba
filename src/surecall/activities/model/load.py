"""Reading where a conversation stands, and beginning its next step from that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from temporalio import activity

from surecall.activities.calls import leases
from surecall.activities.runtime import Runtime
from surecall.api.errors import InvalidMessage, MessageConflict, UnknownAgent, UnknownConversation, WrongUser
from surecall.api.messages import Message, Principal, Write
from surecall.api.mode import Mode
from surecall.journal.entries import Subject
from surecall.redaction.scrub import scrub_text
from surecall.rules import delegation, preload
from surecall.rules import step_draft as drafts
from surecall.rules.budget import Budget
from surecall.rules.sentences import LOCALE, STANDARD, Sentences
from surecall.rules.step_draft import AnsweredCall, Draft, ShownCard
from surecall.rules.turn import Policy
from surecall.store import calls, confirmations, files, late_outcomes, transcript
from surecall.store.call_results import close_unanswered
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.provisional_text import TextAttempt
from surecall.store.sealed import Report
from surecall.store.transcript import Conversation, StoredStep, Transcript
from surecall.tools import Agent
from surecall.workflows.payloads import ModelRequest


@dataclass(frozen=True)
class Loaded:
    conversation: Conversation
    agent: Agent | None
    """The active one. None once a deploy has removed it, and the one in the address too."""
    transcript: Transcript
    stored: StoredStep | None
    """The newest step of the message in question."""
    open_calls: Sequence[Call] = ()
    """Those of the last step, where that did not end its turn."""
    news: Mapping[int, Write] = field(default_factory=dict)
    lacks_files: bool = False
    cards: Mapping[int, ShownCard] | None = None
    """Those of `open_calls` by position, where they have been read since the last of those was answered."""

    @property
    def next_seq(self) -> int:
        return self.transcript.seq + 1

    def subject(self, message_id: str | None = None) -> Subject:
        return Subject(self.conversation.address, self.conversation.user, message_id)

    def text_attempt(self, draft: Draft) -> TextAttempt:
        return TextAttempt(self.conversation.id, draft.message_id, self.next_seq, draft.state.message)


def remembered(runtime: Runtime, request: ModelRequest) -> Loaded | None:
    """The usual case within a turn: this worker stored the last step and every answer to it."""
    fresh = runtime.fresh.take()
    if fresh is None or request.halt or request.compacted:
        return None
    known = runtime.transcripts.get(fresh.conversation.thread)
    if known is None or known.last is None or known.seq != fresh.seq:
        return None
    is_next = (known.last.message_id, known.last.round + 1) == (request.message_id, request.round)
    if not (is_next and all(call.answer for call in fresh.calls)):
        return None
    agent = _active(runtime, fresh.conversation, known.last.state.standing.agent)
    return Loaded(fresh.conversation, agent, known, known.last, fresh.calls)


async def load(runtime: Runtime, request: ModelRequest) -> Loaded:
    """A first message creates the conversation. Anybody but its owner is refused."""
    workflow_id = request.workflow_id or str(activity.info().workflow_id)
    start, message = request.start, request.message
    loaded = await runtime.database.read(_read, runtime, workflow_id, request)
    if loaded is None and start and message and start.user in (None, message.principal.user):
        if start.agent not in runtime.addressable:
            raise _unknown(runtime, start.agent)
        await runtime.database.write(transcript.create, start, message.principal.user)
        loaded = await runtime.database.read(_read, runtime, workflow_id, request)
    asker = message.principal.user if message else request.user
    is_stranger = asker not in (None, loaded.conversation.user) if loaded else message is not None
    if is_stranger:
        raise WrongUser("This conversation belongs to another user. Use another conversation ID.")
    if loaded is None:
        raise UnknownConversation("The conversation is no longer in the database. Start a new one.")
    if message and loaded.stored and message.is_run != loaded.stored.state.standing.is_run:
        _require_no_shared_id(message, loaded.stored)
    if message and loaded.stored and loaded.stored.state.message_digest != drafts.digest_of(message):
        raise MessageConflict(
            f"This {message.id_name} was already used for another text or other files. Give each its own."
        )
    runtime.transcripts.put(loaded.conversation.thread, loaded.transcript)
    return loaded


async def with_late_news(runtime: Runtime, loaded: Loaded, request: ModelRequest) -> Loaded:
    """A card can be open for days, so a turn that goes on after one looks for news again.

    News is told once, and so never to a delegate.
    """
    goes_on = loaded.stored is not None and not (request.halt or request.delegation)
    if not (goes_on and any(call.proposal.has_card or _report_of(call) for call in loaded.open_calls)):
        return loaded

    def read(tx: Tx) -> Loaded:
        is_answered = all(call.answer for call in loaded.open_calls)
        cards = _cards_shown(tx, loaded.open_calls) if is_answered else None
        return replace(loaded, news=late_outcomes.untold(tx, loaded.conversation.id), cards=cards)

    return await runtime.database.read(read)


def _read(tx: Tx, runtime: Runtime, workflow_id: str, request: ModelRequest) -> Loaded | None:
    conversation = transcript.find(tx, workflow_id)
    if conversation and request.delegation:
        conversation = transcript.of_delegate(tx, conversation, request.delegation)
    if conversation is None:
        return None
    known = transcript.catch_up(tx, conversation, runtime.transcripts.get(conversation.thread))
    last, stored, message = known.last, known.last, request.message
    if last and last.message_id != request.message_id:
        stored = transcript.latest_step(tx, conversation.id, request.message_id)
    return Loaded(
        conversation,
        _active(runtime, conversation, last.state.standing.agent if last else None),
        known,
        stored,
        open_calls=calls.of_step(tx, conversation.id, last.seq) if last and not last.state.turn else (),
        news=late_outcomes.untold(tx, conversation.id) if last and last.state.turn else {},
        lacks_files=bool(message and message.files and not files.are_uploaded(tx, workflow_id, message)),
    )


def _active(runtime: Runtime, conversation: Conversation, name: str | None) -> Agent | None:
    """No other agent takes the place of a delegate that a deploy has removed."""
    if conversation.delegation:
        return runtime.agents.get(conversation.delegation.agent)
    return runtime.agent_of(conversation.address, name)


def with_active_agent(runtime: Runtime, loaded: Loaded, draft: Draft) -> tuple[Loaded, Draft]:
    """The answers that begin a step may have transferred the conversation."""
    standing = draft.state.standing
    agent = _active(runtime, loaded.conversation, standing.agent)
    if agent and standing.agent not in (None, agent.name):
        draft = draft.with_standing(replace(standing, agent=agent.name))
    return (loaded if agent is loaded.agent else replace(loaded, agent=agent)), draft


def policy_of(runtime: Runtime, loaded: Loaded, request: ModelRequest) -> Policy:
    """A transfer can tighten the budgets of the agent in the address, and never lifts them."""
    agent, settings, address = loaded.agent, runtime.settings, loaded.conversation.address
    # A delegate's task has the budgets above it.
    bound_by = [it for it in (agent, None if request.delegation else runtime.agents.get(address.agent)) if it]
    return Policy(
        agent_exists=agent is not None,
        turn_budget=Budget.tightest(it.budget for it in bound_by),
        conversation_budget=Budget.tightest(it.conversation_budget for it in bound_by),
        sentences=_sentences(loaded, request),
        reads=runtime.reads_in(address),
        compact_after_tokens=settings.compact_after_tokens,
        always_streams=settings.stream,
        preload=agent.preload if agent else (),
    )


def _sentences(loaded: Loaded, request: ModelRequest) -> Sentences:
    return (loaded.agent.sentences if loaded.agent else STANDARD).of(_reader(loaded, request.message))


def _reader(loaded: Loaded, message: Message | None) -> Principal | None:
    """Whose language the turn of `next_draft` is in. Staff may not know the user's."""
    last = loaded.transcript.last
    if own := loaded.conversation.delegation:
        return own.task.state.principal
    if last is None:
        return message.principal if message else None
    if loaded.open_calls or message is None:
        return last.state.principal
    if not message.from_staff or LOCALE in message.principal.attributes:
        return message.principal
    handoff = last.state.standing.handoff
    return handoff.question.principal if handoff and handoff.question else last.state.principal


async def next_draft(runtime: Runtime, loaded: Loaded, request: ModelRequest) -> Draft:
    """Open calls come before a new message, also those of a turn that an earlier run left open."""
    last, sentences = loaded.transcript.last, _sentences(loaded, request)
    if last and loaded.open_calls:
        answered = await _answered(runtime, last, loaded)
        of_answers = preload.answered if last.state.held_prompt else drafts.of_answers
        draft = of_answers(last.message_id, last.round + 1, last.state, answered)
        draft = drafts.with_news(draft, loaded.news.values(), sentences) if loaded.news else draft
    elif own := loaded.conversation.delegation:
        draft = delegation.first_draft(request.message_id, own.task)
    elif request.message:
        message = accepted(runtime, loaded, request.message)
        draft = drafts.of_message(message, last.state if last else None, loaded.news.values(), sentences)
    else:
        raise UnknownConversation("This turn is no longer in the database. Send the message again.")
    if request.compacted and draft.message_id == request.message_id:
        return draft.after_compaction(request.compacted.spent)
    return draft


def accepted(runtime: Runtime, loaded: Loaded, message: Message) -> Message:
    """The message as it is stored. Raises for one that the conversation cannot take."""
    address, last = loaded.conversation.address, loaded.transcript.last
    if loaded.agent is None:
        raise _unknown(runtime, address.agent)
    if last:
        _require_no_shared_id(message, last)
    is_handed_off = last and last.state.standing.handed_off
    if message.kind in ("reply", "hand_back") and not is_handed_off:
        raise InvalidMessage("The conversation is not handed off. Hand it off first.")
    if loaded.lacks_files:
        raise InvalidMessage(
            "A file of this message is not in the worker's database. Send the message again with its files, "
            "through Surecall's client or HTTP API, and with the workers' SURECALL_DATABASE_URL."
        )
    mode = message.mode and _resolved(message.mode, [loaded.agent, *runtime.teams.get(address.agent, ())])
    # The client has scrubbed the text already, but a raw Temporal caller may not have.
    return message.model_copy(update={"mode": mode, "text": scrub_text(message.text)})


def _require_no_shared_id(message: Message, earlier: StoredStep) -> None:
    is_run = earlier.state.standing.is_run
    if message.is_run and not is_run:
        raise MessageConflict("A conversation has this ID already. Give the run another.")
    if is_run and not message.from_staff:
        raise MessageConflict("This ID belongs to a run, which takes no further message. Use another.")


def _resolved(mode: Mode, team: Sequence[Agent]) -> Mode:
    """A sender need not know which agent is active, so the allowlist may name the tools of any."""
    if mode.allow is None:
        return mode
    names: list[str] = []
    for name in mode.allow:
        if not (found := [declared for agent in team for declared in agent.find(name)]):
            known = ", ".join(dict.fromkeys(tool for agent in team for tool in agent.tools))
            raise InvalidMessage(f"The mode names {name!r}, which is not one of: {known}.")
        names += found
    return Mode(name=mode.name, allow=tuple(dict.fromkeys(names)))


def _unknown(runtime: Runtime, name: str) -> UnknownAgent:
    served = ", ".join(runtime.addressable)
    return UnknownAgent(f"The worker has no agent named {name!r}. It serves: {served}.")


async def _answered(runtime: Runtime, step: StoredStep, loaded: Loaded) -> list[AnsweredCall]:
    """Calls are left without an answer by a turn that ended early, and by twins, for which one call ran."""
    closed: list[Call] = []
    for call in loaded.open_calls:
        if call.answer is None:
            twin_of = step.state.calls[call.position].twin_of
            call = await _close(runtime, call, None if twin_of is None else closed[twin_of])
        closed.append(call)
    cards = loaded.cards or {}
    if loaded.cards is None and any(call.proposal.has_card for call in closed):
        cards = await runtime.database.read(_cards_shown, closed)
    answered = [_as_answered(call, cards.get(call.position)) for call in closed]
    for position, call in enumerate(closed):
        if report := _report_of(call):
            rounds = await runtime.database.read(_attempts_of, call.conversation, report.number)
            answered[position] = replace(answered[position], delegated_rounds=rounds)
    return answered


def _report_of(call: Call) -> Report | None:
    """Only that of a delegate which has called a write or an action."""
    report = call.answer.report if call.answer else None
    return report if report and report.has_attempts else None


def _attempts_of(tx: Tx, conversation: str, number: int) -> list[list[AnsweredCall]]:
    rounds = []
    for _, step in groupby(calls.of_steps(tx, conversation, delegation.steps_of(number)), lambda it: it.seq):
        made = list(step)
        for report in filter(None, map(_report_of, made)):
            rounds += _attempts_of(tx, conversation, report.number)
        cards = _cards_shown(tx, made)
        answered = (_as_answered(it, cards.get(it.position)) for it in made)
        rounds.append([it for it in answered if it.effect != "read"])
    return rounds


async def _close(runtime: Runtime, call: Call, twin: Call | None) -> Call:
    async for _ in leases.pauses(float("inf")):  # A write in flight ends at its timeout.
        if closed := await runtime.database.write(close_unanswered, call, twin):
            break
    assert closed
    return closed


def _cards_shown(tx: Tx, made: Sequence[Call]) -> dict[int, ShownCard]:
    actions = (call for call in made if call.proposal.has_card)
    found = ((call.position, confirmations.of_call(tx, call)) for call in actions)
    return {position: ShownCard(card.plan.summary, card.plan.shown) for position, card in found if card}


def _as_answered(call: Call, card: ShownCard | None) -> AnsweredCall:
    proposal, answer = call.proposal, call.answer
    assert answer, "Gemini refuses a transcript with an unanswered call"
    return AnsweredCall(
        tool=proposal.tool,
        effect=proposal.effect,
        result=answer.result,
        wire_id=proposal.wire_id,
        arguments=proposal.arguments,
        digest=proposal.digest,
        fingerprint=proposal.fingerprint,
        resource=", ".join(proposal.resources) or None,
        write=answer.write,
        card=card,
        seconds=answer.seconds,
        citations=answer.report.citations if answer.report else None,
        delegated_spend=answer.report.spent if answer.report else None,
    )
