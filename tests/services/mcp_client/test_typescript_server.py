"""The client against a server built on the TypeScript SDK."""

import asyncio
import subprocess

import httpx
import pytest

from desktop.core.errors import ServiceError
from desktop.core.network.route import Network
from desktop.services.mcp_client.client import RemoteServer, RemoteToolResult
from tests.support.node_tools import NODE_PROJECT_DIRECTORY, ensure_node_packages

pytestmark = pytest.mark.anyio

KEY = "an-invented-key"
STATEFUL = ["stateful json", "stateful sse"]


@pytest.fixture(params=[*STATEFUL, "stateless json", "stateless sse"])
def control_client(request):
    ensure_node_packages()
    command = ["node", NODE_PROJECT_DIRECTORY / "server.mjs", *request.param.split(), KEY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        url = f"http://127.0.0.1:{int(node.stdout.readline())}"
        with httpx.Client(base_url=url, trust_env=False) as control:
            yield control


@pytest.fixture
async def server(control_client):
    server = RemoteServer("Obscura", str(control_client.base_url) + "/api/v1/mcp", Network(), KEY)
    yield server
    await server.aclose()


async def test_tools_and_calls_take_one_post_each_on_one_connection(server, control_client):
    assert [tool["name"] for tool in await server.list_tools()] == ["echo", "long", "picture", "chatty"]
    assert await server.call_tool("echo", {"words": "§ 12 — é"}) == RemoteToolResult("§ 12 — é", False)
    assert await server.call_tool("chatty", {}) == RemoteToolResult("done", False)
    assert (await server.call_tool("picture", {})).text.startswith("A scan\n[An image was left out")
    assert await server.call_tool("missing", {}) == RemoteToolResult("No tool named missing", True, was_executed=False)
    request_log = control_client.get("/seen").json()
    assert request_log["methods"] == ["POST"] * (2 + 4 + 4)  # the handshake, the pages, the calls
    assert len(set(request_log["ports"])) == 1
    assert len((await server.call_tool("long", {"length": 30_000_000})).text) == 30_000_000


async def test_concurrent_calls_receive_their_own_responses(server):
    calls = (server.call_tool("echo", {"words": str(n), "wait_ms": 40 - n}) for n in range(40))
    assert [reply.text for reply in await asyncio.gather(*calls)] == [str(n) for n in range(40)]


@pytest.mark.parametrize("control_client", STATEFUL, indirect=True)
async def test_expired_session_is_renewed_but_no_write_is_resent(server, control_client):
    await server.call_tool("echo", {"words": "first"})
    control_client.post("/forget")
    assert (await server.call_tool("echo", {"words": "read"})).text == "read"
    control_client.post("/forget")
    request_count = len(control_client.get("/seen").json()["methods"])
    with pytest.raises(ServiceError, match="nothing was done"):
        await server.call_tool("echo", {"words": "write"}, writing=True)
    assert len(control_client.get("/seen").json()["methods"]) == request_count + 1
    assert (await server.call_tool("echo", {"words": "write"}, writing=True)).text == "write"
