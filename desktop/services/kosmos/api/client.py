"""HTTP client for Kosmos's JSON APIs, with keep-alive connections."""

from collections.abc import Mapping
from urllib.parse import urlencode

import msgspec

from desktop.core.errors import RequestRejectedError, ServiceError, TokenRejectedError, WrongServiceError
from desktop.core.network.failures import OutcomeUnknownError, build_wrong_service_error
from desktop.core.network.http import HttpClient
from desktop.core.network.messages import Request, Response, UnreadableResponseError, encode_json
from desktop.core.network.route import Network
from desktop.core.network.token import Token, TokenHeader
from desktop.services.kosmos.models import InvalidValueError, RecordNotFoundError, RouteMissingError
from desktop.services.kosmos.throttle import RateLimiter, ScanThrottle

MAX_ERROR_LENGTH = 1000


class _ErrorBody(msgspec.Struct):
    error: str


class KosmosClient:
    def __init__(self, url: str, network: Network, token: Token) -> None:
        self.url = url
        self.throttle = ScanThrottle()
        self._rate_limiter = RateLimiter(url)
        self._http = HttpClient("Kosmos", url, network, TokenHeader("X-Kosmos-Token", token))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def read[T](
        self, path: str, response_type: type[T], query: Mapping[str, str | int] | None = None, body: object = None
    ) -> T:
        """Send a GET, or a read-only POST if `body` is given, and decode the response as `response_type`."""
        response = await self._send_read(path, query, body)
        # Before it accepted a token, this route was a browser page that redirects to the sign-in form.
        if (response.status, path) == (302, "/events/api/"):
            raise _build_route_missing_error(response)
        return _decode_response(response, response_type)

    async def read_raw(
        self, path: str, query: Mapping[str, str | int] | None = None, body: object = None
    ) -> tuple[int, bytes]:
        """Send a read request and return the status and body, without raising for an error status."""
        response = await self._send_read(path, query, body)
        return response.status, response.content

    async def write[T](self, path: str, response_type: type[T], body: object) -> T:
        """Send a POST immediately, with no retry. The caller must call `acquire_slot` first, then decide to send."""
        async with self.throttle.track_request():
            response = await self._http.write(self._build_request(path, None, body))
        try:
            return _decode_response(response, response_type)
        except ServiceError as error:
            if response.status >= 300:
                raise
            raise OutcomeUnknownError("Kosmos", error.title) from None

    async def _send_read(self, path: str, query: Mapping[str, str | int] | None, body: object) -> Response:
        async with self.throttle.track_request():
            await self.acquire_slot()
            return await self._http.read(self._build_request(path, query, body))

    def _build_request(self, path: str, query: Mapping[str, str | int] | None, body: object) -> Request:
        url = f"{self.url}{path}?{urlencode(query)}" if query else self.url + path
        if body is None:
            return Request("GET", url)
        return Request("POST", url, {"Content-Type": "application/json"}, encode_json(body))

    async def acquire_slot(self) -> None:
        await self._rate_limiter.acquire_slot()


def _decode_response[T](response: Response, response_type: type[T]) -> T:
    status, content = response.status, response.content
    try:
        if status in (200, 201):
            return msgspec.json.decode(content, type=response_type)
        message = msgspec.json.decode(content, type=_ErrorBody).error[:MAX_ERROR_LENGTH]
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        raise _build_non_api_error(response) from None
    if status == 401:
        raise TokenRejectedError(
            "Kosmos does not accept the token.",
            "Copy the current one from Kosmos's Settings page and choose Replace token in Casekey.",
            f"Kosmos said (HTTP 401): {message}",
        )
    title = f"Kosmos said (HTTP {status}): {message}"
    if status == 400:
        raise InvalidValueError(title, message)
    raise (RecordNotFoundError if status == 404 else RequestRejectedError)(title)


def _build_route_missing_error(response: Response) -> RouteMissingError:
    return RouteMissingError("This Kosmos does not offer that.", "", f"HTTP {response.status}")


def _build_non_api_error(response: Response) -> ServiceError:
    status, details = response.status, f"HTTP {response.status}"
    if status in (404, 405):
        return _build_route_missing_error(response)
    if status == 429 or status >= 500:
        return response.failure("Kosmos")
    if status in (400, 413):
        return ServiceError(
            "The server refused the request before Kosmos saw it.",
            "The text may be too long, or Kosmos may go by another address.",
            details,
        )
    if 300 <= status < 400:
        return WrongServiceError(
            "That address sends visitors elsewhere instead of answering as Kosmos.",
            "Check the address. On guest Wi-Fi, sign in to the network first.",
            f"{details}; redirects are never followed with a token",
        )
    return (
        build_wrong_service_error("Kosmos", details)
        if response.is_web_page
        else UnreadableResponseError("Kosmos", details)
    )
