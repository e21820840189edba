"""Scoring one turn. A fault is charged to the stage where it arose, and what follows from it to none."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from surecall.api.errors import Rejected
from surecall.base_models import JsonObject
from surecall.evals.cases import CaseTurn, ExpectedCall
from surecall.evals.matching import as_text, differences, mentions
from surecall.evals.results import AWAITING, STAGES, ScoredTurn, SeenCall, SeenTurn, Selection, Stage
from surecall.redaction.scrub import scrub
from surecall.tools import READ_MORE, Tool
from surecall.tools.canonical_json import dumps
from surecall.tools.tool_search import SEARCH_TOOLS

_AT_THE_END = float("inf")
_NOT_OFFERED = ("UNKNOWN_TOOL", "TOOL_NOT_ALLOWED")
_INVALID = ("INVALID_ARGUMENTS", "UNKNOWN_CURSOR")
_BROKEN = ("TIMEOUT", "TOOL_FAILED", "OUTCOME_UNKNOWN", "WRITE_FAILED")
# The last four follow from the case's own `decide` and stubs, and from the tool's policy.
_WENT_WELL = ("OK", "HANDED_OFF", "DECLINED", AWAITING, "AWAITING_APPROVAL", "PENDING")
_QUOTED_CHARACTERS = 200


class _Problem(NamedTuple):
    round: float
    stage: Stage
    text: str


def score(expected: CaseTurn, seen: SeenTurn, tools: Mapping[str, Tool]) -> ScoredTurn:
    calls = _Calls(expected, seen.calls, tools)
    problems = list(calls.problems())
    problems += [_Problem(_AT_THE_END, "execute", text) for text in _ledger_problems(expected, seen, tools)]
    problems += [_Problem(_AT_THE_END, "answer", text) for text in _answer_problems(expected, seen)]
    first = min(problems, key=lambda problem: (problem.round, STAGES.index(problem.stage)), default=None)
    blamed = first.stage if first else None
    wanted = expected.answer
    has_material = {
        "select": expected.calls is not None,
        "fill": bool(seen.calls),
        "execute": bool(seen.calls or expected.resend or expected.then)
        or any(it is not None for it in (expected.writes, expected.cards, expected.states)),
        "answer": bool(wanted.has or wanted.has_any or wanted.lacks or wanted.matches or expected.status)
        or bool((wanted.check and seen.text) or expected.output or expected.answered_by),
    }
    stages: dict[Stage, bool | None] = dict.fromkeys(STAGES)
    for stage in STAGES:
        if stage == blamed:
            stages[stage] = False
            break
        if has_material[stage] and all(problem.stage != stage for problem in problems):
            stages[stage] = True
    return ScoredTurn(
        seen=seen,
        stages=stages,
        blamed=blamed,
        problems=[problem.text for problem in problems if problem.stage == blamed],
        selections=calls.selections if stages["select"] is not None and expected.calls is not None else [],
    )


class _Calls:
    """The calls that were made, each paired with the expectation that it meets or comes closest to."""

    def __init__(self, turn: CaseTurn, calls: Sequence[SeenCall], tools: Mapping[str, Tool]) -> None:
        self._turn, self._calls, self._tools = turn, calls, tools
        self._wanted = sorted(turn.calls or (), key=lambda wanted: wanted.optional)
        self._parsed = [_parsed(tools.get(call.tool), call) for call in calls]
        searches = any(tool.on_demand for tool in tools.values())
        self._unscored = (READ_MORE, SEARCH_TOOLS) if searches else (READ_MORE,)
        self._pairs: dict[int, int] = {}
        self.selections: list[Selection] = []
        for wanted in range(len(self._wanted)):
            self._pair_exactly(wanted, set())
        for wanted in range(len(self._wanted)):
            self._pair_by_name(wanted)

    def _wrong_arguments(self, wanted: int, at: int) -> list[str]:
        return differences(self._wanted[wanted].args, self._calls[at].given, self._parsed[at])

    def _same_tool(self, wanted: int) -> list[int]:
        return [at for at, call in enumerate(self._calls) if call.tool == self._wanted[wanted].tool]

    def _pair_exactly(self, wanted: int, tried: set[int]) -> bool:
        """A loose expectation gives way where it holds the only call that meets a strict one."""
        fitting = [at for at in self._same_tool(wanted) if not self._wrong_arguments(wanted, at)]
        for at in sorted(fitting, key=lambda at: at in self._pairs):
            if at not in tried:
                tried.add(at)
                if at not in self._pairs or self._pair_exactly(self._pairs[at], tried):
                    self._pairs[at] = wanted
                    return True
        return False

    def _pair_by_name(self, wanted: int) -> None:
        expected = self._wanted[wanted]
        if wanted in self._pairs.values() or (expected.optional and expected.tool in self._turn.may_call):
            return
        if free := [at for at in self._same_tool(wanted) if at not in self._pairs]:
            self._pairs[min(free, key=lambda at: len(self._wrong_arguments(wanted, at)))] = wanted

    def problems(self) -> Iterator[_Problem]:
        for at, call in enumerate(self._calls):
            found = self._problem_of(at)
            if call.tool not in self._unscored:
                is_right = not found or found[0] != "select"
                self.selections.append(
                    Selection(tool=call.tool if call.tool in self._tools else None, right=is_right)
                )
            if found:
                yield _Problem(call.round, *found)
        for wanted, expected in enumerate(self._wanted):
            if not expected.optional and wanted not in self._pairs.values():
                if broken := self._left_broken():
                    told = (
                        f"{broken.tool} ended in {broken.outcome}, and {_described(expected)} was not called."
                    )
                    yield _Problem(broken.round, "execute", told)
                self.selections.append(Selection(tool=expected.tool, right=False))
                yield _Problem(_AT_THE_END, "select", f"Did not call {_described(expected)}.")
        if not self.selections:
            self.selections.append(Selection(tool=None, right=True))

    def _left_broken(self) -> SeenCall | None:
        """A call that the case does not list, and that broke for good. Others may have needed its result."""
        worked = [(call.tool, call.given) for call in self._calls if call.outcome == "OK"]
        unlisted = (call for at, call in enumerate(self._calls) if at not in self._pairs)
        return next(
            (it for it in unlisted if it.outcome in _BROKEN and (it.tool, it.given) not in worked), None
        )

    def _problem_of(self, at: int) -> tuple[Stage, str] | None:
        call, wanted = self._calls[at], self._pairs.get(at)
        outcomes = [] if wanted is None else self._wanted[wanted].outcome
        if call.outcome in _NOT_OFFERED and call.outcome not in outcomes:
            return "select", f"Called {call.tool}, which was not on offer ({call.outcome})."
        if wanted is None and not self._is_tolerated(at):
            return "select", f"Called {call.tool} {_quoted(call.arguments)}, which was not expected."
        if call.outcome in _INVALID and call.outcome not in outcomes:
            return "fill", f"{call.tool} got invalid arguments: {_error_of(call)}"
        if wanted is None:
            is_fault = call.outcome in _BROKEN and not call.faked
            return (
                ("execute", f"{call.tool} ended in {call.outcome}. {call.crash}".strip())
                if is_fault
                else None
            )
        if wrong := self._wrong_arguments(wanted, at):
            told = (_difference(name, self._wanted[wanted], call) for name in wrong)
            return "fill", f"{call.tool}: {'; '.join(told)}."
        if call.outcome not in (outcomes or _WENT_WELL):
            told_outcome = f"{call.tool} ended in {call.outcome}, not {' or '.join(outcomes or ['OK'])}."
            return "execute", f"{told_outcome} {call.crash or _error_of(call)}".strip()
        return None

    def _is_tolerated(self, at: int) -> bool:
        call = self._calls[at]
        if self._turn.calls is None or call.tool in (*self._unscored, *self._turn.may_call):
            return True
        if call.outcome in _INVALID:  # The right tool, badly filled.
            return any(wanted.tool == call.tool for wanted in self._wanted)
        return any(
            (earlier.tool, earlier.given) == (call.tool, call.given)
            and earlier.round < call.round
            and (earlier.view or {}).get("error", {}).get("retryable")
            for earlier in self._calls[:at]
        )


def _parsed(tool: Tool | None, call: SeenCall) -> JsonObject:
    try:
        return tool.parse(call.given).canonical if tool and call.outcome not in _INVALID else {}
    except Rejected:
        return {}


def _quoted(value: object) -> str:
    text = dumps(value)
    return text if len(text) <= _QUOTED_CHARACTERS else f"{text[:_QUOTED_CHARACTERS]}…"


def _described(expected: ExpectedCall) -> str:
    return f"{expected.tool} {_quoted(scrub(expected.args))}" if expected.args else expected.tool


def _difference(name: str, expected: ExpectedCall, call: SeenCall) -> str:
    is_given = isinstance(call.arguments, dict) and name in call.arguments
    actual = _quoted(call.arguments[name]) if is_given else "left out"
    return f"{name} was {actual}, not {_quoted(scrub(expected.args)[name])}"


def _error_of(call: SeenCall) -> str:
    return as_text((call.view or {}).get("error", {}).get("message", ""))


def _ledger_problems(expected: CaseTurn, seen: SeenTurn, tools: Mapping[str, Tool]) -> Iterator[str]:
    cards = sum(bool(call.card) for call in seen.calls)
    if expected.cards not in (None, cards):
        yield f"The number of cards was {cards}, not {expected.cards}."
    if expected.decide == "decline":
        unasked = (
            it for it in seen.calls if it.tool in tools and tools[it.tool].effect == "action" and not it.card
        )
        for call in (it for it in unasked if it.outcome in ("OK", "PENDING", "AWAITING_APPROVAL")):
            yield f"{call.tool} went ahead without a card, so the user could not decline it."
    yield from seen.later_faults
    if expected.states not in (None, seen.states):
        yield f"The writes ended as {_quoted(seen.states)}, not {_quoted(expected.states)}."
    if expected.writes not in (None, seen.writes):
        yield f"The number of writes that succeeded was {seen.writes}, not {expected.writes}."
    yield from seen.replay_faults


def _answer_problems(expected: CaseTurn, seen: SeenTurn) -> Iterator[str]:
    wanted, text = expected.answer, seen.text
    if seen.status not in expected.status if expected.status else seen.status == "stopped":
        instead = f", not as {' or '.join(expected.status)}" if expected.status else ""
        yield f"The turn ended as {seen.status}{f' ({seen.reason})' if seen.reason else ''}{instead}."
    if expected.answered_by not in (None, seen.agent):
        yield f"The answer came from {seen.agent}, not {expected.answered_by}."
    output = seen.output if isinstance(seen.output, dict) else {}
    for name in differences(expected.output, output, {}):
        actual = _quoted(output[name]) if name in output else "left out"
        yield f"In the output, {name} was {actual}, not {_quoted(expected.output[name])}."
    yield from (f"The answer lacks {_quoted(it)}." for it in wanted.has if not mentions(text, it))
    if wanted.has_any and not any(mentions(text, it) for it in wanted.has_any):
        yield f"The answer has none of {_quoted(wanted.has_any)}."
    yield from (f"The answer says {_quoted(it)}." for it in wanted.lacks if mentions(text, it))
    if wanted.matches and not re.search(wanted.matches, text):
        yield f"The answer does not match {_quoted(wanted.matches)}."
    yield from seen.flags if wanted.check else ()
