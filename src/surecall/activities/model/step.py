"""The model activity: load, decide, ask, apply, save. The rules are in `rules/turn.py`."""

from surecall.activities.model import delegates
from surecall.activities.model.ask import Response, ask, preloading
from surecall.activities.model.hooks import apply_hand_off_hook
from surecall.activities.model.load import (
    Loaded,
    accepted,
    load,
    next_draft,
    policy_of,
    remembered,
    with_active_agent,
    with_late_news,
)
from surecall.activities.model.receipts import receipted
from surecall.activities.model.save import save
from surecall.activities.runtime import Runtime, try_again
from surecall.rules import turn
from surecall.rules.delegation import steps_of
from surecall.rules.step_draft import Draft
from surecall.store import transcript
from surecall.store.transcript import Conversation, StoredStep
from surecall.workflows.payloads import (
    LOCAL_SECONDS,
    LOCAL_SECONDS_WITH_MODEL,
    CallOutcome,
    Found,
    ModelRequest,
    Step,
)


async def advance(runtime: Runtime, request: ModelRequest) -> Step:
    """Add one step to the transcript, or return the one that is there already.

    It starts over if another attempt saves first, and after ending a turn that an earlier run left open.
    """
    was_overtaken = False
    while True:
        loaded = remembered(runtime, request) or await load(runtime, request)
        if loaded.stored and (loaded.stored.round >= request.round or loaded.stored.state.result):
            return _for_workflow(runtime, loaded.conversation, loaded.stored)
        if request.message and loaded.open_calls and loaded.stored is None:
            accepted(runtime, loaded, request.message)  # One that is refused must not end the open turn.
        if was_overtaken and loaded.stored is None:
            # This attempt's run may be over, and the other turn alive. Temporal retries only for a live run.
            raise try_again("OVERTAKEN", 0)
        if await _end_delegates(runtime, loaded, request):
            continue
        loaded = await with_late_news(runtime, loaded, request)
        draft = await next_draft(runtime, loaded, request)
        loaded, draft = with_active_agent(runtime, loaded, draft)
        policy = await delegates.with_shares(runtime, loaded, policy_of(runtime, loaded, request))
        is_own_turn = draft.message_id == request.message_id

        decision = turn.decide(draft, policy, request.halt if is_own_turn else "interrupted")
        response = await _carry_out(runtime, loaded, draft, decision)
        if isinstance(response.outcome, turn.Compact):
            conversation, seq = loaded.conversation.id, loaded.transcript.seq
            return Step(conversation=conversation, seq=seq, round=request.round, compact_first=True)

        draft, hook_fault = turn.apply(draft, response.outcome, policy), None
        if turn.may_hand_off(draft, response.outcome):
            draft, hook_fault = await apply_hand_off_hook(runtime, loaded.agent, draft, policy)

        saved = await save(runtime, loaded, draft, policy, response, hook_fault)
        if saved and is_own_turn:
            return _for_workflow(runtime, loaded.conversation, saved)
        was_overtaken = saved is None


async def _carry_out(runtime: Runtime, loaded: Loaded, draft: Draft, decision: turn.Decision) -> Response:
    if isinstance(decision, turn.Ask | turn.Compact) and (ended := await receipted(runtime, loaded, draft)):
        return Response(ended)
    if not isinstance(decision, turn.Ask | turn.Preload):
        return Response(decision)
    if refused := await delegates.refusal(runtime, loaded):
        return refused
    if isinstance(decision, turn.Preload):
        return preloading(runtime, loaded, draft, decision)
    return await ask(runtime, loaded, draft, decision)


async def _end_delegates(runtime: Runtime, loaded: Loaded, request: ModelRequest) -> bool:
    """Those that have left their calls open. Ending one withdraws its cards and waits for its writes."""
    last = loaded.transcript.last
    planned = zip(loaded.open_calls, last.state.calls if last else (), strict=False)
    numbers = [it.delegated.number for call, it in planned if it.delegated and not call.answer]
    for number in numbers:
        assert last
        ending = ModelRequest(
            message_id=last.message_id,
            round=len(steps_of(number)),
            halt=request.halt or "interrupted",
            workflow_id=loaded.conversation.address.workflow_id,
            delegation=number,
        )
        await advance(runtime, ending)
    return bool(numbers)


async def find_turn(runtime: Runtime, request: ModelRequest) -> Found:
    """How far a message has got. A repeat, or a bad message, is no reason to withdraw a card."""
    loaded = await load(runtime, request)
    if loaded.stored is None:
        if request.message:
            accepted(runtime, loaded, request.message)
        return Found()
    if loaded.stored.state.turn:
        return Found(turn=loaded.stored.state.turn)
    first = await runtime.database.read(transcript.first_step, loaded.conversation.id, request.message_id)
    return Found(unfinished=first.state.message)


def _for_workflow(runtime: Runtime, conversation: Conversation, stored: StoredStep) -> Step:
    state = stored.state
    shows_cards = any(call.effect == "action" for call in state.calls)
    has_delegates = any(call.delegated for call in state.calls)
    result = state.result
    agent = runtime.agent_of(conversation.address, state.standing.agent)
    calls_locally = state.standing.is_run or bool(agent and agent.local_model_calls)
    limit = LOCAL_SECONDS_WITH_MODEL if calls_locally else LOCAL_SECONDS
    idle_seconds = 0 if state.standing.is_run else runtime.settings.idle_seconds
    return Step(
        conversation=conversation.id,
        seq=stored.seq,
        round=stored.round,
        calls=state.calls,
        text=state.text if shows_cards else None,
        writes=state.writes if shows_cards or has_delegates or result else (),
        citations=state.citations if shows_cards or has_delegates else None,
        notices=state.notices if shows_cards or has_delegates else (),
        turn=None if result else state.turn,
        agent=state.standing.agent if shows_cards or has_delegates else None,
        outcome=CallOutcome(outcome=result.outcome, final=result.final) if result else None,
        idle_seconds=idle_seconds if state.turn else None,
        local_seconds=limit,
        local_model_calls=calls_locally or None,
        unlabelled=not runtime.serves_labelled_types or None,
        local_delegates=tuple(
            position
            for position, call in enumerate(state.calls)
            if call.delegated and (it := runtime.agents.get(call.delegated.agent)) and it.local_model_calls
        ),
        regular=tuple(
            position
            for position, call in enumerate(state.calls)
            if runtime.last_seconds.get(call.tool, 0) > limit
        ),
    )
