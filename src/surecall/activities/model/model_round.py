"""One round with the model: which mode holds, whether this must be the last, and what the reply means."""

from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

from surecall.activities.calls import scheduling
from surecall.activities.calls.guards import limited
from surecall.activities.model.delivery import Check, Delivery
from surecall.activities.model.draft import Draft
from surecall.activities.model.retries import Asked, Question, ask
from surecall.activities.runtime import Runtime, reads_of, stack_of
from surecall.api.errors import Rejected
from surecall.api.mode import Mode
from surecall.base import JsonObject
from surecall.gemini import ModelFailure, Reply, Request, pricing
from surecall.journal.entries import AttemptFailed, ModelResponded, ProposedCall
from surecall.quality import judge
from surecall.redaction.scrub import scrub, scrub_text
from surecall.rules import compaction, endings
from surecall.rules.budget import Budget, Spend
from surecall.rules.call_errors import ToolFault
from surecall.rules.modes import mode_for_round
from surecall.store.sealed import Proposal
from surecall.tools import READ_MORE, Agent, invoke
from surecall.workflows.payloads import Compacted

# What Gemini refused for its content would make it refuse every later request too.
_REFUSED_CONTENT = ("prompt_blocked", "bad_request", "context_overflow", "request_too_large")
_TOO_LARGE = ("context_overflow", "request_too_large")
_MAX_ID_CHARACTERS = 100
_HOOK_TIMEOUT = timedelta(seconds=15)

T = TypeVar("T")


class CompactFirst(Exception):
    """The transcript must shrink before the model is asked."""


class Round:
    def __init__(self, runtime: Runtime, agent: Agent, draft: Draft, compacted: Compacted | None) -> None:
        self.runtime = runtime
        self.agent = agent
        self.draft = draft
        self.compacted = compacted
        self.overall = agent.conversation_budget or Budget()
        if compacted:
            draft.spend(compacted.spent)
            draft.change_standing(context_tokens=0)

    async def play(self) -> None:
        """Complete the draft with calls to make, or with the end of the turn."""
        draft, agent = self.draft, self.agent
        if draft.round == 0 and (limit := self.overall.reached(draft.state.standing.spent)):
            detail = f"The conversation has used up its {limit} budget. Start a new one, or raise the budget."
            draft.stop("stopped", agent.fallback_message, f"conversation_{limit}_budget", detail)
        else:
            with self._surviving_hooks():
                await self._ask()
        if draft.state.turn:
            with self._surviving_hooks():
                await self._apply_handoff_policy()

    @contextmanager
    def _surviving_hooks(self) -> Iterator[None]:
        """A hook's fault stops a turn that is still open, and leaves a finished one as it is."""
        try:
            yield
        except ToolFault as fault:
            self.draft.entries.append(
                AttemptFailed(about=self.draft.about, outcome="hook_failed", cause=fault.stack)
            )
            if not self.draft.state.turn:
                detail = "The agent's `instructions` or `choose_mode` failed. The audit trail has the cause."
                self.draft.stop("stopped", self.agent.fallback_message, "hook_failed", detail)

    async def _ask(self) -> None:
        draft, agent, state = self.draft, self.agent, self.draft.state
        standing, settings = state.standing, self.runtime.settings
        if not self.compacted and compaction.is_due(
            standing.context_tokens, standing.compacted_tokens, settings.compact_after_tokens
        ):
            raise CompactFirst
        ending = state.progress.ending or self._limit_near()
        mode = Mode.none() if ending else await self._mode()
        if ending:
            draft.announce(ending)
        instructions = agent.instructions
        if not isinstance(instructions, str):
            instructions = await self._hook(agent.instructions_for(state.principal))
        contents = [*draft.transcript.contents, *draft.contents]
        check = Check(self.runtime.database, agent, draft, contents, instructions)
        question = Question(
            draft.conversation.id,
            f"model {draft.transcript.seq + 1}{' again' if self.compacted else ''}",
            Request(agent.model or settings.model, instructions, contents, agent.declarations, mode),
            draft.about,
            on_fallback_model=state.on_fallback_model,
            must_be_text=ending is not None,
            must_be_priced=bool(agent.budget.dollars or self.overall.dollars),
            signatures=draft.transcript.signatures,
            signatures_refused=standing.signatures_refused,
            dispute=check.dispute,
        )
        if state.stream or settings.stream:
            draft.change(stream=True)
            question.speech = draft.speech
        if not ending:
            question.seconds_left = min(
                agent.budget.seconds_left(state.progress.spent), self.overall.seconds_left(standing.spent)
            )
        asked = await ask(self.runtime, question)
        draft.spend(asked.spent + Spend(rounds=1))
        draft.change(mode=mode, on_fallback_model=asked.on_fallback_model)
        if isinstance(asked.outcome, ModelFailure):
            self._give_up(asked.outcome, asked, ending)
            return
        if asked.prompt:
            draft.contents[0] = contents[-1] = asked.prompt
        if asked.without_signatures:
            draft.change_standing(signatures_refused=standing.signatures_refused + 1)
        draft.change(signed=asked.signed)
        delivery = await check.deliver(asked.outcome)
        if asked.outcome.calls:
            draft.change(flags=(*state.flags, *(delivery.flags or ())))
        else:
            draft.flags = delivery.flags
            draft.is_sampled = not draft.flags and judge.is_sampled(
                settings.judge_share, draft.conversation.id, draft.message_id
            )
        self._take(asked.outcome, delivery, asked, ending)

    def _account(self, asked: Asked) -> JsonObject:
        """What every `model` event says, whether or not there was a reply."""
        settings, spent = self.runtime.settings, asked.spent
        # After a fallback, the dollars may be only one model's.
        models = (
            (self.agent.model or settings.model, settings.fallback_model) if asked.on_fallback_model else ()
        )
        is_priced = spent.dollars > 0 and all(pricing.is_priced(model) for model in models if model)
        return {
            "step": self.draft.transcript.seq + 1,
            "spent": spent,
            "unpriced": spent.tokens > 0 and not is_priced,
        }

    async def _hook(self, hook: Coroutine[Any, Any, T]) -> T:
        try:
            return await limited(self.runtime, _HOOK_TIMEOUT, hook)
        except Rejected as rejection:
            raise ToolFault(stack_of(rejection)) from None

    def _limit_near(self) -> str | None:
        state = self.draft.state
        last_round = state.standing.last_round
        if limit := self.overall.near(state.standing.spent, last_round):
            return f"conversation_{limit}_budget"
        # An earlier turn's last round says little about whether this turn's first will fit.
        limit = self.agent.budget.near(state.progress.spent, last_round if self.draft.round else Spend())
        return limit and f"{limit}_budget"

    async def _mode(self) -> Mode:
        agent, state = self.agent, self.draft.state

        async def choose() -> Mode | None:
            assert agent.choose_mode
            chosen = await invoke(agent.choose_mode, state.principal, state.progress)
            return None if chosen is None else agent.resolve(chosen)

        chosen = await self._hook(choose()) if agent.choose_mode else None
        tools = [*agent.tools, READ_MORE] if agent.tools else []
        mode = mode_for_round(
            agent.resolve(agent.mode), state.asked_mode, chosen, state.progress.obeyed, tools
        )
        # Compaction can leave a cursor too.
        has_cursor = state.progress.paged or self.draft.transcript.checkpoint_seq
        if has_cursor and mode.allow and mode.name != "ANY" and READ_MORE not in mode.allow:
            return Mode(name=mode.name, allow=(*mode.allow, READ_MORE))
        return mode

    def _take(self, reply: Reply, delivery: Delivery, asked: Asked, ending: str | None) -> None:
        draft, state = self.draft, self.draft.state
        draft.contents.append(delivery.content)
        tokens = reply.usage.total
        draft.change_standing(last_round=asked.spent, context_tokens=tokens)
        if self.compacted:
            # This round's own results came after the compaction, and the next one can drop them.
            fresh = compaction.droppable_tokens(draft.contents, reads_of(self.agent))
            draft.change_standing(compacted_tokens=max(tokens - fresh, 0))
        proposals = [
            Proposal(
                address=draft.conversation.address,
                principal=state.principal,
                message_id=draft.message_id,
                call_id=(call.id or f"call-{draft.transcript.seq + 1}-{position}")[:_MAX_ID_CHARACTERS],
                wire_id=call.id,
                tool=call.name,
                arguments=call.args,
            )
            for position, call in enumerate(reply.calls)
        ]
        responded = ModelResponded(
            about=draft.about,
            outcome="calls" if proposals else "answer",
            model=reply.model_version,
            stand_in=reply.stand_in,
            response_id=reply.response_id,
            mode=state.mode,
            usage=reply.usage,
            text=scrub_text(reply.text),
            calls=[
                ProposedCall(id=it.call_id, tool=it.tool, arguments=scrub(it.arguments)) for it in proposals
            ],
            **self._account(asked),
        )
        draft.entries.append(responded)
        if proposals:
            left = min(
                self.agent.budget.calls_left(state.progress.spent),
                self.overall.calls_left(state.standing.spent),
            )
            draft.candidates = scheduling.screen(
                self.runtime.runner, self.agent, proposals, state.mode, state.progress.barred, left
            )
            draft.change(text=delivery.text or None)
        else:
            draft.finish(endings.status_of(ending), delivery.text, ending)

    def _give_up(self, failure: ModelFailure, asked: Asked, ending: str | None) -> None:
        draft = self.draft
        if failure.code in _TOO_LARGE and not self.compacted and draft.transcript.contents:
            raise CompactFirst
        draft.entries.append(
            ModelResponded(
                about=draft.about,
                outcome=failure.code,
                cause=scrub_text(failure.detail),
                **self._account(asked),
            )
        )
        if failure.code in _REFUSED_CONTENT:
            draft.contents = [compaction.withhold(draft.contents[0])] if draft.round else []
        detail, message = failure.detail, draft.state.message
        if failure.code == "bad_request" and message and message.files:
            detail = f"A file may be damaged or need a password. Send another copy. Otherwise: {detail}"
        if ending == "invalid_calls":
            draft.stop("needs_clarification", endings.CLARIFICATION, ending, detail)
        else:
            draft.stop("stopped", self.agent.fallback_message, ending or failure.code, detail)

    async def _apply_handoff_policy(self) -> None:
        draft, agent, turn = self.draft, self.agent, self.draft.state.turn
        assert turn
        failed_turns = 0 if turn.status == "answered" else draft.state.standing.failed_turns + 1
        draft.change_standing(failed_turns=failed_turns)
        if agent.hand_off_when is None:
            return
        progress = draft.state.progress.model_copy(update={"failed_turns": failed_turns})
        if await self._hook(invoke(agent.hand_off_when, draft.state.principal, progress)):
            draft.change_standing(handed_off=True)
            draft.finish(
                "handed_off", f"{turn.text}\n{agent.handoff_message}", "hand_off", turn.reason or "policy"
            )
