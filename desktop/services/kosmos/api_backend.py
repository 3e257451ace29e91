"""Kosmos backend for token authentication."""

from desktop.core.network.token import Token
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Capabilities, Connection
from desktop.services.interface.tool import Tool
from desktop.services.kosmos.api.probe import probe_capabilities
from desktop.services.kosmos.api.source import ApiGateway
from desktop.services.kosmos.backend import KosmosBackend
from desktop.services.kosmos.tools.catalog import build_kosmos_tools


class ApiBackend(KosmosBackend[ApiGateway]):
    def open(self, home: AppEnvironment, connection: Connection, secret: Token) -> ApiGateway:
        from desktop.services.kosmos.api.client import KosmosClient  # lazy: keeps tool listing fast

        return ApiGateway(KosmosClient(connection.url, home.get_network(), secret), home.state_directory, connection)

    open_early = open

    async def probe(self, client: ApiGateway) -> Capabilities:
        abilities = await probe_capabilities(client.http)
        client.features = abilities.features
        return abilities

    def tools(self, connection: Connection) -> list[Tool]:
        return build_kosmos_tools(connection.abilities.features)
