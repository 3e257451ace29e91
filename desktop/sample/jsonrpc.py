"""A stateless, tools-only MCP endpoint, written by hand as both real services' are.

Being independent of the MCP SDK is the point: Casekey's client gets tested against something else.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from desktop.sample.web import HttpError, Json, read_object

INVALID_REQUEST = -32600
UNKNOWN_METHOD = -32601
INVALID_PARAMS = -32602
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
}


def _tool_result(text: str, failed: bool) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": failed}


CRASH_RESULT = _tool_result("The server ran into an unexpected problem with this call.", failed=True)


class ProtocolError(Exception):
    """Its arguments are a JSON-RPC code and a message."""


@dataclass
class Tool:
    name: str
    description: str
    required: Json
    optional: Json
    run: Callable[[Json], str]
    read_only: bool = True
    schema_keywords: Json = field(default_factory=dict)
    hints: Json = field(default_factory=dict)

    def listing(self) -> Json:
        properties = self.required | self.optional
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": {
                "type": "object",
                "properties": properties,
                "required": list(self.required),
                **self.schema_keywords,
            },
            "annotations": {"readOnlyHint": self.read_only, **self.hints},
        }

    def call(self, arguments: Json, error_label: str) -> Json:
        for name, schema in (self.required | self.optional).items():
            value = arguments.get(name)
            if (value is not None or name in self.required) and not _fits(value, schema):
                raise ProtocolError(INVALID_PARAMS, f"{name} must be of type {schema['type']}.")
        try:
            return _tool_result(self.run(arguments), failed=False)
        except HttpError as refusal:
            return _tool_result(f"{error_label.format(status=refusal.status)}: {refusal.text}", failed=True)
        except ProtocolError:
            raise
        except Exception:
            logging.getLogger(__name__).exception("The sample failed on %r", self.name)
            return CRASH_RESULT


def _fits(value: Any, schema: Json) -> bool:
    if type(value) not in _TYPES[schema["type"]]:
        return False
    return "items" not in schema or all(_fits(item, schema["items"]) for item in value)


def _error(request_id: object, code: int, message: str, status: int) -> Response:
    return JSONResponse({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}, status)


@dataclass
class Endpoint:
    name: str
    instructions: str
    versions: Sequence[str]
    tools: list[Tool]
    empty_lists: Sequence[str] = ()
    error_label: str = "Error {status}"

    async def answer(self, request: Request) -> Response:
        if request.headers.get("mcp-protocol-version", self.versions[0]) not in self.versions:
            return _error(None, INVALID_REQUEST, "Unsupported protocol version.", 400)
        try:
            message = await read_object(request)
        except HttpError as refusal:
            return _error(None, INVALID_REQUEST, refusal.text, refusal.status)
        params = message.get("params") or {}
        if message.get("jsonrpc") != "2.0" or not isinstance(params, dict):
            return _error(None, INVALID_REQUEST, "This is not a JSON-RPC 2.0 message.", 400)
        if "id" not in message or "method" not in message:
            return Response(status_code=202)
        try:
            result = self._result(message["method"], params)
        except ProtocolError as error:
            code, text = error.args
            return _error(message["id"], code, text, 200)
        return JSONResponse({"jsonrpc": "2.0", "id": message["id"], "result": result})

    def _result(self, method: object, params: Json) -> Json:
        match method:
            case "initialize":
                asked = params.get("protocolVersion")
                return {
                    "protocolVersion": asked if asked in self.versions else self.versions[0],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": self.name, "version": "sample"},
                    "instructions": self.instructions,
                }
            case "ping":
                return {}
            case "tools/list":
                return {"tools": [tool.listing() for tool in self.tools]}
            case "tools/call":
                tool = next((tool for tool in self.tools if tool.name == params.get("name")), None)
                arguments = params.get("arguments") or {}
                if not tool or not isinstance(arguments, dict):
                    raise ProtocolError(INVALID_PARAMS, "Unknown tool, or arguments that are not an object.")
                return tool.call(arguments, self.error_label)
        for kind in self.empty_lists:
            if method == f"{kind}/list":
                return {kind: []}
        raise ProtocolError(UNKNOWN_METHOD, "Method not found.")
