"""MCP servers as tools. The SDK is imported only once a server is connected to."""

from surecall.mcp.errors import McpError
from surecall.mcp.server import McpServer

__all__ = ["McpError", "McpServer"]
