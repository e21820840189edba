"""MCP servers as tools. The SDK is imported only once a server is connected to."""

from surecall.tools.mcp.errors import McpError
from surecall.tools.mcp.server import McpServer

__all__ = ["McpError", "McpServer"]
