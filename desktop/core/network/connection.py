"""One connection to a service over one route. This is the only module that sends requests with httpx."""

import math
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

import anyio
import httpx

from desktop import __version__
from desktop.core.errors import ServiceError
from desktop.core.network.messages import EVENT_STREAM, Request, Response, get_media_type, redact_token
from desktop.core.network.pre_send_check import run_pre_send_check
from desktop.core.network.route import Route
from desktop.core.network.token import TokenHeader

CONNECT_TIMEOUT_SECONDS = 10
READ_TIMEOUT_SECONDS = 35  # read timeout; Kosmos aborts a request after 30 seconds
RESPONSE_TIMEOUT_SECONDS = 70  # total timeout, which bounds a response that arrives slowly
DRAIN_TIMEOUT_SECONDS = 0.1  # time for an event stream to close after its result, so that the connection is reusable
MAX_RESPONSE_BYTES = 100_000_000

_HEADERS = {"User-Agent": f"Casekey/{__version__}", "Accept": "*/*", "Accept-Encoding": "gzip"}


class NotConnectedError(Exception):
    """Nothing was sent. `args[0]` is the underlying exception."""


class ConnectionLostError(ServiceError):
    """The connection was lost after the request was sent."""


async def _read_next_chunk(chunks: AsyncIterator[bytes], timeout_seconds: float | None) -> bytes:
    """Return the next chunk, or b"" at the end of the stream."""
    with anyio.move_on_after(timeout_seconds):
        return await anext(chunks, b"")
    raise httpx.ReadError("stalled")


class HttpConnection:
    """A single-connection pool, since httpx does not let a request select a connection from a shared one.

    A bare transport also stores no cookies, follows no redirects and reads no environment variables.
    """

    def __init__(self, service: str, route: Route, ssl_context: ssl.SSLContext) -> None:
        self.last_response_at = -math.inf
        self.has_response_started = False
        self._service = service
        self._socket: Any = None
        self._transport = httpx.AsyncHTTPTransport(
            verify=ssl_context,
            trust_env=False,
            proxy=_build_proxy(route, ssl_context),
            limits=httpx.Limits(max_connections=1, keepalive_expiry=None),
        )

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._transport.aclose()
            if self._socket:  # httpcore leaves it open when cancelled during the TLS handshake
                await self._socket.aclose()

    async def send(
        self, request: Request, header: TokenHeader | None, connect_timeout_seconds: float, is_write: bool
    ) -> Response:
        """Send `request`. Errors omit httpx's message, which can quote the server's response."""
        sent_at: float | None = None
        token = ""
        cancel_scope = anyio.move_on_after(connect_timeout_seconds)

        async def on_trace_event(event_name: str, event_info: dict[str, Any]) -> None:
            nonlocal sent_at, token
            if event_name.endswith("connect_tcp.complete"):
                self._socket = event_info["return_value"]
                cancel_scope.deadline = anyio.current_time() + CONNECT_TIMEOUT_SECONDS
            elif event_name.endswith("send_request_headers.started") and event_info["request"].method != b"CONNECT":
                cancel_scope.deadline = anyio.current_time() + RESPONSE_TIMEOUT_SECONDS
                if header:  # added here, since httpx cannot connect before a request is built
                    token = await header.read(self._service)
                    event_info["request"].headers.append(header.encode_header(token))
                if is_write:
                    run_pre_send_check()
                sent_at = time.monotonic()

        http_request = httpx.Request(
            request.method,
            request.url,
            headers={**_HEADERS, **request.headers},
            content=request.content,
            extensions={"trace": on_trace_event, "timeout": httpx.Timeout(READ_TIMEOUT_SECONDS).as_dict()},
        )
        content, is_complete = bytearray(), False
        try:
            with cancel_scope:
                async with aclosing(await self._transport.handle_async_request(http_request)) as http_response:
                    self.has_response_started, latency_seconds = True, time.monotonic() - (sent_at or 0)
                    is_event_stream = get_media_type(http_response.headers) == EVENT_STREAM
                    event_watcher = (
                        request.create_event_watcher() if request.create_event_watcher and is_event_stream else None
                    )
                    chunks = http_response.aiter_bytes()
                    stall_timeout_seconds = (
                        None if is_event_stream else request.stall_timeout_seconds
                    )  # events may follow slow work
                    while chunk := await _read_next_chunk(chunks, stall_timeout_seconds):
                        content += chunk
                        if len(content) > MAX_RESPONSE_BYTES:
                            raise self._build_size_error()
                        if event_watcher and not is_complete and (is_complete := event_watcher(chunk)):
                            cancel_scope.deadline = anyio.current_time() + DRAIN_TIMEOUT_SECONDS
            if cancel_scope.cancelled_caught:
                raise httpx.ConnectTimeout("timed out") if sent_at is None else httpx.ReadTimeout("timed out")
        except (httpx.RequestError, OSError) as error:
            if sent_at is None:
                raise NotConnectedError(error) from None
            if not is_complete:
                raise self._build_transport_error(error) from None
        self.last_response_at = time.time()
        return Response(
            http_response.status_code, dict(http_response.headers), redact_token(bytes(content), token), latency_seconds
        )

    def _build_size_error(self) -> ServiceError:
        return ServiceError(
            f"{self._service} sent more than {MAX_RESPONSE_BYTES // 1_000_000} MB, which is more than Casekey reads.",
            f"Open the record in {self._service} itself.",
        )

    def _build_transport_error(self, error: Exception) -> ServiceError:
        hint, details = "Try again in a moment.", type(error).__name__
        if isinstance(error, httpx.TimeoutException):
            return ServiceError(f"{self._service} took too long to answer.", hint, details)
        return ConnectionLostError(f"{self._service} broke off its answer.", hint, details)


def probe_route(url: str, route: Route, context: ssl.SSLContext) -> httpx.TransportError | None:
    """Return the error that prevented a connection to `url` over `route`, or None. The response is ignored."""
    event_names: list[str] = []
    proxy = _build_proxy(route, context)
    try:
        with httpx.Client(verify=context, proxy=proxy, trust_env=False, timeout=CONNECT_TIMEOUT_SECONDS) as client:
            client.head(url, extensions={"trace": lambda event_name, _: event_names.append(event_name)})
    except httpx.TransportError as error:
        request_count = event_names.count("http11.send_request_headers.started")
        if request_count < (2 if proxy else 1):  # the first request to a proxy is CONNECT
            return error
    return None


def _build_proxy(route: Route, ssl_context: ssl.SSLContext) -> httpx.Proxy | None:
    proxy_tls = ssl_context if route.proxy.startswith("https:") else None
    return httpx.Proxy(route.proxy, auth=route.login, ssl_context=proxy_tls) if route.proxy else None
