"""An MCP server as an application names it, and the connection to it that a worker holds."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from surecall.api.errors import ConfigurationError
from surecall.base_models import JsonObject
from surecall.mcp.endpoint import Endpoint
from surecall.mcp.exposed import Exposed
from surecall.rules.result import Effect
from surecall.tools.options import READ_TIMEOUT, McpOptions

if TYPE_CHECKING:
    from surecall.mcp.link import Link


class McpServer(Endpoint):
    """A server to reach at `url`, or to start with `command`. `Agent.mcp` declares its tools.

    `headers` and `env` may be functions, which are asked for each request and each start. `pin` names the
    file in which `surecall check --record` keeps the server's declarations.
    """

    @cached_property
    def _links(self) -> "dict[asyncio.AbstractEventLoop, Link]":
        return {}

    @cached_property
    def _holders(self) -> Counter[asyncio.AbstractEventLoop]:
        return Counter()

    def __repr__(self) -> str:
        return f"<McpServer {self.name}>"

    def expose(self, tool: str, effect: Effect, options: McpOptions) -> Exposed:
        """For `Agent.mcp`."""
        return Exposed(self, lambda: self.link, tool, effect, options)

    async def call(self, tool: str, arguments: JsonObject | None = None) -> Any:
        """Call a tool from your own code, such as `authorize` or `reconcile`. No guard applies."""
        return await self.link.call(tool, arguments or {}, patience=READ_TIMEOUT)

    @property
    def link(self) -> "Link":
        if (link := self._links.get(asyncio.get_running_loop())) is None:
            raise ConfigurationError(
                f"The MCP server {self.name} is not open. A worker opens those that `agent.mcp` names; "
                "elsewhere, use `async with server.opened():`."
            )
        return link

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Connect when first needed, and disconnect when the last such block on this loop ends."""
        try:
            from surecall.mcp.link import Link
        except ImportError as error:
            raise ConfigurationError(
                f"The MCP server {self.name} needs the MCP SDK ({error}). "
                "Install Surecall from its clone or wheel with the extra: pip install 'PATH[mcp]'"
            ) from None
        loop = asyncio.get_running_loop()
        self._links.setdefault(loop, Link(self))
        self._holders[loop] += 1
        try:
            yield
        finally:
            self._holders[loop] -= 1
            if not self._holders[loop]:
                del self._holders[loop]
                await self._links.pop(loop).aclose()
