"""`surecall worker` as a process. Gemini's server is a stand-in, and all else is real."""

import asyncio
import shutil
from pathlib import Path

import pytest

from surecall.devserver.processes import free_port
from surecall.testing import call
from tests.helpers.commands import Running, run_command
from tests.helpers.waiting import wait_for


@pytest.fixture
def settings(surecall, temporal_server, tmp_path):
    shutil.copy(Path(__file__).with_name("own_app.py"), tmp_path)
    own = {
        "SURECALL_DATABASE_URL": surecall.settings.database_url,
        "SURECALL_TASK_QUEUE": surecall.settings.task_queue,
    }
    return temporal_server.environment | surecall.gemini.environment | own


async def test_a_stuck_tool_does_not_outlast_the_drain(surecall, settings, tmp_path):
    surecall.gemini.script(call("slow"))
    brief = settings | {"SURECALL_DRAIN_SECONDS": "0.2"}
    with Running("worker", "own_app:agent", cwd=tmp_path, env=brief) as worker:
        worker.expect("Serving")
        sending = asyncio.create_task(surecall.chat("own").send("Go"))
        await asyncio.to_thread(wait_for, (tmp_path / "started").exists, lambda: worker.output)
        sending.cancel()
        assert worker.stop(grace=120) == 0
    assert "Finishing what is in flight" in worker.output


async def test_it_refuses_to_start_on_a_bad_set_up(settings, tmp_path):
    closed = f"127.0.0.1:{free_port()}"
    for app, change, words in [
        ("own_app.py", {}, "Write it as module:attribute"),
        ("own_app:agent", {"GEMINI_API_KEY": ""}, "Set GEMINI_API_KEY"),
        ("own_app:agent", {"SURECALL_DATABASE_URL": "sqlite:///new.db"}, "Run `surecall db upgrade`"),
        ("own_app:agent", {"SURECALL_DATABASE_URL": f"postgresql://{closed}/x"}, "Cannot use the database"),
        ("own_app:agent", {"TEMPORAL_ADDRESS": closed}, f"Cannot connect to Temporal at {closed}"),
    ]:
        result = run_command("worker", app, cwd=tmp_path, env=settings | change)
        assert (result.returncode, words in result.stderr) == (1, True), result.stderr
        assert "Traceback" not in result.stderr
