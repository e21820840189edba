"""The report as one HTML file that loads nothing and runs no script."""

import json

from jinja2 import Environment, PackageLoader, StrictUndefined

from surecall.base_models import Json
from surecall.evals import report_phrases
from surecall.evals.results import STAGES, Report
from surecall.printable import inert

_WORST_FIRST = ("error", "failed", "flaky", "passed", "skipped")


def as_html(report: Report) -> str:
    pages = Environment(
        loader=PackageLoader("surecall.evals", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    pages.filters["json"] = _json
    regressed = {change.id for change in report.baseline.regressed} if report.baseline else set()
    cases = sorted(
        report.cases, key=lambda case: (case.id not in regressed, _WORST_FIRST.index(case.verdict))
    )
    template = pages.get_template("report.html")
    return template.render(report=report, cases=cases, regressed=regressed, stages=STAGES, say=report_phrases)


def _visible(value: object) -> object:
    return inert(value) if type(value) is str else value  # A macro gives a subclass, which is markup.


def _json(value: Json, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
