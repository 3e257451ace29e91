"""The SDK's OAuth steps, restricted to the configured origin, and translation of their errors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager

import httpx2
import msgspec
from mcp.client.oauth import (
    Discovery,
    OAuthError,
    OAuthSteps,
    PendingAuthorization,
    RegisteredClient,
    StepContext,
)

from desktop.core.errors import CasekeyError, ServiceError, WrongServiceError
from desktop.core.network.address import is_loopback
from desktop.core.network.failures import build_wrong_service_error
from desktop.core.network.http import HttpClient
from desktop.core.network.messages import Request, Response, build_service_error
from desktop.core.network.route import Network

MCP_PATH = "/mcp"
_REQUEST_HEADERS = ("accept", "authorization", "content-type", "mcp-protocol-version")
_RESPONSE_HEADERS = ("content-type", "www-authenticate")  # with no Location, the SDK cannot follow a redirect


class _ProtectedResource(msgspec.Struct):
    resource: str
    authorization_servers: list[str]


class _AuthorizationServer(msgspec.Struct):
    issuer: str
    token_endpoint: str
    authorization_endpoint: str
    registration_endpoint: str
    revocation_endpoint: str


def get_url_path(url: str) -> str:
    return httpx2.URL(url).raw_path.decode()


def _parse_origin(url: str) -> str:
    try:
        parsed = httpx2.URL(url)
    except httpx2.InvalidURL:
        raise build_wrong_service_error("Kosmos", "Its sign-in details hold an invalid address.") from None
    return f"{parsed.scheme}://{parsed.netloc.decode()}"


class _Transport(httpx2.AsyncBaseTransport):
    """Forwards httpx2 requests to `HttpClient`, because the SDK accepts only an httpx2 client."""

    def __init__(self, http: HttpClient, require_same_origin: Callable[[str], None]) -> None:
        self._http, self._require_same_origin = http, require_same_origin

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        self._require_same_origin(str(request.url))
        headers = {name: value for name, value in request.headers.items() if name in _REQUEST_HEADERS}
        response = await _send_request(
            self._http, Request(request.method, str(request.url), headers, await request.aread())
        )
        response_headers = [
            (name.encode(), value.encode()) for name, value in response.headers.items() if name in _RESPONSE_HEADERS
        ]
        return httpx2.Response(response.status, headers=response_headers, content=response.content)

    async def aclose(self) -> None:
        await self._http.aclose()


async def _send_request(http: HttpClient, request: Request) -> Response:
    """Send `request` as a retryable read: Kosmos accepts reuse of a refresh token for a minute."""
    response = await http.read(request)
    if response.is_busy or response.status >= 500:
        raise response.failure("Kosmos")
    return response


class KosmosSteps(OAuthSteps):
    def __init__(self, url: str, network: Network) -> None:
        self.url = url
        self.endpoint = url + MCP_PATH
        self.authorize_url = ""
        self._network = network

    def create_client(self) -> httpx2.AsyncClient:
        http = HttpClient("Kosmos", self.url, self._network)
        return httpx2.AsyncClient(transport=_Transport(http, self._require_same_origin), trust_env=False)

    async def check_oauth_support(self) -> None:
        """Raise a specific error for common server misconfigurations, which SDK discovery does not distinguish."""
        async with aclosing(HttpClient("Kosmos", self.url, self._network)) as http:
            status = (await _send_request(http, Request("GET", self.endpoint))).status
            if status == 404:
                raise WrongServiceError(
                    "This Kosmos does not offer browser sign-in.",
                    "Copy the token from Settings > Claude Desktop in Kosmos, and paste that instead.",
                    "HTTP 404 from /mcp",
                )
            if status not in (401, 405):
                raise build_wrong_service_error("Kosmos", f"HTTP {status} from /mcp")
            try:
                response = await _send_request(http, Request("GET", f"{self.url}/.well-known/oauth-protected-resource"))
                resource = msgspec.json.decode(response.content, type=_ProtectedResource)
                self._require_same_origin(resource.resource, *resource.authorization_servers)
                response = await _send_request(
                    http, Request("GET", f"{self.url}/.well-known/oauth-authorization-server")
                )
                server = msgspec.json.decode(response.content, type=_AuthorizationServer)
                self._require_same_origin(*msgspec.structs.astuple(server))
            except ValueError, RecursionError:
                raise WrongServiceError(
                    "The web server in front of Kosmos blocks browser sign-in.",
                    "Ask your Kosmos administrator to let addresses under /.well-known/ through to Kosmos.",
                    f"HTTP {response.status} without OAuth metadata",
                ) from None

    async def start_authorization(
        self,
        ctx: StepContext,
        discovery: Discovery,
        client: RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> PendingAuthorization:
        pending = await super().start_authorization(ctx, discovery, client, scopes, **params)
        self._require_same_origin(pending.url)
        self.authorize_url = pending.url
        return pending

    def _require_same_origin(self, *urls: str) -> None:
        for origin in map(_parse_origin, urls):
            if origin != _parse_origin(self.url):
                is_usable = is_loopback(self.url) if is_loopback(origin) else origin.startswith("https:")
                raise WrongServiceError(
                    f"This Kosmos signs people in at another address: {origin[:200]}.",
                    "If that is your firm's Kosmos, paste that address instead."
                    if is_usable
                    else "Ask your Kosmos administrator to correct the public address in its settings.",
                )


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error` and each exception that the SDK wrapped in it."""
    while error:
        yield error
        inner = error.exceptions[0] if isinstance(error, ExceptionGroup) else None
        error = inner or error.__cause__ or error.__context__


@contextmanager
def translate_oauth_errors() -> Iterator[None]:
    try:
        yield
    except (OAuthError, ExceptionGroup, OSError) as error:
        raise _translate_error(error) from None


def _translate_error(error: Exception) -> CasekeyError:
    for cause in _iter_causes(error):
        if isinstance(cause, CasekeyError):
            return cause
        if isinstance(cause, TimeoutError):
            return ServiceError("Kosmos took too long to answer.", "Try again in a moment.")
        if not isinstance(cause, OAuthError):
            continue
        if cause.reason == "access_denied":
            return CasekeyError("The sign-in was declined in the browser.", "Sign in again, and allow Casekey.")
        if cause.response is not None:
            return build_service_error("Kosmos", f"HTTP {cause.response.status_code}")
    return build_service_error("Kosmos", error.reason if isinstance(error, OAuthError) else type(error).__name__)
