"""The model activity: add one step to the transcript, or return the one that is there already."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from temporalio import activity

from surecall.activities.caches import Fresh
from surecall.activities.calls import leases
from surecall.activities.model.draft import Draft, digest_of
from surecall.activities.model.model_round import CompactFirst, Round
from surecall.activities.runtime import Runtime, try_again
from surecall.api.errors import InvalidMessage, MessageConflict, UnknownAgent, UnknownConversation, WrongUser
from surecall.api.messages import Message, Write
from surecall.rules import endings
from surecall.store import calls, confirmations, files, late_news, transcript
from surecall.store.call_results import close_unanswered
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.sealed import StoredPlan
from surecall.store.transcript import Conversation, StoredStep, Transcript
from surecall.tools import Agent
from surecall.tools.agent import FALLBACK_MESSAGE
from surecall.workflows.payloads import Found, ModelRequest, Step


@dataclass
class Scene:
    """Where a conversation stands."""

    conversation: Conversation
    transcript: Transcript
    stored: StoredStep | None = None
    """The newest step of the message in question."""
    open_calls: list[Call] = field(default_factory=list)
    news: Mapping[int, Write] = field(default_factory=dict)
    lacks_files: bool = False


async def advance(runtime: Runtime, request: ModelRequest) -> Step:
    was_overtaken = False
    while True:
        scene = _remembered(runtime, request) or await set_scene(runtime, request)
        conversation = scene.conversation
        if scene.stored and scene.stored.round >= request.round:
            return _step(runtime, conversation, scene.stored)
        if was_overtaken and scene.stored is None:
            # This attempt's run may be over, and the other turn alive. Temporal retries only for a live run.
            raise try_again("OVERTAKEN", 0)
        agent = runtime.agents.get(conversation.address.agent)
        notes = agent.write_notes if agent else endings.WRITE_NOTES
        if scene.open_calls:
            await _answer_all(runtime, scene)
            actions = [it for it in scene.open_calls if it.proposal.effect == "action"]
            plans = await runtime.database.read(_plans_shown, actions) if actions else {}
            draft = Draft.of_answers(conversation, scene.transcript, scene.open_calls, plans, notes)
        elif request.message:
            message = _acceptable(runtime, scene, request.message)
            draft = Draft.of_message(conversation, scene.transcript, message, scene.news, notes)
        else:
            raise UnknownConversation("This turn is no longer in the database. Send the message again.")
        # An earlier run may have been ended in the middle of another turn, which is closed first.
        is_own = draft.message_id == request.message_id
        if not _ends_without_model(draft, agent, request.halt if is_own else "interrupted", scene.open_calls):
            assert agent
            try:
                await Round(runtime, agent, draft, request.compacted).play()
            except CompactFirst:
                return Step(
                    conversation=conversation.id,
                    seq=scene.transcript.seq,
                    round=request.round,
                    compact_first=True,
                )
        saved = await runtime.database.write(draft.save)
        was_overtaken = saved is None
        if saved and saved.last:
            runtime.transcripts.put(conversation.id, saved)
            # A compensation replaces an answer, perhaps on another worker.
            if draft.calls and all(call.group is None for call in saved.last.state.calls):
                runtime.fresh.put(Fresh(conversation, saved.seq, draft.calls))
            if is_own:
                return _step(runtime, conversation, saved.last)


async def find_turn(runtime: Runtime, request: ModelRequest) -> Found:
    """How far a message has got. A repeat, or a bad message, is no reason to withdraw a card."""
    scene = await set_scene(runtime, request)
    if scene.stored is None and request.message:
        _acceptable(runtime, scene, request.message)
    if scene.stored is None or scene.stored.state.turn:
        return Found(turn=scene.stored.state.turn if scene.stored else None)
    first = await runtime.database.read(transcript.first_step, scene.conversation.id, request.message_id)
    return Found(unfinished=first.state.message)


def _remembered(runtime: Runtime, request: ModelRequest) -> Scene | None:
    """The usual case: this worker stored the last step and every answer to it."""
    fresh = runtime.fresh.take()
    known = fresh and runtime.transcripts.get(fresh.conversation.id)
    if not (fresh and known and known.last and known.seq == fresh.seq) or request.halt or request.compacted:
        return None
    is_next = (known.last.message_id, known.last.round + 1) == (request.message_id, request.round)
    if is_next and all(call.answer for call in fresh.calls):
        return Scene(fresh.conversation, known, known.last, fresh.calls)
    return None


async def set_scene(runtime: Runtime, request: ModelRequest) -> Scene:
    workflow_id, start, message = str(activity.info().workflow_id), request.start, request.message
    scene = await runtime.database.read(_load, runtime, workflow_id, request)
    if scene is None and start and message and start.user in (None, message.principal.user):
        _agent(runtime, start.agent)
        await runtime.database.write(transcript.create, start, message.principal.user)
        scene = await runtime.database.read(_load, runtime, workflow_id, request)
    user = message.principal.user if message else request.user
    if user and (scene.conversation.user != user if scene else message):
        raise WrongUser("This conversation belongs to another user. Use another conversation ID.")
    if scene is None:
        raise UnknownConversation("The conversation is no longer in the database. Start a new one.")
    if message and scene.stored and scene.stored.state.message_digest != digest_of(message):
        raise MessageConflict(
            "This message_id was already used for another text or other files. Give each message its own."
        )
    runtime.transcripts.put(scene.conversation.id, scene.transcript)
    return scene


def _load(tx: Tx, runtime: Runtime, workflow_id: str, request: ModelRequest) -> Scene | None:
    conversation = transcript.find(tx, workflow_id)
    if conversation is None:
        return None
    known = transcript.catch_up(tx, conversation, runtime.transcripts.get(conversation.id))
    scene, last = Scene(conversation, known), known.last
    if request.message and request.message.files:
        scene.lacks_files = not files.are_uploaded(tx, workflow_id, request.message)
    if last is None:
        return scene
    is_last = last.message_id == request.message_id
    scene.stored = last if is_last else transcript.latest_step(tx, conversation.id, request.message_id)
    if last.state.turn:
        scene.news = late_news.untold(tx, conversation.id)
    else:
        scene.open_calls = calls.of_step(tx, conversation.id, last.seq)
    return scene


def _agent(runtime: Runtime, name: str) -> Agent:
    if name not in runtime.agents:
        raise UnknownAgent(f"The worker has no agent named {name!r}. It serves: {', '.join(runtime.agents)}.")
    return runtime.agents[name]


def _acceptable(runtime: Runtime, scene: Scene, message: Message) -> Message:
    agent = _agent(runtime, scene.conversation.address.agent)
    last = scene.transcript.last
    if message.kind in ("reply", "hand_back") and not (last and last.state.standing.handed_off):
        raise InvalidMessage("The conversation is not handed off. Hand it off first.")
    if scene.lacks_files:
        raise InvalidMessage(
            "A file of this message is not in the worker's database. Send the message again with its files, "
            "through Surecall's client or HTTP API, and with the workers' SURECALL_DATABASE_URL."
        )
    try:
        return message.model_copy(update={"mode": message.mode and agent.resolve(message.mode)})
    except KeyError as error:
        raise InvalidMessage(
            f"The mode names {error}, which is not one of: {', '.join(agent.tools)}."
        ) from None


async def _answer_all(runtime: Runtime, scene: Scene) -> None:
    """Calls are left open by a turn that ended early, and by twins, for which one call ran."""
    assert scene.transcript.last
    planned, answered = scene.transcript.last.state.calls, scene.open_calls
    for position, call in enumerate(answered):
        if call.answer is None:
            twin_of = planned[position].twin_of
            async for _ in leases.pauses(float("inf")):  # A write in flight ends at its timeout.
                twin = None if twin_of is None else answered[twin_of]
                if closed := await runtime.database.write(close_unanswered, call, twin):
                    answered[position] = closed
                    break


def _plans_shown(tx: Tx, actions: list[Call]) -> dict[int, StoredPlan]:
    return {call.position: card.plan for call in actions if (card := confirmations.of_call(tx, call))}


def _ends_without_model(draft: Draft, agent: Agent | None, halt: str | None, answered: list[Call]) -> bool:
    message, progress = draft.state.message, draft.state.progress
    if message and (message.from_staff or draft.state.standing.handed_off):
        _record_for_staff(draft, message, agent)
    elif progress.ending == "hand_off" and agent:
        why = next(
            call.answer.result.message for call in answered if call.answer and call.answer.result.hand_off
        )
        draft.change_standing(handed_off=True)
        draft.stop("handed_off", agent.handoff_message, "hand_off", why)
    elif halt:
        draft.stop("stopped", "", halt)
    elif agent is None:
        draft.stop("stopped", FALLBACK_MESSAGE, "unknown_agent", "A deploy has removed this agent.")
    return draft.state.turn is not None


def _record_for_staff(draft: Draft, message: Message, agent: Agent | None) -> None:
    """While a person has the conversation, messages only join the transcript, for the model to read later."""
    was_handed_off = draft.state.standing.handed_off
    draft.change_standing(handed_off=message.kind != "hand_back", failed_turns=0)
    if message.kind == "hand_back":
        draft.finish("answered", "", "hand_back")
    elif message.kind == "reply":
        draft.finish("handed_off", message.text, "staff_reply")
    elif was_handed_off or agent is None:
        draft.finish("handed_off", "", "waiting_for_staff")
    else:
        draft.finish("handed_off", agent.handoff_message, "hand_off", message.text)


def _step(runtime: Runtime, conversation: Conversation, stored: StoredStep) -> Step:
    state = stored.state
    shows_cards = any(call.effect == "action" for call in state.calls)
    return Step(
        conversation=conversation.id,
        seq=stored.seq,
        round=stored.round,
        calls=state.calls,
        text=state.text if shows_cards else None,
        writes=state.writes if shows_cards else (),
        notices=state.notices if shows_cards else (),
        turn=state.turn,
        idle_seconds=runtime.settings.idle_seconds if state.turn else None,
    )
