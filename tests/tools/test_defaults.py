"""A JSON Schema's defaults can be looked up, and are never passed on as if the model had sent them."""

import json
import sys

import pytest

from surecall import McpServer
from surecall.testing import call
from tests.tools.declaring import CTX, from_schema, new_agent

CHANGES = {
    "type": "object",
    "properties": {
        "email": {"type": ["string", "null"], "default": None},
        "phone": {"type": ["string", "null"], "default": None},
        "newsletter": {"type": "boolean", "default": True},
    },
}
SCHEMA = {
    "properties": {
        "changes": CHANGES,
        "others": {"type": "array", "items": CHANGES},
        "region": {"type": "string", "default": "eu"},
    }
}
SENT = {"changes": {"email": "new@example.com"}, "others": [{}]}
BLANK = {"email": None, "phone": None, "newsletter": True}
MEANT = {"changes": BLANK | SENT["changes"], "others": [BLANK], "region": "eu"}

SERVER = '''
import json, pathlib, sys
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

server = MCPServer("crm")

class Changes(BaseModel):
    email: str | None = None
    phone: str | None = None

@server.tool()
def update(changes: Changes, account: str) -> str:
    """Change only the fields that are given."""
    with pathlib.Path(sys.argv[1]).open("a") as log:
        print(json.dumps(changes.model_dump(exclude_unset=True)), file=log)
    return "saved"

server.run()
'''


async def test_an_mcp_server_gets_only_what_the_model_sent(surecall, tmp_path):
    log = tmp_path / "log"
    server, agent = McpServer("crm", command=[sys.executable, "-c", SERVER, str(log)]), new_agent()
    agent.mcp(server, "update", name="look", effect="read")
    agent.mcp(server, "update", name="save", effect="write")
    agent.mcp(server, "update", resource="customer", fixed={"account": "u1"})
    email, no_phone = {"email": "new@example.com"}, {"phone": None}
    surecall.gemini.script(
        call("look", changes=email, account="u1"),
        call("save", changes=no_phone, account="u1"),
        call("prepare_update", changes=email),
        "Saved.",
    )
    async with surecall.worker(agent):
        chat = surecall.chat(agent)
        (card,) = (await chat.send("Change my details")).confirmations
        await chat.confirm(card.id)
    assert card.plan == {"changes": email, "account": "u1"}
    assert list(map(json.loads, log.read_text().splitlines())) == [email, no_phone, email]


def looked_up(args):
    assert json.loads(json.dumps(args)) == {**args} == SENT
    assert (args["region"], args["changes"]["phone"], args["others"][0]["newsletter"]) == ("eu", None, True)
    assert "region" not in args
    with pytest.raises(KeyError):
        args["other"]
    return args


async def test_a_write_looks_defaults_up_and_passes_on_what_was_sent():
    tool = from_schema(SCHEMA, effect="write", handler=lambda ctx, args: looked_up(args))
    args = await tool.run(CTX, tool.parse(SENT))
    assert (args.get("region"), args.get("region", "us"), args.get("other")) == ("eu", "us", None)
    assert (args.copy().pop("region"), args.pop("region", "us"), args.pop("others")) == ("eu", "us", [{}])


@pytest.mark.parametrize("prepare", [None, lambda ctx, args: {**looked_up(args)}])
async def test_so_does_an_action_at_each_step(prepare):
    tool = from_schema(
        SCHEMA,
        effect="action",
        resource="{region}",
        prepare=prepare,
        handler=lambda ctx, plan: looked_up(plan),
        reconcile=lambda args, plan: looked_up(args) and looked_up(plan),
        summary="In {region}, set {changes}?",
    )
    plan = await tool.prepare(CTX, tool.parse(SENT))
    stored = json.loads(json.dumps(plan.stored))
    assert (plan.shown, plan.summary) == (SENT, 'In eu, set {"email":"new@example.com"}?')
    assert await tool.reconcile(CTX, tool.parse(SENT), stored) == SENT
    assert (await tool.commit(CTX, stored)).get("region") == (None if prepare else "eu")


async def test_a_summary_function_looks_defaults_up():
    tool = from_schema(SCHEMA, effect="action", resource="r", summary=lambda plan: f"In {plan['region']}?")
    assert (await tool.prepare(CTX, tool.parse(SENT))).summary == "In eu?"


async def test_guards_keys_and_reads_see_every_default():
    seen = []
    tool = from_schema(
        SCHEMA,
        effect="write",
        authorize=lambda region, changes: (region, changes) == ("eu", MEANT["changes"]),
        check=lambda args: seen.append(args),
        intent="{region}:{changes.newsletter}",
    )
    arguments = tool.parse(SENT)
    await tool.check(CTX, arguments)
    assert await tool.authorize(CTX, arguments)
    assert tool.intent(CTX, arguments) == '{"eu"}:{true}'
    assert arguments.digest == tool.parse(MEANT).digest
    read = from_schema(SCHEMA)
    assert seen == [MEANT] == [await read.run(CTX, read.parse(SENT))]
