"""HTTP request and response types, and service-independent classification of responses."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from desktop.core.errors import InvalidInputError, ServiceError

MAX_LIMITER_LATENCY_SECONDS = 1.0
MIN_TOKEN_LENGTH = 8  # a shorter token is not secret, and redacting it would corrupt the response
EVENT_STREAM = "text/event-stream"

_NGINX_503 = re.compile(
    rb"<html>\s*<head><title>503 Service Temporarily Unavailable</title>.{,200}<hr><center>nginx[^<]*</center>",
    re.DOTALL,
)
_ESCAPED_ASCII = re.compile(rb"\\(?:u00[2-7]|/)")


class UnreadableResponseError(ServiceError):
    """One response could not be decoded. This does not indicate a connection failure."""

    def __init__(self, service: str, details: str) -> None:
        super().__init__(
            f"{service} sent an answer that Casekey cannot read.",
            "Try again. If it keeps happening, check the address.",
            details,
        )


@dataclass(frozen=True, repr=False)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    content: bytes = b""
    # A server may leave an event stream open. This creates a callback that takes each chunk and returns True to stop.
    create_event_watcher: Callable[[], Callable[[bytes], bool]] | None = None
    stall_timeout_seconds: float | None = (
        None  # read timeout within the body, after which the connection counts as lost
    )


@dataclass(frozen=True, repr=False)
class Response:
    status: int
    headers: Mapping[str, str]  # with lower-case names
    content: bytes
    seconds: float  # latency from sending the request to the start of the response

    @property
    def is_web_page(self) -> bool:
        return "html" in get_media_type(self.headers) or self.content[:200].lstrip().lower().startswith(
            (b"<!do", b"<html")
        )

    @property
    def is_busy(self) -> bool:
        return self.status in (429, 503)

    @property
    def is_from_nginx_limiter(self) -> bool:
        """nginx reports upstream failures as 502 or 504. Its own immediate 503 is for a request it never forwarded.

        https://nginx.org/en/docs/http/ngx_http_limit_req_module.html#limit_req_status
        """
        return (
            self.status == 503 and self.seconds < MAX_LIMITER_LATENCY_SECONDS and bool(_NGINX_503.match(self.content))
        )

    @property
    def is_rate_limited(self) -> bool:
        return self.is_from_nginx_limiter or self.status == 429

    @property
    def retry_after(self) -> float:
        header_value = self.headers.get("retry-after", "")
        return float(header_value) if header_value.isdecimal() else 0.0

    def failure(self, service: str) -> ServiceError:
        """Return the generic error for a status that has no service-specific meaning."""
        details = f"HTTP {self.status}"
        if self.is_busy:
            return ServiceError(f"{service} is too busy to answer.", "Wait a minute and try again.", details)
        if self.status >= 500:
            hint = "If it happens again, tell its administrator."
            return ServiceError(f"{service} had an internal error.", hint, details)
        return build_service_error(service, details)


def build_service_error(service: str, details: str) -> ServiceError:
    return ServiceError(
        f"{service} could not do that.", "Try again. If it keeps happening, tell your administrator.", details
    )


def get_media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def encode_json(value: object) -> bytes:
    try:
        return json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()
    except ValueError:
        raise InvalidInputError("An argument is not a valid number or valid text.", "Correct it.") from None


def redact_token(content: bytes, token: str) -> bytes:
    """Redact `token` from `content`. A service may echo it, and JSON may escape any of its characters."""
    if len(token) < MIN_TOKEN_LENGTH:
        return content
    if _ESCAPED_ASCII.search(content):
        patterns = (rf"(?:{re.escape(character)}|\\u(?i:{ord(character):04x}))" for character in token)
        return re.sub("".join(patterns).replace("/", r"\\?/").encode(), b"[token]", content)
    return content.replace(token.encode(), b"[token]")
