"""The user-facing definition of the Obscura service."""

from typing import TYPE_CHECKING, Any

from desktop.core.network.route import Network
from desktop.core.state.settings import Capabilities, Connection
from desktop.services.interface.service import ConnectionTestResult, Credential, Service, TokenRoute
from desktop.services.obscura.paste import PASTE
from desktop.services.obscura.tools import MCP_PATH, OBSCURA_TOOLS

if TYPE_CHECKING:
    from desktop.services.interface.backend import Backend


async def _fetch_api_docs(connection: Connection, network: Network) -> bytes:
    from desktop.services.obscura.api_docs import fetch_api_docs

    return await fetch_api_docs(connection, network)


class ObscuraService(Service):
    kind, label, prefix = "obscura", "Obscura", "obscura_"
    paste = PASTE
    connection_test_call = "list_folders", {}
    all_capabilities = Capabilities(tools=tuple({"name": tool} for tool in OBSCURA_TOOLS))
    fetch_api_docs = staticmethod(_fetch_api_docs)
    token = Credential(
        page="/",  # Obscura publishes no address for its Admin > MCP tab
        page_button="Open Obscura",
        endpoint=MCP_PATH,
        left_after_revoke="The key itself still works at Obscura until an administrator revokes it under Admin > MCP.",
        left_after_replace="The old key still works at Obscura until an administrator revokes it under Admin > MCP.",
    )

    def backend(self, connection: Connection) -> Backend[Any]:
        # Lazy import: status and tray do not need it.
        from desktop.services.obscura.backend import ObscuraBackend

        return ObscuraBackend()

    def tool_names(self) -> list[str]:
        return list(OBSCURA_TOOLS)

    def get_token_route(self, features: frozenset[str]) -> TokenRoute:
        return TokenRoute("Ask your Obscura administrator for an API key. It is issued under Admin > MCP.")

    def trial(self, matters: list[str] | None) -> ConnectionTestResult:
        return ConnectionTestResult("Claude can search and read your documents.", "What folders are there in Obscura?")
