"""The Python that a backend runs."""

import asyncio

import httpx2

from surecall import App
from surecall.testing import call
from surecall.testing.harness import USER
from tests.helpers.sample_files import pdf, png
from tests.manual.running import runs

REFUND = call("prepare_refund", order_id="ORD_123", amount=10)


def payments(orders):
    return [(payment.order_id, payment.amount) for payment in orders.paid]


@runs(
    python=[
        ("README.md", "# app.py", "await connect()"),
        ("writes.md", "chat.confirm"),
        ("backend.md", "stream_decision"),
        "monitoring.md",
    ]
)
async def test_each_example_pays_one_refund(manual, deployed, agent, orders, capsys):
    deployed.gemini.script(*[REFUND, "Refunded."] * 3)
    async with deployed.worker(agent):
        turn = (await manual.python("README.md", "await connect()"))["turn"]
        assert (turn.status, payments(orders)) == ("answered", [("ORD_123", 10)])

        decided = await manual.python("writes.md", "chat.confirm", chat=deployed.chat(agent))
        assert (decided["turn"].writes[0].state, len(orders.paid)) == ("succeeded", 2)

        streamed = await manual.python("backend.md", "stream_decision")
        await streamed["client"].aclose()
        assert (streamed["shown"], streamed["event"].type, len(orders.paid)) == ("Refunded.", "turn", 3)

    client = deployed.client
    await manual.python("monitoring.md", "records.feedback", client=client, turn=turn, user=USER)
    [labelled] = (await client.records.transcript("support", "ticket-42", tenant="acme")).turns
    assert (labelled.labels.right, labelled.labels.tools) == (False, [])
    report = (await manual.python("monitoring.md", "records.report", client=client))["report"]
    assert [(part.source, part.turns) for part in report.agents] == [("stand_in", 3)]


@runs(python=[("backend.md", "SurecallPlugin", "ConfirmationRefused", "# reminder.py")])
async def test_a_backend_a_workflow_and_a_worker_of_ones_own(
    manual, deployed, agent, orders, temporal_server, monkeypatch, capsys
):
    for name, value in deployed.gemini.environment.items():
        monkeypatch.setenv(name, value)
    queue = deployed.settings.task_queue
    deployed.gemini.script(REFUND, "Refunded.", "Sorry that it is late.")

    replacing = {"localhost:7233": temporal_server.address, '"surecall"': repr(queue)}
    worker = asyncio.create_task(manual.python("backend.md", "SurecallPlugin", replacing, agent=agent))
    try:
        await manual.python("backend.md", "ConfirmationRefused")
    finally:
        worker.cancel()
        [ended] = await asyncio.gather(worker, return_exceptions=True)
    assert isinstance(ended, asyncio.CancelledError)
    assert capsys.readouterr().out.endswith("answered Refunded.\n")
    assert payments(orders) == [("ORD_123", 10)]

    manual.save("backend.md", "reminder.py")
    monkeypatch.syspath_prepend(manual.folder)
    from reminder import Reminder

    async with deployed.worker(App(agents=[agent], workflows=[Reminder])):
        said = await deployed.client.temporal.execute_workflow(Reminder.run, "u1", id=queue, task_queue=queue)
    assert said == "Sorry that it is late."


@runs(python=[("results.md", "class Delivery", "invoice.pdf", "records.file")])
async def test_files_reach_the_model_and_come_back(manual, deployed, agent):
    photo, signature, invoice = png(seed=1), png(seed=2), pdf()
    (manual.folder / "invoice.pdf").write_bytes(invoice)
    names = await manual.python("results.md", "class Delivery")
    Delivery, File = names["Delivery"], names["File"]

    @agent.read(authorize=lambda: True)
    def get_delivery() -> Delivery:
        """Show the proof of delivery."""
        return Delivery(order_id="A", doorstep=File(photo), signature=File(signature))

    deployed.gemini.script("I see.", call("get_delivery"), "Thank you.")
    async with deployed.worker(agent):
        await manual.python("results.md", "invoice.pdf", chat=deployed.chat(agent, "ticket-42"), upload=photo)
    shown = [(file.data, file.tool) for file in deployed.gemini.requests[-1].files]
    assert shown == [(photo, None), (invoice, None), (photo, "get_delivery")]

    transcript = await deployed.client.records.transcript("support", "ticket-42", principal=USER)
    [sent] = transcript.turns[0].entries[0].files
    read = await manual.python(
        "results.md", "records.file", client=deployed.client, file_id=sent.id, principal=USER
    )
    assert (read["file"].data, read["file"].name) == (photo, "parcel.jpg")


@runs(python=["http.md"])
async def test_the_router_in_a_host_app_takes_its_sessions(manual, deployed, agent):
    host = await manual.python("http.md", "api_router")
    host["sessions"]["s1"] = USER
    app, path = host["app"], "/help/v1/agents/support/conversations/ticket-44/messages"
    message = {"json": {"text": "Hi"}, "headers": {"Idempotency-Key": "m1"}}
    deployed.gemini.script("Hello.")
    async with (
        deployed.worker(agent),
        app.router.lifespan_context(app),
        httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://host.test") as browser,
    ):
        assert (await browser.post(path, **message)).status_code == 401
        browser.cookies = {"session": "s1"}
        assert (await browser.post(path, **message)).json()["text"] == "Hello."
        assert (await browser.get("/help/console/")).status_code == 200
