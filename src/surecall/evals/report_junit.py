"""The report for a CI server."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from surecall.evals import report_phrases
from surecall.evals.results import CaseResult, Report
from surecall.printable import inert


def as_junit(report: Report) -> str:
    """A case fails here exactly when it makes the command fail."""
    root = Element("testsuites")
    suite = _add(root, "testsuite", name=f"surecall eval, answered by {report.model.label}")
    properties = _add(suite, "properties")
    _add(properties, "property", name="model", value=report.model.label)
    for stage, figure in report.overall.stages.items():
        _add(
            properties,
            "property",
            name=stage,
            value=f"{report_phrases.rate(figure)} ({figure.passed}/{figure.scored})",
        )
    for case in report.cases:
        _add_case(suite, case, report)
    suite.set("timestamp", f"{report.at:%Y-%m-%dT%H:%M:%S}")
    suite.set("tests", str(len(report.cases)))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_case(suite: Element, case: CaseResult, report: Report) -> None:
    seconds, file = sum(run.seconds for run in case.runs), case.source.rpartition(":")[0]
    element = _add(suite, "testcase", name=case.id, classname=file, file=file, time=f"{seconds:.3f}")
    if case.verdict in ("error", "skipped"):
        _add(element, case.verdict, message=case.cause)
    elif case.verdict == "passed":
        return
    elif report.baseline and all(change.id != case.id for change in report.baseline.regressed):
        _add(element, "skipped", message=f"Fails, but is no regression. {case.cause}")
    else:
        failure = _add(element, "failure", type=str(case.stage), message=case.cause)
        heading = f"Passed {case.passed} of {case.scored}. Answered by {report.model.label}."
        assert case.telling_run
        failure.text = inert("\n".join([heading, *report_phrases.dialogue(case.telling_run)]))


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    """XML has no way to hold a control character."""
    return SubElement(parent, tag, {name: inert(value) for name, value in attributes.items()})
