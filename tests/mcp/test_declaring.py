"""What is refused at import, what once the tools are known, and what `check` and evals do with them."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surecall import (
    Agent,
    ConfigurationError,
    Context,
    DefinitionError,
    Limit,
    McpServer,
    Mode,
    NotApplied,
    Role,
    anyone,
)
from surecall.cli import main
from surecall.evals import suite
from surecall.evals.runner import Options, evaluate
from surecall.mcp.discovery import discover
from surecall.testing import call
from surecall.testing.harness import USER
from surecall.worker import App, Demo
from tests.evals.playing import scripted
from tests.helpers.paths import ROOT
from tests.mcp.billing import TOOLS
from tests.mcp.billing_agent import agent_of

URL = "http://127.0.0.1/mcp"
"""For servers that are never connected to."""


def known(tools=TOOLS):
    server = McpServer("billing", url=URL)
    server.declarations = tools
    return server


def blank(**options):
    return Agent("billing", **{"instructions": "Help.", "authorize": anyone} | options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "either url= or command="),
        ({"url": URL, "command": ["x"]}, "either url= or command="),
        ({"url": "billing.example/mcp"}, "url must be"),
        ({"url": "https://me:s3cret@billing.example"}, "put it in headers="),
        ({"url": URL, "env": {}}, "are for a command"),
        ({"url": URL, "headers": "Bearer s3cret"}, "are dicts"),
        ({"command": "python server.py s3cret"}, "list of words"),
        ({"command": ["x"], "headers": {}}, "in env="),
    ],
)
def test_a_bad_server_is_refused_without_quoting_it(options, cause):
    with pytest.raises(DefinitionError, match=cause) as raised:
        McpServer("billing", **options)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("tools", "options", "cause"),
    [
        ([], {}, "the tools to expose"),
        (["refund"], {}, "must name what it changes"),
        (["refund"], {"effect": "query"}, 'use "read", "write" or "action"'),
        (["refund"], {"effect": "read", "key_argument": "request_id"}, "not for a read"),
        (["refund"], {"effect": "write", "fixed": {"account": lambda: 1}}, r"must take \(principal\)"),
        (["refund"], {"effect": "write", "timout": 1}, "use timeout"),
        (["x" * 60], {"resource": "x"}, "Gemini refuses the name"),
        (["read_more"], {"effect": "read"}, "reserved"),
        (["a/b", "a b"], {"effect": "read"}, "a_b is already taken"),
    ],
)
def test_a_bad_declaration_is_refused_at_import(tools, options, cause):
    with pytest.raises(DefinitionError, match=cause):
        blank().mcp(known(), *tools, **options)


def test_authorize_is_required_and_names_are_shared_with_other_tools():
    with pytest.raises(DefinitionError, match="nothing says who may call it"):
        blank(authorize=None).mcp(known(), "get_invoice", effect="read")
    agent = blank(mode=Mode(name="ANY", allow=("refund",)))
    agent.mcp(known(), "refund", resource="{invoice}", after="look")
    with pytest.raises(DefinitionError, match="refund is already taken"):
        agent.read(name="refund", description="Mine.")(lambda: None)
    agent.mcp(known(), "get_invoice", effect="read", name="look")
    agent.verify()
    discover([agent])
    assert agent.tools["prepare_refund"].after == ("look",)


@pytest.mark.parametrize(
    ("tool", "options", "cause"),
    [
        ("refunds", {}, "has no tool refunds; use one of: refund$"),
        ("refund", {"fixed": {"acount": "u1"}}, "no argument `acount`; it has: invoice"),
        ("refund", {"key_argument": "key"}, "no argument `key`"),
        ("refund", {"narrow": {"sum": {"maximum": 1}}}, "no argument `sum`"),
        ("refund", {"authorize": lambda order: True}, "takes `order`"),
        ("refund", {"summary": "Refund {total}?"}, "summary names `total`"),
    ],
)
def test_what_does_not_fit_the_servers_tool_is_refused_once_that_is_known(tool, options, cause):
    agent = blank()
    agent.mcp(known(), tool, resource="invoices", **options)
    with pytest.raises(DefinitionError, match=cause):
        discover([agent])


@pytest.mark.parametrize("value", [None, 5])
async def test_a_fixed_value_that_is_missing_or_wrong_sends_nothing(value):
    agent = blank()
    agent.mcp(known(), "refund", effect="write", fixed={"account": lambda principal: value})
    agent.add_mcp_tools()
    tool = agent.tools["refund"]
    with pytest.raises(NotApplied) as raised:
        await tool.run(Context(USER), tool.parse({"invoice": "I1", "amount": 5}))
    assert "account" in str(raised.value.__cause__)


@given(st.text(min_size=1, max_size=50).filter(lambda name: name != "read_more"))
def test_any_name_of_a_fair_length_becomes_one_that_gemini_takes(name):
    agent = blank()
    agent.mcp(known({name: TOOLS["describe_process"]}), name, effect="read")
    agent.add_mcp_tools()
    (declared,) = agent.tools
    assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.:-]{0,63}", declared)


def test_the_sdk_is_loaded_only_to_connect_and_its_absence_is_explained():
    script = f"""
import sys, surecall.mcp.discovery as discovery
from surecall import Agent, McpServer, anyone
agent = Agent("billing", instructions="Help.", authorize=anyone)
agent.mcp(McpServer("billing", url="{URL}"), "get_invoice", effect="read")
assert "mcp" not in sys.modules
sys.modules["mcp"] = None
discovery.discover([agent])
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert re.search(r"needs the MCP SDK .* pip install 'PATH\[mcp\]'", ran.stderr)


APP = """
from surecall import Agent, McpServer, anyone
agent = Agent("billing", instructions="Help.", authorize=anyone)
agent.mcp(McpServer("billing", url={url!r}, pin={pin!r}), "get_invoice", effect="read", view=lambda it: it)
"""


def test_check_asks_for_a_pin_records_it_and_then_needs_no_server(web, monkeypatch, capsys):
    monkeypatch.chdir(web.folder)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def check(pin, *options):
        Path("mcp_app.py").write_text(APP.format(url=web.url, pin=pin))
        waiver = "--ignore=untyped-result:get_invoice"
        monkeypatch.setattr(sys, "argv", ["surecall", "check", "mcp_app:agent", waiver, *options])
        with pytest.raises(SystemExit) as exited:
            main()
        del sys.modules["mcp_app"]
        return exited.value.code, "".join(capsys.readouterr())

    web.start()
    status, said = check(None)
    assert (status, "billing: unpinned-server" in said) == (1, True)
    status, said = check("pin.json")
    assert status and "Run `surecall check APP --record`" in f"{status}{said}"
    assert check("pin.json", "--record")[0] == 0
    assert json.loads(Path("pin.json").read_text()) == TOOLS
    web.stop()
    assert check("pin.json")[0] == 0


def test_a_damaged_pin_is_named(tmp_path):
    (pin := tmp_path / "pin.json").write_text('{"refund": {"description": "No schema."}}')
    with pytest.raises(ConfigurationError, match=r"pin\.json cannot be read .*inputSchema"):
        discover([agent_of(McpServer("billing", url=URL, pin=pin))])


CASES = """
principal: {tenant: acme, user: u1}
cases:
- {id: read, say: read, calls: get_invoice}
- {id: write, say: write, calls: add_note, writes: 1}
- {id: action, say: action, calls: refund, decide: confirm, writes: 1}
"""


async def test_an_eval_reads_for_real_and_only_pretends_to_write(web, temporal_server):
    web.start()
    agent = agent_of(McpServer("billing", url=web.url))
    (cases := web.folder / "cases.yaml").write_text(CASES)
    scripts = {
        "read": [call("get_invoice", invoice="I1"), "Bye."],
        "write": [call("add_note", invoice="I1", note="Hi"), "Bye."],
        "action": [call("prepare_refund", invoice="I1", amount=5), "Bye."],
    }
    app = App([agent], demo=Demo(responder=scripted(scripts)))
    report = await evaluate(
        await asyncio.to_thread(suite.load, [cases], [agent]),
        app,
        Options(temporal_address=temporal_server.address),
    )
    assert report.ok
    assert [it["tool"] for it in web.calls] == ["get_invoice"]


def test_the_manuals_example_declares_its_tools(monkeypatch):
    monkeypatch.setenv("BILLING_TOKEN", "t")
    example = {}
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/how-to/mcp.md").read_text(), re.S)[1],
        example,
    )
    example["billing"].declarations = TOOLS
    discover([example["agent"]])
    assert {name: tool.effect for name, tool in example["agent"].tools.items()} == {
        "get_invoice": "read",
        "prepare_refund": "action",
    }


async def test_a_servers_tool_takes_approvals_and_limits():
    agent, ctx = blank(), Context(principal=USER)
    agent.mcp(
        known(),
        "refund",
        resource="invoice:{invoice}",
        fixed={"account": "a1"},
        key_argument="request_id",
        approvals=lambda plan: [Role("manager", may_edit=["amount"])] if plan["amount"] > 50 else [],
        limits=[Limit(100, of="amount")],
    )
    await asyncio.to_thread(discover, [agent])
    tool = agent.tools["prepare_refund"]
    for amount, roles in ((5, []), (60, ["manager"])):
        arguments = tool.parse({"invoice": "I1", "amount": amount})
        terms = await tool.terms(ctx, arguments, arguments.canonical | {"account": "a1"})
        assert ([it.role for it in terms.stages], terms.shares[0].amount) == (roles, amount)


def test_a_servers_tools_can_be_on_demand():
    agent, server = blank(), known()
    agent.mcp(server, "get_invoice", effect="read", on_demand=True)
    agent.add_mcp_tools()
    assert [it["name"] for it in agent.declarations] == ["search_tools", "read_more"]
    assert agent.tools["get_invoice"].on_demand
