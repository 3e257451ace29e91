"""A Streamable HTTP client for one remote MCP server. No background task runs between calls.

The SDK's client follows redirects, keeps a stream open, and cannot report whether a failed request was sent.
"""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from desktop import __version__
from desktop.core.errors import ServiceDisabledError, ServiceError, TokenRejectedError, WrongServiceError
from desktop.core.network.failures import OutcomeUnknownError, build_wrong_service_error
from desktop.core.network.http import MAX_RETRY_AFTER_SECONDS, HttpClient
from desktop.core.network.messages import (
    EVENT_STREAM,
    Request,
    Response,
    UnreadableResponseError,
    build_service_error,
    encode_json,
    get_media_type,
)
from desktop.core.network.route import Network
from desktop.core.network.token import Token, TokenHeader
from desktop.services.mcp_client.jsonrpc import INTERNAL_ERROR, EventStream, JsonRpcResponse, parse_response
from desktop.services.mcp_client.results import RemoteToolResult, parse_tool_page, parse_tool_result

__all__ = ["RedirectError", "RemoteServer", "RemoteToolResult"]


MAX_TOOL_COUNT = 500
MAX_PAGE_COUNT = 50
MAX_RESUME_COUNT = 60
MAX_TOOL_LIST_BYTES = 2_000_000  # stored in the settings, which are read on every call

HANDSHAKE_VERSION = "2025-11-25"
ENVELOPE_VERSION = "2026-07-28"  # has no handshake: each request identifies the client
_VERSION_HEADER, _SESSION_HEADER = "mcp-protocol-version", "mcp-session-id"
_CLIENT_INFO = {"name": "Casekey", "version": __version__}
_ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": ENVELOPE_VERSION,
    "io.modelcontextprotocol/clientInfo": _CLIENT_INFO,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class RedirectError(WrongServiceError):
    """A redirect, which is never followed because that would forward the key."""

    def __init__(self, service: str, response: Response) -> None:
        error = build_wrong_service_error(service, f"HTTP {response.status}; redirects are never followed with a key")
        super().__init__(error.title, error.advice, error.details)
        self.location = response.headers.get("location", "")


class _SessionExpiredError(ServiceError):
    """The server does not recognize the session id, so it did not execute the request."""


@dataclass(frozen=True, repr=False)
class _Exchange:
    response: Response
    message: JsonRpcResponse | None

    @property
    def result(self) -> dict[str, Any] | None:
        return self.message.result if self.message and self.response.status == 200 else None

    @property
    def may_need_negotiation(self) -> bool:
        return self.response.status in (400, 422) or bool(self.message and self.message.error)


@dataclass(frozen=True)
class _NegotiatedSession:
    """The headers negotiated by the handshake."""

    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def has_envelope(self) -> bool:
        return self.headers.get(_VERSION_HEADER) == ENVELOPE_VERSION


class RemoteServer:
    def __init__(
        self, service: str, endpoint: str, network: Network, token: Token, requires_handshake: bool = False
    ) -> None:
        self.service, self.endpoint = service, endpoint
        self._http = HttpClient(service, endpoint, network, TokenHeader("Authorization", token, "Bearer"))
        self._requires_handshake = requires_handshake
        self._request_ids = itertools.count(1)
        self._session: _NegotiatedSession | None = None
        self._handshake_lock = asyncio.Lock()
        self._schemas: dict[str, Any] | None = None

    async def aclose(self) -> None:
        await self._http.aclose()

    async def list_tools(self) -> tuple[dict[str, Any], ...]:
        tools: list[dict[str, Any]] = []
        params: dict[str, Any] = {}
        for _ in range(MAX_PAGE_COUNT):
            exchange = await self._send_request("tools/list", params)
            if exchange.message and exchange.message.error:
                raise build_service_error(self.service, exchange.message.error.message[:300])
            page = self._parse_result(exchange, parse_tool_page)
            tools += page.tools or ()
            if len(tools) > MAX_TOOL_COUNT or len(msgspec.json.encode(tools)) > MAX_TOOL_LIST_BYTES:
                break
            if not page.next_cursor:
                self._schemas = {tool["name"]: tool.get("inputSchema") for tool in tools}
                return tuple(tools)
            params = {"cursor": page.next_cursor}
        raise ServiceError(
            f"{self.service} lists more tools than Casekey can take.",
            f"Tell your {self.service} administrator.",
            f"At most {MAX_TOOL_COUNT} tools, {MAX_PAGE_COUNT} pages and {MAX_TOOL_LIST_BYTES:,} bytes.",
        )

    async def needs_handshake(self) -> bool:
        """Return the value for `requires_handshake`, which saves a first call the round trip of a rejection."""
        session = await self._ensure_session()
        if _SESSION_HEADER in session.headers:  # some servers issue session ids but do not require them
            return (await self._post_request("tools/list", {}, _NegotiatedSession())).may_need_negotiation
        return session.has_envelope

    async def call_tool(self, name: str, arguments: dict[str, Any], *, writing: bool = False) -> RemoteToolResult:
        params = {"name": name, "arguments": arguments}
        encode_json(params)  # validate before sending anything, including the handshake
        exchange = await self._send_request("tools/call", params, writing)
        if error := exchange.message and exchange.message.error:
            if writing and error.code == INTERNAL_ERROR:
                raise OutcomeUnknownError(self.service, f"{self.service} had an internal error.")
            return RemoteToolResult(error.message, is_error=True, was_executed=False)
        try:
            return self._parse_result(exchange, parse_tool_result)
        except ServiceError as failure:
            if writing and exchange.response.status < 300:
                raise OutcomeUnknownError(self.service, failure.title) from None
            raise

    def refusal(self, response: Response) -> ServiceError:
        """Return the error for the service's own HTTP 401 or 403. A subclass may override this with more detail."""
        service, details = self.service, f"HTTP {response.status}"
        if response.status == 401:
            hint = f"Get a new key from {service}, and put it in from Casekey's tray icon."
            return TokenRejectedError(f"{service} does not accept this key.", hint, details)
        hint = f"Ask your {service} administrator to check your account."
        return ServiceDisabledError(f"Claude's access to {service} is not permitted.", hint, details)

    async def _send_request(self, method: str, params: dict[str, Any], writing: bool = False) -> _Exchange:
        if self._session is None and method == "tools/call" and not (writing or self._requires_handshake):
            # A stateless server needs no handshake, and a stateful one rejects this read without side effects.
            exchange = await self._post_request(method, params, _NegotiatedSession())
            if not exchange.may_need_negotiation:
                if exchange.result is not None:
                    self._session = self._session or _NegotiatedSession()
                return exchange
        try:
            return await self._post_request(method, params, await self._ensure_session(), writing)
        except _SessionExpiredError:
            if writing:
                raise
        return await self._post_request(method, params, await self._ensure_session())

    async def _ensure_session(self) -> _NegotiatedSession:
        async with self._handshake_lock:
            session = self._session = self._session or await self._negotiate_session()
            return session

    async def _negotiate_session(self) -> _NegotiatedSession:
        initialize_params = {"protocolVersion": HANDSHAKE_VERSION, "capabilities": {}, "clientInfo": _CLIENT_INFO}
        exchange = await self._post_request("initialize", initialize_params, _NegotiatedSession())
        if exchange.may_need_negotiation:
            session = _NegotiatedSession({_VERSION_HEADER: ENVELOPE_VERSION})
            if (await self._post_request("server/discover", {}, session)).result is None:
                raise build_wrong_service_error(
                    self.service, f"initialize was refused (HTTP {exchange.response.status})"
                )
            return session
        headers = {
            _VERSION_HEADER: self._parse_result(exchange, lambda result: str(result.get("protocolVersion") or ""))
        }
        headers[_SESSION_HEADER] = exchange.response.headers.get(_SESSION_HEADER, "")
        session = _NegotiatedSession({name: value for name, value in headers.items() if _is_valid_header_value(value)})
        if not session.has_envelope:  # responses vary; a rejection surfaces on the next request
            await self._http.read(self._build_request({"method": "notifications/initialized"}, session.headers))
        return session

    async def _post_request(
        self, method: str, params: dict[str, Any], session: _NegotiatedSession, writing: bool = False
    ) -> _Exchange:
        headers = dict(session.headers)
        if session.has_envelope:
            headers |= await self._build_routing_headers(method, params)
            params = {**params, "_meta": _ENVELOPE}
        request_id = next(self._request_ids)
        request = self._build_request({"id": request_id, "method": method, "params": params}, headers, request_id)
        response = await (self._http.write if writing else self._http.read)(request)
        status = response.status
        # The specification requires 404, but servers based on the TypeScript SDK's examples return 400.
        if _SESSION_HEADER in headers and (status == 404 or (status == 400 and b"session" in response.content.lower())):
            if self._session is session:
                self._session = None
            raise _SessionExpiredError(f"{self.service} has restarted, so nothing was done.", "Try again.")
        if status == 200 and get_media_type(response.headers) == EVENT_STREAM:
            try:
                return _Exchange(response, await self._read_event_response(response, request_id, session))
            except ServiceError as error:
                raise OutcomeUnknownError(self.service, error.title) if writing else error from None
        may_contain_message = status == 200 or (400 <= status < 500 and status not in (401, 403, 429))
        return _Exchange(response, parse_response(response.content, request_id) if may_contain_message else None)

    def _build_request(self, message: dict[str, Any], headers: Mapping[str, str], request_id: int = 0) -> Request:
        content_headers = {"Content-Type": "application/json", "Accept": f"application/json, {EVENT_STREAM}"}
        body = encode_json({"jsonrpc": "2.0", **message})
        return Request(
            "POST", self.endpoint, {**content_headers, **headers}, body, _create_completion_detector(request_id)
        )

    async def _build_routing_headers(self, method: str, params: dict[str, Any]) -> dict[str, str]:
        """Return the headers in which protocol version 2026-07-28 repeats fields of the body."""
        if method != "tools/call":
            return {"mcp-method": method}
        from mcp.shared import inbound  # slow to import, and few servers need it

        if self._schemas is None:
            await self.list_tools()
        header_map = inbound.x_mcp_header_map((self._schemas or {}).get(params["name"]))
        parameter_headers = inbound.mcp_param_headers(header_map, params["arguments"])
        return {"mcp-method": method, "mcp-name": inbound.encode_header_value(params["name"]), **parameter_headers}

    async def _read_event_response(
        self, response: Response, request_id: int, session: _NegotiatedSession
    ) -> JsonRpcResponse | None:
        """Return the response to `request_id`, resuming the event stream if the server closes it early."""
        events = EventStream(request_id)
        for _ in range(MAX_RESUME_COUNT):
            if (
                response.status != 200
                or events.feed_chunk(response.content + b"\n\n")
                or not _is_valid_header_value(events.last_id)
            ):
                break
            await asyncio.sleep(min(events.retry_seconds, MAX_RETRY_AFTER_SECONDS))
            headers = {**session.headers, "Accept": EVENT_STREAM, "Last-Event-ID": events.last_id}
            response = await self._http.read(
                Request("GET", self.endpoint, headers, b"", _create_completion_detector(request_id))
            )
        return events.message

    def _parse_result[T](self, exchange: _Exchange, parse_result: Callable[[dict[str, Any]], T]) -> T:
        if exchange.result is None:
            raise self._build_error(exchange.response)
        try:
            return parse_result(exchange.result)
        # Report only the type: the message can quote the response.
        except (ValueError, RecursionError) as error:
            raise UnreadableResponseError(self.service, type(error).__name__) from None

    def _build_error(self, response: Response) -> ServiceError:
        service, status, details = self.service, response.status, f"HTTP {response.status}"
        if status in (401, 403) and response.is_web_page:
            return WrongServiceError(
                f"A firewall or sign-in page in front of {service} turned Casekey away.",
                "If you are away from the office, connect to the VPN. Otherwise ask IT to let Casekey through.",
                f"{details}, with a web page",
            )
        if status in (401, 403):
            return self.refusal(response)
        if 300 <= status < 400:
            return RedirectError(service, response)
        if status in (404, 405) or (status < 300 and response.is_web_page):
            return build_wrong_service_error(service, details)
        return UnreadableResponseError(service, details) if status < 300 else response.failure(service)


def _create_completion_detector(request_id: int) -> Callable[[], Callable[[bytes], bool]]:
    return lambda: EventStream(request_id).feed_chunk


def _is_valid_header_value(value: str) -> bool:
    return bool(value) and value.isascii() and value.isprintable() and value == value.strip()
