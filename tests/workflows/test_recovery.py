"""What a terminated run, a past failure or a crowd must not spoil."""

import asyncio
import logging
import threading
import uuid

import pytest
from temporalio import workflow
from temporalio.worker import Worker

from surecall import App, ConfirmationRefused, Principal, SurecallPlugin, anyone
from surecall.activities.model import step
from surecall.errors import DatabaseUnavailable, WrongUser
from surecall.testing import call, delayed, held
from surecall.worker import serving
from surecall.workflows import CONVERSATION, send_notice
from tests.helpers.bank import Bank
from tests.helpers.histories import handle_of
from tests.helpers.requests import echo
from tests.helpers.waiting import until

REFUND = call("prepare_refund", order_id="A", amount=1)


@workflow.defn(sandboxed=False)
class Campaign:
    @workflow.run
    async def run(self, count: int) -> int:
        user, name = Principal(tenant="acme", user="u1"), workflow.info().workflow_id
        notices = (
            send_notice("support", f"{name}-{number}", principal=user, text="Late.", message_id="m")
            for number in range(count)
        )
        return len(await asyncio.gather(*notices))


@pytest.fixture
async def gemini(surecall):
    async with surecall.gemini.async_client() as client:
        yield client


async def test_the_harness_leaves_no_client_to_the_garbage_collector(surecall):
    client = surecall.gemini.client()
    surecall.gemini.client, surecall.gemini.responder = lambda: client, echo
    async with surecall.worker(Bank().agent()):
        await surecall.chat("support").send("one")
    with pytest.raises(RuntimeError, match="has been closed"):
        await client.aio.models.generate_content(model=surecall.settings.model, contents="two")


async def test_more_notices_than_activity_slots_are_all_answered(surecall, gemini):
    surecall.gemini.responder = echo
    app = App(agents=[Bank().agent()], workflows=[Campaign])
    temporal, queue = surecall.client.temporal, surecall.settings.task_queue
    options = {"temporal": temporal, "gemini": gemini, "max_concurrent_activities": 4}
    async with serving(app, surecall.settings, **options):
        assert await temporal.execute_workflow(Campaign.run, 6, id=queue, task_queue=queue) == 6


async def test_one_plugin_outlives_the_first_of_two_workers(surecall, gemini):
    surecall.gemini.responder = echo
    plugin = SurecallPlugin(Bank().agent(), surecall.settings, gemini=gemini)
    temporal, queue = surecall.client.temporal, surecall.settings.task_queue
    first = Worker(temporal, task_queue=queue, plugins=[plugin])
    running = asyncio.create_task(first.run())
    await surecall.chat("support").send("one")
    surecall.client.settings = surecall.settings.model_copy(update={"task_queue": f"{queue}-second"})
    async with Worker(temporal, task_queue=surecall.settings.task_queue, plugins=[plugin]):
        await surecall.chat("support").send("two")
        await first.shutdown()
        await running
        assert (await surecall.chat("support").send("three")).text == "re: three"
    surecall.client.settings = plugin.settings


async def test_the_model_call_of_a_terminated_run_leaves_the_next_turn_alone(surecall, monkeypatch):
    monkeypatch.setattr(
        "surecall.workflows.payloads.heartbeat_seconds", lambda: 600
    )  # It never hears of the end.
    release, running, load = threading.Event(), [], step.load

    async def noting_its_task(*arguments):
        running.append(asyncio.current_task())
        return await load(*arguments)

    monkeypatch.setattr(step, "load", noting_its_task)
    surecall.gemini.script(held(release, "Late."), REFUND)
    surecall.gemini.responder = echo
    bank = Bank()
    async with surecall.worker(bank.agent()):
        chat = surecall.chat("support")
        old = asyncio.create_task(chat.send("old"))
        await until(lambda: surecall.gemini.requests)
        old.cancel()
        await handle_of(surecall, chat).terminate()
        (card,) = (await chat.send("refund")).confirmations
        release.set()
        await asyncio.wait(running)
        await chat.confirm(card.id)
    assert len(bank.paid) == 1


async def test_a_past_database_failure_is_not_reported_during_a_slow_model_call(surecall, monkeypatch):
    load, failures = step.load, [DatabaseUnavailable("Cannot use the database.")]

    async def failing_once(*arguments):
        if failures:
            raise failures.pop()
        return await load(*arguments)

    monkeypatch.setattr(step, "load", failing_once)
    monkeypatch.setattr("surecall.client.watchdog._LOOK_EVERY_SECONDS", 1.5)
    surecall.gemini.script(delayed(5, "Fine."))
    async with surecall.worker(Bank().agent()):
        assert (await surecall.chat("support").send("hi")).text == "Fine."


async def card_of_a_terminated_run(surecall, chat):
    surecall.gemini.script(REFUND)
    surecall.gemini.responder = echo
    (card,) = (await chat.send("refund")).confirmations
    await handle_of(surecall, chat).terminate()
    return card


async def test_an_approval_goes_before_a_later_message_in_a_new_run(surecall):
    bank, chat = Bank(), surecall.chat("support")
    async with surecall.worker(bank.agent()):
        card = await card_of_a_terminated_run(surecall, chat)
    await surecall.client.temporal.start_workflow(
        CONVERSATION,
        chat.address,
        id=chat.workflow_id,
        task_queue=surecall.settings.task_queue,
        start_signal="decide",
        start_signal_args=[{"principal": chat.principal, "confirmation_id": card.id, "approve": True}],
    )
    thanks = asyncio.create_task(chat.send("thanks"))
    async with surecall.worker(bank.agent()):
        assert (await thanks).text == "re: thanks"
    assert len(bank.paid) == 1


async def test_its_owner_alone_can_cancel_the_turn_of_a_terminated_run(surecall):
    bank, chat = Bank(), surecall.chat("support")
    async with surecall.worker(bank.agent()):
        card = await card_of_a_terminated_run(surecall, chat)
        message_id = (await chat.state()).message_id
        stranger = surecall.chat(
            "support", chat.address.conversation_id, principal=Principal(tenant="acme", user=2)
        )
        with pytest.raises(WrongUser):
            await stranger.cancel()
        assert (await chat.cancel()).message_id == message_id
        with pytest.raises(ConfirmationRefused):
            await chat.confirm(card.id)
    assert bank.paid == []


async def test_a_terminated_turn_is_cancelled_by_name_once_another_run_has_begun(surecall):
    bank, chat = Bank(), surecall.chat("support")
    async with surecall.worker(bank.agent()):
        card = await card_of_a_terminated_run(surecall, chat)
        message_id = (await chat.state()).message_id
        assert (await chat.state(live=True)).status == "idle"
        assert await chat.cancel(message_id="never sent") is None
        assert (await chat.cancel(message_id=message_id)).reason == "cancelled"
        with pytest.raises(ConfirmationRefused):
            await chat.confirm(card.id)
    assert bank.paid == []


async def test_numbers_and_uuids_serve_as_ids(surecall):
    surecall.gemini.responder = echo
    ticket = uuid.uuid4()
    async with surecall.worker(Bank().agent()):
        turn = await surecall.chat("support", ticket).send("hi", message_id=7)
        assert await surecall.chat("support", str(ticket)).send("hi", message_id="7") == turn
    assert len(surecall.gemini.requests) == 1


async def test_a_tools_bug_is_logged_by_its_kind_and_not_its_text(surecall, caplog):
    agent = Bank().agent()

    @agent.read(authorize=anyone)
    async def get_plan() -> str:
        """Look up the plan."""
        return {}["private " + "words"]

    surecall.gemini.script(call("get_plan"), "Sorry.")
    with caplog.at_level(logging.WARNING):
        async with surecall.worker(agent):
            await surecall.chat(agent).send("hi")

    assert "A tool or hook failed: KeyError" in caplog.text
    assert "private words" not in caplog.text
    assert "Traceback" not in caplog.text
