"""Client for Kosmos's MCP server that refreshes its OAuth token."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from desktop.core.errors import AccessDeniedError, ServiceConnectionError, ServiceError, StateError, TokenRejectedError
from desktop.core.network.messages import Response
from desktop.core.network.token import Token
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.secrets import read_secret
from desktop.core.state.settings import Connection
from desktop.services.kosmos.oauth.grant import (
    build_sign_in_expired_error,
    get_access_token,
    is_expiring,
    refresh_connection,
)
from desktop.services.kosmos.oauth.steps import MCP_PATH
from desktop.services.mcp_client.client import RemoteServer
from desktop.services.mcp_client.results import RemoteToolResult


class _KosmosServer(RemoteServer):
    def refusal(self, response: Response) -> ServiceError:
        return build_sign_in_expired_error("HTTP 401") if response.status == 401 else super().refusal(response)


class OAuthServerClient:
    def __init__(self, home: AppEnvironment, connection: Connection, secret: Token) -> None:
        self._home, self._connection, self._secret = home, connection, secret
        self._server = _KosmosServer("Kosmos", connection.url + MCP_PATH, home.get_network(), self._get_access_token)
        self._refresh_lock = asyncio.Lock()

    async def aclose(self) -> None:
        await self._server.aclose()

    async def list_tools(self) -> tuple[dict[str, Any], ...]:
        return await self._send_with_refresh(RemoteServer.list_tools)

    async def call_tool(self, name: str, arguments: dict[str, Any], *, writing: bool = False) -> RemoteToolResult:
        return await self._send_with_refresh(lambda server: server.call_tool(name, arguments, writing=writing))

    async def _send_with_refresh[T](self, send_request: Callable[[RemoteServer], Awaitable[T]]) -> T:
        """Retry after a token refresh. A request rejected for its token did not run, so a write is safe to resend."""
        if not self._connection.secret_id:  # just obtained, and not stored yet
            return await send_request(self._server)
        await self._refresh_if_expiring()
        for _ in range(2):  # the first refresh may return another process's token, which has also expired
            used_connection = self._connection
            try:
                return await send_request(self._server)
            except TokenRejectedError:
                await self._refresh_token(used_connection)
        return await send_request(self._server)

    async def _get_access_token(self) -> str:
        if not isinstance(secret := self._secret, str):
            initial_secret = await secret()
            if self._secret is secret:  # otherwise another request has loaded it, and may have refreshed it
                self._secret = initial_secret
            await self._refresh_if_expiring()
        async with self._refresh_lock:
            assert isinstance(self._secret, str)
            return get_access_token(self._secret)

    async def _refresh_if_expiring(self) -> None:
        if isinstance(self._secret, str) and is_expiring(self._secret):
            try:
                await self._refresh_token(self._connection)
            except ServiceConnectionError:
                raise
            except ServiceError, StateError:
                pass  # the refresh precedes expiry, so the old token may still be valid

    async def _refresh_token(self, stale_connection: Connection) -> None:
        async with self._refresh_lock:
            if self._connection is stale_connection:
                self._connection, self._secret = await asyncio.to_thread(self._obtain_newer_secret)

    def _obtain_newer_secret(self) -> tuple[Connection, str]:
        connection = refresh_connection(self._home, self._connection)
        if not connection.has_same_token(self._connection):  # possibly another user's
            raise AccessDeniedError(
                "The sign-in was replaced meanwhile, so nothing was done.", "Try again.", reason="token replaced"
            )
        secret = read_secret(self._home, connection)
        if is_expiring(secret):  # another process's token, also expiring
            connection = refresh_connection(self._home, connection)
            secret = read_secret(self._home, connection)
        return connection, secret
