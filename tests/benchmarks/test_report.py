from xml.etree import ElementTree

import pytest
from temporalio.api.history.v1 import HistoryEvent

from benchmarks import chart, driver, history, report
from benchmarks.scripts import Turn
from benchmarks.workloads import p95


def runs(workload, contender, **series):
    figures = zip(*series.values(), strict=True)
    return [
        {"workload": workload, "contender": contender, **dict(zip(series, it, strict=True))} for it in figures
    ]


def test_each_target_is_judged_on_medians_against_whichever_peer_is_better_at_it():
    found = report.medians(
        runs(
            "1x10",
            "surecall-sqlite",
            median_ms=[50, 900, 40],
            history_kb=[61] * 3,
            actions_per_turn=[8.3] * 3,
        )
        + runs("1x10", "temporal-plugin", median_ms=[120], history_kb=[600], actions_per_turn=[7.3])
        + runs("1x10", "pydantic-ai", median_ms=[100], history_kb=[5_000], actions_per_turn=[9])
        + runs("24x5", "surecall-sqlite", turns_per_second=[30])
        + runs("24x5", "surecall-postgresql", turns_per_second=[29])
        + runs("24x5", "temporal-plugin", turns_per_second=[15])
        + runs("24x5", "pydantic-ai", turns_per_second=[10])
        + runs("recorded", "surecall-sqlite", turns_per_second=[70])
        + runs("delay", "surecall-sqlite", overhead_p95_ms=[250])
    )
    assert [row[1:] for row in report.target_rows(found)] == [
        ["surecall-sqlite", "50.0", "100 (pydantic-ai)", "0.5×", "at most 0.5×", "met"],
        ["surecall-sqlite", "30.0", "15.0 (temporal-plugin)", "2×", "at least 2×", "met"],
        ["surecall-postgresql", "29.0", "15.0 (temporal-plugin)", "1.93×", "at least 2×", "**missed**"],
        ["surecall-sqlite", "61.0", "600 (temporal-plugin)", "0.102×", "at most 0.1×", "**missed**"],
        ["surecall-sqlite", "8.3", "7.3 (temporal-plugin)", "+1.0", "at most +1", "met"],
        ["surecall-sqlite", "250", "", "", "under 250", "**missed**"],
    ]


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
