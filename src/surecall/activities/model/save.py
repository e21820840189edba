"""Storing a step with its calls and its journal entries, whole or not at all."""

from collections.abc import Iterator
from dataclasses import replace

from surecall.activities.caches import Fresh
from surecall.activities.calls import scheduling
from surecall.activities.model import delegates
from surecall.activities.model.ask import Response
from surecall.activities.model.load import Loaded
from surecall.activities.model.retries import ModelResult
from surecall.activities.model.tracing import traced
from surecall.activities.runtime import Runtime
from surecall.base_models import JsonObject
from surecall.gemini import ModelFailure, Reply
from surecall.journal.entries import (
    AttemptFailed,
    JournalEntry,
    MessageReceived,
    ModelResponded,
    ProposedCall,
    ReadsPreloaded,
    TurnEnded,
)
from surecall.quality import feedback, judge
from surecall.redaction.scrub import scrub, scrub_text
from surecall.rules import turn, wire
from surecall.rules.call_errors import ToolFault
from surecall.rules.step_draft import Draft
from surecall.rules.step_state import StepState
from surecall.store import calls, files, journal, late_outcomes, provisional_text, sources, transcript
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.transcript import StoredStep


async def save(
    runtime: Runtime,
    loaded: Loaded,
    draft: Draft,
    policy: turn.Policy,
    response: Response,
    hand_off_fault: ToolFault | None,
) -> StoredStep | None:
    """None where another attempt has taken this place in the transcript."""
    draft, new_sources = await traced(runtime, loaded, draft, response.candidates, response.instructions)
    if isinstance(response.outcome, turn.Replied) and response.outcome.flags is None and draft.state.text:
        draft = replace(draft, state=replace(draft.state, text=None)) if _has_card(response) else draft
    conversation, seq, state = loaded.conversation, loaded.next_seq, draft.state
    entries = list(_entries(loaded, draft, response, hand_off_fault))
    streamed = response.streamed or loaded.text_attempt(draft)
    is_unflagged_answer = isinstance(response.outcome, turn.Replied) and state.turn and not draft.answer_flags
    is_sampled = (
        is_unflagged_answer
        and not conversation.delegation
        and judge.is_sampled(runtime.settings.judge_share, conversation.id, draft.message_id)
    )

    def store(tx: Tx) -> tuple[StoredStep, int, list[Call]] | None:
        delegates.number(tx, conversation, draft.message_id, response.candidates)
        new_calls, planned, refusals = scheduling.plan(tx, conversation.id, seq, response.candidates)
        whole = delegates.concluded(conversation, replace(state, calls=planned), response)
        step = StoredStep(seq, draft.message_id, draft.round, whole)
        size = transcript.append(tx, conversation.id, step, draft.added)
        if size is None:
            return None
        calls.add(tx, new_calls)
        if new_sources:
            sources.add(tx, conversation.id, new_sources)
        if state.message and state.message.files:
            files.claim(tx, conversation, state.message.files)
        if draft.contents:  # The news goes with the prompt, and one that Gemini refused is not kept.
            late_outcomes.mark_told(tx, conversation.id, list(loaded.news))
        if is_sampled:
            feedback.add_sample(tx, conversation.id, seq)
        if conversation.delegation:  # Its words are for the agent that asked, so readers get none.
            journal.append(tx, *entries, *refusals)
        delegates.record(tx, conversation, step, new_calls, policy, response)
        if not conversation.delegation:
            provisional_text.settle(tx, streamed, _text_that_stays(step.state), [*entries, *refusals])
        return step, size, new_calls

    if (stored := await runtime.database.write(store)) is None:
        return None
    step, size, new_calls = stored
    runtime.transcripts.put(conversation.thread, loaded.transcript.plus(step, draft.added, size))
    # A compensation replaces an answer, perhaps on another worker.
    may_be_compensated = any(call.group is not None for call in step.state.calls)
    if new_calls and not may_be_compensated:
        runtime.fresh.put(Fresh(conversation, seq, new_calls))
    return step


def _has_card(response: Response) -> bool:
    """Words beside the calls are checked only where a card was foreseen. No others may introduce one."""
    return any(it.proposal.has_card for it in response.candidates)


def _entries(
    loaded: Loaded, draft: Draft, response: Response, hand_off_fault: ToolFault | None
) -> Iterator[JournalEntry]:
    about, state = loaded.subject(draft.message_id), draft.state
    if state.message:
        yield MessageReceived(about=about, outcome=state.message.kind, message=state.message)
    if entry := _source_of_calls(loaded, draft, response):
        if own := loaded.conversation.delegation:
            entry.parent_call_id = own.call.proposal.call_id
        yield entry
    for fault in filter(None, (response.hook_fault, hand_off_fault)):
        yield AttemptFailed(about=about, outcome="hook_failed", cause=fault.stack)
    if (ended := state.turn) and not loaded.conversation.delegation:
        yield TurnEnded(
            about=about,
            outcome=ended.status,
            turn=ended,
            spent=state.progress.spent,
            checked=draft.answer_flags is not None,
            flags=ended.flags,
        )


def _source_of_calls(
    loaded: Loaded, draft: Draft, response: Response
) -> ModelResponded | ReadsPreloaded | None:
    if loaded.agent and isinstance(response.outcome, turn.Preload):
        about, calls = loaded.subject(draft.message_id), _proposed(response)
        return ReadsPreloaded(about=about, agent=loaded.agent.name, step=loaded.next_seq, calls=calls)
    return _model_entry(loaded, draft, response, response.result) if response.result else None


def _model_entry(loaded: Loaded, draft: Draft, response: Response, result: ModelResult) -> ModelResponded:
    about, step, reply = loaded.subject(draft.message_id), loaded.next_seq, result.outcome
    agent = loaded.agent
    assert agent
    if isinstance(reply, ModelFailure):
        return ModelResponded(
            about=about,
            outcome=reply.code,
            agent=agent.name,
            version=agent.version,
            step=step,
            spent=result.spent,
            unpriced=result.is_unpriced,
            cause=scrub_text(reply.detail),
        )
    return ModelResponded(
        about=about,
        outcome="calls" if reply.calls else "answer",
        agent=agent.name,
        version=agent.version,
        step=step,
        spent=result.spent,
        unpriced=result.is_unpriced,
        model=reply.model_version,
        stand_in=reply.stand_in,
        response_id=reply.response_id,
        mode=draft.state.mode,
        usage=reply.usage,
        text=scrub_text(reply.text),
        **_for_staff(reply),
        calls=_proposed(response),
    )


def _proposed(response: Response) -> list[ProposedCall]:
    proposals = (it.proposal for it in response.candidates)
    return [ProposedCall(id=it.call_id, tool=it.tool, arguments=scrub(it.arguments)) for it in proposals]


def _for_staff(reply: Reply) -> JsonObject:
    """Only what there is, since the audit trail shows each field that is set."""
    found: JsonObject = {"thoughts": wire.thoughts_of(reply.content)}
    if use := reply.built_in:
        found |= {"queries": use.queries, "urls": use.urls, "code": use.code}
    return {name: scrub(it) for name, it in found.items() if it}


def _text_that_stays(state: StepState) -> str:
    """Of the text that readers get while it is generated."""
    if state.turn:
        return state.turn.text if state.stream else ""
    # What the model says beside its calls is unchecked, and stays only where it introduces a card.
    introduces_a_card = any(call.effect == "action" and not call.outcome for call in state.calls)
    return (state.text or "") if introduces_a_card else ""
