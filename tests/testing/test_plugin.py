"""The plugin as a user's project meets it: in a pytest of its own, with default settings."""

import os
import re
import subprocess
import sys
from collections import defaultdict

import psycopg
import pytest

from surecall.devserver.binaries import temporal_binary
from tests.helpers.paths import ROOT

pytest_plugins = ["pytester"]
pytestmark = pytest.mark.timeout(600)

PAGE = ROOT / "docs/how-to/testing.md"

MISTAKES = """
import pytest
from refunds import agent

@pytest.mark.asyncio
async def test_wrong_name(surecall):
    surecall.crash("refnud")

@pytest.mark.asyncio
async def test_short_script(surecall):
    async with surecall.worker(agent):
        await surecall.chat(agent).send("Hi")

@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize("answer", ["One.", "Two."])
async def test_same_conversation_id(surecall, answer):
    assert not surecall.database.is_sqlite
    surecall.gemini.script(answer)
    async with surecall.worker(agent):
        assert (await surecall.chat(agent, "one-id-for-both").send("Hi", message_id="m1")).text == answer
"""


@pytest.fixture(scope="module")
def temporal_folder():
    """Found before pytester moves the home folder, and with it the cache."""
    return temporal_binary().parent


@pytest.fixture
def project(pytester, monkeypatch, temporal_folder):
    """The page's snippets, each in the file that its first line names."""
    monkeypatch.setenv("PATH", str(temporal_folder), prepend=os.pathsep)
    files = defaultdict(str)
    for snippet in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        files[re.match(r"# (\w+)\.py\n", snippet)[1]] += f"{snippet}\n\n"
    pytester.makepyfile(**files)
    return pytester


def run(project, *arguments):
    # Only these two, so that no other installed plugin can help.
    plugins = ["-p", "surecall", "-p", "asyncio"]
    return project.runpytest_subprocess("--disable-plugin-autoload", *plugins, *arguments)


def test_the_documented_examples_pass_whatever_the_environment_points_at(project, monkeypatch, tmp_path):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "production")
    monkeypatch.setenv("TEMPORAL_API_KEY", "for-another-server")
    monkeypatch.setenv("SURECALL_DATABASE_URL", f"sqlite:///{tmp_path / 'production.db'}")

    run(project).assert_outcomes(passed=6, warnings=0)
    assert not (tmp_path / "production.db").exists()


def test_mistakes_are_caught_on_a_users_own_servers_which_are_left_clean(
    project, temporal_server, postgres_server
):
    source = project.path / "refunds.py"
    source.write_text(source.read_text().replace("ctx.idempotency_key", "len(payments)"))
    project.makepyfile(test_mistakes=MISTAKES)
    project.makeini(f"[pytest]\nsurecall_temporal_address = {temporal_server.address}")
    url = postgres_server.create_database()

    result = run(project, f"--surecall-database-url={url}", "-k", "after_commit or mistakes")

    result.assert_outcomes(passed=4, failed=1, errors=2)
    result.stdout.fnmatch_lines(["*crash('refnud') never happened*", "*scripted model had no reply*"])
    result.stdout.fnmatch_lines(["E*assert 2 == 1", "FAILED*test_a_crash_pays_once?after_commit?*"])
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT 1 FROM pg_tables WHERE tablename ~ 'surecall'").fetchall() == []


def test_loading_the_plugin_imports_nothing_heavy():
    script = (
        "import sys, pytest; before = set(sys.modules); import surecall.testing.pytest_plugin;"
        "print(*sorted(set(sys.modules) - before))"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert loaded.split() == ["surecall", "surecall.testing", "surecall.testing.pytest_plugin"]
