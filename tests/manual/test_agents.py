"""The pages on transfers, runs and the application's Temporal code."""

import json

from temporalio import activity, workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from surecall import Agent, Principal, anyone
from surecall.testing import call
from tests.manual.running import runs


@runs(python=["transfers.md"])
async def test_the_front_desk_transfers(manual, surecall):
    names = await manual.python("transfers.md", "def payment_terms")
    await manual.python("transfers.md", "front.transfer(", **names)
    surecall.gemini.script(
        *map(call, ("transfer_to_premium", "transfer_to_billing", "payment_terms")), "30 days."
    )
    async with surecall.worker(names["app"]):
        chat = surecall.chat("front", principal=Principal(tenant="acme", user="u1"))
        assert (await chat.send("When must I pay?")).agent == "billing"
    outcomes = [request.results[0][1]["ok"] for request in surecall.gemini.requests[1:]]
    assert outcomes == [False, True, True]


@runs(python=["runs.md"], sh=["runs.md"])
async def test_a_ticket_is_sorted_once_whoever_asks(manual, deployed):
    names = await manual.python("runs.md", "class Verdict")
    deployed.gemini.script('{"team": "billing", "urgent": false}')
    async with deployed.worker(names["triage"]):
        assert (await manual.python("runs.md", "client.run", **names))["verdict"].team == "billing"
        assert json.loads(await manual.surecall("runs.md", "surecall run"))["output"]["team"] == "billing"
        handling = (await manual.python("runs.md", "class HandleTicket"))["HandleTicket"]
        temporal, own = deployed.client.temporal, {"task_queue": "tickets"}
        async with Worker(temporal, workflows=[handling], workflow_runner=UnsandboxedWorkflowRunner(), **own):
            arguments = ["ticket-9", "I was charged twice."]
            assert await temporal.execute_workflow(handling.run, args=arguments, id="t-9", **own) == "billing"
    assert len(deployed.gemini.requests) == 1


@workflow.defn(sandboxed=False)
class ShipOrder:
    @workflow.run
    async def run(self, order_id: str, user: str) -> str:
        return f"{order_id} for {user}"


@activity.defn
async def count_stock(item: str) -> int:
    return len(item)


@runs(python=["temporal-code.md"])
async def test_a_workflow_and_an_activity_are_tools(manual, surecall):
    agent = Agent("support", instructions="Help.", authorize=anyone)
    names = await manual.python("temporal-code.md", "def ship_again", agent=agent)
    await manual.python("temporal-code.md", "def in_stock", **names)
    surecall.gemini.script([call("in_stock", item="lamp"), call("ship_again", order_id="ORD_1")], "Sent.")
    warehouse = Worker(
        surecall.client.temporal, task_queue="warehouse", workflows=[ShipOrder], activities=[count_stock]
    )
    async with surecall.worker(agent), warehouse:
        await surecall.chat("support", principal=Principal(tenant="acme", user="u1")).send("It broke.")
    assert [it["data"] for _, it in surecall.gemini.requests[-1].results] == [4, "ORD_1 for u1"]
