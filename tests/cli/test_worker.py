"""`surecall worker` as a process. Gemini's server is a stand-in, and all else is real."""

import asyncio
import os
import shutil
import signal
from pathlib import Path

import httpx2
import psutil
import pytest

from surecall.devserver.processes import free_port, is_free
from surecall.store import tables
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


def listener_on(port, parent):
    children = psutil.Process(parent.pid).children()
    (pid,) = {it.pid for it in children for link in it.net_connections() if link.laddr.port == port}
    return pid


async def test_several_processes_serve_replace_a_dead_one_and_finish_their_writes(
    surecall, settings, tmp_path
):
    while not is_free((port := free_port()) + 1):
        pass
    surecall.gemini.script(call("post"))
    env = settings | {"SURECALL_METRICS_PORT": str(port)}
    with Running("worker", "own_app:agent", "--processes", 2, cwd=tmp_path, env=env) as parent:
        parent.expect("Serving"), parent.expect("Serving")
        kept, killed = listener_on(port, parent), listener_on(port + 1, parent)
        os.kill(killed, signal.SIGKILL)
        parent.expect(f"Worker process {killed} was killed by signal 9")
        parent.expect("Serving")
        assert listener_on(port, parent) == kept
        assert "surecall_" in httpx2.get(f"http://127.0.0.1:{port + 1}/metrics", trust_env=False).text

        sending = asyncio.create_task(surecall.chat("own").send("Go"))
        await asyncio.to_thread(wait_for, (tmp_path / "posting").exists, lambda: parent.output)
        sending.cancel()
        assert parent.interrupt(signal.SIGTERM) == 0
    assert parent.output.count("Finishing what is in flight") == 2
    with surecall.database.connect() as tx:
        assert [row.state for row in tx.execute(tables.ledger.select())] == ["succeeded"]


async def test_several_processes_report_a_bad_set_up_once(settings, tmp_path):
    env = settings | {"GEMINI_API_KEY": ""}
    result = run_command("worker", "own_app:agent", "--processes", "3", cwd=tmp_path, env=env)
    assert (result.returncode, result.stderr.count("Set GEMINI_API_KEY")) == (1, 1), result.stderr
    assert "Traceback" not in result.stderr


async def test_worker_processes_do_not_outlive_their_parent(settings, tmp_path):
    with Running("worker", "own_app:agent", "--processes", 2, cwd=tmp_path, env=settings) as parent:
        parent.expect("Serving")
        assert parent.interrupt(signal.SIGKILL) == -signal.SIGKILL
    assert "Finishing what is in flight" in parent.output
