"""From runs to a report, and a report against its baseline."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

from pydantic import ValidationError

from surecall.base_models import describe
from surecall.evals.case_files import EvalError, read_text
from surecall.evals.confidence_intervals import figure
from surecall.evals.results import (
    STAGES,
    Answerer,
    CaseResult,
    Change,
    Comparison,
    Group,
    Report,
    Run,
    ToolSelections,
    Verdict,
)
from surecall.evals.suite import Entry


def build(entries: Sequence[Entry], runs: Mapping[str, list[Run]], *, replayed: bool) -> Report:
    cases = [_case(entry, runs.get(entry.case.id, [])) for entry in entries]
    tags = sorted({tag for case in cases for tag in case.tags})
    return Report(
        format="surecall-eval/1",
        at=datetime.now(UTC).replace(microsecond=0),
        model=_answerer([run for case in cases for run in case.runs], replayed),
        repeats=max(len(case.runs) for case in cases),
        notes=list(_notes(entries, cases)),
        overall=_group(cases),
        tags={tag: _group([case for case in cases if tag in case.tags]) for tag in tags},
        selections=_selections(entries, cases),
        cases=cases,
    )


def _scored(runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if not run.error]


def _case(entry: Entry, runs: list[Run]) -> CaseResult:
    case, scored = entry.case, _scored(runs)
    passed = sum(not run.failure for run in scored)
    verdict: Verdict = "passed" if passed == len(scored) else "flaky" if passed else "failed"
    return CaseResult(
        id=case.id,
        source=entry.source,
        tags=case.tags,
        verdict="skipped" if case.skip else "error" if len(scored) < len(runs) else verdict,
        passed=passed,
        scored=len(scored),
        skip=case.skip,
        runs=runs,
    )


def _group(cases: Sequence[CaseResult]) -> Group:
    turns = [[turn for run in _scored(case.runs) for turn in run.turns] for case in cases]
    stages = {
        stage: figure([mark for turn in own if (mark := turn.stages[stage]) is not None] for own in turns)
        for stage in STAGES
    }
    return Group(stages=stages, runs=figure([not run.failure for run in _scored(it.runs)] for it in cases))


def _answerer(runs: Sequence[Run], replayed: bool) -> Answerer:
    stand_in = any(run.stand_in for run in runs)
    # The stand-in answers under whichever name it is asked by, so that name must not be shown.
    names = ["stand-in"] if stand_in else sorted({name for run in runs for name in run.models})
    label = "the stand-in, which is not Gemini" if stand_in else ", ".join(names) or "no model"
    return Answerer(
        names=names, stand_in=stand_in, replayed=replayed, label=f"{label} (replayed)" if replayed else label
    )


def _notes(entries: Sequence[Entry], cases: Sequence[CaseResult]) -> Iterator[str]:
    for source in dict.fromkeys(entry.case.labelled_by for entry in entries if entry.case.labelled_by):
        yield f"Labels: {source.rstrip('.')}."
    turns = (turn for case in cases for run in case.runs for turn in run.turns)
    if simulated := sum(call.faked == "simulated" for turn in turns for call in turn.seen.calls):
        yield f"Writes that had no stub, and were answered as done without being run: {simulated}."


def _selections(entries: Sequence[Entry], cases: Sequence[CaseResult]) -> list[ToolSelections]:
    marks: dict[tuple[str, str, str], list[bool]] = defaultdict(list)
    for entry, case in zip(entries, cases, strict=True):
        for run in () if entry.case.declare else _scored(case.runs):
            for selection in (it for turn in run.turns for it in turn.selections):
                version = entry.tools[selection.tool].version if selection.tool else ""
                marks[entry.agent.name, selection.tool or "", version].append(selection.right)
    return [
        ToolSelections(
            agent=agent, tool=tool or None, version=version or None, labelled=len(own), right=sum(own)
        )
        for (agent, tool, version), own in sorted(marks.items())
    ]


def read_baseline(path: Path) -> Report:
    try:
        return Report.model_validate_json(read_text(path))
    except ValidationError as error:
        raise EvalError(f"{path} is not a report ({describe(error)}). Make one with --report-json.") from None


def compared(report: Report, baseline: Report, tolerance: float = 0) -> Report:
    """A case has regressed when its share of passing runs has fallen by more than `tolerance`."""
    if report.model.names and report.model.stand_in != baseline.model.stand_in:
        raise EvalError(
            f"The baseline was answered by {baseline.model.label}, and this run by {report.model.label}. "
            "Compare a stand-in only with a stand-in."
        )
    before, now = ({case.id: case for case in it.cases if case.scored} for it in (baseline, report))
    if now and not now.keys() & before.keys():
        raise EvalError("The baseline has none of these cases, so nothing was compared. Check --baseline.")
    regressed, improved = [], []
    for case in (case for case in now.values() if case.id in before):
        old = before[case.id]
        gain = float(Fraction(case.passed, case.scored) - Fraction(old.passed, old.scored))
        change = Change(id=case.id, before=f"{old.passed}/{old.scored}", now=f"{case.passed}/{case.scored}")
        regressed += [change] if gain < -tolerance else []
        improved += [change] if gain > tolerance else []
    comparison = Comparison(
        model=baseline.model.label,
        regressed=regressed,
        improved=improved,
        new=[name for name in now if name not in before],
        not_run=[name for name in before if name not in now],
    )
    return report.model_copy(update={"baseline": comparison})
