"""What an agent needs of a server whose tools it declares. `McpServer` is such a server."""

from pathlib import Path
from typing import Protocol, runtime_checkable

from surecall.rules.result import Effect
from surecall.tools.definitions import Definition
from surecall.tools.options import McpOptions, Options


class RemoteTool(Protocol):
    name: str
    description: str | None
    effect: Effect
    options: Options
    identity: tuple[str, str]
    """The server's name, and its own name for the tool."""

    def definition(self) -> Definition:
        """Once the server's declarations are known."""


@runtime_checkable
class ToolServer(Protocol):
    name: str
    pin: Path | None

    def expose(self, tool: str, effect: Effect, options: McpOptions) -> RemoteTool: ...
