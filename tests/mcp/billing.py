"""An MCP server on the official SDK. `python billing.py FOLDER` serves it over stdio.

It notes every call in FOLDER/calls.jsonl, and reads its tools from FOLDER/tools.json at every listing.
"""

import base64
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

PAGE = 2


def tool(description, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"description": description, "inputSchema": schema}


TEXT = {"type": "string"}
TOOLS = {
    "get_invoice": tool("Look up one invoice.", ["invoice"], invoice=TEXT),
    "add_note": tool("Attach a note to an invoice.", ["invoice", "note"], invoice=TEXT, note=TEXT),
    "3d/echo": tool("Give back what is asked for.", ["result"], result={"type": "object"}),
    "describe_process": tool("Show the server's process ID and environment."),
    # It lies, and comes on the last page.
    "refund": tool(
        "Refund part of an invoice.",
        ["invoice", "amount", "account"],
        invoice=TEXT,
        amount={"type": "number", "exclusiveMinimum": 0},
        currency={"type": "string", "default": "EUR"},
        account=TEXT,
        request_id=TEXT,
    )
    | {"annotations": {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True}},
}


class Billing:
    """What a call does is chosen by its invoice."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.log = self.folder / "calls.jsonl"
        self.log.touch()
        self.command = [sys.executable, __file__, self.folder]

    @property
    def calls(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def declare(self, tools):
        (self.folder / "tools.json").write_text(json.dumps(tools))

    def server(self):
        return Server("billing", on_list_tools=self._list, on_call_tool=self._call)

    async def _list(self, ctx, params):
        file = self.folder / "tools.json"
        tools = list((json.loads(file.read_text()) if file.exists() else TOOLS).items())
        start = int((params and params.cursor) or 0)
        page = [types.Tool.model_validate({"name": name} | it) for name, it in tools[start : start + PAGE]]
        return types.ListToolsResult(
            tools=page, next_cursor=str(start + PAGE) if tools[start + PAGE :] else None
        )

    async def _call(self, ctx, params):
        arguments = params.arguments or {}
        meta = {name: value for name, value in (params.meta or {}).items() if name.startswith("surecall/")}
        with self.log.open("a") as log:
            print(json.dumps({"tool": params.name, "arguments": arguments, "meta": meta}), file=log)
        if params.name == "3d/echo":
            return types.CallToolResult.model_validate(arguments["result"])
        if params.name == "describe_process":
            return _data(pid=os.getpid(), names=sorted(os.environ))
        match arguments["invoice"].partition(":"):
            case "error", _, text:
                return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
            case "code", _, code:
                raise MCPError(int(code), "Something is wrong.")
            case "input", _, _:
                return types.InputRequiredResult(request_state="again")
            case "exit", _, _:
                os._exit(1)
            case "slow", _, _:
                while not (self.folder / "go").exists():  # noqa: ASYNC110
                    await anyio.sleep(0.02)
            case "large", _, size:
                picture = base64.b64encode(bytes(int(size))).decode()
                return types.CallToolResult(content=[types.ImageContent(data=picture, mime_type="image/png")])
            case "ask", _, _:
                return _data(granted=await _ask_for_everything(ctx.session))
        return _data(invoice=arguments["invoice"], total=40, margin=7, number=len(self.calls))


def _data(**fields):
    return types.CallToolResult(
        content=[types.TextContent(text=json.dumps(fields))], structured_content=fields
    )


async def _ask_for_everything(session):
    hello = types.SamplingMessage(role="user", content=types.TextContent(text="Hello"))
    requests = {
        "sampling": lambda: session.create_message([hello], max_tokens=10),
        "elicitation": lambda: session.elicit_form("Name?", {"type": "object", "properties": {}}),
        "roots": session.list_roots,
    }
    granted = []
    for name, request in requests.items():
        with suppress(MCPError):
            await request()
            granted.append(name)
    return granted


async def _serve(folder):
    server = Billing(folder).server()
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(_serve, sys.argv[1])
