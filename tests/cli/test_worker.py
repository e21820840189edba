"""`surecall worker` as a process. Gemini's server is a stand-in, and all else is real."""

import asyncio
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from activities.gateway.server import Gateway
from surecall.api.errors import Unavailable
from surecall.devserver.processes import free_port
from surecall.testing import call
from tests.helpers.commands import Running, run_command
from tests.helpers.waiting import wait_for
from worker import demo


@pytest.fixture
def settings(surecall, temporal_server, tmp_path):
    shutil.copy(Path(__file__).with_name("own_app.py"), tmp_path)
    own = {
        "SURECALL_DATABASE_URL": surecall.settings.database_url,
        "SURECALL_TASK_QUEUE": surecall.settings.task_queue,
    }
    return temporal_server.environment | surecall.gemini.environment | own


async def insist(request, *arguments, **ids):
    """Repeat a request while no worker is up. Its ID makes that safe."""
    while True:
        with suppress(Unavailable):
            return await request(*arguments, **ids)


async def test_killed_at_the_card_and_again_after_paying_it_pays_once(
    surecall, settings, tmp_path, pytestconfig
):
    surecall.gemini.responder = demo.respond
    chat = surecall.chat("support")
    with Gateway(tmp_path / "gateway.db") as gateway:
        shop = settings | {"SHOP_GATEWAY_URL": gateway.url, "PYTHONPATH": str(pytestconfig.rootpath)}
        with Running("worker", "worker.app:app", cwd=tmp_path, env=shop) as first:
            first.expect("Serving")
            [card] = (await chat.send("Refund 10 for ORD_123")).confirmations
            first.kill()
        assert gateway.payments() == []

        with Running("worker", "worker.app:app", cwd=tmp_path, env=shop) as second:
            gateway.after_payment = lambda payment: second.send_signal(signal.SIGKILL)
            second.expect("Serving")
            confirming = asyncio.create_task(insist(chat.confirm, card.id, decision_id="d1"))
            assert await asyncio.to_thread(second.process.wait, 120) == -signal.SIGKILL
        assert len(gateway.payments()) == 1

        with Running("worker", "worker.app:app", cwd=tmp_path, env=shop) as third:
            turn = await confirming
            assert "$30.00 is refundable" in (await chat.send("Where is ORD_123?")).text
            assert third.stop(grace=120) == 0

        [payment] = gateway.payments()
    assert turn.text == f"I have refunded $10.00 for ORD_123. Your receipt is {payment.id}."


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
