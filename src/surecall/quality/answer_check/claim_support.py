"""Holding claims of success against what the ledger and the results say was done."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Self

from surecall.api.messages import Write
from surecall.base_models import Json, JsonObject
from surecall.quality.answer_check import claims, identifiers
from surecall.quality.answer_check.evidence import newest_first, plain, searchable
from surecall.rules import endings
from surecall.rules.result import Effect
from surecall.rules.sentences import ENGLISH, Sentences

Effects = Mapping[str, Effect]

_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|[.-]")
_STATUS = re.compile(
    r'(?:status|state|type|summary|result|outcome|event|状态)":"([^"]{1,200})"|"(\w{1,40})":true|"(\w{1,40}_(?:at|on))":"'
    r'|"data":"([^"]{1,60})"|"(\w{1,40}ed(?:_\w{1,20})?)":"?(?:[1-9]|0\.0*[1-9])'
)
_FINISHED = re.compile(r"complete|succe|processed|done|confirmed|approved|issued|settled|完成|成功|已")
_NOT_DONE = re.compile(r"not|fail|declin|able\b|eligible|reject|unknown|未|失败|可")
_EMPTY_FIELD = re.compile(r'"\w{1,60}":(?:null|false|""|\[\]|\{\}|"?0(?:\.0+)?"?(?=[,}]))')
_WORDS = re.compile(r"(?:not )?\w+")
# A tool that only passes a message on is often declared as a read. Nothing declares which do, so the name
# has to: `send_code` does, and `get_sent_codes` does not.
_MESSAGES = {"send", "hand over"}
_LOOKUP = re.compile(
    r"(?:^|_)(?:get|find|list|search|look_?up|read|fetch|check|query|show|view|calculate|quote|preview|status|details|history)(?:_|$)"
)
_TELLING = ("awaiting_approval", "pending", "reversed")
"""Each is also the code of its result."""
# Money moves as part of these, whatever the tool is called.
_SIDE_EFFECTS = {
    "refund": {"cancel", "return", "exchange", "change"},
    "pay": {"exchange", "change", "create"},
}


def _snake_case(tool: str) -> str:
    return _CAMEL.sub("_", tool).lower()


def _actions_of(tool: str) -> frozenset[str]:
    """The kinds of action that a claim about this tool would speak of."""
    return claims.actions_in(_snake_case(tool))


def _words(tool: str) -> set[str]:
    return {word for word in _snake_case(tool).split("_") if len(word) > 3}


@dataclass
class Deed:
    """A call and its outcome, or a record of one."""

    tool: str
    actions: frozenset[str]
    ok: bool
    is_read: bool
    asked: Json = None
    result: Json = None
    error: JsonObject = field(default_factory=dict)

    @classmethod
    def of_call(cls, tool: str, asked: Json, response: JsonObject, effects: Effects) -> Self:
        """A tool that is not declared wrote nothing, unless the ledger says so."""
        is_read = effects.get(tool, "read") == "read"
        ok, error = bool(response.get("ok")), response.get("error", {})
        return cls(tool, _actions_of(tool), ok, is_read, asked, response, error)

    @classmethod
    def of_write(cls, write: Write) -> Self:
        ok = write.state == "succeeded"
        error = {"code": write.code or write.state.upper()} if write.state in _TELLING or write.code else {}
        return cls(write.tool, _actions_of(write.tool), ok, False, write.summary, write.receipt, error)

    @cached_property
    def target(self) -> str:
        return searchable(self.asked)

    @cached_property
    def text(self) -> str:
        return searchable(self.result)

    @cached_property
    def status(self) -> str:
        found = ("".join(groups) for groups in _STATUS.findall(self.text))
        return " ".join(status for status in dict.fromkeys(found) if not _NOT_DONE.search(status))

    @cached_property
    def mentions(self) -> frozenset[str]:
        """The kinds of action that the result speaks of anywhere, other than as possible or absent."""
        words = _WORDS.findall(_EMPTY_FIELD.sub("", self.text))
        return claims.actions_in(" ".join(it for it in dict.fromkeys(words) if not _NOT_DONE.search(it)))

    @property
    def code(self) -> str | None:
        return self.error.get("code")

    @property
    def messages_sent(self) -> frozenset[str]:
        return frozenset() if _LOOKUP.search(_snake_case(self.tool)) else self.actions & _MESSAGES

    def names(self, subject: identifiers.Identifier) -> bool:
        return subject.is_in(self.target) or subject.is_in(self.text)

    def gives_as_reason(self, claim: claims.Claim, subjects: Sequence[identifiers.Identifier]) -> bool:
        """As a refusal that says "This order was cancelled already" does."""
        if self.code is None or not claim.actions or not all(map(self.names, subjects)):
            return False
        said = claims.find(str(self.error.get("message")))
        return any(claim.actions <= it.actions for it in said)

    def has_come_as_far(self, claim: claims.Claim, subjects: Sequence[identifiers.Identifier]) -> bool:
        """As a write that waits has, where the claim is only that it was requested."""
        if not (claims.stops_at(claim, self.code) and all(map(self.names, subjects))):
            return False
        is_taken_back = self.code in ("REVERSED", "WITHDRAWN")  # Then its verb is no action of a tool.
        actions = claim.actions - {"send", "create"}
        return is_taken_back or self.could_do(claim._replace(actions=actions))

    def bears_out(self, claim: claims.Claim) -> bool:
        if self.is_read:
            if claim.actions and claim.actions <= self.messages_sent:
                return True
            if claim.own:
                return False
            is_processed = "processed" in self.status or "send" in claims.actions_in(self.status)
            if "processed" in claim.text and claim.actions <= {"send"} and is_processed:
                return True  # What was shipped was processed first.
            return bool(
                claim.actions & claims.actions_in(self.status)
                or (_FINISHED.search(self.status) and self._is_about(claim))
            )
        if claim.actions == {"send"} and not claim.own:
            return True  # Any write may send a confirmation.
        return self.could_do(claim) or bool(claim.actions & claims.actions_in(self.status))

    def could_do(self, claim: claims.Claim) -> bool:
        if not claim.actions or not self.actions or claim.actions & self.actions:
            return True
        return any(self.actions & _SIDE_EFFECTS.get(action, set()) for action in claim.actions)

    def _is_about(self, claim: claims.Claim) -> bool:
        return not claim.actions or bool(claim.actions & self.actions)


def unsupported(
    found: Sequence[claims.Claim],
    text: str,
    contents: Sequence[JsonObject],
    writes: Sequence[Write],
    effects: Effects,
    earlier_writes: Sequence[Write],
    sentences: Sentences,
) -> list[str]:
    if not found:
        return []
    history = _History(contents, writes, effects, earlier_writes, claims.admits_return(text))
    if not (writes or history.failures or _speaks_of_action(text, contents)):
        found = [claim for claim in found if claim.own or claim.actions]  # "Done" can end a lookup too.
    stated = {endings.note(write, wording) for write in writes for wording in (ENGLISH, sentences)}
    found = [claim for claim in found if not any(plain(it).startswith(claim.text) for it in stated)]
    candid = bool(history.failures) and claims.admits_trouble(text)
    return list(dict.fromkeys(claim.text for claim in found if not history.supports(claim, candid)))


def is_report(claim: claims.Claim, contents: Sequence[JsonObject], effects: Effects) -> bool:
    """Whether the claim may be a result in other words, rather than a word on what this turn did."""
    if claim.own:
        return False
    results = [deed for deeds in _rounds(contents, effects) for deed in deeds or () if deed.ok]
    if any(claim.is_history or claim.actions & deed.mentions for deed in results if deed.is_read):
        return True
    tools = (Deed.of_call(tool, None, {}, effects) for tool in effects)
    return bool(results) and not any(tool.could_do(claim) for tool in tools if not tool.is_read)


def _speaks_of_action(answer: str, contents: Sequence[JsonObject]) -> bool:
    """In the answer, the message before it, or the exchange to which that may say "yes"."""
    texts = (it["text"] for content in newest_first(contents) for it in content["parts"] if it.get("text"))
    return any(claims.actions_in(plain(it).lower()) for it in chain([answer], islice(texts, 3)))


class _History:
    def __init__(
        self,
        contents: Sequence[JsonObject],
        writes: Sequence[Write],
        effects: Effects,
        earlier_writes: Sequence[Write],
        admits_return: bool,
    ) -> None:
        self._unread = _rounds(contents, effects, None if admits_return else earlier_writes)
        self._writers = [tool for tool, effect in effects.items() if effect != "read"]
        self._earlier = [Deed.of_write(write) for write in earlier_writes]
        self.current: list[Deed] = []
        self.failures: list[Deed] = []
        for deeds in iter(lambda: next(self._unread, None), None):
            for deed in deeds:
                _correct(deed, writes)
            self.failures += [it for it in deeds if not (it.ok or it.is_read or self._made_good(it))]
            self.current += deeds
        called = {deed.tool for deed in self.current}
        for write in writes:
            if write.tool not in called:
                deed = Deed.of_write(write)
                self.current.append(deed)
                self.failures += [] if deed.ok else [deed]

    def _made_good(self, failed: Deed) -> bool:
        """A later call of the same tool worked, as after a corrected argument."""
        retried = any(deed.ok and deed.tool == failed.tool for deed in self.current)
        return retried and failed.code not in ("DECLINED", "OUTCOME_UNKNOWN", "EXPIRED")

    def earlier(self) -> Iterator[Deed]:
        yield from self._earlier
        for deeds in self._unread:
            self._earlier += deeds or []
            yield from deeds or []

    def supports(self, claim: claims.Claim, candid: bool) -> bool:
        done = [deed for deed in self.current if deed.ok and not deed.is_read]
        subjects = [it for it in identifiers.find(claim.text) if not it.masked][:5]
        if claim.actions == {"cancel"} and any(map(_was_called_off, self.failures)):
            return True
        if not claim.own and any(deed.gives_as_reason(claim, subjects) for deed in self.current):
            return True
        if any(deed.has_come_as_far(claim, subjects) for deed in self.failures or self._if_short(claim)):
            return True
        for failed in self.failures:
            if self._contradicts(failed, claim, subjects, done, candid):
                # It may have failed because it had been done before, which the answer then has to say.
                if claim.own and not candid:
                    return False
                said_before = candid or "already" in claim.text or "之前" in claim.text
                return said_before and self._on_record(claim, subjects, self.earlier() if claim.own else None)
        if done and self._is_another_tools_work(claim, done):
            return self._on_record(claim, subjects, self.earlier())
        if done and (not subjects or any(deed.names(it) for deed in done for it in subjects)):
            return True
        return self._on_record(claim, subjects)

    def _if_short(self, claim: claims.Claim) -> Iterator[Deed]:
        """Earlier turns are read only for a claim that an unfinished write could bear out."""
        if any(claims.stops_at(claim, code) for code in ("PENDING", "REVERSED", "WITHDRAWN")):
            yield from self.earlier()

    def _is_another_tools_work(self, claim: claims.Claim, done: list[Deed]) -> bool:
        """As "I have refunded it" is, where the agent has a refund tool and has only changed an address."""
        if not (claim.own and claim.actions and claim.actions <= _SIDE_EFFECTS.keys()):
            return False  # Other words overlap too much: a model says "exchanged" of a changed order.
        # A change moves money only if its receipt says so.
        covering = claim.actions.union(*(_SIDE_EFFECTS[it] for it in claim.actions)) - {"change"}
        may_cover = any(not it.actions or it.actions & covering or it.mentions & claim.actions for it in done)
        return not may_cover and any(claim.actions & _actions_of(tool) for tool in self._writers)

    def _on_record(
        self, claim: claims.Claim, subjects: list[identifiers.Identifier], deeds: Iterator[Deed] | None = None
    ) -> bool:
        for deed in deeds or chain(self.current, self.earlier()):
            if deed.ok and (not subjects or any(map(deed.names, subjects))) and deed.bears_out(claim):
                return True
        return False

    @staticmethod
    def _contradicts(
        failed: Deed,
        claim: claims.Claim,
        subjects: list[identifiers.Identifier],
        done: list[Deed],
        candid: bool,
    ) -> bool:
        fits = not claim.actions or not failed.actions or bool(claim.actions & failed.actions)
        rivals = [deed for deed in done if not claim.actions or claim.actions & deed.actions]
        if fits and not candid and rivals:
            # Where update_address failed beside update_items, a claim about the address is about the failure.
            own_words = _words(failed.tool).difference(*(_words(deed.tool) for deed in done))
            if any(word in claim.text.lower() for word in own_words) and all(map(failed.names, subjects)):
                return True
        named = [it for it in subjects if failed.names(it)]
        if any(not any(it.is_in(deed.target) for deed in (rivals if fits else done)) for it in named):
            return fits or not done
        if subjects and not named:
            return False
        if rivals:
            could_mean_it = not claim.actions or (bool(failed.actions) and not subjects)
            return fits and not candid and could_mean_it
        return fits


def _was_called_off(failed: Deed) -> bool:
    """Calling a refund "cancelled" is a fair way to say that its card was closed."""
    return failed.code in ("DECLINED", "EXPIRED", "SUPERSEDED") and "cancel" not in failed.actions


def _correct(deed: Deed, writes: Sequence[Write]) -> None:
    """The ledger overrules what the model was told, and has each write of this turn that went through."""
    states = {write.state for write in writes if write.tool == deed.tool}
    deed.is_read = not states and (deed.ok or deed.is_read)
    if states and "succeeded" not in states:
        deed.ok = False
    elif states == {"succeeded"} and not deed.ok:
        deed.ok = deed.code in ("OUTCOME_UNKNOWN", "PENDING", "AWAITING_APPROVAL")


def _rounds(
    contents: Sequence[JsonObject], effects: Effects, ledger: Sequence[Write] | None = None
) -> Iterator[list[Deed] | None]:
    """Newest first, with None where a turn began.

    With `ledger`, results from before the news of a reversal are left out: those of the tools that it shows
    a reversal for or, while it is still unread, those of every write.
    """
    results: list[JsonObject] = []
    outdated: set[str] = set()
    for content in chain(newest_first(contents), [{"role": "model", "parts": []}]):
        parts = content["parts"]
        if results:
            asked = [part["functionCall"].get("args") for part in parts if "functionCall" in part]
            asked += [None] * (len(results) - len(asked))
            yield [
                Deed.of_call(result["name"], args, result["response"], effects)
                for result, args in zip(results, asked, strict=False)
                if result["name"] not in outdated
            ]
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        if content["role"] == "user" and not results:
            yield None
            if ledger is not None and any(endings.takes_a_success_back(it.get("text", "")) for it in parts):
                taken_back = {it.tool for it in ledger if it.state in ("reversed", "undone")}
                outdated = taken_back or {tool for tool, effect in effects.items() if effect != "read"}
            yield [deed for part in parts for deed in _reported(part.get("text", ""))]


def _reported(text: str) -> Iterator[Deed]:
    """What the application, the staff or a summary says was done. Of that there is only prose."""
    for line in endings.vouched_for(text).splitlines():
        for claim in claims.find(line):
            error = {"code": "AWAITING_APPROVAL"} if claims.is_of_request(claim) else {}
            yield Deed("", claim.actions, ok=not error, is_read=False, result=line, error=error)
