"""The report for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from surecall.evals import report_phrases
from surecall.evals.results import STAGES, Report
from surecall.printable import inert, one_line

_IDS_LISTED = 5


def as_text(report: Report) -> str:
    sections = (_faults(report), _by_tag(report), _stages(report), _closing(report))
    # One line each, so that nobody's text can pass for a line of the report.
    blocks = ("\n".join(inert(line.replace("\n", " ")).rstrip() for line in lines) for lines in sections)
    return "\n\n".join(filter(None, blocks))


def _faults(report: Report) -> Iterator[str]:
    for case in report.having("failed", "flaky"):
        share = f", passed {case.passed} of {case.scored}" if case.passed else ""
        yield f"FAIL  {case.id}  [{case.stage}{share}]  {case.source}"
        yield f"      {one_line(case.cause)}"
    alike: dict[str, list[str]] = defaultdict(list)
    for case in report.having("error"):
        alike[one_line(case.cause)].append(case.id)
    for cause, ids in alike.items():
        more = f" and {len(ids) - _IDS_LISTED} more" if len(ids) > _IDS_LISTED else ""
        yield f"ERROR {', '.join(ids[:_IDS_LISTED])}{more}"
        yield f"      {cause}"


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )


def _by_tag(report: Report) -> Iterator[str]:
    rows = [
        [
            tag,
            *(
                f"{it.passed}/{it.scored}" if it.scored else "-"
                for it in (*group.stages.values(), group.runs)
            ),
        ]
        for tag, group in report.tags.items()
    ]
    return _table([["tag", *STAGES, "whole"], *rows] if len(rows) > 1 else [])


def _stages(report: Report) -> Iterator[str]:
    figures = [*report.overall.stages.items(), ("whole", report.overall.runs)]
    rows = [
        [name, report_phrases.rate(it), report_phrases.interval(it), f"{it.passed}/{it.scored}"]
        for name, it in figures
    ]
    yield f"Answered by {report.model.label}."
    yield from _table([["stage", "rate", "95% interval", "passed"], *rows])


def _closing(report: Report) -> Iterator[str]:
    yield from report.notes
    if baseline := report.baseline:
        yield from (f"REGRESSED {it.id}: {it.before} -> {it.now}" for it in baseline.regressed)
        yield report_phrases.against(baseline)
    yield report_phrases.tally(report)
