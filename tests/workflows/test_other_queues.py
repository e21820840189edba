"""A notice from a workflow on another task queue opens its conversation on the app's own."""

import secrets
from contextlib import asynccontextmanager, suppress

import pytest
from temporalio import workflow
from temporalio.service import RPCError
from temporalio.worker import Replayer, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from surecall import Principal, SurecallPlugin
from surecall.worker.sweeper import schedule_id
from surecall.workflows import send_notice
from tests.helpers.bank import Bank
from tests.helpers.histories import handle_of
from tests.helpers.requests import echo
from tests.helpers.waiting import until

SANDBOX = SandboxedWorkflowRunner(SandboxedWorkflowRunner().restrictions.with_passthrough_all_modules())


@workflow.defn
class Reminder:
    @workflow.run
    async def run(self, options: dict) -> str:
        user, name = Principal(tenant="acme", user="u1"), workflow.info().workflow_id
        return (
            await send_notice("support", name, principal=user, text="Late.", message_id="m", **options)
        ).status


@asynccontextmanager
async def elsewhere(surecall, settings=None):
    """A worker on a queue of its own, which has the plugin if it is given `settings`."""
    queue = f"orders-{secrets.token_hex(4)}"
    async with surecall.gemini.async_client() as gemini:
        plugins = [SurecallPlugin(Bank().agent(), settings, gemini=gemini)] if settings else []
        options = {"workflows": [Reminder], "plugins": plugins, "workflow_runner": SANDBOX}
        try:
            async with Worker(surecall.client.temporal, task_queue=queue, **options):
                yield queue
        finally:
            with suppress(RPCError):
                await surecall.client.temporal.get_schedule_handle(schedule_id(queue)).delete()


@pytest.fixture(scope="module")
async def surecall(open_surecall):
    async with open_surecall() as surecall, surecall.worker(Bank().agent()):
        surecall.gemini.responder = echo
        yield surecall


@pytest.mark.parametrize("told_by", ["plugin", "variable", "argument"])
async def test_the_conversation_outlives_the_worker_of_the_notices_workflow(surecall, told_by, monkeypatch):
    home, temporal = surecall.settings.task_queue, surecall.client.temporal
    monkeypatch.setenv("SURECALL_TASK_QUEUE", home if told_by == "variable" else "another-app")
    async with elsewhere(surecall, surecall.settings if told_by == "plugin" else None) as queue:
        options = {"task_queue": home} if told_by == "argument" else {}
        reminder = await temporal.start_workflow(Reminder.run, options, id=queue, task_queue=queue)
        assert await reminder.result() == "answered"
    chat = surecall.chat("support", queue)
    assert (await handle_of(surecall, chat).describe()).task_queue == home
    assert (await chat.send("When?")).text == "re: When?"
    monkeypatch.delenv("SURECALL_TASK_QUEUE")
    replayer = Replayer(workflows=[Reminder], workflow_runner=SANDBOX, data_converter=temporal.data_converter)
    await replayer.replay_workflow(await reminder.fetch_history())


async def test_no_conversation_is_opened_on_a_queue_that_nobody_serves(surecall):
    async with elsewhere(surecall, surecall.settings.model_copy(update={"task_queue": "mistyped"})) as queue:
        reminder = await surecall.client.temporal.start_workflow(Reminder.run, {}, id=queue, task_queue=queue)

        async def says_why():
            pending = (await reminder.describe()).raw_description.pending_activities
            return any("SURECALL_TASK_QUEUE" in it.last_failure.message for it in pending)

        await until(says_why)
        await reminder.terminate()
    with pytest.raises(RPCError, match="not found"):
        await handle_of(surecall, surecall.chat("support", queue)).describe()


async def test_sweeps_run_on_the_apps_queue_though_another_worker_came_first(surecall):
    temporal, home = surecall.client.temporal, f"home-{secrets.token_hex(4)}"
    async with surecall.gemini.async_client() as gemini:
        plugin = SurecallPlugin(
            Bank().agent(), surecall.settings.model_copy(update={"task_queue": home}), gemini=gemini
        )
        async with (
            Worker(temporal, task_queue=f"{home}-orders", plugins=[plugin]),
            Worker(temporal, task_queue=home, plugins=[plugin]),
        ):

            async def is_scheduled():
                with suppress(RPCError):
                    return await temporal.get_schedule_handle(schedule_id(home)).describe()

            await until(is_scheduled)
    for queue in (home, f"{home}-orders"):
        await temporal.get_schedule_handle(schedule_id(queue)).delete()
