"""Noting a step's sources, and tracing the calls that it proposes. The rule is in `rules/provenance.py`."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby

from surecall.activities.calls.scheduling import Candidate
from surecall.activities.model.load import Loaded
from surecall.activities.runtime import Runtime
from surecall.api.messages import Message, Principal
from surecall.api.origins import Origin
from surecall.rules import provenance, spelling, standard_results
from surecall.rules.provenance import Doubt, Exposure, Sources, Speaker, Watch
from surecall.rules.result import Result
from surecall.rules.spelling import Prose, Value
from surecall.rules.step_draft import Draft
from surecall.store import calls, sources
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.tools import READ_MORE

PHRASES_SOUGHT = 64
"""In one response. Each takes a statement, and one beyond these has no source."""

_instructions = lru_cache(64)(Prose)


def watch_of(runtime: Runtime, loaded: Loaded, draft: Draft) -> Watch:
    """With the untrusted content that the step brings."""
    before = draft.state.standing.watch
    own = _exposures(draft.state.message, _answers(loaded, draft), _trusts_files(loaded))
    return (before or Watch()).plus([*own, *_of_late_receipts(runtime, loaded, draft), *draft.exposures])


def may_be_exposed(runtime: Runtime, loaded: Loaded, draft: Draft) -> bool:
    """Before the model is asked."""
    return _is_unreviewed(loaded, draft) or bool(watch_of(runtime, loaded, draft).exposures)


async def traced(
    runtime: Runtime, loaded: Loaded, draft: Draft, candidates: Sequence[Candidate], instructions: str
) -> tuple[Draft, Sources | None]:
    """The step with its watch, and the terms to store with it. Each candidate gets its trace."""
    watch, is_unreviewed = watch_of(runtime, loaded, draft), _is_unreviewed(loaded, draft)
    live = [it for it in candidates if it.tool and not it.refusal]
    is_wanted = bool(watch.salt or watch.exposures) or any(
        it.tool and it.tool.asks_for_origins for it in live
    )

    def work(tx: Tx) -> tuple[Watch, Sources | None]:
        new, now = Sources(watch.salt or secrets.token_hex(16)), watch
        if watch.salt:
            for call, result in _answers(loaded, draft):
                new.add_result(result, call.proposal.arguments, is_steered=_is_steered(call))
        else:
            history = _with_old_facts(
                runtime, sources.history(tx, loaded.conversation.id), _trusts_files(loaded)
            )
            if is_unreviewed:
                now = Watch().plus([*(it for step in history for it in step.exposures), *watch.exposures])
            if not (is_wanted or now.exposures):
                return now, None
            _add_history(new, history)
        _add_message(new, loaded.next_seq, draft.state.message)
        now = now.model_copy(update={"salt": new.salt})
        _Tracer(tx, loaded.conversation.id, now, new, draft.state.principal, instructions).trace(live)
        for it in live:
            if it.proposal.effect != "read":
                new.add_written(it.proposal.arguments)
        return now, new

    new = None
    if is_wanted or is_unreviewed:
        watch, new = await runtime.database.read(work)
        _keep_groups_whole(live)
    return draft.with_standing(replace(draft.state.standing, watch=watch)), new


def _is_unreviewed(loaded: Loaded, draft: Draft) -> bool:
    """An older release stored the last step, and noted nothing of untrusted content."""
    return draft.state.standing.watch is None and loaded.transcript.last is not None


def _trusts_files(loaded: Loaded) -> bool:
    return bool(loaded.agent and loaded.agent.trust_files)


def _answers(loaded: Loaded, draft: Draft) -> list[tuple[Call, Result]]:
    return [(call, it.result) for call, it in zip(loaded.open_calls, draft.answered, strict=False)]


def _exposures(
    message: Message | None, answers: Iterable[tuple[Call, Result]], trusts_files: bool
) -> Iterator[Exposure]:
    files = list(message.files) if message else []
    if message and message.origin == "untrusted":
        yield Exposure(kind="other", name="a forwarded message")
    for call, result in answers:
        files += result.files
        if result.origin == "untrusted" or result.untrusted_fields:
            yield Exposure(kind="result", name=call.proposal.tool, call=(call.seq, call.position))
    if not trusts_files:
        yield from (Exposure(kind="file", name=file.name) for file in files)


def _of_late_receipts(runtime: Runtime, loaded: Loaded, draft: Draft) -> Iterator[Exposure]:
    """They are their tools' results too. One still to come counts now, since any compaction may list it."""
    due = (it.write for it in draft.answered if it.write and it.write.state not in ("succeeded", "failed"))
    for write in (*due, *(it for it in loaded.news.values() if it.receipt)):
        tools = (agent.tools.get(write.tool) for agent in runtime.agents.values())
        if any(tool and tool.may_be_untrusted for tool in tools):
            yield Exposure(kind="result", name=write.tool)


def _is_steered(call: Call) -> bool:
    """A page is only as good as the place where its cursor stood, even if the user has typed that."""
    if (trace := call.proposal.trace) is None:
        return False
    is_stray_page = call.proposal.tool == READ_MORE and trace.origins.get("cursor") != "record"
    return bool(trace.is_steered) or is_stray_page


def _add_message(new: Sources, seq: int, message: Message | None) -> None:
    if message and (speaker := _speaker(message)):
        new.add_message(seq, speaker, message.text)


def _speaker(message: Message) -> Speaker | None:
    if message.origin:
        return None
    return "user" if message.kind == "user" and not message.is_run else "application"


@dataclass
class _PastStep:
    seq: int
    message_id: str
    message: Message | None
    calls: list[Call]
    vouching: list[Call] = field(default_factory=list)
    exposures: list[Exposure] = field(default_factory=list)


def _with_old_facts(runtime: Runtime, history: Iterable[sources.Past], trusts_files: bool) -> list[_PastStep]:
    """An older release recorded no sources, so its results are judged by what their tools declare now."""
    steps, is_exposed = [], False
    for seq, message_id, state, made in history:
        answers = [(call, call.answer.result) for call in made if call.answer]
        step = _PastStep(seq, message_id, state.message, made)
        step.exposures += _exposures(state.message, (), trusts_files)
        is_old, is_exposed = state.standing.watch is None, is_exposed or bool(step.exposures)
        step.exposures += _exposures(None, answers, trusts_files)
        for call, result in answers:
            tool = runtime.tool_of(call.proposal) if is_old else None
            if tool and tool.may_be_untrusted and not standard_results.is_fixed(result):
                step.exposures.append(Exposure(kind="result", name=tool.name))
            elif not (_is_steered(call) or (is_old and is_exposed and call.proposal.arguments)):
                step.vouching.append(call)
        is_exposed = seq > 0 and (is_exposed or bool(step.exposures))
        steps.append(step)
    return steps


def _add_history(new: Sources, history: Sequence[_PastStep]) -> None:
    """Delegates run side by side, so their writes count first in their turn, and their reads last."""
    delegated: dict[str, list[_PastStep]] = {}
    for step in history:
        delegated.setdefault(step.message_id, []).extend([step] if step.seq < 0 else [])
    for message_id, turn in groupby((it for it in history if it.seq > 0), lambda step: step.message_id):
        theirs = delegated[message_id]
        for writers, readers in ((theirs, []), *(([step], [step]) for step in turn), ([], theirs)):
            for step in writers:
                _add_message(new, step.seq, step.message)
                for call in step.calls:
                    if call.proposal.intent:
                        new.add_written(call.proposal.arguments)
            for call in (call for step in readers for call in step.vouching):
                assert call.answer
                new.add_result(call.answer.result, call.proposal.arguments, is_steered=False)


class _Tracer:
    """For the calls of one response. None of their results can have had a part in another's arguments."""

    def __init__(
        self, tx: Tx, conversation: str, watch: Watch, new: Sources, principal: Principal, instructions: str
    ) -> None:
        self._tx = tx
        self._conversation = conversation
        self._watch = watch
        self._new = new
        self._principal = principal
        self._instructions = instructions
        self._stored: dict[int, int] = {}
        self._phrases_left = PHRASES_SOUGHT
        self._texts: dict[Exposure, str] = {}

    def trace(self, candidates: Sequence[Candidate]) -> None:
        pairs = [(it, it.tool) for it in candidates if it.tool]
        given = (provenance.to_trace(it.proposal.arguments, tool.traced_parameters) for it, tool in pairs)
        terms = {term for values in given for _, value in values for term in self._new.terms_of(value)}
        self._stored = sources.find(self._tx, self._conversation, terms)
        for candidate, tool in pairs:
            trace = provenance.trace(
                candidate.proposal.arguments,
                tool.traced_parameters,
                self._origin_of,
                self._suspect,
                is_exposed=bool(self._watch.exposures),
                guard="changes" if tool.effect != "read" else "sends" if tool.sends else None,
            )
            candidate.proposal = candidate.proposal.model_copy(update={"trace": trace})

    def _origin_of(self, value: Value) -> Origin | None:
        if origin := self._new.origin_of(value, self._stored):
            return origin
        phrase, who = Prose(str(value)), self._principal
        if phrase.pairs and (speaker := self._speaker_of(phrase)):
            return speaker
        own = map(spelling.form, (who.tenant, who.user, *who.attributes.values()))
        is_own = spelling.form(value) in own or _instructions(self._instructions).names(value)
        return "application" if is_own else None

    def _speaker_of(self, phrase: Prose) -> Speaker | None:
        pair = self._new.phrase_term(phrase)
        for _, speaker, text in reversed(self._new.phrases.get(pair, ())):
            if text.has_phrase(phrase):
                return speaker
        self._phrases_left -= 1
        older = sources.messages_with(self._tx, self._conversation, pair) if self._phrases_left >= 0 else ()
        return next((_speaker(it) for it in older if Prose(it.text).has_phrase(phrase)), None)

    def _suspect(self, argument: str, value: Value) -> Doubt:
        newest_first = self._watch.exposures[::-1]
        for it in newest_first:
            if it.call and spelling.occurs(value, self._text_of(it, *it.call)):
                return Doubt(argument=argument, source=it, is_found=True)
        return Doubt(argument=argument, source=next((it for it in newest_first if not it.call), None))

    def _text_of(self, exposure: Exposure, seq: int, position: int) -> str:
        if exposure not in self._texts:
            call = calls.get(self._tx, self._conversation, seq, position)
            text = provenance.untrusted_text(call.answer.result) if call and call.answer else ""
            self._texts[exposure] = spelling.folded(text)
        return self._texts[exposure]


def _keep_groups_whole(candidates: Sequence[Candidate]) -> None:
    """Parallel writes stand or fall together, which they cannot while one of them waits for a card."""
    together = [it for it in candidates if it.tool and it.tool.parallel]
    if len({it.proposal.fingerprint for it in together}) > 1 and any(it.proposal.has_card for it in together):
        for it in together:
            it.refusal = standard_results.MUST_RUN_ALONE
