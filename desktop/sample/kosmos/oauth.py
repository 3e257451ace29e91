"""Kosmos's authorization server: open registration, PKCE, and refresh tokens that rotate."""

import hashlib
import re
import secrets
import time
from base64 import b64decode, urlsafe_b64encode
from dataclasses import dataclass, field

from starlette.datastructures import URL
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from desktop.sample.kosmos.api import MATTERS
from desktop.sample.kosmos.call import Feature
from desktop.sample.kosmos.firm import Firm
from desktop.sample.pages import html, joined, page
from desktop.sample.web import (
    Handler,
    HttpError,
    Json,
    bearer_token,
    error_page,
    is_cross_site,
    read_form,
    read_object,
)

MCP = "/mcp"
CODE_SECONDS = 300
REFRESH_SECONDS = 90 * 86_400
REGISTRATIONS_PER_HOUR = 30
_RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
_BASIC_CREDENTIALS = r"Basic ((?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2})+)"
_AUTH_METHODS = ["none", "client_secret_post", "client_secret_basic"]
_GRANT_TYPES = ["authorization_code", "refresh_token"]


class _AuthorizationError(Exception):
    def __init__(self, error: str, description: str, status: int = 400) -> None:
        self.response = JSONResponse({"error": error, "error_description": description}, status)


@dataclass
class Client:
    name: str
    redirect_uris: list[str]
    secret: str
    registered: float = field(default_factory=time.time)


@dataclass
class Connection:
    user: str
    client: Client
    resource: str
    id: str = field(default_factory=secrets.token_hex)


@dataclass
class _Code:
    connection: Connection
    redirect_uri: str
    challenge: str
    expires: float


@dataclass
class _Token:
    connection: Connection
    expires: float
    first_used: float | None = None


def _is_allowed_redirect(uri: object) -> bool:
    if not isinstance(uri, str) or "#" in uri:
        return False
    return bool(re.match(r"https://[^/]|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?([/?]|$)", uri))


def _any_loopback_port(uri: str) -> str:
    return re.sub(r"^(http://[^/?]+):\d+(?=[/?]|$)", r"\1", uri)


def _challenge(verifier: str) -> str:
    return urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()


def _reporting_denials(handler: Handler) -> Handler:
    async def handle(request: Request) -> Response:
        try:
            return await handler(request)
        except _AuthorizationError as denied:
            return denied.response

    return handle


class OAuth:
    def __init__(self, kosmos: Firm) -> None:
        self.access_seconds: float = 3600
        self.reuse_seconds: float = 60
        self.clients: dict[str, Client] = {}
        self.connections: dict[str, Connection] = {}  # the live ones: removing one revokes its tokens
        self._kosmos = kosmos
        self._codes: dict[str, _Code] = {}
        self._access: dict[str, _Token] = {}
        self._refresh: dict[str, _Token] = {}

    def routes(self) -> list[Route]:
        posts: dict[str, Handler] = {"register": self._register, "token": self._token, "revoke": self._revoke}
        return [
            Route(_RESOURCE_METADATA, self._describe_resource),
            Route(_RESOURCE_METADATA + MCP, self._describe_resource),
            Route("/.well-known/oauth-authorization-server", self._describe_server),
            Route(f"{MCP}/oauth/authorize", self._authorize, methods=["GET", "POST"]),
            *(Route(f"{MCP}/oauth/{name}", _reporting_denials(post), methods=["POST"]) for name, post in posts.items()),
        ]

    def user(self, request: Request, resource_path: str) -> str | None:
        """Whose bearer token this is, if it is good for that resource."""
        token = self._live(self._access.get(bearer_token(request)))
        if token and token.connection.resource == self._kosmos.url + resource_path:
            return token.connection.user
        return None

    def challenge(self, request: Request) -> Response:
        error = "invalid_token" if bearer_token(request) else "unauthorized"
        response = _AuthorizationError(error, "Sign in to Kosmos.", 401).response
        response.headers["WWW-Authenticate"] = f'Bearer resource_metadata="{self._kosmos.url}{_RESOURCE_METADATA}"'
        return response

    def _live(self, token: _Token | None) -> _Token | None:
        return token if token and token.connection.id in self.connections and time.time() < token.expires else None

    async def _describe_resource(self, _: Request) -> Response:
        return JSONResponse({"resource": self._kosmos.url + MCP, "authorization_servers": [self._kosmos.url]})

    async def _describe_server(self, _: Request) -> Response:
        base = f"{self._kosmos.url}{MCP}/oauth"
        return JSONResponse(
            {
                "issuer": self._kosmos.url,
                "registration_endpoint": f"{base}/register",
                "authorization_endpoint": f"{base}/authorize",
                "token_endpoint": f"{base}/token",
                "revocation_endpoint": f"{base}/revoke",
                "response_types_supported": ["code"],
                "grant_types_supported": _GRANT_TYPES,
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": _AUTH_METHODS,
                "authorization_response_iss_parameter_supported": True,
            }
        )

    async def _register(self, request: Request) -> Response:
        try:
            body = await read_object(request)
        except HttpError as refusal:
            raise _AuthorizationError("invalid_client_metadata", refusal.text) from None
        if sum(c.registered > time.time() - 3600 for c in self.clients.values()) >= REGISTRATIONS_PER_HOUR:
            raise _AuthorizationError("too_many_requests", "Too many registrations. Try again in an hour.", 429)
        uris, method = body.get("redirect_uris"), body.get("token_endpoint_auth_method") or "none"
        if not isinstance(uris, list) or not 1 <= len(uris) <= 20 or not all(map(_is_allowed_redirect, uris)):
            raise _AuthorizationError("invalid_redirect_uri", "Give 1 to 20 addresses: https, or http on loopback.")
        if method not in _AUTH_METHODS:
            raise _AuthorizationError("invalid_client_metadata", "Unknown token_endpoint_auth_method.")
        client_id, secret = secrets.token_hex(16), "" if method == "none" else secrets.token_urlsafe(32)
        client = self.clients[client_id] = Client(str(body.get("client_name") or "An app"), uris, secret)
        reply = {
            "client_id": client_id,
            "client_name": client.name,
            "redirect_uris": uris,
            "grant_types": _GRANT_TYPES,
            "token_endpoint_auth_method": method,
        }
        return JSONResponse({**reply, "client_secret": secret} if secret else reply, 201)

    def _authorize_error(self, query: Json, resource: str) -> str | None:
        resources = [MCP, MATTERS] if Feature.MATTERS_API in self._kosmos.features else [MCP]
        if query.get("response_type") != "code":
            return "unsupported_response_type"
        if not query.get("code_challenge") or query.get("code_challenge_method") != "S256":
            return "invalid_request"
        return None if resource in [self._kosmos.url + path for path in resources] else "invalid_target"

    async def _authorize(self, request: Request) -> Response:
        query = dict(request.query_params)
        client, redirect_uri = self.clients.get(query.get("client_id", "")), query.get("redirect_uri", "")
        if not client or _any_loopback_port(redirect_uri) not in map(_any_loopback_port, client.redirect_uris):
            return error_page(400)

        def call_back(**answer: str) -> Response:
            state = {"state": query["state"]} if "state" in query else {}
            return RedirectResponse(
                URL(redirect_uri).include_query_params(**answer, **state, iss=self._kosmos.url), 302
            )

        resource = query.get("resource", self._kosmos.url + MCP)
        if error := self._authorize_error(query, resource):
            return call_back(error=error)
        if request.method != "POST":
            return self._consent_page(client)
        form = await read_form(request)
        if is_cross_site(request) or form.get("user") not in self._kosmos.data.users:
            return error_page(403)
        if form.get("decision") != "allow":
            return call_back(error="access_denied")
        code, connection = "kmc_" + secrets.token_urlsafe(32), Connection(form["user"], client, resource)
        self._codes[code] = _Code(connection, redirect_uri, query["code_challenge"], time.time() + CODE_SECONDS)
        return call_back(code=code)

    def _consent_page(self, client: Client) -> Response:
        users = sorted(self._kosmos.data.users.items())
        options = joined(html('<option value="{0}">{1} ({0})</option>', login, who.name) for login, who in users)
        form = (
            "<p><strong>{}</strong> asks to read and add to the matters that you can see.</p>"
            '<form method="post"><p><label>Sign in as <select name="user">{}</select></label></p>'
            '<button name="decision" value="allow">Allow</button> '
            '<button name="decision" value="deny">Deny</button></form>'
        )
        return page("Sample Kosmos: sign in", html(form, client.name, options))

    def _client(self, request: Request, form: dict[str, str]) -> Client:
        client_id, secret = form.get("client_id", ""), form.get("client_secret", "")
        if basic := re.fullmatch(_BASIC_CREDENTIALS, request.headers.get("authorization", "")):
            client_id, _, secret = b64decode(basic[1]).decode(errors="replace").partition(":")
        client = self.clients.get(client_id)
        if not client or (client.secret and client.secret != secret):
            raise _AuthorizationError("invalid_client", "Unknown client, or a wrong secret.", 401)
        return client

    def _redeem_code(self, client: Client, form: dict[str, str]) -> Connection:
        code = self._codes.pop(form.get("code", ""), None)  # spent even if the rest is wrong
        verifier = form.get("code_verifier", "")
        if not (
            code
            and time.time() < code.expires
            and code.connection.client is client
            and code.redirect_uri == form.get("redirect_uri")
            and 43 <= len(verifier) <= 128
            and _challenge(verifier) == code.challenge
        ):
            raise _AuthorizationError("invalid_grant", "The code is unknown, spent or expired, or does not match.")
        return code.connection

    def _redeem_refresh(self, client: Client, form: dict[str, str]) -> Connection:
        token = self._live(self._refresh.get(form.get("refresh_token", "")))
        if not token or token.connection.client is not client:
            raise _AuthorizationError("invalid_grant", "The refresh token is unknown, expired or revoked.")
        if token.first_used is None:
            token.first_used = time.time()
        elif time.time() - token.first_used >= self.reuse_seconds:
            del self.connections[token.connection.id]
            raise _AuthorizationError(
                "invalid_grant", "The refresh token was used before, so the connection is revoked."
            )
        return token.connection

    async def _token(self, request: Request) -> Response:
        form = await read_form(request)
        client = self._client(request, form)
        if form.get("grant_type") not in _GRANT_TYPES:
            raise _AuthorizationError("unsupported_grant_type", f"Use {' or '.join(_GRANT_TYPES)}.")
        redeem = self._redeem_refresh if form["grant_type"] == "refresh_token" else self._redeem_code
        connection = redeem(client, form)
        if form.get("resource", connection.resource) != connection.resource:
            raise _AuthorizationError("invalid_target", "The grant is for another resource.")
        self.connections[connection.id] = connection
        access, refresh = "kma_" + secrets.token_urlsafe(32), "kmr_" + secrets.token_urlsafe(32)
        self._access[access] = _Token(connection, time.time() + self.access_seconds)
        self._refresh[refresh] = _Token(connection, time.time() + REFRESH_SECONDS)
        reply = {"access_token": access, "token_type": "Bearer", "refresh_token": refresh}
        return JSONResponse({**reply, "expires_in": int(self.access_seconds)}, headers={"Cache-Control": "no-store"})

    async def _revoke(self, request: Request) -> Response:
        form = await read_form(request)
        client, given = self._client(request, form), form.get("token", "")
        token = self._access.get(given) or self._refresh.get(given)
        if token and token.connection.client is client:
            self.connections.pop(token.connection.id, None)
        return Response()
