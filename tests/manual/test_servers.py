"""Commands that start a server, and what is then sent to it."""

import json

import httpx2

from surecall.devserver.processes import LOOPBACK, free_port
from surecall.worker import serving
from tests.helpers.commands import payments
from tests.manual.pages import ROOT
from tests.manual.running import runs
from tests.telemetry.otlp import Receiver
from worker import demo
from worker.app import app


@runs(sh=["http.md"])
async def test_curl_pays_one_refund_and_streams_an_answer(manual, shop, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    port = {"8000": free_port()}
    async with manual.serving("http.md", "surecall serve", port, ready=f":{port['8000']}"):
        refunded = await manual.sh("http.md", "CARD=", port)
        [payment] = payments(manual.folder)
        assert f"I have refunded $10.00 for ORD_123. Your receipt is {payment.id}." in refunded

        [write] = json.loads(await manual.sh("http.md", "STAFF="))
        assert write["key"] == payment.key

        assert json.loads(await manual.sh("http.md", "MANAGER=")) == []

        lines = (await manual.sh("http.md", "text/event-stream")).splitlines()
    events = [line.removeprefix("event: ") for line in lines if line.startswith("event: ")]
    assert list(dict.fromkeys(events)) == ["message", "call", "result", "text", "turn"]


@runs(sh=[("deploy.md", "keys new"), "cli.md"])
async def test_scripts_pay_a_refund_whose_history_only_the_codec_reads(manual, deployed, monkeypatch):
    await manual.sh("deploy.md", "keys new")
    monkeypatch.setenv("SURECALL_ENCRYPTION_KEYS", manual.variables["SURECALL_ENCRYPTION_KEYS"])
    deployed.gemini.responder = demo.respond
    with demo.services(manual.folder):
        async with deployed.gemini.async_client() as gemini, serving(app, gemini=gemini):
            [card] = json.loads(await manual.surecall("cli.md", "surecall send", line=0))["confirmations"]
            await manual.surecall("cli.md", "surecall send", {"CONFIRMATION_ID": card["id"]}, line=1)
    assert [payment.amount for payment in payments(manual.folder)] == [10]
    printed = [await manual.surecall("cli.md", "approvals list", line=line) for line in range(6)]
    assert "pause   all tools  acme" in printed[2] and printed[3] == "No pause or shadow is on.\n"

    port, as_json = free_port(), {"workflow show": "workflow show --detailed"}
    async with manual.serving("cli.md", "surecall codec", {"codec ": f"codec --port {port} "}, ready="Codec"):
        assert "ORD_123" in await manual.sh("cli.md", "--codec-auth", {"8081": port} | as_json)
    assert "ORD_123" not in await manual.shell(
        "temporal workflow show --detailed --workflow-id surecall/support/acme/ticket-42"
    )


@runs(sh=[("quickstart.md", "-m worker", "LateDelivery"), ("deploy.md", "db upgrade")])
async def test_the_shops_parts_follow_up_a_late_order(manual, deployed, monkeypatch):
    monkeypatch.setenv("SURECALL_DATABASE_URL", f"sqlite:///{manual.folder / 'new.db'}")
    assert "Created the tables" in await manual.surecall("deploy.md", "db upgrade")

    deployed.gemini.responder, port = demo.respond, free_port()
    manual.variables |= deployed.gemini.environment
    manual.variables |= {"PYTHONPATH": str(ROOT), "SHOP_GATEWAY_URL": f"http://{LOOPBACK}:{port}"}
    queue = {"--task-queue surecall": f"--task-queue {deployed.settings.task_queue}"}
    async with manual.serving("quickstart.md", "-m worker", {" &": f" --port {port} &"}, ready="Serving on"):
        assert "and is late" in await manual.sh("quickstart.md", "LateDelivery", queue)


@runs(sh=[("monitoring.md", "OTLP")])
async def test_a_worker_exports_traces_logs_and_metrics(manual, deployed):
    manual.save("README.md", "app.py")
    (manual.folder / "orders.py").touch()
    manual.variables |= deployed.gemini.environment
    deployed.gemini.script("Hello.")
    with Receiver() as receiver:
        ports = {"http://localhost:4318": receiver.url, "9464": free_port()}
        async with manual.serving("monitoring.md", "OTLP", ports, ready="Serving on") as log:
            await deployed.chat("support").send("Hi")
            async with httpx2.AsyncClient() as scraper:
                metrics = await scraper.get(f"http://{LOOPBACK}:{ports['9464']}/metrics")
    assert 'surecall_turns_total{agent="support",status="answered"} 1' in metrics.text
    assert '"event": "turn"' in log.read_text()
    assert "generate_content gemini-4-hydrogen" in [span.name for span in receiver.spans]
