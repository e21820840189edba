"""How a call to an MCP server fails."""

from surecall.api.errors import SurecallError


class McpError(SurecallError):
    """A call gave no result. It may have had its effect all the same."""

    code = "mcp_error"


class NotSent(McpError):
    """The call never left this process."""


class Changed(NotSent):
    """The server no longer declares the tool as the agent knows it."""


class Reported(McpError):
    """The server answered with an error, which `text` holds in the server's words."""

    def __init__(self, server: str, text: str) -> None:
        super().__init__(f"The MCP server {server} answered with an error: {text}")
        self.text = text
