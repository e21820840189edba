"""Completing agents with what their MCP servers declare."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from surecall.mcp import pins
from surecall.mcp.endpoint import Declarations
from surecall.mcp.server import McpServer
from surecall.tools.agent import Agent


def servers_of(agents: Sequence[Agent]) -> list[McpServer]:
    named = dict.fromkeys(server for agent in agents for server in agent.mcp_servers)
    return [server for server in named if isinstance(server, McpServer)]


@asynccontextmanager
async def connected(agents: Sequence[Agent]) -> AsyncIterator[None]:
    """For a worker. Only a server that has no pin must be up."""
    async with AsyncExitStack() as stack:
        for server in servers_of(agents):
            await stack.enter_async_context(server.opened())
            if server.pin or server.declarations:
                server.link.warm_up()
        await _discover(agents, record=False)
        for agent in agents:
            agent.verify()
        yield


def discover(agents: Sequence[Agent], *, record: bool = False) -> None:
    """For what only reads declarations. With `record`, the pins are renewed first."""
    if servers_of(agents):
        asyncio.run(_discover(agents, record=record))


async def _discover(agents: Sequence[Agent], *, record: bool) -> None:
    for server in servers_of(agents):
        if record and server.pin:
            pins.write(server.pin, await _asked(server))
        if server.declarations is None:
            server.declarations = pins.read(server.pin) if server.pin else await _asked(server)
    for agent in agents:
        agent.add_mcp_tools()


async def _asked(server: McpServer) -> Declarations:
    async with server.opened():
        return await server.link.declarations()
