"""What a newcomer types in a project, mistakes included."""

import secrets
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.testing import CliRunner

from surecall import ConfigurationError
from surecall.cli import app, evals
from tests.helpers.sample_files import pdf

SOURCE = """
from surecall import Agent, anyone
from surecall.worker import App

agent = Agent("mine", instructions="Help.", authorize=anyone)
app = App.of(agent)
"""
NEW_TOOL = '''
@agent.read()
def opening_hours() -> str:
    """Say when the shop is open."""
    return "Always"
'''


@pytest.fixture
def module(tmp_path, monkeypatch):
    """The file of the current folder's app."""
    file = tmp_path / f"mine_{secrets.token_hex(4)}.py"
    file.write_text(SOURCE)
    (tmp_path / "pyproject.toml").write_text(f'[tool.surecall]\napp = "{file.stem}:app"')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name in ("SURECALL_DATABASE_URL", "SURECALL_JWT_SECRET"):
        monkeypatch.delenv(name, raising=False)
    return file


def invoke(*arguments):
    return CliRunner().invoke(app, arguments)


def test_it_tells_its_version():
    assert invoke("--version").stdout == f"surecall {version('surecall')}\n"


def test_check_finds_the_app_and_gives_a_remedy_that_can_be_pasted(module):
    assert invoke("check", "--record").exit_code == 0
    del sys.modules[module.stem]
    module.write_text(SOURCE + NEW_TOOL)
    assert f"`surecall check {module.stem}:app --record`" in invoke("check").stdout


def test_check_does_not_pass_in_a_folder_without_the_recorded_versions(module, monkeypatch):
    Path("below").mkdir()
    monkeypatch.chdir("below")
    refused = invoke("check")
    assert (refused.exit_code, "module:attribute" in refused.stderr) == (2, True)


@pytest.mark.parametrize(("case", "needs_app"), [("", True), ("declare: {tools: []}", False)])
def test_eval_takes_the_projects_app_only_for_its_own_cases(module, monkeypatch, case, needs_app):
    def stop(entries, given, options):
        raise LookupError(given is not None)

    monkeypatch.setattr(evals, "_evaluate", stop)
    Path("case.yaml").write_text(f"id: one\nsay: Hello\n{case}")
    assert invoke("eval", "case.yaml").exception.args == (needs_app,)


@pytest.mark.parametrize(
    ("typo", "named"),
    [
        ("class Refund", "SyntaxError"),
        ("Agnt()", "'Agent'?"),
        ("import strip_e", "No module named 'strip_e'"),
    ],
)
def test_a_typo_is_shown_with_the_apps_own_lines_only(module, typo, named):
    module.write_text(SOURCE + typo)
    refused = invoke("check")
    assert isinstance(refused.exception, ConfigurationError)
    assert named in refused.stderr
    assert [line.split('"')[1] for line in refused.stderr.splitlines() if "File " in line] == [str(module)]


def test_a_wrong_attribute_gets_the_right_one(module):
    assert f"Try {module.stem}:app." in str(invoke("check", f"{module.stem}:ap").exception)


def test_an_operator_in_the_wrong_folder_is_not_sent_to_make_an_empty_ledger(module):
    assert "Run this from the folder" in str(invoke("ledger", "list").exception)
    Path("scan.pdf").write_bytes(pdf())
    sent = invoke("send", "mine", "c1", "--file", "scan.pdf", "--tenant", "acme", "--user", "u1")
    assert "Run this from the folder" in str(sent.exception)
    assert not Path(".surecall").exists()
    invoke("db", "upgrade")
    assert invoke("ledger", "list").stdout == "No write needs an operator.\n"


@pytest.mark.parametrize(
    ("start", "exported", "is_noted"), [("\ufeff", False, True), ("# ", False, False), ("", True, False)]
)
def test_a_secret_that_is_only_in_the_env_file_is_pointed_out(module, monkeypatch, start, exported, is_noted):
    secret = secrets.token_hex(32)
    Path(".env").write_bytes(f"{start}SURECALL_JWT_SECRET={secret}\r\n".encode())
    if exported:
        monkeypatch.setenv("SURECALL_JWT_SECRET", secret)
    told = invoke("token", "--tenant", "acme", "--user", "u1").stderr
    assert ("only Docker Compose reads" in told) == is_noted
    assert secret not in told
