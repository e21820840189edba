"""From what the model said to what the user reads: the answer check, and Surecall's own lines."""

import asyncio
import logging
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from pydantic_core import from_json

from surecall.activities.model.delegated_evidence import with_delegates_results
from surecall.api.messages import Flag, Write
from surecall.base_models import JsonObject
from surecall.gemini import Reply
from surecall.quality.answer_check import check_answer, without_claims
from surecall.redaction.scrub import scrub_text
from surecall.rules import endings, setbacks
from surecall.rules.result import Effect
from surecall.rules.sentences import ENGLISH, Sentences
from surecall.rules.signatures import with_placeholder
from surecall.rules.step_draft import Draft
from surecall.store.database import Database
from surecall.store.receipts import every_write
from surecall.tools import Agent
from surecall.tools.output import prose_in

logger = logging.getLogger("surecall")

# A search of a long transcript would hold up the event loop, and the application may fill the default pool.
_CHECKERS = ThreadPoolExecutor(4, "surecall-answer-check")


class Delivery(NamedTuple):
    text: str
    content: JsonObject
    """For the transcript, where a false claim would be the model's best evidence for repeating it."""
    flags: list[Flag] | None


@dataclass
class Check:
    """For one model response. `contents` is the transcript before it."""

    database: Database
    conversation: str
    agent: Agent
    draft: Draft
    instructions: str
    team_effects: Mapping[str, Effect]
    """Other agents' calls can be in the transcript too."""
    asking_tools: Collection[str] = ()
    """Those that a delegate answers."""
    _checked: tuple[Reply, list[Flag] | None] | None = None
    _evidence: Sequence[JsonObject] = ()

    async def dispute(self, reply: Reply, contents: Sequence[JsonObject]) -> str | None:
        """The facts, where the reply makes a false claim."""
        if not _false_claims(await self._flags(reply, contents)):
            return None
        return endings.facts_for_model(self.draft.outcomes(whole=True))

    async def deliver(self, reply: Reply, contents: Sequence[JsonObject]) -> Delivery:
        draft, state = self.draft, self.draft.state
        flags = await self._flags(reply, contents)
        if self._is_output(reply):  # The JSON stays whole, and the text is Surecall's alone.
            tell = endings.correction if _false_claims(flags) else endings.lines
            return Delivery(
                "\n".join(tell(draft.outcomes(whole=True), self._sentences)), reply.content, flags
            )
        if claims := _false_claims(flags):
            said = ""  # Beside a setback, the rest of a false story misleads too.
            if not state.setbacks:
                said = without_claims(scrub_text(reply.text), claims, self._evidence, self._effects)
            text = endings.joined(said, endings.correction(draft.outcomes(whole=True), self._sentences))
            calls = [part for part in reply.content["parts"] if "functionCall" in part]
            return Delivery(
                text, with_placeholder({"role": "model", "parts": [{"text": text}, *calls]}), flags
            )
        # A mistake that this very reply may correct is no news yet.
        proposed = {call.name for call in reply.calls}
        told = [it for it in state.setbacks or () if not (it.is_mistake and it.tool in proposed)]
        outcomes = setbacks.outcomes(state.writes, told, whole=False) if self._is_shown(reply) else []
        return Delivery(
            endings.joined(reply.text, endings.lines(outcomes, self._sentences)), reply.content, flags
        )

    @property
    def _sentences(self) -> Sentences:
        return self.agent.sentences.of(self.draft.state.principal)

    @property
    def _effects(self) -> dict[str, Effect]:
        called = {call.tool: call.effect for call in self.draft.state.progress.calls}
        return {
            **called,
            **{name: tool.effect for name, tool in self.agent.tools.items()},
            **self.team_effects,
        }

    def _is_output(self, reply: Reply) -> bool:
        return self.agent.output is not None and not reply.calls

    def _words_of(self, reply: Reply) -> str:
        """Output is checked only where a tool could change something. Elsewhere it retells its input."""
        if not self._is_output(reply):
            return reply.text
        can_change = self.asking_tools or any(it != "read" for it in self._effects.values())
        return prose_in(from_json(reply.text)) if can_change else ""

    def _is_shown(self, reply: Reply) -> bool:
        """What the model says beside its calls reaches the user only with a card."""
        tools = (self.agent.tools.get(call.name) for call in reply.calls)
        return not reply.calls or any(tool and tool.effect == "action" for tool in tools)

    async def _flags(self, reply: Reply, contents: Sequence[JsonObject]) -> list[Flag] | None:
        if not ((words := self._words_of(reply)) and self._is_shown(reply)):
            return None
        if self._checked is None or self._checked[0] is not reply:
            state = self.draft.state
            support = "\n".join([self.instructions, *state.cards])
            self._evidence = await with_delegates_results(
                self.database, self.conversation, self.draft.message_id, contents, self.asking_tools
            )
            facts = words, self._evidence, state.writes, support, self._effects
            flags = await flags_of(*facts, (), self._sentences)
            if _false_claims(flags):  # The ledger can only add support, so it is read only now.
                every = await self.database.read(every_write, self.conversation)
                own = {write.key for write in state.writes}
                if earlier := [write for write in every if write.key not in own]:
                    flags = await flags_of(*facts, earlier, self._sentences)
            if flags and reply.calls:  # The coming card has no amounts yet to hold the text against.
                flags = [flag for flag in flags if flag.kind == "false_success"]
            self._checked = reply, flags
        return self._checked[1]


def _false_claims(flags: Sequence[Flag] | None) -> list[str]:
    return [flag.text for flag in flags or () if flag.kind == "false_success"]


async def flags_of(
    answer: str,
    contents: Sequence[JsonObject],
    writes: Sequence[Write],
    instructions: str,
    effects: Mapping[str, Effect] | None = None,
    earlier_writes: Sequence[Write] = (),
    sentences: Sentences = ENGLISH,
) -> list[Flag] | None:
    """None where the check itself broke, which must cost nobody their answer."""

    def check() -> list[Flag]:
        # Scrubbed first too: a flag may quote too little of a secret for it to be recognised.
        found = check_answer(
            scrub_text(answer), contents, writes, instructions, effects, earlier_writes, sentences
        )
        return [Flag(kind=flag.kind, text=scrub_text(flag.text)) for flag in found]

    try:
        return await asyncio.get_running_loop().run_in_executor(_CHECKERS, check)
    except Exception:
        logger.exception("The answer check failed, and the answer goes out unchecked")
        return None
