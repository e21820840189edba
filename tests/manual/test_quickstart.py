"""The quickstart from top to bottom, and the other pages' commands that need its project."""

import pytest

from surecall.devserver.processes import LOOPBACK
from tests.helpers.commands import Dev, payments
from tests.manual.pages import block
from tests.manual.running import fits, runs

PAGE = "quickstart.md"


@pytest.mark.timeout(600)  # It starts seven programs, one after another.
@runs(sh=[(PAGE, "surecall init", "--record", "surecall dev"), "evals.md"], python=[PAGE])
async def test_from_init_to_a_backends_call(manual, temporal_server):
    await manual.sh(PAGE, "surecall init")
    manual.save(PAGE, "activities/support.py")
    manual.save(PAGE, "tests/test_late_credit.py")
    manual.save(PAGE, "tests/test_lost_reply.py")
    own_plugins = "--disable-plugin-autoload -p surecall -p asyncio"  # A reader has no others.
    manual.variables["PYTEST_ADDOPTS"] = (
        f"{own_plugins} --surecall-temporal-address={temporal_server.address}"
    )
    tested = await manual.sh(PAGE, "--record")
    assert " 4 passed in" in tested
    assert "Checked 9 tools: no findings." in tested

    manual.save(PAGE, "backend.py")
    assert manual.take(PAGE, "surecall dev") == "surecall dev\n"
    with Dev(cwd=manual.folder) as dev:  # One start, on free ports, serves the backend and the chat.
        dev.expect("Console")
        manual.variables["TEMPORAL_ADDRESS"] = f"{LOOPBACK}:{dev.port}"
        printed = await manual.shell("python backend.py && python backend.py")
        chat = dev.finish("Refund 10 for ORD_123", "y", "/quit")
    assert fits(block(PAGE, "you>").text, chat), chat
    assert "NOT Gemini" in chat
    shown = block(PAGE, "Credit $5.00").text
    assert printed == shown + shown.splitlines(keepends=True)[1]
    assert [payment.amount for payment in payments(manual.folder / ".surecall")] == [5, 10]

    shared = {"--repeats": f"--temporal-address {temporal_server.address} --repeats"}
    assert "15/15" in await manual.sh("evals.md", "--repeats", shared)
    assert "partial-refund" in (manual.folder / "report.html").read_text()

    await manual.sh("evals.md", "eval export", {"support ticket-42": "support ticket-41"})
    assert "prepare_late_credit" in (manual.folder / "evals/ticket-42.yaml").read_text()
