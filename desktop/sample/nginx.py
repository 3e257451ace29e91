"""The proxy that Kosmos ships behind: its error pages and its rate limiter."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from starlette.responses import Response

_REASONS = {502: "Bad Gateway", 503: "Service Temporarily Unavailable", 504: "Gateway Time-out"}


def error_page(status: int) -> Response:
    title = f"{status} {_REASONS[status]}"
    lines = [
        "<html>",
        f"<head><title>{title}</title></head>",
        "<body>",
        f"<center><h1>{title}</h1></center>",
        "<hr><center>nginx</center>",
        "</body>",
        "</html>",
    ]
    return Response("".join(f"{line}\r\n" for line in lines), status, {"Content-Type": "text/html"})


@dataclass
class RateLimit:
    """`limit_req` with `nodelay`: https://nginx.org/en/docs/http/ngx_http_limit_req_module.html"""

    per_second: float = 10
    burst: int = 20
    clock: Callable[[], float] = time.monotonic
    refused: int = 0
    _excess: float = 0
    _last_admitted: float | None = None

    def admits(self) -> bool:
        now, excess = self.clock(), 0.0
        if self._last_admitted is not None:
            excess = max(self._excess - (now - self._last_admitted) * self.per_second + 1, 0)
        if excess > self.burst:
            self.refused += 1
            return False
        self._excess, self._last_admitted = excess, now
        return True
