"""The tools of MCP servers, through the official SDK."""

from bethink.tools.mcp.toolset import MCP

__all__ = ["MCP"]
