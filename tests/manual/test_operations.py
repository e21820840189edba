"""What an engineer on call types, and what the page says of a restore."""

import os
import sys
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

from temporalio.client import WorkflowExecutionStatus

from surecall import Agent, ApprovalRefused, Context, Limit, Principal, Rejected, Role, User, anyone
from surecall.devserver.binaries import postgres_binaries
from surecall.testing import call
from surecall.testing.harness import harness
from tests.activities.calls.provider import asking, obey
from tests.activities.calls.treasury import RefundPlan
from tests.helpers.waiting import until
from tests.manual.running import runs

PAGE = "operations.md"
MANAGER = Principal(tenant="acme", user="m1", roles=["manager"])


def refunding(paid, refused):
    """Its provider pays every request, whatever the key, and no balance stands in the way."""

    class Refund:
        """Refund an order."""

        async def prepare(self, order: str, amount: Decimal) -> RefundPlan:
            return RefundPlan(order=order, amount=amount)

        async def commit(self, ctx: Context, plan: RefundPlan) -> str:
            if plan.order in refused:
                raise Rejected("REFUSED", "Not now.")
            paid.append((ctx.idempotency_key, plan.order, plan.amount))
            return "paid"

    def who_approves(plan: RefundPlan):
        return [] if plan.amount < 5 else [User()] if plan.amount < 50 else [User(), Role("manager")]

    agent = Agent("refunds", instructions="Refund.", authorize=anyone)
    limit = Limit(100, of="amount", within=timedelta(days=1), name="refunds")
    terms = {"resource": "{order}", "approvals": who_approves, "limits": [limit]}
    agent.action(Refund, **terms)
    agent.action(Refund, name="credit", intent="{order}", **terms)
    return agent


def refund(order, amount, tool="prepare_refund"):
    return asking(call(tool, order=order, amount=amount))


@runs(sh=[(PAGE, "cluster health", "pg_dump", "pg_restore", "--restored", "surecall resume")])
async def test_an_older_backup_pays_twice_unless_the_procedure_is_followed(
    manual, temporal_server, postgres_server, monkeypatch
):
    monkeypatch.setenv("PATH", str(postgres_binaries()), prepend=os.pathsep)
    live, restored, careless = (postgres_server.create_database() for _ in range(3))
    paid, refused = [], {"D"}
    agent = refunding(paid, refused)

    async def resend(rig):
        """A card's approval, a manager's, a message that needs no card, and a business key."""
        rig.gemini.responder = obey
        confirmed = await rig.chat(agent, f"{queue}-a").confirm(card.id)
        with suppress(ApprovalRefused):
            await rig.client.approvals.decide(request.id, principal=MANAGER, approve=True)
        small = await rig.chat(agent, f"{queue}-c").send(refund("C", 4), message_id="m1")
        await rig.chat(agent).send(refund("D", 3, "prepare_credit"))
        return [write.state for turn in (confirmed, small) for write in turn.writes]

    async with harness(temporal_server.address, live) as rig:
        queue, rig.gemini.responder = rig.settings.task_queue, obey
        manual.variables |= temporal_server.environment | {"PYTHONPATH": os.pathsep.join(sys.path)}
        manual.variables |= {"SURECALL_TASK_QUEUE": queue, "SURECALL_DATABASE_URL": live}
        manual.variables |= {"RESTORED_URL": restored}
        async with rig.worker(agent):
            [card] = (await rig.chat(agent, f"{queue}-a").send(refund("A", 10))).confirmations
            chat = rig.chat(agent, f"{queue}-b")
            await chat.confirm((await chat.send(refund("B", 60))).confirmations[0].id)
            [request] = (await rig.client.approvals.list(principal=MANAGER)).items
            health = await manual.sh(PAGE, "cluster health")
            assert health.startswith("SERVING")
            assert f"{os.getpid()}@" in health
            assert health.endswith("No write needs an operator.\n")
            await manual.sh(PAGE, "pg_dump")
            # This fails, so the credit that is paid has a later key than the restored ledger would give.
            await rig.chat(agent).send(refund("D", 3, "prepare_credit"))
            refused.clear()
            await resend(rig)
        assert [order for _, order, _ in paid] == list("ABCD")

        await manual.sh(PAGE, "pg_restore")
        workflow = rig.client.temporal.get_workflow_handle(chat.workflow_id)

        async def is_terminated():
            return (await workflow.describe()).status is WorkflowExecutionStatus.TERMINATED

        await until(is_terminated)

    manual.variables["SURECALL_DATABASE_URL"] = restored
    rows = "".join(f"{key},{amount},u1\n" for key, _, amount in paid)
    (manual.folder / "statement.csv").write_text(f"Key,Amount,Customer\n{rows}")
    (manual.folder / "own.py").write_text(f"from {__name__} import refunding\napp = refunding([], ())")
    own = {
        "worker.app:app": "own:app --tool prepare_credit",
        "2027-02-01": "2999-01-01",
        "2027-01-01": "2020-01-01",
    }
    async with harness(temporal_server.address, restored, task_queue=queue) as rig:
        rig.gemini.responder = obey
        async with rig.worker(agent):  # One that was not stopped.
            await rig.chat(agent, f"{queue}-c2").send(refund("E", 4))
            assert "PAUSED" in str(rig.gemini.requests[-1].results)
            assert "3 recorded" in (compared := await manual.sh(PAGE, "--restored", own))
            assert "1 settled" in compared
            await manual.sh(PAGE, "surecall resume")
            assert await resend(rig) == ["succeeded", "succeeded"]
            await rig.chat(agent).send(refund("F", 24))
            assert "At most 23 more" in str(rig.gemini.requests[-1].results)
    assert [order for _, order, _ in paid] == list("ABCD")

    # Without the procedure. The namespace is empty too, which conversations and requests outlive.
    await manual.shell(f"pg_restore --no-owner --dbname {careless} surecall.dump")
    await manual.shell(f"temporal operator namespace create --namespace {queue}")
    async with (
        harness(temporal_server.address, careless, connection={"namespace": queue}) as rig,
        rig.worker(agent),
    ):
        await resend(rig)
    assert [order for _, order, _ in paid] == list("ABCDABCD")
    assert paid[:3] == paid[4:7]
