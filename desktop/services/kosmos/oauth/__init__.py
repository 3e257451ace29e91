"""Kosmos through its own MCP server, after a browser sign-in."""
