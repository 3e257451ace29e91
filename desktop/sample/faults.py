"""Replies that are lost on purpose, in the ways that real ones are."""

from dataclasses import dataclass
from typing import Any, Literal

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from desktop.sample import nginx
from desktop.sample.jsonrpc import CRASH_RESULT
from desktop.sample.web import HttpError, Json, error_page, read_object

Loss = Literal["crash", "502", "504", "drop"]


async def _tool_call(request: Request) -> Json | None:
    try:
        message = await read_object(request)
    except HttpError:
        return None
    is_call = message.get("method") == "tools/call" and isinstance(message.get("params"), dict)
    return message if is_call else None


@dataclass
class LostReply:
    target: str  # "POST /case/api/tasks/", or the name of an MCP tool
    how: Loss
    work_done: bool

    async def matches(self, request: Request) -> bool:
        if self.target == f"{request.method} {request.scope['path']}":
            return True
        call = await _tool_call(request)
        return call is not None and call["params"].get("name") == self.target

    async def stand_in(self, request: Request) -> Response:
        """What the client gets in place of the reply."""
        if self.how == "drop":
            exchange: Any = request.receive  # ASGI has no way to hang up, so this reaches into uvicorn
            exchange.__self__.transport.abort()
            return Response()
        if self.how != "crash":
            return nginx.error_page(int(self.how))
        if call := await _tool_call(request):
            return JSONResponse({"jsonrpc": "2.0", "id": call.get("id"), "result": CRASH_RESULT})
        return error_page(500)
