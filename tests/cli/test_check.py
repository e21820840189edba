import json
import sys
from pathlib import Path

import pytest

from surecall.cli import main
from tests.helpers.commands import run_command
from tests.helpers.paths import ROOT

APP = '''
from surecall import Agent, anyone

print("Loading the app")
agent = Agent("support", instructions="Help.", authorize=anyone)

@agent.read
def get_order(order_id: str) -> str:
    """Look up where one order is."""
'''
CATCH_ALL = '''
@agent.write
def manage_order(action: str, payload: dict) -> str:
    """Change an order in the way that is named."""
'''


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Runs the command on an app with this source, and gives its exit status and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(source, *options):
        Path("checked_app.py").write_text(source, encoding="utf-8")
        monkeypatch.setattr(sys, "argv", ["surecall", "check", "checked_app:agent", *options])
        with pytest.raises(SystemExit) as exited:
            main()
        sys.modules.pop("checked_app", None)
        printed = capsys.readouterr().out
        return exited.value.code, json.loads(printed) if "--json" in options else printed

    return run


def test_the_shop_passes_with_its_recorded_versions_and_no_credentials():
    ran = run_command("check", "worker.app:app", "--json", cwd=ROOT)
    report = json.loads(ran.stdout)
    assert (report["findings"], report["notes"], ran.returncode) == ([], [], 0)


def test_a_finding_gives_rule_tool_cause_and_remedy(check):
    status, report = check(APP + CATCH_ALL, "--json")
    (finding,) = report["findings"]
    assert (status, report["ok"], finding["rule"], finding["tool"]) == (1, False, "catch-all", "manage_order")
    status, text = check(APP + CATCH_ALL)
    assert status == 1
    assert f"support/manage_order: catch-all\n  {finding['cause']}\n  Fix: {finding['remedy']}" in text


def test_a_waiver_covers_one_rule_on_one_tool_and_is_shown(check):
    for waiver in ("catch-all:manage_order", "catch-all:support/manage_order"):
        status, text = check(APP + CATCH_ALL, "--ignore", waiver)
        assert (status, "Waived support/manage_order: catch-all" in text) == (0, True)
    for waiver in ("catch-all:get_order", "missing-limit:manage_order", "catch-all:support"):
        status, text = check(APP + CATCH_ALL, "--ignore", waiver)
        assert (status, f"{waiver} waives nothing" in text) == (1, True)
    for waiver in ("catch-all", "catchall:manage_order"):
        status, report = check(APP, "--ignore", waiver, "--json")
        assert (status, "RULE:TOOL" in report["error"]["message"]) == (1, True)


def test_a_missing_file_is_noted_unless_it_was_asked_for(check):
    status, text = check(APP)
    assert (status, "changes were not checked" in text) == (0, True)
    status, report = check(APP, "--versions", "pins.json", "--json")
    assert (status, "pins.json cannot be read" in report["error"]["message"]) == (1, True)


@pytest.mark.parametrize(
    ("old", "new", "causes"),
    [
        ("where one", "when one", ["the description changed"]),
        ("-> str", "-> int", ["the result changed"]),
        ("id: str", "id: int", ["parameter changed: `order_id`"]),
        ("order_id", "number", ["parameter added: `number`; parameter removed: `order_id`"]),
        ("get_order", "track_order", ["no longer declared", "It is new"]),
    ],
)
def test_a_change_is_named_until_it_is_recorded(check, old, new, causes):
    assert check(APP, "--record")[0] == 0
    changed = APP.replace(old, new)
    status, report = check(changed, "--json")
    assert (status, report["findings"][0]["tool"]) == (1, "get_order")
    assert all(cause in found["cause"] for cause, found in zip(causes, report["findings"], strict=True))
    assert check(changed, "--record")[0] == check(changed)[0] == 0


def test_recording_keeps_other_agents_and_hides_no_finding(check):
    check(APP, "--record")
    assert check(APP.replace("support", "sales") + CATCH_ALL, "--record")[0] == 1
    assert check(APP)[0] == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_is_read_as_editors_save_it(check, encoding):
    check(APP, "--record")
    path = Path("surecall.versions.json")
    path.write_text(path.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    assert check(APP)[0] == 0
    assert "the result changed" in check(APP.replace("-> str", "-> int"))[1]


@pytest.mark.parametrize("content", [b"", b"<<<<<<< HEAD\n{}", b"[]", b'{"support": {"x": 1}}', b"\xff{}"])
@pytest.mark.parametrize("options", [(), ("--record",)])
def test_a_broken_file_is_named_and_left_alone(check, content, options):
    (path := Path("surecall.versions.json")).write_bytes(content)
    status, report = check(APP, "--json", *options)
    assert (status, path.read_bytes()) == (1, content)
    assert report["error"]["message"].startswith("surecall.versions.json cannot be read")


def test_a_tool_that_cannot_be_declared_is_an_error(check):
    status, report = check(APP.replace("@agent.read", "@agent.read(name='get order')"), "--json")
    assert (status, "Gemini refuses the name" in report["error"]["message"]) == (1, True)
