import re
from xml.etree import ElementTree

import pytest
from temporalio.api.history.v1 import HistoryEvent

from benchmarks import chart, driver, history, report
from benchmarks.contenders import ROOT
from benchmarks.scripts import Turn
from benchmarks.workloads import p95


def runs(workload, contender, **series):
    figures = zip(*series.values(), strict=True)
    return [
        {"workload": workload, "contender": contender, **dict(zip(series, it, strict=True))} for it in figures
    ]


def test_each_target_is_judged_on_medians_against_whichever_peer_is_better_at_it():
    found = report.medians(
        runs("1x10-stock", "surecall-sqlite", median_ms=[65, 900, 40])
        + runs("1x10-stock", "surecall-sqlite-local", median_ms=[16])
        + runs("1x10-stock", "temporal-plugin", median_ms=[120])
        + runs("1x10-stock", "pydantic-ai", median_ms=[100])
        + runs("24x5", "surecall-sqlite", turns_per_second=[22])
        + runs("24x5", "surecall-sqlite-local", turns_per_second=[30])
        + runs("24x5", "temporal-plugin", turns_per_second=[15])
        + runs("24x5", "pydantic-ai", turns_per_second=[10])
        + runs("catalogue", "surecall-sqlite", sent_kb=[20])
        + runs("catalogue", "temporal-plugin", sent_kb=[200])
        + runs("catalogue", "pydantic-ai", sent_kb=[25])
        + runs("delay", "surecall-sqlite", overhead_p95_ms=[250])
    )
    rows = [line[2:-2].split(" | ") for line in report.target_table(found).splitlines()[2:]]
    assert rows[0][1:5] == ["65.0", "16.0", "120", "100"]
    assert [row[5:] for row in rows] == [
        ["0.65× (at most 0.65×: met)", "0.16× (at most 0.15×: **missed**)"],
        ["1.47× (at least 1.5×: **missed**)", "2× (at least 2×: met)"],
        ["0.8× (at most 0.2×: **missed**)", ""],
        ["0.1× (at most 0.2×: met)", ""],
        ["", ""],
    ]
    behind = [who for who in found["24x5"] if report.is_clearly_behind(found, "24x5", who)]
    assert behind == ["pydantic-ai"]


def test_bars_are_in_proportion():
    found = {"24x5": {"surecall-sqlite": {"turns_per_second": 30}, "pydantic-ai": {"turns_per_second": 15}}}
    own, peer = ElementTree.fromstring(chart.svg(found)).findall("{*}g/{*}rect")
    assert float(own.get("width")) == 2 * float(peer.get("width"))


def test_p95_is_by_nearest_rank():
    assert (p95(range(100, 0, -1)), p95(range(1, 11)), p95([7])) == (95, 10, 7)


def test_overheads_add_up_to_the_turn_without_the_models_delay():
    played = driver.Played(Turn("slow", "c", 0), sent=10, answered=17)
    assert driver.overheads(played, [10.1, 12.3, 14.6]) == pytest.approx([0.1, 0.2, 0.7])


def test_actions_count_every_attempt_and_one_tasks_local_activities_once():
    def event(kind, **attributes):
        return HistoryEvent(event_type=f"EVENT_TYPE_{kind}", **attributes)

    def marker(name, task):
        attributes = {"marker_name": name, "workflow_task_completed_event_id": task}
        return event("MARKER_RECORDED", marker_recorded_event_attributes=attributes)

    billed = [
        "WORKFLOW_EXECUTION_STARTED",
        "WORKFLOW_EXECUTION_UPDATE_ACCEPTED",
        "WORKFLOW_EXECUTION_SIGNALED",
    ]
    free = ["WORKFLOW_TASK_STARTED", "ACTIVITY_TASK_SCHEDULED", "WORKFLOW_EXECUTION_CONTINUED_AS_NEW"]
    events = [*map(event, [*billed, "TIMER_STARTED", *free, "TIMER_FIRED"]), marker("core_patch", 3)]
    assert history.billable_actions(events) == 4
    events += [event("ACTIVITY_TASK_STARTED", activity_task_started_event_attributes={"attempt": 3})]
    assert history.billable_actions(events) == 7
    events += [marker("core_local_activity", task) for task in (4, 4, 9)]
    assert history.billable_actions(events) == 9


def test_publishing_replaces_two_tables_of_the_page_and_nothing_else():
    page = (ROOT / "docs" / "evidence" / "performance.md").read_text(encoding="utf-8")
    cpu = {f"cpu_ms_{it}": 7 for it in ("worker", "temporal", "database", "stand-in", "driver")}
    published = report.published(page, {"24x5": {"mine": {"turns_per_second": 30, **cpu}}})
    added = [line for line in published.splitlines() if re.search(r"\bmine\b|× 5 \| 30.0 \|  \|$", line)]
    assert [line.split(" | ")[0] for line in added] == ["| Measure", "| Turns/s, 24 × 5", "| mine"]
    prose = [[line for line in it.splitlines() if not line.startswith("|")] for it in (page, published)]
    assert prose[0] == prose[1]
