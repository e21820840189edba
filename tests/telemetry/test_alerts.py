"""Each alert fires on its own trouble and stays quiet just short of it, as promtool judges."""

import json
import subprocess

import yaml

from tests.telemetry.prometheus import MONITORING, prometheus_program

TURNS = 'surecall_turns_total{agent="a",status="answered"}'
CALLS = 'surecall_calls_total{agent="a",tool="t",outcome="OK"}'
VALID = 'surecall_first_pass_calls_total{agent="a",tool="t",version="1",valid="true"}'
BUSY = {TURNS: "0+100x30", CALLS: "0+100x30", VALID: "0+100x30"}
ONCE, NEVER = "0x25 1x4", "0x30"

# The series behind each alert, and its values by the minute: first in trouble, then not quite.
CASES = {
    "SurecallWorkersMissing": (TURNS, "0x5 stale", NEVER),
    "SurecallWriteUnresolved": ('surecall_unknown_write_age_seconds{agent="a"}', "0+31x30", "0+30x30"),
    "SurecallCompensationFailed": (
        'surecall_incidents{agent="a",kind="compensation_failed"}',
        "1x30",
        "1x25 0x4",
    ),
    "SurecallWriteIncident": ('surecall_incidents{agent="a",kind="on_settled_failed"}', "1x30", "1x25 0x4"),
    "SurecallEventsUndelivered": ('surecall_undelivered_event_age_seconds{agent="a"}', "0+31x30", "0+30x30"),
    "SurecallApprovalWaiting": ('surecall_waiting_approval_age_seconds{agent="a"}', "86401x30", "86400x30"),
    "SurecallWritePending": ('surecall_pending_write_age_seconds{agent="a"}', "604801x30", "604800x30"),
    "SurecallWriteReversed": ('surecall_reversals_total{agent="a"}', ONCE, NEVER),
    "SurecallLimitRefusing": ('surecall_limit_refusals_total{agent="a",tool="t"}', "0+2x30", "0+1x30"),
    "SurecallWritesPaused": ('surecall_controls{mode="pause"}', "0x10 1x19", "0x20 1x9"),
    "SurecallFalseClaimOfSuccess": ('surecall_answer_flags_total{kind="false_success"}', ONCE, NEVER),
    "SurecallModelRefusesTheAccount": ('surecall_model_failures_total{code="no_credit"}', ONCE, NEVER),
    "SurecallTurnsFailing": (TURNS.replace("answered", "stopped"), "0+12x30", "0+11x30"),
    "SurecallToolFailing": (CALLS.replace("OK", "TOOL_FAILED"), "0+6x30", "0+5x30"),
    "SurecallToolTimingOut": ('surecall_tool_timeouts_total{agent="a",tool="t"}', "0+6x30", "0+4x30"),
    "SurecallArgumentsInvalid": (VALID.replace("true", "false"), "0+12x30", "0+11x30"),
    "SurecallDecisionsByOtherUsers": ('surecall_refusals_total{reason="wrong_user"}', "0x25 6x4", "0x25 4x4"),
}


def scenario(series, *firing):
    expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
    now_firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": now_firing, "eval_time": "30m", "exp_samples": expected}],
    }


def test_each_alert_fires_alone_and_only_when_it_should(tmp_path):
    rules = MONITORING / "alerts.yml"
    assert [rule["alert"] for rule in yaml.safe_load(rules.read_text())["groups"][0]["rules"]] == list(CASES)
    one_failure_on_a_quiet_day = {TURNS: NEVER, TURNS.replace("answered", "stopped"): "0x20 1x9"}
    tests = [scenario(one_failure_on_a_quiet_day)]
    for alert, (series, trouble, calm) in CASES.items():
        tests += [scenario(BUSY | {series: trouble}, alert), scenario(BUSY | {series: calm})]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(rules)], "tests": tests}))
    command = [prometheus_program("promtool"), "test", "rules", tmp_path / "tests.yml"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
