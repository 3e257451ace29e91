import asyncio
import json
import re

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

MCP = "/api/v1/mcp"


@pytest.fixture
def obscura(practice):
    return practice.obscura


@pytest.fixture
def rpc(obscura, client):
    http = client(obscura)

    def send(method="ping", key=None, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return http.post(MCP, json=body, headers={"Authorization": f"Bearer {key or obscura.issue_key()}"})

    return send


@pytest.fixture
def call(obscura, rpc):
    def text(tool, user="paralegal", **arguments):
        reply = rpc("tools/call", obscura.issue_key(user), name=tool, arguments=arguments)
        return reply.json()["result"]["content"][0]["text"]

    return text


@pytest.mark.parametrize(("sse", "version"), [(False, "2025-06-18"), (True, "2025-03-26"), (False, "2024-11-05")])
def test_the_sdk_client_reads_a_long_document(obscura, sse, version):
    obscura.sse, obscura.protocol_versions = sse, [version]

    async def read():
        headers = {"Authorization": f"Bearer {obscura.issue_key()}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False) as http,
            Client(streamable_http_client(obscura.url + MCP, http_client=http)) as session,
        ):
            return await session.call_tool("read_document", {"document_id": 1})

    assert asyncio.run(read()).content[0].text == obscura.data.documents[1].text


def test_gates(obscura, rpc, client):
    key = obscura.issue_key()
    assert "mcp-session-id" not in rpc("initialize", key).raise_for_status().headers
    assert client(obscura).get(MCP).status_code == 405
    assert client(obscura).get("/api/v1/openapi.yaml").text.startswith("openapi:")
    obscura.sse = True
    assert rpc().headers["content-type"].startswith("text/event-stream")
    obscura.enabled = False
    assert (rpc().status_code, "mcp.disabled" in rpc().text) == (403, True)
    obscura.licensed = False
    assert (rpc().status_code, "mcp.disabled" in rpc().text) == (403, False)
    obscura.revoke_key(key)
    assert rpc(key=key).status_code == 401


def test_the_tool_list_follows_the_switches(obscura, rpc, call):
    def names():
        return {tool["name"] for tool in rpc("tools/list").json()["result"]["tools"]}

    usual = names()
    obscura.semantic_licensed, obscura.planned_tools = False, True
    assert (len(usual), usual ^ names()) == (6, {"semantic_search", "ask_archive", "upload_document"})
    filed = json.loads(call("upload_document", folder_id=4, title="Memo", text="Hello"))
    assert call("read_document", document_id=filed["id"]) == "Hello"


def test_browsing_and_searching(call):
    assert [folder["id"] for folder in json.loads(call("list_folders", parent_id=1))["folders"]] == [2, 3]
    assert len(json.loads(call("get_document", document_id=3))["versions"]) == 3
    assert [hit["id"] for hit in json.loads(call("search_documents", query="transcript"))["results"]] == [1, 7]
    assert (
        "seven years"
        in json.loads(call("semantic_search", query="how long are client files kept"))["results"][0]["excerpt"]
    )


@pytest.mark.parametrize(
    ("tool", "arguments", "secret"),
    [
        ("list_folders", {}, "Partners only"),
        ("list_documents", {"folder_id": 3}, "possible sale"),
        ("search_documents", {"query": "marmalade"}, "compensation"),
        ("semantic_search", {"query": "marmalade"}, "compensation"),
        ("get_document", {"document_id": 6}, "possible sale"),
        ("read_document", {"document_id": 5}, "marmalade"),
    ],
)
def test_access_lists(call, tool, arguments, secret):
    assert secret in call(tool, "partner", **arguments)
    assert secret not in call(tool, **arguments)


def test_hidden_and_missing_look_alike(call):
    assert call("read_document", document_id=5) == call("read_document", document_id=99)


def test_admin_page(obscura, rpc, client, press):
    browser = client(obscura)
    key = re.search(r"Bearer (\w+)", press(browser, browser.get("/"), "Issue a key").text)[1]
    assert rpc(key=key).status_code == 200
    page = press(browser, browser.get("/"), "Switch off")
    assert key not in page.text
    assert rpc(key=key).status_code == 403
    press(browser, page, "Revoke")
    assert rpc(key=key).status_code == 401


def test_a_sub_path_and_a_final_slash(obscura, rpc, client, press):
    obscura.serve_at("/dms", final_slash=True)
    browser = client(obscura)
    snippet = press(browser, browser.get("/dms/"), "Issue a key").text
    assert f"{obscura.url}/dms{MCP} " in snippet
    assert rpc().status_code == 404
    moved = browser.post(obscura.mcp_url)
    assert (moved.status_code, moved.headers["location"]) == (307, obscura.mcp_url + "/")
    assert browser.send(moved.next_request).status_code == 401
