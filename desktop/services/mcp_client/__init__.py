"""A client for remote MCP servers, and forwarding of their tools."""
