"""What the two sample services share: routing, a request log and faults on demand."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import get_args

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Receive, Scope, Send

from desktop.sample import nginx
from desktop.sample.faults import Loss, LostReply
from desktop.sample.web import Handler, error_page, wrong_method

MAX_BODY_BYTES = 2_621_440  # Django's default
LOGGED_REQUESTS = 10_000


class Service:
    """An ASGI application. Handlers run one at a time on the server's loop, so data needs no lock."""

    def __init__(self) -> None:
        self.url = ""
        self.routes: list[Route] = []
        self.hosts = {"127.0.0.1", "localhost"}
        self.requests: deque[tuple[str, str]] = deque(maxlen=LOGGED_REQUESTS)
        self.intercept: Callable[[Request], Awaitable[Response | None]] | None = None
        self.rate_limit: nginx.RateLimit | None = None
        self.replies_to_lose: list[LostReply] = []

    def lose_reply(self, target: str, how: Loss, work_done: bool = True) -> None:
        """Loses the reply to the next request for `target`: "METHOD /path/", or an MCP tool's name."""
        if how not in get_args(Loss):
            raise ValueError(f"Unknown way to lose a reply: {how!r}. Choose from: {', '.join(get_args(Loss))}.")
        self.replies_to_lose.append(LostReply(target, how, work_done))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._respond(Request(scope, receive))
        except ClientDisconnect:
            return
        except Exception:
            logging.getLogger(__name__).exception("The sample failed on %r", scope["path"])
            response = error_page(500)
        response.headers.setdefault("Server", "nginx")
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        if self.rate_limit and not self.rate_limit.admits():
            return nginx.error_page(503)
        self.requests.append((request.method, request.scope["path"]))
        if self.intercept and (intercepted := await self.intercept(request)):
            return intercepted
        await request.body()  # first, so that no other request can take the same fault meanwhile
        for lost in self.replies_to_lose:
            if await lost.matches(request):
                self.replies_to_lose.remove(lost)
                if lost.work_done:
                    await self._route(request)
                return await lost.stand_in(request)
        return await self._route(request)

    async def _route(self, request: Request) -> Response:
        too_big = int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES
        if too_big or request.url.hostname not in self.hosts:
            return error_page(400)
        for route in self.routes:
            match, found = route.matches(request.scope)
            if match is Match.PARTIAL:
                return wrong_method(*sorted(route.methods or ()))
            if match is Match.FULL:
                request.scope.update(found)
                handler: Handler = route.endpoint
                return await handler(request)
        with_slash = request.scope["path"] + "/"
        if any(route.path_regex.match(with_slash) for route in self.routes):
            target = request.url.replace(scheme="", netloc="", path=with_slash)
            return Response(status_code=301, headers={"Location": str(target)})
        return error_page(404)
