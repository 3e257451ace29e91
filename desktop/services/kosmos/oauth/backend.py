"""Kosmos backend for OAuth sign-in."""

import time
from dataclasses import replace

from desktop.core.network.token import Token
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Capabilities, Connection
from desktop.services.interface.tool import Tool
from desktop.services.kosmos.backend import KosmosBackend
from desktop.services.kosmos.oauth.identity import find_user_name
from desktop.services.kosmos.oauth.source import McpGateway, accepts_event_type
from desktop.services.kosmos.tools.catalog import build_kosmos_tools
from desktop.services.kosmos.tools.hints import wrap_with_hint_filter
from desktop.services.mcp_client.tools import build_remote_tools

_SERVICE_NOTE = "(In Kosmos, the firm's practice management system.)"
_TRUNCATION_NOTE = (
    " With this browser sign-in, Kosmos gives only the first 40,000 characters of a text; the result says when."
)


class OAuthBackend(KosmosBackend[McpGateway]):
    def open(self, home: AppEnvironment, connection: Connection, secret: Token) -> McpGateway:
        from desktop.services.kosmos.oauth.remote import OAuthServerClient  # lazy: keeps tool listing fast

        return McpGateway(OAuthServerClient(home, connection, secret), home.state_directory, connection)

    open_early = open

    async def probe(self, client: McpGateway) -> Capabilities:
        tools = await client.list_tools()
        return Capabilities(tools=tools, user=await find_user_name(client), checked_at=time.time())

    def tools(self, connection: Connection) -> list[Tool]:
        """Return Casekey's tools whose dependencies Kosmos offers, then Kosmos's remaining tools, relayed."""
        remote_tool_names = {str(definition.get("name")) for definition in connection.abilities.tools}
        features = {"office", "event_type"} if accepts_event_type(connection.abilities.tools) else {"office"}
        native_tools = [
            replace(tool, description=tool.description + _TRUNCATION_NOTE)
            if {"documents", "emails"} & set(tool.sections)
            else tool
            for tool in build_kosmos_tools(frozenset(features))
            if remote_tool_names.issuperset(tool.repeats or [tool.name])
        ]
        native_names = {tool.name for tool in native_tools}
        other_definitions = [
            definition for definition in connection.abilities.tools if definition.get("name") not in native_names
        ]
        return [
            *native_tools,
            *map(
                wrap_with_hint_filter,
                build_remote_tools(other_definitions, _SERVICE_NOTE, known={}, reaches_matters=True),
            ),
        ]
