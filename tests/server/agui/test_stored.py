"""Threads in each database, and those that a release without events stored."""

import gzip
import sqlite3
from contextlib import closing

from surecall.testing.harness import harness
from tests.compatibility import record
from tests.helpers.bank import Bank
from tests.helpers.database import on_postgresql
from tests.helpers.http_api import serving
from tests.server.agui.pages import Endpoint, Page, approve, respond


@on_postgresql
async def test_a_thread_in_postgresql(driver, surecall, temporal_server):
    bank = Bank()
    surecall.gemini.responder = respond
    async with surecall.worker(bank.agent()), serving(surecall, "support") as api:
        page = Endpoint(surecall, api, bank, temporal_server.address).page(driver)
        await page.run("Hello")
        await page.run("Refund A")
        await page.run(resume=[approve(page.interrupts[0])])
        assert (await page.reloaded()).messages == page.messages
    assert (page.shown[-2:], len(bank.paid)) == (["OK", "Done."], 1)


async def test_a_thread_without_events_has_its_history_and_its_card(driver, temporal_server, tmp_path):
    bank = Bank()
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript(
            gzip.decompress((record.RECORDINGS / "0.1.0/plain.sql.gz").read_bytes()).decode()
        )
        database.executescript("UPDATE surecall_confirmations SET expires_at = datetime('now', '+1 hour')")
        # Other tests open this recording too, on the same Temporal server.
        database.executescript(
            "UPDATE surecall_conversations SET conversation_id = conversation_id || '-ag-ui'"
        )
        database.executescript("UPDATE surecall_conversations SET workflow_id = workflow_id || '-ag-ui'")
    async with harness(temporal_server.address, f"sqlite:///{tmp_path}/old.db") as surecall:
        surecall.gemini.responder = record.respond
        async with surecall.worker(record.agent_of(bank)), serving(surecall, "support") as api:
            url = f"{api.url}/v1/agents/support/ag-ui"
            assert (await Page(driver, url, "staff-ag-ui").reloaded()).shown[1:] == ["On it."]
            page = await Page(driver, url, "open-ag-ui").reloaded()
            assert page.interrupts[0]["toolCallId"] == page.messages[1]["toolCalls"][0]["id"]
            await page.run(resume=[approve(page.interrupts[0])])
            await page.run(record.calls(("get_order", {"order_id": "A"})))
            assert page.shown[1:4] + page.shown[5:] == [
                "prepare_refund()",
                "OK",
                "Done.",
                "get_order()",
                "OK",
                "Done.",
            ]
            assert (await page.reloaded()).messages == page.messages
    assert len(bank.paid) == 1
