"""A new user's first hour, outside the checkout and with no Gemini key."""

import os
import re
import shlex
import subprocess

import pytest

from tests.helpers.commands import Dev
from tests.packaging.installing import PYTHON, install


def run(installation, command, cwd, *more):
    name, *arguments = shlex.split(command)
    program = installation.program if name == "surecall" else (*PYTHON, "-m", name)
    env = os.environ | installation.env
    done = subprocess.run([*program, *arguments, *more], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(600)  # It starts seven programs, one after another.
def test_init_then_add_an_action_test_it_and_chat_with_it(installed, tmp_path, temporal_server):
    project = tmp_path / "My C# shop 100%"
    printed = run(installed, "surecall init", tmp_path, project.name)
    *_, test, evaluate, check, dev = re.findall(r"^  (.*)", printed, re.MULTILINE)
    own = install(tmp_path / "site", "-r", "requirements.txt", cwd=project)
    assert own.files() == installed.files()

    assert "3 cases: 3 passed" in run(own, evaluate, project, "--temporal-address", temporal_server.address)
    assert run(own, check, project) == "Checked 8 tools: no findings.\n"

    readme = (project / "README.md").read_text()
    action, its_test = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    assert len(action.splitlines()) < 30
    with (project / "activities/support.py").open("a") as support:
        support.write(f"\n\n{action}")
    (project / "tests/test_gift_wrap.py").write_text(its_test)
    assert " 3 passed in" in run(own, test, project, "--surecall-temporal-address", temporal_server.address)
    assert "Checked 9 tools: no findings." in run(own, check, project, "--record")

    assert dev == "surecall dev"
    with Dev(cwd=project, program=own.program, env=own.env) as chat:
        output = chat.finish(re.findall(r"# Type: (.*)", readme)[-1], "y")
    assert "Gift wrap ORD_124 with a card that says Enjoy?" in output
    assert '✓ prepare_gift_wrap OK\n    receipt {"order_id": "ORD_124", "message": "Enjoy"}' in output
