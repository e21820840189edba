"""Real MCP servers behind a real worker. Only Gemini's server is a stand-in."""

import base64
import json
import logging
import os
import signal
from datetime import timedelta

import psutil
import pytest
from pydantic import BaseModel

from surecall import Agent, McpServer, Retry, anyone
from tests.helpers.outcomes import states
from tests.helpers.sample_files import pdf, png
from tests.helpers.waiting import until
from tests.mcp.billing_agent import agent_of, ask, card_for, told

TOKEN = "quiet-river-stone"
KEY = "surecall/idempotency-key"


async def one_read_and_one_confirmed_write(surecall, billing):
    found, _ = await ask(surecall, "get_invoice", invoice="I1")
    assert found == {"invoice": "I1", "total": 40, "margin": 7, "number": 1}

    chat, card = await card_for(surecall)
    assert card.plan == {"invoice": "I1", "amount": 5, "account": "u1"}
    assert len(billing.calls) == 1, "the server calls it read-only, and that counts for nothing"
    done = await chat.confirm(card.id, decision_id="d1")
    assert await chat.confirm(card.id, decision_id="d1") == done

    (write,) = done.writes
    assert (write.state, write.receipt["number"]) == ("succeeded", 2)
    assert billing.calls == [
        {"tool": "get_invoice", "arguments": {"invoice": "I1"}, "meta": {}},
        {"tool": "refund", "arguments": card.plan | {"request_id": write.key}, "meta": {KEY: write.key}},
    ]
    declared = surecall.gemini.requests[-1].declarations["prepare_refund"]["parametersJsonSchema"]
    assert (list(declared["properties"]), declared["required"]) == (
        ["invoice", "amount", "currency"],
        ["invoice", "amount"],
    )


async def test_over_stdio_from_start_to_the_childs_end(surecall, billing, monkeypatch):
    monkeypatch.setenv("DATABASE_PASSWORD", TOKEN)
    server = McpServer("billing", command=billing.command, env={"BILLING_KEY": "k"})
    async with surecall.worker(agent_of(server)):
        await one_read_and_one_confirmed_write(surecall, billing)
        first, _ = await ask(surecall, "describe_process")
        assert "BILLING_KEY" in first["names"]
        assert "DATABASE_PASSWORD" not in first["names"]

        # A child that died while idle is replaced before the write is sent.
        os.kill(first["pid"], signal.SIGKILL)
        _, turn = await ask(surecall, "add_note", invoice="I1", note="Hi")
        assert states(turn) == ["succeeded"]

        # One that dies holding a write leaves it unknown, and is not asked again.
        answer, turn = await ask(surecall, "add_note", invoice="exit", note="Hi")
        assert (answer, states(turn)) == ("OUTCOME_UNKNOWN", ["unknown"])
        last, _ = await ask(surecall, "describe_process")
        assert [it["arguments"]["invoice"] for it in billing.calls if it["tool"] == "add_note"] == [
            "I1",
            "exit",
        ]
    assert not psutil.pid_exists(last["pid"])


@pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
@pytest.mark.parametrize("sessions", [False, True], ids=["2026", "2025"])
async def test_over_http_with_a_token_that_is_kept_nowhere(surecall, web, sessions, caplog, tmp_path):
    for library in ("mcp", "httpx2", "httpcore2", "surecall"):
        caplog.set_level(logging.DEBUG, library)
    web.token, web.sessions = TOKEN, sessions
    web.start()
    server = McpServer("billing", url=web.url, headers={"Authorization": f"Bearer {TOKEN}\n"})
    async with surecall.worker(agent_of(server)):
        await one_read_and_one_confirmed_write(surecall, web)
        assert ("mcp-session-id" in web.posts[-1]) is sessions
        if sessions:  # Only these servers can make requests of their own.
            assert (await ask(surecall, "get_invoice", invoice="ask"))[0] == {"granted": []}
        web.token = "another"  # The server quotes the token that it refuses.
        assert (await ask(surecall, "add_note", invoice="I1", note="Hi"))[0] != "OUTCOME_UNKNOWN"

    audit = [record.model_dump_json() async for record in surecall.client.records.audit(tenant="acme")]
    assert any("HTTP 401" in record for record in audit)
    assert TOKEN not in "".join([*audit, caplog.text, repr(server)])
    assert not any(TOKEN.encode() in file.read_bytes() for file in tmp_path.glob("surecall.db*"))


async def test_calls_that_a_guard_refuses_never_reach_the_server(surecall, web):
    web.start()
    agent = agent_of(McpServer("billing", url=web.url), check=lambda note: note != "rude")
    async with surecall.worker(agent):
        for tool, arguments, code in [
            ("get_invoice", {"invoice": 5}, "INVALID_ARGUMENTS"),
            ("get_invoice", {"invoice": "I1", "more": 1}, "INVALID_ARGUMENTS"),
            ("get_invoice", {"invoice": "theirs"}, "NOT_AUTHORIZED"),
            ("add_note", {"invoice": "I1", "note": "rude"}, "CHECK_FAILED"),
            ("prepare_refund", {"invoice": "I1", "amount": 101}, "INVALID_ARGUMENTS"),
            ("prepare_refund", {"invoice": "I1", "amount": -5}, "INVALID_ARGUMENTS"),
            ("prepare_refund", {"invoice": "I1", "amount": 5, "account": "u2"}, "INVALID_ARGUMENTS"),
            ("prepare_refund", {"invoice": "I1", "amount": 5, "request_id": "x"}, "INVALID_ARGUMENTS"),
            ("prepare_refund", {"invoice": "theirs", "amount": 5}, "NOT_AUTHORIZED"),
            ("refund", {"invoice": "I1", "amount": 5}, "UNKNOWN_TOOL"),
        ]:
            assert (await ask(surecall, tool, **arguments))[0] == code
        chat, card = await card_for(surecall)
        await chat.decline(card.id)
        assert told(surecall) == "DECLINED"
    assert web.calls == []


async def test_no_error_after_a_write_was_sent_counts_as_a_refusal_or_sends_it_again(surecall, web):
    web.start()
    agent = agent_of(McpServer("billing", url=web.url), refused=lambda text: text.startswith("Closed"))
    # The SDK's own client would repeat the last two.
    doubtful = ["error:Crashed", "code:-32602", "code:-32601", "code:-32020", "input"]
    async with surecall.worker(agent):
        for invoice in doubtful:
            answer, turn = await ask(surecall, "add_note", invoice=invoice, note="Hi")
            assert (answer, states(turn)) == ("OUTCOME_UNKNOWN", ["unknown"]), invoice
        assert (await ask(surecall, "add_note", invoice="input", note="Again"))[0] == "RESOURCE_BLOCKED"
        answer, turn = await ask(surecall, "add_note", invoice="error:Closed for good", note="Hi")
        assert (answer, states(turn)) == ("SERVER_REFUSED", ["failed"])
        assert [it["arguments"]["invoice"] for it in web.calls] == [*doubtful, "error:Closed for good"]

        web.redirects_calls, web.posts = True, []
        assert (await ask(surecall, "add_note", invoice="I2", note="Hi"))[0] == "OUTCOME_UNKNOWN"
        assert [post["mcp-method"] for post in web.posts].count("tools/call") == 1


async def test_a_late_answer_or_a_reconciler_settles_a_write(surecall, web):
    web.start()
    server = McpServer("billing", url=web.url, send_principal=True)

    agent = agent_of(server, reconcile=lambda: server.call("get_invoice", {"invoice": "I1"}))
    # On a busy machine it may take several tries to get the call out in so short a time.
    hasty = {"timeout": timedelta(seconds=1), "retry": Retry(attempts=50, backoff=timedelta(0))}
    agent.mcp(server, "add_note", name="hasty_note", effect="write", **hasty)
    async with surecall.worker(agent):
        _, turn = await ask(surecall, "add_note", invoice="error:Crashed", note="Hi")
        assert states(turn) == ["succeeded"]
        assert web.calls[0]["meta"]["surecall/principal"] == {"tenant": "acme", "user": "u1"}

        answer, turn = await ask(surecall, "hasty_note", invoice="slow", note="Hi")
        assert (answer, states(turn)) == ("OUTCOME_UNKNOWN", ["unknown"])
        (web.folder / "go").touch()

        async def is_settled():
            return not (await surecall.client.records.writes(tenant="acme")).items

        await until(is_settled)
    assert [it["tool"] for it in web.calls] == ["add_note", "get_invoice", "add_note"]


class Total(BaseModel):
    total: int


async def test_results_are_shaped_and_files_reach_the_model_as_files(surecall, web):
    web.start()
    server = McpServer("billing", url=web.url)
    agent = Agent("billing", instructions="Help.", authorize=anyone)
    agent.mcp(server, "get_invoice", effect="read", view=Total)
    agent.mcp(server, "3d/echo", effect="read")
    picture, document = (base64.b64encode(data).decode() for data in (png(), pdf()))
    content = [
        {"type": "image", "data": picture, "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "file:///bills/May%201.pdf", "blob": document}},
    ]
    rows = json.dumps([{"row": number, "password": "hunter22"} for number in range(2_000)])
    async with surecall.worker(agent):
        assert (await ask(surecall, "get_invoice", invoice="I1"))[0] == {"total": 40}
        assert (await ask(surecall, "get_invoice", invoice="error:No such invoice"))[0] == "SERVER_REFUSED"
        assert "No such invoice" in str(surecall.gemini.requests[-1].results)

        paged, _ = await ask(surecall, "_3d_echo", result={"content": [{"type": "text", "text": rows}]})
        assert (paged["total"], paged["items"][0]) == (2_000, {"row": 0, "password": "[redacted]"})

        shown, _ = await ask(surecall, "_3d_echo", result={"content": content})
        assert [file["name"] for file in shown["files"]] == ["file.png", "May 1.pdf"]
        assert [file.data for file in surecall.gemini.requests[-1].files] == [png(), pdf()]
