"""What the terminal, JUnit and HTML reports all say in the same words."""

from collections import Counter
from collections.abc import Iterator

from surecall.evals.results import Comparison, Figure, Report, Run, Stage
from surecall.tools.canonical_json import dumps

QUESTIONS: dict[Stage, str] = {
    "select": "The right tools, or none",
    "fill": "Arguments valid and as expected",
    "execute": "Tools ended as expected",
    "answer": "Answer faithful and as expected",
}


def percent(share: float) -> str:
    """Only a perfect score reads as 100%."""
    return f"{min(share, 0.999) if share < 1 else 1:.1%}".replace(".0%", "%")


def rate(figure: Figure) -> str:
    return "not measured" if figure.rate is None else percent(figure.rate)


def interval(figure: Figure) -> str:
    return (
        ""
        if figure.low is None or figure.high is None
        else f"{percent(figure.low)} to {percent(figure.high)}"
    )


def tally(report: Report) -> str:
    counts = Counter(case.verdict for case in report.cases)
    names = {
        "passed": "passed",
        "failed": "failed",
        "flaky": "flaky",
        "error": "not scored",
        "skipped": "skipped",
    }
    found = ", ".join(f"{counts[verdict]} {name}" for verdict, name in names.items() if counts[verdict])  # type: ignore[index]
    repeats = f", {report.repeats} runs each" if report.repeats > 1 else ""
    return f"{len(report.cases)} case{'' if len(report.cases) == 1 else 's'}{repeats}: {found}."


def against(baseline: Comparison) -> str:
    return (
        f"Against the baseline, answered by {baseline.model}: {len(baseline.regressed)} regressed, "
        f"{len(baseline.improved)} improved, {len(baseline.new)} new, {len(baseline.not_run)} not run."
    )


def dialogue(run: Run) -> Iterator[str]:
    for seen in (turn.seen for turn in run.turns):
        yield f"user: {seen.said}"
        yield from (f"call: {call.tool} {dumps(call.arguments)} -> {call.outcome}" for call in seen.calls)
        yield f"{seen.status}: {seen.text}"
