"""Evals of an agent that preloads and searches."""

from surecall import Agent, anyone
from surecall.evals.export import as_yaml, export_case
from surecall.testing import call
from tests.evals.playing import calls_of


def agent_with(orders):
    agent = Agent("support", instructions="Help.", authorize=anyone, preload=["list_orders"])
    agent.read(lambda: orders, name="list_orders", description="List the orders.")

    @agent.read(on_demand=True)
    def get_invoice(order_id: str) -> str:
        """Get an invoice."""
        return "Paid"

    return agent


def respond(request):
    (order_id,) = request.contents[2]["parts"][0]["functionResponse"]["response"]["data"]
    return [call("search_tools", query="invoice"), call("get_invoice", order_id=order_id), "Paid."][
        request.round
    ]


async def test_an_export_stubs_the_preload_and_expects_only_what_the_model_chose(surecall, run):
    surecall.gemini.responder = respond
    async with surecall.worker(agent_with(["A"])):
        await surecall.chat("support", "ticket-2").send("My invoice?")
    exported = await export_case(surecall.client.records, "support", "ticket-2", tenant="acme")
    assert exported["turns"][0]["calls"] == [{"tool": "get_invoice", "args": {"order_id": "A"}}]

    report = await run(as_yaml(exported), agent_with([]), respond)
    assert [(case.verdict, case.cause) for case in report.cases] == [("passed", "")]
    assert [it.tool for it in calls_of(report.cases[0])] == ["search_tools", "get_invoice"]
    assert [it.tool for it in report.selections] == ["get_invoice"]
