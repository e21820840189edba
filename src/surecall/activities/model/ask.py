"""Asking the model for a step's reply, checking what it says, and screening the calls that it proposes."""

from collections.abc import Sequence
from dataclasses import dataclass

from surecall.activities.calls import scheduling
from surecall.activities.model import hooks
from surecall.activities.model.delivery import Check
from surecall.activities.model.load import Loaded
from surecall.activities.model.retries import ModelCall, ModelResult, call_model
from surecall.activities.model.tracing import may_be_exposed
from surecall.activities.runtime import Runtime
from surecall.api.mode import Mode
from surecall.gemini import ModelFailure, Request
from surecall.gemini.exchange import ProposedCall
from surecall.journal.entries import CallNotes
from surecall.rules import turn
from surecall.rules.call_errors import ToolFault
from surecall.rules.result import Result
from surecall.rules.step_draft import Draft
from surecall.store.provisional_text import TextAttempt
from surecall.store.sealed import Proposal
from surecall.tools.offer import offer
from surecall.tools.tool_search import SEARCH_TOOLS

_MAX_ID_CHARACTERS = 100


@dataclass(frozen=True)
class Response:
    """An outcome for the rules, and what else of it is saved."""

    outcome: turn.Outcome | turn.Compact
    result: ModelResult | None = None
    streamed: TextAttempt | None = None
    candidates: Sequence[scheduling.Candidate] = ()
    hook_fault: ToolFault | None = None
    refusal: tuple[Result, CallNotes] | None = None
    """Of the call that was to start this delegate."""
    instructions: str = ""


async def ask(runtime: Runtime, loaded: Loaded, draft: Draft, asked: turn.Ask) -> Response:
    """Raises for Temporal to retry, until there is a reply or no hope of one."""
    agent, known, state = loaded.agent, loaded.transcript, draft.state
    assert agent
    has_cursor = state.progress.paged or known.checkpoint_seq > 0  # Compaction can leave a cursor too.
    try:
        mode = (
            Mode.none() if asked.ending else await hooks.mode_of(runtime, agent, state, has_cursor=has_cursor)
        )
        instructions = await hooks.instructions_of(runtime, agent, state.principal)
    except ToolFault as fault:
        return Response(turn.HOOK_FAILED, hook_fault=fault)

    offered = offer(agent, state.standing.found, mode)
    contents = [*known.contents, *draft.lead, asked.prompt]
    effects = runtime.effects.get(loaded.conversation.address.agent, {})
    asking = runtime.asking_tools.get(loaded.conversation.address.agent, ())
    check = Check(runtime.database, loaded.conversation.id, agent, draft, instructions, effects, asking)
    is_exposed = bool(agent.options.built_in) and may_be_exposed(runtime, loaded, draft)
    options, told = agent.options.for_round(mode, instructions, is_exposed=is_exposed)
    account = hooks.account_of(runtime, agent, state.principal)
    # Gemini refuses a schema where a call is forced.
    schema = agent.output.schema if agent.output and mode.name != "ANY" else None
    call = ModelCall(
        loaded.conversation.id,
        f"model {loaded.next_seq}{' again' if draft.was_compacted else ''}",
        Request(
            agent.model or runtime.settings.model,
            told,
            contents,
            offered.declarations,
            offered.sent,
            response_schema=schema,
            options=options,
            account=account,
        ),
        loaded.subject(draft.message_id),
        on_fallback_model=state.on_fallback_model,
        must_be_text=asked.ending is not None,
        must_be_priced=asked.must_be_priced,
        seconds_left=asked.seconds_left,
        streamed=loaded.text_attempt(draft) if asked.streams and not agent.output else None,
        signatures=known.signatures,
        signatures_refused=state.standing.signatures_refused,
        dispute=lambda reply: check.dispute(reply, contents),
        output=agent.output,
    )
    result = await call_model(runtime, call)
    reply, round = result.outcome, turn.Round(asked, mode, result.spent, result.on_fallback_model)

    if isinstance(reply, ModelFailure):
        if turn.compaction_may_help(draft, reply.code, has_history=bool(known.contents)):
            return Response(turn.Compact())
        return Response(turn.Failed(round, reply.code, reply.detail), result, call.streamed)
    prompt = result.prompt or asked.prompt
    delivery = await check.deliver(reply, [*known.contents, *draft.lead, prompt])
    replied = turn.Replied(
        round,
        prompt,
        delivery.content,
        delivery.text,
        has_calls=bool(reply.calls),
        flags=delivery.flags,
        context_tokens=reply.usage.total,
        signed=result.signed,
        output=result.output,
        untrusted=reply.built_in.kinds if reply.built_in else (),
        citations=reply.built_in.citations if reply.built_in else (),
        without_signatures=result.without_signatures,
    )
    proposals = _proposals(loaded, draft, reply.calls, offered.findable)
    candidates = scheduling.screen(
        runtime.runner, agent, proposals, offered.enforced, state.progress, asked.calls_left
    )
    return Response(replied, result, call.streamed, candidates, instructions=instructions)


def preloading(runtime: Runtime, loaded: Loaded, draft: Draft, preload: turn.Preload) -> Response:
    """Calls that pass the same screen as the model's, with no request."""
    assert loaded.agent
    proposals = _proposals(
        loaded, draft, [ProposedCall(id=None, name=name, args={}) for name in preload.tools]
    )
    candidates = scheduling.screen(
        runtime.runner, loaded.agent, proposals, Mode.auto(), draft.state.progress, len(proposals)
    )
    return Response(preload, candidates=candidates)


def _proposals(
    loaded: Loaded, draft: Draft, calls: Sequence[ProposedCall], findable: tuple[str, ...] | None = None
) -> list[Proposal]:
    return [
        Proposal(
            address=loaded.conversation.address,
            principal=draft.state.principal,
            message_id=draft.message_id,
            call_id=(call.id or f"call-{loaded.next_seq}-{position}")[:_MAX_ID_CHARACTERS],
            wire_id=call.id,
            tool=call.name,
            arguments=call.args,
            agent=draft.state.standing.agent,
            is_run=draft.state.standing.is_run or None,
            findable=findable if call.name == SEARCH_TOOLS else None,
        )
        for position, call in enumerate(calls)
    ]
