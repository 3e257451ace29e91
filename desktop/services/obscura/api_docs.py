"""Obscura's OpenAPI specification, which it serves without authentication."""

from contextlib import aclosing

from desktop.core.errors import ServiceError
from desktop.core.network.http import HttpClient
from desktop.core.network.messages import Request
from desktop.core.network.route import Network
from desktop.core.state.settings import Connection
from desktop.services.obscura.tools import MCP_PATH


async def fetch_api_docs(connection: Connection, network: Network) -> bytes:
    base_path = connection.abilities.path.rpartition(MCP_PATH)[0]
    async with aclosing(HttpClient("Obscura", connection.url, network)) as http:
        response = await http.read(Request("GET", f"{connection.url}{base_path}/api/v1/openapi.yaml"))
    if response.status != 200 or response.is_web_page:
        raise ServiceError(
            "Obscura did not give its API docs.", "Ask its administrator for them.", f"HTTP {response.status}"
        )
    return response.content
