"""OAuth grant lifecycle for Kosmos: browser authorization, refresh and revocation.

These functions block and run their own event loop: call them from a worker thread.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import anyio
import msgspec
from mcp.client.oauth import (
    AuthorizationServerMetadata,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    RegisteredClient,
    ServerSettings,
    StepContext,
    Tokens,
    authorize_in_browser,
)

from desktop.core.errors import (
    AccessDeniedError,
    CasekeyError,
    KeychainError,
    ServiceConnectionError,
    ServiceError,
    TokenRejectedError,
)
from desktop.core.network.connection import READ_TIMEOUT_SECONDS
from desktop.core.network.route import Network
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.keychain import MAX_SECRET_LENGTH
from desktop.core.state.secrets import begin_secret_update, read_secret
from desktop.core.state.settings import Connection
from desktop.services.kosmos.oauth.steps import KosmosSteps, get_url_path, translate_oauth_errors

SIGN_IN_TIMEOUT_SECONDS = 300
REFRESH_MARGIN_SECONDS = 120  # an access token is refreshed this long before expiry, so that it outlasts any call


class SignInCancelledError(CasekeyError):
    """The user stopped the sign-in."""


class _Grant(msgspec.Struct, frozen=True, array_like=True):
    """The keychain payload. Endpoints are stored as paths, so they resolve only against the connection's URL."""

    access_token: str
    refresh_token: str | None
    refresh_at: float | None
    client_id: str
    resource: str | None
    token_path: str
    revoke_path: str

    def __repr__(self) -> str:
        return "_Grant(...)"


def build_sign_in_expired_error(details: str) -> TokenRejectedError:
    return TokenRejectedError("Your Kosmos sign-in has ended.", "Sign in again from Casekey's tray icon.", details)


def sign_in(url: str, network: Network, open_url: Callable[[str], None], cancel: threading.Event | None = None) -> str:
    """Return the secret, which the caller must store. `open_url` is called once, from another thread."""
    cancel = cancel or threading.Event()
    with translate_oauth_errors():
        tokens = asyncio.run(_obtain_tokens(KosmosSteps(url, network), open_url, cancel))
    secret = _encode_secret(tokens) if tokens else ""
    if secret and not cancel.is_set() and len(secret) <= MAX_SECRET_LENGTH:
        return secret
    if secret:
        _revoke_best_effort(url, network, secret)
    if cancel.is_set():
        raise SignInCancelledError("The sign-in was cancelled.")
    raise KeychainError("Kosmos's sign-in is too long for the keychain.", "Tell your Kosmos administrator.")


def get_access_token(secret: str) -> str:
    return _decode_grant(secret).access_token


def is_expiring(secret: str) -> bool:
    refresh_at = _decode_grant(secret).refresh_at
    return refresh_at is not None and time.time() >= refresh_at


def refresh_connection(home: AppEnvironment, stale_connection: Connection) -> Connection:
    """Return the connection with a newer secret than `stale_connection`, whichever process obtained it."""
    revoked_error = AccessDeniedError(
        f"Claude's access to {stale_connection.label} was revoked.", "Open Casekey to connect again.", reason="revoked"
    )
    network = home.get_network()
    with begin_secret_update(home, stale_connection.url) as commit_secret:
        current = home.settings.read().connections.get(stale_connection.name)
        if current is None:
            raise revoked_error
        if current.secret_id != stale_connection.secret_id:
            return current
        secret = _exchange_refresh_token(stale_connection.url, network, read_secret(home, current))
        try:
            return commit_secret(secret, lambda settings: settings.connection(stale_connection.name))
        except CasekeyError:
            if stale_connection.name in home.settings.read().connections:
                raise
    _revoke_best_effort(stale_connection.url, network, secret)
    raise revoked_error


def revoke_at_server(url: str, network: Network, secret: str) -> None:
    steps = KosmosSteps(url, network)
    with translate_oauth_errors():
        asyncio.run(steps.revoke(_build_step_context(steps), _decode_tokens(url, secret)))


def _revoke_best_effort(url: str, network: Network, secret: str) -> None:
    with suppress(CasekeyError):  # the tokens are discarded either way
        revoke_at_server(url, network, secret)


async def _obtain_tokens(steps: KosmosSteps, open_url: Callable[[str], None], cancel: threading.Event) -> Tokens | None:
    auth = OAuthApp(
        "Casekey",
        store=InMemoryOAuthStore(),  # empty, to force registration: Kosmos deletes unused clients
        registration_params={"token_endpoint_auth_method": "none"},
        steps=steps,
        http_client_factory=steps.create_client,
    ).auth(steps.endpoint, user_id="casekey")

    async def open_browser(_local_redirect: str) -> None:
        """Open Kosmos's own address, which the user can recognise."""
        try:
            await anyio.to_thread.run_sync(open_url, steps.authorize_url, abandon_on_cancel=True)
        except OSError as error:
            raise CasekeyError(
                "Casekey could not open your browser.", "Choose a default browser, then try again."
            ) from error

    async def run_authorization() -> None:
        await steps.check_oauth_support()
        try:
            await authorize_in_browser(auth, open_url=open_browser, timeout=SIGN_IN_TIMEOUT_SECONDS)
        except OAuthError as error:
            if error.reason != "expired":
                raise
            raise CasekeyError("The sign-in was not finished in time.", "Sign in again.") from None
        task_group.cancel_scope.cancel()

    async with anyio.create_task_group() as task_group:
        task_group.start_soon(run_authorization)
        while not cancel.is_set():
            await anyio.sleep(0.05)
        task_group.cancel_scope.cancel()
    return await auth.get_tokens()


def _exchange_refresh_token(url: str, network: Network, secret: str) -> str:
    steps, tokens = KosmosSteps(url, network), _decode_tokens(url, secret)

    def request_refresh() -> str:
        with translate_oauth_errors():
            try:
                return _encode_secret(asyncio.run(steps.refresh(_build_step_context(steps), tokens)))
            except OAuthError as error:
                if error.error_code in ("invalid_grant", "invalid_client") or not tokens.refresh_token:
                    raise build_sign_in_expired_error(error.error_code or error.reason) from None
                raise

    try:
        return request_refresh()
    except ServiceConnectionError:
        raise
    except ServiceError:
        return request_refresh()  # the token may be consumed: Kosmos accepts its reuse for only a minute


def _build_step_context(steps: KosmosSteps) -> StepContext:
    settings = ServerSettings(token_timeout=READ_TIMEOUT_SECONDS)
    return StepContext(server_url=steps.endpoint, settings=settings, http_client_factory=steps.create_client)


def _decode_grant(secret: str) -> _Grant:
    try:
        return msgspec.json.decode(secret, type=_Grant)
    except ValueError:
        raise build_sign_in_expired_error("The keychain's item is not a sign-in.") from None


def _encode_secret(tokens: Tokens) -> str:
    assert tokens.client  # every token here comes from a registered client
    server, expires_at = tokens.authorization_server, tokens.expires_at
    grant = _Grant(
        tokens.access_token,
        tokens.refresh_token,
        expires_at and expires_at - min(REFRESH_MARGIN_SECONDS, (expires_at - tokens.issued_at) / 2),
        tokens.client.client_id,
        tokens.resource,
        get_url_path(server.token_endpoint),
        get_url_path(server.revocation_endpoint or ""),
    )
    return msgspec.json.encode(grant).decode()


def _decode_tokens(url: str, secret: str) -> Tokens:
    grant = _decode_grant(secret)
    return Tokens(
        access_token=grant.access_token,
        refresh_token=grant.refresh_token,
        resource=grant.resource,
        client=RegisteredClient(issuer=url, client_id=grant.client_id, token_endpoint_auth_method="none"),
        authorization_server=AuthorizationServerMetadata(
            issuer=url, token_endpoint=url + grant.token_path, revocation_endpoint=url + grant.revoke_path
        ),
    )
