"""The HTTP client for every request that Casekey sends to a service.

Connections are pooled, which saves most calls two round trips. After sleep or a network change, a pooled connection
stops responding without an error. So an unanswered read is hedged on a new connection, and a write always uses one.
"""

import asyncio
import math
import random
import ssl
import time
from dataclasses import replace

from desktop.core.errors import ServiceError
from desktop.core.network.connection import (
    CONNECT_TIMEOUT_SECONDS,
    ConnectionLostError,
    HttpConnection,
    NotConnectedError,
)
from desktop.core.network.diagnosis import diagnose_connection_error
from desktop.core.network.failures import OutcomeUnknownError, RateLimitedError
from desktop.core.network.library_logs import hide_library_logs
from desktop.core.network.limiter import report_rate_limit
from desktop.core.network.messages import Request, Response
from desktop.core.network.route import Network, Route, resolve_routes
from desktop.core.network.tls import get_shared_tls_context, invalidate_tls_context
from desktop.core.network.token import TokenHeader

FAILOVER_TIMEOUT_SECONDS = 2.5  # TCP connect timeout when another route remains
HEDGE_DELAY_SECONDS = 2.0  # delay before a read on a pooled connection is hedged on a new one
STALL_TIMEOUT_SECONDS = 4.0  # read timeout within a response body, after which the read is retried
ROUTE_CACHE_TTL_SECONDS = 1.0
KEEP_ALIVE_SECONDS = 180  # longer than a model's pauses, shorter than routers' idle timeouts
MAX_CONNECTION_COUNT = 8
BACKOFF_DELAYS_SECONDS = (0.3, 0.6, 1.2, 2.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0)
MAX_BUSY_RETRY_COUNT = 3  # for a 429 or 503 from the service itself; a shared nginx limiter gets every retry
MAX_RETRY_AFTER_SECONDS = 5


def _get_age_seconds(timestamp: float) -> float:
    """Use the wall clock, since the monotonic clock stops during sleep."""
    return abs(time.time() - timestamp)


class HttpClient:
    """A client for one origin. `token` is added to each request and redacted from each response."""

    def __init__(self, service: str, url: str, network: Network, token: TokenHeader | None = None) -> None:
        hide_library_logs()
        self._service, self._url, self._network, self._token = service, url, network, token
        self._idle_connections: list[HttpConnection] = []  # the most recently used is last
        self._read_semaphore = asyncio.Semaphore(MAX_CONNECTION_COUNT)
        self._route_lock = asyncio.Lock()
        self._routes: list[Route] = []
        self._routes_checked_at = -math.inf
        self._working_route: Route | None = None
        self._tls_context: ssl.SSLContext | None = None
        self._was_slow = False
        self._is_closed = False

    async def aclose(self) -> None:
        """In-flight requests run to completion, so that replacing the token interrupts no write."""
        self._is_closed = True
        await self._evict_idle_connections()

    async def read(self, request: Request) -> Response:
        """Send `request`, which must be idempotent, with retries."""
        async with self._read_semaphore:
            return await self._read_with_backoff(request, may_reuse=True)

    async def write(self, request: Request) -> Response:
        """Send `request` once. Raise OutcomeUnknownError if and only if the service may have applied it unconfirmed."""
        response = await self._send_request(request, is_write=True)
        if response.is_rate_limited:
            raise RateLimitedError(
                f"{self._service} is too busy, so nothing was saved.",
                "Wait a minute and try again.",
                f"HTTP {response.status}",
            )
        if response.status >= 500:
            raise OutcomeUnknownError(self._service, response.failure(self._service).title)
        return response

    async def _read_with_backoff(self, request: Request, may_reuse: bool) -> Response:
        for retry_count, delay_seconds in enumerate(BACKOFF_DELAYS_SECONDS):
            response = await self._read_once(request, may_reuse)
            is_retryable = response.is_from_nginx_limiter or (response.is_busy and retry_count < MAX_BUSY_RETRY_COUNT)
            if not is_retryable or response.retry_after > MAX_RETRY_AFTER_SECONDS:
                return response
            # Without jitter, clients that were rejected together would retry together.
            await asyncio.sleep(max(delay_seconds * random.uniform(0.5, 1.5), response.retry_after))
        return await self._read_once(request, may_reuse)

    async def _read_once(self, request: Request, may_reuse: bool) -> Response:
        # A slow service looks like a dead connection. A new connection is known to be live, so it is never hedged.
        may_reuse = may_reuse and not self._was_slow
        first_request = replace(request, stall_timeout_seconds=STALL_TIMEOUT_SECONDS)
        try:
            if (
                may_reuse
                and self._idle_connections
                and _get_age_seconds(self._idle_connections[-1].last_response_at) < KEEP_ALIVE_SECONDS
            ):
                response = await self._read_with_hedging(first_request, self._idle_connections.pop())
            else:
                response = await self._send_request(first_request)
        except (
            ConnectionLostError
        ):  # the server may close a pooled connection as it is reused, or the network may change
            response = await self._send_request(request)
        self._was_slow = response.seconds > HEDGE_DELAY_SECONDS
        return response

    async def _read_with_hedging(self, request: Request, pooled_connection: HttpConnection) -> Response:
        pooled_connection.has_response_started = False
        first_attempt = asyncio.create_task(self._send_request(request, pooled_connection))
        attempts = [first_attempt]
        try:
            await asyncio.wait(attempts, timeout=HEDGE_DELAY_SECONDS)
            if not first_attempt.done() and not pooled_connection.has_response_started:
                self._expire_connections()
                attempts.append(asyncio.create_task(self._read_with_backoff(request, may_reuse=False)))
            done, pending = await asyncio.wait(attempts, return_when=asyncio.FIRST_COMPLETED)
            if pending and all(attempt.exception() for attempt in done):
                # If no new connection succeeds and the pooled one does not respond, the network is down.
                is_unresponsive = first_attempt in pending and not pooled_connection.has_response_started
                await asyncio.wait(pending, timeout=CONNECT_TIMEOUT_SECONDS if is_unresponsive else None)
            successful_attempts = (attempt for attempt in attempts if attempt.done() and not attempt.exception())
            return next(successful_attempts, attempts[-1]).result()
        finally:
            for attempt in attempts:
                attempt.cancel()
                attempt.add_done_callback(lambda task: task.cancelled() or task.exception())  # or asyncio logs it
            if running := [attempt for attempt in attempts if not attempt.done()]:
                await asyncio.wait(running)
            if (
                first_attempt.cancelled() and not pooled_connection.has_response_started
            ):  # possibly cancelled before it started
                await pooled_connection.aclose()

    async def _send_request(
        self, request: Request, pooled_connection: HttpConnection | None = None, is_write: bool = False
    ) -> Response:
        """Send on `pooled_connection`, or else on a new connection over the first route that connects."""
        # A connection can close while awaiting the token, which would make a write's outcome unknown.
        if self._token and (is_write or isinstance(self._token.token, str)):
            await self._token.read(self._service)
        if pooled_connection:
            try:
                return await self._send_on_connection(pooled_connection, request, is_write, FAILOVER_TIMEOUT_SECONDS)
            except NotConnectedError:  # the server closed it, and its route no longer works
                self._expire_connections()
        routes, ssl_context = await self._find_routes()
        errors = []
        for route in routes:
            timeout_seconds = CONNECT_TIMEOUT_SECONDS if route is routes[-1] else FAILOVER_TIMEOUT_SECONDS
            try:
                response = await self._send_on_connection(
                    HttpConnection(self._service, route, ssl_context), request, is_write, timeout_seconds
                )
            except NotConnectedError as failure:
                errors.append(failure.args[0])
            else:
                self._working_route = route
                return response
        self._routes_checked_at, self._working_route, self._tls_context = -math.inf, None, None
        invalidate_tls_context()  # IT may be installing the missing certificate
        raise await asyncio.to_thread(
            diagnose_connection_error, errors[0], self._service, self._url, routes[0], self._network
        )

    async def _send_on_connection(
        self, connection: HttpConnection, request: Request, is_write: bool, timeout_seconds: float
    ) -> Response:
        try:
            response = await connection.send(request, self._token, timeout_seconds, is_write)
        except BaseException as error:
            await connection.aclose()
            if isinstance(error, ServiceError):
                self._expire_connections()
                if is_write:
                    raise OutcomeUnknownError(self._service, error.title) from None
            raise
        if (
            self._routes_checked_at > -math.inf
        ):  # the routes still work, so the next write need not rerun the PAC script
            self._routes_checked_at = time.time()
        if response.is_rate_limited:
            report_rate_limit()
        self._idle_connections.append(connection)
        await self._evict_idle_connections()
        return response

    async def _find_routes(self) -> tuple[list[Route], ssl.SSLContext]:
        """Return the routes, resolved again after an idle period, since the network may have changed."""
        async with self._route_lock:
            if self._tls_context is None or _get_age_seconds(self._routes_checked_at) >= ROUTE_CACHE_TTL_SECONDS:
                self._tls_context, self._routes = await asyncio.to_thread(self._resolve_routes)
                self._routes_checked_at = time.time()
            return sorted(self._routes, key=lambda route: route != self._working_route), self._tls_context

    def _resolve_routes(self) -> tuple[ssl.SSLContext, list[Route]]:
        return self._tls_context or get_shared_tls_context(self._url, self._network.ca_file), resolve_routes(
            self._url, self._network
        )

    def _expire_connections(self) -> None:
        """Expire all idle connections and the routes: the cause of one dead connection probably affects all."""
        for connection in self._idle_connections:
            connection.last_response_at = -math.inf
        self._routes_checked_at = -math.inf

    async def _evict_idle_connections(self) -> None:
        while self._idle_connections and (
            self._is_closed
            or len(self._idle_connections) > MAX_CONNECTION_COUNT
            or _get_age_seconds(self._idle_connections[0].last_response_at) >= KEEP_ALIVE_SECONDS
        ):
            await self._idle_connections.pop(0).aclose()
