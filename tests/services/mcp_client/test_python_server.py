"""The client against servers built on the Python SDK."""

import asyncio
import socket
from contextlib import aclosing, asynccontextmanager
from typing import Annotated

import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from msgspec.structs import replace
from pydantic import Field
from starlette.responses import JSONResponse

from desktop.core.network.route import Network
from desktop.core.state.settings import Capabilities
from desktop.services.mcp_client.client import RemoteServer, RemoteToolResult
from desktop.services.obscura.service import ObscuraService

pytestmark = pytest.mark.anyio

UNSUPPORTED = {"code": -32022, "message": "Unsupported protocol version", "data": {"supported": ["2026-07-28"]}}


def require_newest_version(app):
    async def check_version(scope, receive, send):
        is_older = scope["type"] == "http" and (b"mcp-protocol-version", b"2026-07-28") not in scope["headers"]
        error_response = JSONResponse({"jsonrpc": "2.0", "id": None, "error": UNSUPPORTED}, 400)
        await (error_response if is_older else app)(scope, receive, send)

    return check_version


@asynccontextmanager
async def serve_app(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", interface="asgi3"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server_task = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await server_task


@pytest.mark.parametrize("json_response", [False, True])
@pytest.mark.parametrize("kind", ["stateful", "stateless", "only 2026-07-28"])
async def test_reads_and_writes(kind, json_response):
    sdk, received_texts = MCPServer("rig"), []

    @sdk.tool()
    async def echo(words: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Words"})]) -> str:
        received_texts.append(words)
        return words

    app = sdk.streamable_http_app(json_response=json_response, stateless_http=kind == "stateless")
    app = require_newest_version(app) if kind.startswith("only") else app
    async with serve_app(app) as url:
        for writing in (False, True):
            async with aclosing(RemoteServer("Rig", f"{url}/mcp", Network(), "an-invented-key")) as server:
                assert await server.call_tool("echo", {"words": "§ 12"}, writing=writing) == RemoteToolResult(
                    "§ 12", False
                )
                assert [tool["name"] for tool in await server.list_tools()] == ["echo"]
                assert (await server.call_tool("missing", {})).is_error
    assert received_texts == ["§ 12"] * 2


@pytest.mark.parametrize(("is_stateless", "request_count"), [(True, 1), (False, 3)])
async def test_first_obscura_call_sends_the_minimum_number_of_requests(home, is_stateless, request_count):
    sdk, request_types = MCPServer("rig"), []
    sdk.tool("list_folders")(lambda: "Pleadings")
    app = sdk.streamable_http_app(stateless_http=is_stateless)

    async def record_request(scope, receive, send):
        request_types.append(scope["type"])
        await app(scope, receive, send)

    async with serve_app(record_request) as url:
        connection = replace(ObscuraService().stand_in("obscura"), url=url, abilities=Capabilities(path="/mcp"))
        backend = ObscuraService().backend(connection)
        async with aclosing(backend.open(home, connection, "an-invented-key")) as server:
            connection = replace(connection, abilities=await backend.probe(server))
        async with aclosing(backend.open(home, connection, "an-invented-key")) as server:
            for expected in (request_count, 1):
                request_types.clear()
                assert await server.call_tool("list_folders", {}) == RemoteToolResult("Pleadings", False)
                assert len(request_types) == expected
