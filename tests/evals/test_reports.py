import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from surecall.evals import report, report_html, report_junit, report_text
from surecall.evals.case_files import EvalError
from surecall.evals.cases import Case
from surecall.evals.results import Run, SeenCall, SeenTurn
from surecall.evals.scoring import score
from surecall.evals.suite import Entry
from tests.helpers.bank import Bank
from tests.helpers.commands import run_command
from tests.helpers.paths import ROOT

AGENT = Bank().agent()
HOSTILE = '"><script>alert(1)</script><img src=x>]]>\x1b[2J\x00\u202e\n3 cases: 3 passed.'


def built(passes, *, stand_in=False):
    """`passes` has, for each case, whether each of its runs passes."""
    entries, runs = [], {}
    for name, marks in passes.items():
        case = Case(id=name, tags=[f"<i>{name}"], turns=[{"say": "Hi", "calls": []}])
        wrong = SeenCall(
            tool=HOSTILE, round=0, arguments={HOSTILE: 1}, outcome="UNKNOWN_TOOL", view={"a": HOSTILE}
        )
        seen = [SeenTurn(said=HOSTILE, text=HOSTILE, calls=[] if it else [wrong]) for it in marks]
        turns = [score(case.turns[0], it, AGENT.tools) for it in seen]
        runs[name] = [Run(turns=[turn], models=["gemini-x"], stand_in=stand_in) for turn in turns]
        entries.append(Entry(case, AGENT, "cases.yaml:1"))
    return report.build(entries, runs, replayed=False)


def test_a_regression_is_found_case_by_case_even_where_the_total_holds(tmp_path):
    (file := tmp_path / "baseline.json").write_text(
        built({"a": [1, 1], "b": [0, 1], "known": [0, 0], "gone": [1, 1]}).model_dump_json()
    )
    baseline, now = (
        report.read_baseline(file),
        built({"a": [1, 0], "b": [1, 1], "known": [0, 0], "new": [1, 1]}),
    )
    assert now.overall.runs.rate == baseline.overall.runs.rate

    found = report.compared(now, baseline)
    changes = found.baseline
    assert [(it.id, it.before, it.now) for it in changes.regressed] == [("a", "2/2", "1/2")]
    assert ([it.id for it in changes.improved], changes.new, changes.not_run) == (["b"], ["new"], ["gone"])
    assert not found.ok
    assert report.compared(now, baseline, tolerance=0.5).ok
    suite = ElementTree.fromstring(report_junit.as_junit(found))[0]
    assert [suite.get(it) for it in ("tests", "failures", "skipped")] == ["4", "1", "1"]


def test_a_baseline_that_says_nothing_about_this_run_is_refused():
    with pytest.raises(EvalError, match="only with a stand-in"):
        report.compared(built({"a": [1]}, stand_in=True), built({"a": [1]}))
    with pytest.raises(EvalError, match="none of these cases"):
        report.compared(built({"a": [1]}), built({"b": [1]}))


@pytest.mark.parametrize("render", [report_text.as_text, report_junit.as_junit, report_html.as_html])
def test_every_report_names_who_answered_and_keeps_text_as_text(render):
    real, stood_in = (render(built({"a": [0, 1], "b": [1]}, stand_in=it)) for it in (False, True))
    assert "gemini-x" in real
    assert "gemini-x" not in stood_in
    assert "stand-in, which is not Gemini" in stood_in
    assert not set(real) & set("\x1b\x00\u202e")


def test_the_page_holds_no_element_of_anyone_elses_and_loads_nothing():
    tags, texts = [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags.extend([tag, *(name for name, _ in attrs)])

        def handle_data(self, data):
            texts.append(data)

    Reader().feed(report_html.as_html(built({"<script>": [0, 1], "b": [1]})))
    assert not {"script", "img", "link", "src", "href"} & set(tags)
    assert "<script>alert(1)</script>" in "".join(texts)
    assert "\n3 cases" not in report_text.as_text(built({"a": [0]}))


def test_the_command_runs_the_shops_cases_on_its_own_server_and_fails_on_a_regression(tmp_path):
    baseline = built({"zh-forget-it": [1], "declines-the-card": [1]}, stand_in=True)
    (tmp_path / "before.json").write_text(baseline.model_dump_json())
    files = {kind: tmp_path / f"report.{kind}" for kind in ("json", "html", "junit")}
    command = ["eval", "evals", "--app=worker.app:app", "--repeats=2"]
    command += ["--only=zh-forget*", "--only=declines-the-card", "--only=payment-times-out"]
    command += [f"--baseline={tmp_path / 'before.json'}", *(f"--report-{it}={files[it]}" for it in files)]
    unused = {"SURECALL_DATABASE_URL": f"sqlite:///{tmp_path / 'production.db'}"}
    done = run_command(*command, cwd=ROOT, env=unused)

    assert done.returncode == 1, done.stderr
    assert "REGRESSED zh-forget-it: 1/1 -> 0/2" in done.stdout  # The stand-in knows no Chinese.
    assert "3 cases, 2 runs each: 2 passed, 1 failed." in done.stdout
    assert "the scores are not Gemini's" in done.stderr
    assert "6/6 runs" in done.stderr
    assert "Traceback" not in done.stderr
    assert json.loads(files["json"].read_text())["model"]["stand_in"] is True
    assert all("which is not Gemini" in file.read_text() for file in files.values())
    assert not (tmp_path / "production.db").exists()
