"""Measuring the four stages from the journal, one finished turn at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa

from surecall.journal.audit import AuditRecord, Selection
from surecall.journal.entries import Subject, TurnEnded
from surecall.journal.fold import CallFacts, TurnFacts, fold
from surecall.quality import feedback
from surecall.quality.feedback import Labels
from surecall.quality.figures import AgentFigures, Ratio, Source, Tally, ToolFigures, VersionFigures
from surecall.store import audit_pages, journal, tables
from surecall.store.database import Tx

_READ_MORE, _SEARCH_TOOLS = "read_more", "search_tools"


@dataclass
class Group:
    """One agent's turns from one source."""

    total: Tally = field(default_factory=Tally)
    tools: dict[tuple[str, str | None], Tally] = field(default_factory=lambda: defaultdict(Tally))
    models: set[str] = field(default_factory=set)
    judges: set[str] = field(default_factory=set)

    def tallies(self, *tools: tuple[str | None, str | None]) -> list[Tally]:
        """A name that the model made up has no version, and gets no row."""
        return [self.total, *(self.tools[tool, version] for tool, version in {*tools} if tool and version)]

    def add(self, turn: TurnFacts, ending: TurnEnded, said: Labels, source: Source) -> None:
        self.models.update(response.model for response in turn.responses if response.model)
        if said.tools is not None:
            self._select(turn, set(said.tools) - {_READ_MORE})
        self._fill(turn)
        for call in (*turn.preloaded, *turn.calls):
            self._execute(call)
        if (judge := said.judge) and judge.verdict in ("right", "wrong", "unsure"):
            self.judges.add(f"{judge.model} (stand-in)" if judge.stand_in else judge.model)
        answer = dict(_answer(turn, ending, said, source))
        for tally in self.tallies(*((call.tool, call.version) for call in turn.calls)):
            tally.spend(ending.spent, unpriced=turn.unpriced)
            for response in turn.responses:
                tally.count("cached", response.cached_tokens, response.input_tokens)
            if judge:
                tally.bills["judge"].add(judge.tokens, judge.dollars)
            for figure, is_wrong in answer.items():
                tally.count(figure, is_wrong)

    def _select(self, turn: TurnFacts, expected: set[str]) -> None:
        # A search only leads up to a choice. An application's own tool may have its name, though.
        ignored = {_READ_MORE, _SEARCH_TOOLS} - expected
        chosen = {call.tool: call.version for call in turn.calls if call.tool not in ignored}
        # An action goes by either name.
        expected = {
            f"prepare_{tool}" if f"prepare_{tool}" in chosen and tool not in chosen else tool
            for tool in expected
        }
        for tool, version in chosen.items():
            for tally in self.tallies((tool, version)):
                tally.count("selection", tool in expected)
        # The model had no need to choose what was preloaded.
        expected -= {call.tool for call in turn.preloaded if call.outcome == "OK"} - chosen.keys()
        for missed in expected - chosen.keys():
            for tally in (self.total, self.tools[missed, None]):
                tally.count("selection", False)
        if not (chosen or expected):
            self.total.count("selection", True)

    def _fill(self, turn: TurnFacts) -> None:
        to_correct: set[str] = set()
        for response in turn.responses:
            checked = [call for call in response.calls if "schema" in call.verdicts]
            for call in checked:
                for tally in () if call.tool in to_correct else self.tallies((call.tool, call.version)):
                    tally.count("first_pass_arguments", call.verdicts["schema"] != "refused")
            to_correct -= {call.tool for call in checked}
            to_correct |= {call.tool for call in checked if call.verdicts["schema"] == "refused"}

    def _execute(self, call: CallFacts) -> None:
        for tally in self.tallies((call.tool, call.version)):
            tally.calls += 1
            if call.writes:
                tally.count("duplicates_blocked", call.is_blocked_duplicate)
            if call.ran:
                tally.count("succeeded", call.outcome in ("OK", "HANDED_OFF", "PENDING"))
                tally.count("timed_out", call.timed_out)
                tally.time(call.seconds or 0)

    def figures(self, agent: str, source: Source, instructions: list[VersionFigures]) -> AgentFigures:
        # A tool that was not called has no version in that turn. Where only one was in use, it is that one.
        for tool, _ in [key for key in self.tools if key[1] is None]:
            if len(versions := [key for key in self.tools if key[0] == tool and key[1]]) == 1:
                self.tools[versions[0]].count("selection", *self.tools.pop((tool, None)).ratios["selection"])
        tools = [
            ToolFigures(tool=tool, version=version, **dict(self.tools[tool, version].figures()))
            for tool, version in sorted(self.tools, key=lambda key: (key[0], key[1] or ""))
        ]
        return AgentFigures(
            agent=agent,
            source=source,
            models=sorted(self.models),
            judges=sorted(self.judges),
            tools=tools,
            versions=instructions,
            **dict(self.total.figures()),
        )


def _answer(turn: TurnFacts, ending: TurnEnded, said: Labels, source: Source) -> Iterator[tuple[str, bool]]:
    """Each figure of the answer stage that this turn counts towards, and whether it counts as wrong."""
    if turn.responses[-1].outcome != "answer":
        return
    if ending.checked:
        yield "flagged", bool(ending.flags)
    if {call.outcome for call in turn.calls if call.ran or call.replayed} != {"OK"}:
        return
    if ending.checked:
        yield "wrong_by_check", bool(ending.flags)
    judge = said.judge
    if judge and judge.verdict in ("right", "wrong") and not (judge.stand_in and source == "gemini"):
        yield "wrong_by_judge", judge.verdict == "wrong"
    if said.right is not None:
        yield "wrong_by_feedback", not said.right


@dataclass
class Version:
    first_at: datetime
    last_at: datetime
    answered: int = 0
    group: Group = field(default_factory=Group)

    def figures(self, agent: str, version: str | None) -> VersionFigures:
        total = self.group.total.figures()
        answered, span = Ratio(count=self.answered, of=total.turns), (self.first_at, self.last_at)
        return VersionFigures(
            agent=agent, version=version, first_at=span[0], last_at=span[1], answered=answered, **dict(total)
        )


class Measures:
    def __init__(self) -> None:
        self.groups: dict[tuple[str, Source], Group] = defaultdict(Group)
        self.versions: dict[tuple[str, Source], dict[tuple[str, str | None], Version]] = defaultdict(dict)

    def add_page(self, tx: Tx, selection: Selection, after: AuditRecord | None) -> AuditRecord | None:
        """Take in the next `turn` events of `selection`, and give the last, or None at the end."""
        endings = audit_pages.page(tx, selection, after)
        for ending in endings:
            workflow_id, message_id = ending.address.workflow_id, str(ending.message_id)
            turn = fold(journal.of_turn(tx, workflow_id, message_id, ending.id), keep_raw=False)
            if turn.responses:
                source, said = _source(turn), feedback.of_turn(tx, workflow_id, message_id)
                ended = TurnEnded(about=Subject(ending.address, ending.user, message_id), **ending.detail)
                self.groups[ending.agent, source].add(turn, ended, said, source)
                last, at = turn.responses[-1], ending.at
                version = self.versions[ending.agent, source].setdefault(
                    (last.agent or ending.agent, last.version), Version(at, at)
                )
                version.first_at, version.last_at = min(version.first_at, at), max(version.last_at, at)
                version.answered += ending.outcome == "answered"
                version.group.add(turn, ended, said, source)
        return endings[-1] if endings else None

    def add_evaluated(
        self, agent: str, source: Source, tool: tuple[str | None, str | None], right: int, labelled: int
    ) -> None:
        for tally in self.groups[agent, source].tallies(tool):
            tally.count("selection_in_evals", right, labelled)

    def figures(self) -> list[AgentFigures]:
        return [self.groups[key].figures(*key, self._versions_in(key)) for key in sorted(self.groups)]

    def _versions_in(self, key: tuple[str, Source]) -> list[VersionFigures]:
        found = (version.figures(*whose) for whose, version in self.versions[key].items())
        return sorted(found, key=lambda it: (it.agent, it.first_at))


def _source(turn: TurnFacts) -> Source:
    if any(response.stand_in for response in turn.responses):
        return "stand_in"
    # A failure does not say whose server it came from.
    return "gemini" if any(response.model for response in turn.responses) else "no_reply"


def next_tenant(tx: Tx, after: str) -> str | None:
    """The journal's index on time starts with the tenant, so tenants are read one after another."""
    tenant = tables.journal.c.tenant
    found: str | None = tx.execute(sa.select(sa.func.min(tenant)).where(tenant > after)).scalar()
    return found
