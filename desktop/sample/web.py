"""Reading requests, and the plainest replies."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

Json = dict[str, Any]
Handler = Callable[[Request], Awaitable[Response]]

ANY_METHOD = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


class HttpError(Exception):
    """An answer of the service's own, with the HTTP status that it travels under."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status
        self.text = text


def error_page(status: int) -> Response:
    title = f"{status} {HTTPStatus(status).phrase}"
    return HTMLResponse(f"<!doctype html><title>{title}</title><h1>{title}</h1>", status)


def wrong_method(*allowed: str) -> Response:
    return Response(status_code=405, headers={"Allow": ", ".join(allowed)})


def bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


def is_cross_site(request: Request) -> bool:
    own_origin = f"{request.url.scheme}://{request.url.netloc}"
    return request.headers.get("origin", own_origin) != own_origin


async def read_form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


async def read_object(request: Request) -> Json:
    try:
        body = await request.json()
    except ValueError, RecursionError:
        body = None
    if not isinstance(body, dict):
        raise HttpError(400, "The request body must be one JSON object.")
    return body
