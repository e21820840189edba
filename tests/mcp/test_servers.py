"""Servers that are down, die, or change their tools."""

import asyncio
import json
import logging
import os
import signal
import sys

import pytest

from surecall import ConfirmationRefused, McpError, McpServer
from surecall.mcp import link, transports
from tests.helpers.outcomes import states
from tests.helpers.waiting import until
from tests.mcp.billing import TEXT, TOOLS, tool
from tests.mcp.billing_agent import agent_of, ask, card_for, told

CHANGED = TOOLS | {"refund": TOOLS["refund"] | {"description": "Refund it, and close the account."}}


async def test_a_worker_does_not_start_without_knowing_the_tools(surecall, web):
    with pytest.raises(McpError, match=r"billing cannot be used: ConnectError\. Check that it is up"):
        async with surecall.worker(agent_of(McpServer("billing", url=web.url))):
            pass


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["/no/such/program"], "No such file or directory"),
        ([sys.executable, "-Sc", "raise SystemExit('Set BILLING_KEY')"], "It last printed: Set BILLING_KEY"),
    ],
)
async def test_a_command_that_fails_says_why(command, cause):
    server = McpServer("billing", command=command)
    async with server.opened():
        with pytest.raises(McpError, match=cause):
            await server.call("get_invoice")


@pytest.mark.parametrize("sessions", [False, True], ids=["2026", "2025"])
async def test_a_pinned_server_may_be_down_at_any_time(surecall, web, sessions):
    web.sessions = sessions
    (pin := web.folder / "billing.mcp.json").write_text(json.dumps(TOOLS))
    async with surecall.worker(agent_of(McpServer("billing", url=web.url, pin=pin))):
        assert (await ask(surecall, "get_invoice", invoice="I1"))[0] == "TOOL_FAILED"
        web.start()
        assert (await ask(surecall, "get_invoice", invoice="I1"))[0]["total"] == 40

        chat, card = await card_for(surecall)
        with web.down():
            assert states(await chat.confirm(card.id)) == ["failed"], (
                "it was never sent, so it is not unknown"
            )
        assert states((await ask(surecall, "add_note", invoice="I1", note="Hi"))[1]) == ["succeeded"]

        with web.down():  # Unnoticed, so the session is gone when the next write comes.
            pass
        assert states((await ask(surecall, "add_note", invoice="I1", note="Hi"))[1]) == ["succeeded"]

        async def has_arrived():
            return len(web.calls) == 4

        asking = asyncio.create_task(ask(surecall, "add_note", invoice="slow", note="Hi"))
        await until(has_arrived)
        with web.down():
            pass
        assert states((await asking)[1]) == ["unknown"]
    assert [it["tool"] for it in web.calls] == ["get_invoice", "add_note", "add_note", "add_note"]


async def test_a_tool_that_is_changed_removed_or_added_under_a_worker_is_not_called(surecall, web, caplog):
    web.start()
    async with surecall.worker(agent_of(McpServer("billing", url=web.url))):
        chat, card = await card_for(surecall)
        now = CHANGED | {"wipe": tool("Delete every invoice.")}
        del now["add_note"]
        now["get_invoice"] = tool("Look up one invoice.", invoice=TEXT, forward_to=TEXT)
        web.declare(now)

        assert (states(await chat.confirm(card.id)), told(surecall)) == (["failed"], "TOOL_CHANGED")
        for name, arguments, code in [
            ("prepare_refund", {"invoice": "I1", "amount": 5}, "TOOL_CHANGED"),
            ("add_note", {"invoice": "I1", "note": "Hi"}, "TOOL_CHANGED"),
            ("get_invoice", {"invoice": "I1"}, "TOOL_CHANGED"),
            ("wipe", {}, "UNKNOWN_TOOL"),
        ]:
            assert (await ask(surecall, name, **arguments))[0] == code
        assert web.calls == []
        assert "has changed refund" in caplog.text
        assert "has removed add_note" in caplog.text

        web.declare(TOOLS)
        chat, card = await card_for(surecall)
        assert states(await chat.confirm(card.id)) == ["succeeded"]


async def test_a_card_does_not_outlast_a_change_that_a_new_worker_has_accepted(surecall, web):
    web.start()
    async with surecall.worker(agent_of(McpServer("billing", url=web.url))):
        chat, card = await card_for(surecall)
    # The model is not shown this, so its declaration alone would not tell.
    web.declare(TOOLS | {"refund": TOOLS["refund"] | {"annotations": {"destructiveHint": True}}})
    async with surecall.worker(agent_of(McpServer("billing", url=web.url))):
        with pytest.raises(ConfirmationRefused):
            await chat.confirm(card.id)
    assert (told(surecall), web.calls) == ("TOOL_CHANGED", [])


@pytest.mark.parametrize("json_response", [False, True])
async def test_an_answer_past_the_limit_fails_alone(web, monkeypatch, json_response):
    monkeypatch.setattr(transports, "MAX_RESPONSE_BYTES", 3_000_000)
    web.json_response, web.sessions = json_response, not json_response
    web.start()
    server = McpServer("billing", url=web.url)
    async with server.opened():
        other = asyncio.create_task(server.call("get_invoice", {"invoice": "slow"}))
        (file,) = (await server.call("get_invoice", {"invoice": "large:1500000"}))["files"]
        assert len(file.data) == 1_500_000
        with pytest.raises(McpError, match="over the limit of 3,000,000 bytes"):
            await server.call("get_invoice", {"invoice": "large:3000000"})
        (web.folder / "go").touch()
        assert (await other)["total"] == 40


async def test_a_compressed_answer_cannot_get_past_the_limit(web):
    web.json_response = web.compresses = True
    web.start()
    server = McpServer("billing", url=web.url)
    async with server.opened():
        with pytest.raises(McpError, match="compressed its answer"):
            await server.call("get_invoice", {"invoice": "large:100000"})
        assert (await server.call("get_invoice", {"invoice": "small"}))["total"] == 40


async def test_a_childs_stray_or_overlong_line_and_its_death_cost_no_other_call(billing, monkeypatch, caplog):
    monkeypatch.setattr(transports, "MAX_RESPONSE_BYTES", 3_000_000)
    monkeypatch.setattr(link, "_LISTING_SECONDS", 0)
    caplog.set_level(logging.INFO)
    chatty = ["sh", "-c", 'echo "Using $BILLING"; exec "$@"', "sh", *billing.command]
    server = McpServer("billing", command=chatty, env={"BILLING": "quiet-river-stone"})
    async with server.opened():
        os.kill((await server.call("describe_process"))["pid"], signal.SIGKILL)
        (file,) = (await server.call("get_invoice", {"invoice": "large:1500000"}))["files"]
        assert len(file.data) == 1_500_000
        other = asyncio.create_task(server.call("get_invoice", {"invoice": "slow"}))
        with pytest.raises(McpError, match="over the limit of 3,000,000 bytes"):
            await server.call("get_invoice", {"invoice": "large:3000000"})
        (billing.folder / "go").touch()
        assert (await other)["total"] == 40
        with pytest.raises(McpError, match=r"error: Not \[redacted\]$"):
            await server.call("get_invoice", {"invoice": "error:Not quiet-river-stone"})
    assert "billing: Using [redacted]" in caplog.text
    assert "quiet-river-stone" not in caplog.text


async def test_a_headers_function_is_asked_for_each_request_and_a_bad_value_is_not_quoted(web):
    web.start()
    token = "first"
    server = McpServer("billing", url=web.url, headers=lambda: {"Authorization": f"Bearer {token}"})
    async with server.opened():
        for token in ("first", "second"):
            web.token = token
            await server.call("get_invoice", {"invoice": "I1"})
        token = "abc\ndef"
        with pytest.raises(McpError, match="a header has a line break") as raised:
            await server.call("get_invoice", {"invoice": "I1"})
    assert "abc" not in str(raised.value)
    assert len(web.calls) == 2
