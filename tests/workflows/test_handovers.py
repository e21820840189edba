"""Work that outlasts its local attempt keeps its single run, its delays and its cancellation."""

import asyncio
import threading
from dataclasses import replace
from datetime import timedelta

import pytest
from temporalio import activity
from temporalio.testing import ActivityEnvironment

from surecall import Agent, anyone
from surecall.activities import handovers
from surecall.testing import call
from surecall.workflows.payloads import Handover
from tests.helpers.histories import handle_of
from tests.helpers.slow_desk import Desk, until_handed_over
from tests.helpers.waiting import until


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr("surecall.workflows.payloads.heartbeat_seconds", lambda: 0.2)
    monkeypatch.setattr("surecall.store.locks.LEASE", timedelta(seconds=2))


@pytest.mark.parametrize("ending", ["stop", "terminate"])
async def test_a_read_is_cancelled_though_its_activity_is_on_another_worker(
    surecall, quick, monkeypatch, ending
):
    monkeypatch.setattr(handovers, "take_over", lambda *_: asyncio.Event().wait())
    desk = Desk()
    surecall.gemini.script(call("look"))
    async with surecall.worker(desk.agent):
        chat = surecall.chat("desk")
        sending = asyncio.create_task(chat.send("Look"))
        await until(lambda: desk.looks)
        await until_handed_over(surecall, chat)
        sending.cancel()
        await (chat.cancel() if ending == "stop" else handle_of(surecall, chat).terminate())
        await until(lambda: desk.cancelled)
    assert desk.looks == 1


async def test_a_sync_read_sees_its_cancellation_after_a_handover(surecall, quick, capfd):
    agent, over, seen = Agent("desk", instructions="Help.", authorize=anyone), threading.Event(), []

    @agent.read(timeout=timedelta(seconds=90))
    def look() -> None:
        """Look until told to stop."""
        seen.append("begun")
        while not (activity.is_cancelled() or over.wait(0.02)):
            activity.heartbeat()
        seen.append("ended")

    surecall.gemini.script(call("look"))
    async with surecall.worker(agent):
        chat = surecall.chat("desk")
        sending = asyncio.create_task(chat.send("Look"))
        try:
            await until(lambda: seen)
            await until_handed_over(surecall, chat)
            assert await chat.cancel() == await sending
            await until(lambda: seen == ["begun", "ended"])
        finally:
            over.set()
    assert "heartbeat failed" not in "".join(capfd.readouterr())


async def test_work_that_ends_before_its_activity_begins_is_not_run_again(surecall, monkeypatch):
    """A plan that needs no card leaves nothing in SQL for a second run to find."""
    desk, take_over = Desk(), handovers.take_over

    async def late(runtime, work, handover):
        if handover.lease and not desk.release.is_set():
            running, _ = runtime.handed_over[handover.lease]
            desk.release.set()
            await asyncio.wait([running])
            await asyncio.sleep(0)
        return await take_over(runtime, work, handover)

    monkeypatch.setattr(handovers, "take_over", late)
    surecall.gemini.script(call("prepare_tip", amount=1), "Paid.")
    async with surecall.worker(desk.agent):
        await surecall.chat("desk").send("Tip")
    assert (desk.looks, desk.written) == (2, ["tip"])  # The write plans once more, under its lock.


@pytest.mark.parametrize(("attempt", "slept"), [(1, [30]), (2, [])])
async def test_only_the_try_after_the_local_one_waits_its_delay(monkeypatch, attempt, slept):
    environment, delays = ActivityEnvironment(), []
    environment.info = replace(environment.info, attempt=attempt)

    async def sleep(seconds):
        delays.append(seconds)

    async def work():
        return "done"

    with monkeypatch.context() as patch:
        patch.setattr(asyncio, "sleep", sleep)
        done = await environment.run(handovers.take_over, None, work, Handover(state="failed", delay=30))
    assert (done, delays) == ("done", slept)
