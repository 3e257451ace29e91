"""Client for Obscura's MCP server: endpoint discovery and error mapping."""

from typing import Any

from desktop.core.errors import ServiceDisabledError, ServiceError, WrongServiceError
from desktop.core.network.failures import build_wrong_service_error
from desktop.core.network.messages import Response, UnreadableResponseError
from desktop.core.network.route import Network
from desktop.core.network.token import Token
from desktop.services.mcp_client.client import RedirectError, RemoteServer
from desktop.services.obscura.tools import MCP_PATH


class ObscuraServer(RemoteServer):
    def __init__(self, url: str, path: str, network: Network, key: Token, requires_handshake: bool = False) -> None:
        super().__init__("Obscura", url + (path or MCP_PATH), network, key, requires_handshake)
        self._url = url

    @property
    def path(self) -> str:
        return self.endpoint.removeprefix(self._url)

    async def discover_tools(self) -> tuple[dict[str, Any], ...]:
        """List the tools and correct `endpoint`, which may be only Obscura's base path."""
        original_endpoint = self.endpoint
        try:
            try:
                return await self._list_tools_with_slash_fallback()
            except WrongServiceError:
                if original_endpoint.rstrip("/").endswith(MCP_PATH):
                    raise
            self.endpoint = original_endpoint.rstrip("/") + MCP_PATH
            return await self._list_tools_with_slash_fallback()
        except BaseException:
            self.endpoint = original_endpoint
            raise

    async def _list_tools_with_slash_fallback(self) -> tuple[dict[str, Any], ...]:
        try:
            return await self.list_tools()
        except UnreadableResponseError as error:
            raise build_wrong_service_error(self.service, error.details) from None
        except RedirectError as redirect:
            alternate_endpoint = self.endpoint.removesuffix("/") if self.endpoint.endswith("/") else self.endpoint + "/"
            # Behind a TLS-terminating proxy, the redirect location uses http. The key is still sent over https.
            if redirect.location not in (
                alternate_endpoint,
                alternate_endpoint.replace("https:", "http:", 1),
                alternate_endpoint.removeprefix(self._url),
            ):
                raise
            self.endpoint = alternate_endpoint
        return await self.list_tools()

    def refusal(self, response: Response) -> ServiceError:
        if response.status != 403:
            return super().refusal(response)
        if b"mcp.disabled" in response.content:
            return ServiceDisabledError(
                "Your administrator has switched off Claude's access to Obscura.",
                "Ask them to switch it on under Admin > MCP.",
                "HTTP 403, mcp.disabled",
            )
        return ServiceDisabledError(
            "Claude's access to Obscura is not licensed or not permitted.",
            "Ask your Obscura administrator to check the licence and your account.",
            "HTTP 403",
        )
