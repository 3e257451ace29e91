"""Obscura's MCP server, with an API key."""

import time
from typing import TYPE_CHECKING

from desktop.core.network.failures import build_wrong_service_error
from desktop.core.network.token import Token
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Capabilities, Connection
from desktop.services.interface.backend import Backend
from desktop.services.interface.tool import Tool
from desktop.services.mcp_client.tools import build_remote_tools
from desktop.services.obscura.cites import build_cite_tools
from desktop.services.obscura.tools import MCP_PATH, OBSCURA_TOOLS

if TYPE_CHECKING:
    from desktop.services.obscura.remote import ObscuraServer

_NEEDS_HANDSHAKE = "handshake"
_DESCRIPTION_SUFFIX = "(In Obscura, the firm's document management system. Its ids are not Kosmos's.)"


class ObscuraBackend(Backend["ObscuraServer"]):
    def open(self, home: AppEnvironment, connection: Connection, secret: Token) -> ObscuraServer:
        # Lazy import: `tools/list` does not need it.
        from desktop.services.obscura.remote import ObscuraServer

        capabilities = connection.abilities
        return ObscuraServer(
            connection.url, capabilities.path, home.get_network(), secret, _NEEDS_HANDSHAKE in capabilities.features
        )

    open_early = open

    async def probe(self, client: ObscuraServer) -> Capabilities:
        tools = await client.discover_tools()
        # Other products use the same path, and taking over such an entry would erase its token.
        if not any(tool["name"] in OBSCURA_TOOLS for tool in tools):
            raise build_wrong_service_error("Obscura", "It has none of Obscura's tools.")
        features = frozenset([_NEEDS_HANDSHAKE] if await client.needs_handshake() else [])
        return Capabilities(
            features, tools=tools, checked_at=time.time(), path="" if client.path == MCP_PATH else client.path
        )

    def tools(self, connection: Connection) -> list[Tool]:
        remote_tools = build_remote_tools(connection.abilities.tools, _DESCRIPTION_SUFFIX, known=OBSCURA_TOOLS)
        local_tools = {
            tool.name: tool for tool in build_cite_tools(connection.abilities.tools, remote_tools, _DESCRIPTION_SUFFIX)
        }
        return [*(tool for tool in remote_tools if tool.name not in local_tools), *local_tools.values()]
