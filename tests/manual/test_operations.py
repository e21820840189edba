"""What an engineer on call types, and what the page says of a restore."""

import os

from temporalio.client import WorkflowExecutionStatus

from surecall.devserver.binaries import postgres_binaries
from surecall.testing import call
from surecall.testing.harness import harness
from tests.helpers.waiting import until
from tests.manual.running import runs

PAGE = "operations.md"
REFUND = call("prepare_refund", order_id="ORD_123", amount=10)


@runs(sh=[(PAGE, "cluster health", "pg_dump", "pg_restore")])
async def test_a_restored_card_commits_under_the_same_key_even_on_an_empty_namespace(
    manual, agent, orders, temporal_server, postgres_server, monkeypatch
):
    monkeypatch.setenv("PATH", str(postgres_binaries()), prepend=os.pathsep)
    live, restored = postgres_server.create_database(), postgres_server.create_database()
    async with harness(temporal_server.address, live) as rig:
        queue = rig.settings.task_queue
        manual.variables |= temporal_server.environment
        manual.variables |= {
            "SURECALL_TASK_QUEUE": queue,
            "SURECALL_DATABASE_URL": live,
            "RESTORED_URL": restored,
        }
        rig.gemini.script(REFUND, "Refunded.")
        async with rig.worker(agent):
            chat = rig.chat(agent, queue)
            [card] = (await chat.send("Refund it")).confirmations
            health = await manual.sh(PAGE, "cluster health")
            assert health.startswith("SERVING")
            assert f"{os.getpid()}@" in health
            assert health.endswith("No write needs an operator.\n")
            await manual.sh(PAGE, "pg_dump")
            await chat.confirm(card.id)

        await manual.sh(PAGE, "pg_restore")
        workflow = rig.client.temporal.get_workflow_handle(chat.workflow_id)

        async def is_terminated():
            return (await workflow.describe()).status is WorkflowExecutionStatus.TERMINATED

        await until(is_terminated)

    await manual.shell(f"temporal operator namespace create --namespace {queue}")
    async with harness(temporal_server.address, restored, connection={"namespace": queue}) as rig:
        rig.gemini.script("Refunded.")
        async with rig.worker(agent):
            assert (await rig.chat(agent, queue).confirm(card.id)).text == "Refunded."
    first, second = orders.paid
    assert first.key == second.key
