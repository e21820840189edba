"""A new user's first hour, from a wheel: the quickstart, the project's own README, and the eval commands."""

import re

import pytest

from surecall.devserver.processes import LOOPBACK
from tests.helpers.commands import Dev, payments
from tests.helpers.installing import install
from tests.manual.pages import block
from tests.manual.running import fits, runs

PAGE = "quickstart.md"


def follow_the_readme(project):
    """Adds its action and the test of that. Gives the message that it has the reader type."""
    readme = (project / "README.md").read_text()
    action, its_test = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    assert len(action.splitlines()) < 30
    with (project / "activities/support.py").open("a") as support:
        support.write(f"\n\n{action}")
    (project / "tests/test_gift_wrap.py").write_text(its_test)
    return re.findall(r"# Type: (.*)", readme)[-1]


@pytest.mark.timeout(600)  # It starts ten programs, one after another.
@runs(sh=[(PAGE, "surecall init", "--record", "surecall dev"), "evals.md"], python=[PAGE])
async def test_from_init_to_a_backends_call(manual, installed, temporal_server, tmp_path):
    manual.variables |= installed.activated()
    printed = await manual.sh(PAGE, "surecall init", {"my-agent": "'My C# shop 100%'"})
    steps = re.findall(r"^  (.*)", printed, re.MULTILINE)[-4:]
    assert steps == ["pytest", "surecall eval evals", "surecall check", "surecall dev"]
    own = install(tmp_path / "site", "-r", "requirements.txt", cwd=manual.folder)
    assert own.files() == installed.files()
    manual.variables |= own.activated()

    assert await manual.shell("surecall check") == "Checked 9 tools: no findings.\n"
    gift_wrap = follow_the_readme(manual.folder)
    manual.save(PAGE, "activities/support.py")
    manual.save(PAGE, "tests/test_late_credit.py")
    manual.save(PAGE, "tests/test_lost_reply.py")
    own_plugins = "--disable-plugin-autoload -p surecall -p asyncio"  # A reader has no others.
    manual.variables["PYTEST_ADDOPTS"] = (
        f"{own_plugins} --surecall-temporal-address={temporal_server.address}"
    )
    tested = await manual.sh(PAGE, "--record")
    assert " 5 passed in" in tested
    assert "Checked 11 tools: no findings." in tested

    manual.save(PAGE, "backend.py")
    assert manual.take(PAGE, "surecall dev") == "surecall dev\n"
    # One start, on free ports, serves the backend and the chat.
    with Dev(cwd=manual.folder, program=own.program, env=own.env) as dev:
        dev.expect("Console")
        manual.variables["TEMPORAL_ADDRESS"] = f"{LOOPBACK}:{dev.port}"
        printed = await manual.shell("python backend.py && python backend.py")
        chat = dev.finish("Refund 10 for ORD_123", "y", gift_wrap, "y", "/quit")
    assert fits(block(PAGE, "you>").text, chat), chat
    assert "NOT Gemini" in chat
    assert "Gift wrap ORD_124 with a card that says Enjoy?" in chat
    assert '✓ prepare_gift_wrap OK\n    receipt {"order_id": "ORD_124", "message": "Enjoy"}' in chat
    shown = block(PAGE, "Credit $5.00").text
    assert printed == shown + shown.splitlines(keepends=True)[1]
    assert [payment.amount for payment in payments(manual.folder / ".surecall")] == [5, 10]

    shared = {"--app worker.app:app": f"--temporal-address {temporal_server.address}"}  # It finds the app.
    assert "15/15" in await manual.sh("evals.md", "--repeats", shared)
    assert "partial-refund" in (manual.folder / "report.html").read_text()

    await manual.sh("evals.md", "eval export", {"support ticket-42": "support ticket-41"})
    assert "prepare_late_credit" in (manual.folder / "evals/ticket-42.yaml").read_text()
