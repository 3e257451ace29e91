"""The real server process, over real pipes."""

import sys
import time

import psutil
import pytest

from desktop.facade.control import revoke_connection, set_paused
from tests.support.callers import StdioClient
from tests.support.leaks import find_files_containing

MODERN = {
    "_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "probe", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {},
    }
}


def test_server_starts_without_path_lists_tools_offline_and_exits_on_eof(home, practice, connect):
    connect()
    practice.kosmos.requests.clear()
    with StdioClient(home, **{} if sys.platform == "win32" else {"PATH": ""}) as server:
        hello = server.handshake()
        tools = server.ask("tools/list")["result"]["tools"]
        assert (hello["serverInfo"]["name"], hello["protocolVersion"]) == ("kosmos", "2025-11-25")
        assert {tool["annotations"]["readOnlyHint"] for tool in tools if tool["name"].startswith("add_")} == {False}
        assert not practice.kosmos.requests
        assert "Alder" in server.call("read_matter", matter_id=1, section="overview")[0]
        if sys.platform == "linux":
            assert not [mapping for mapping in psutil.Process(server.process.pid).memory_maps() if "Qt" in mapping.path]
        while not home.activity.get_last_start_time("kosmos"):
            time.sleep(0.01)
        assert server.finish() == (0, "")
    assert {row.client for row in home.activity.rows() if row.action != "connect"} == {"claude-ai"}


@pytest.mark.parametrize("kind", ["kosmos", "obscura"])
def test_revoked_server_responds_with_the_reason(home, connect, kind):
    revoke_connection(home, connect(kind))
    with StdioClient(home, kind) as server:
        server.handshake()
        first = server.ask("tools/list")["result"]["tools"][0]["name"]
        assert first.startswith("obscura_") == (kind == "obscura")
        assert "revoked" in server.call(first)[0]


@pytest.mark.parametrize("probe", [MODERN, {}])
def test_probe_before_the_handshake_is_harmless(home, connect, probe):
    connect()
    with StdioClient(home) as server:
        assert ("result" in server.ask("server/discover", probe)) == bool(probe)
        server.handshake()
        assert "14 open matters" in server.call("find_matter", query="")[0]
        assert server.finish() == (0, "")


def test_newest_protocol_revision_is_served(home, connect):
    connect()
    with StdioClient(home) as server:
        server.ask("server/discover", MODERN)
        reply = server.ask("tools/call", {"name": "find_matter", "arguments": {"query": ""}, **MODERN})
        assert "14 open matters" in reply["result"]["content"][0]["text"]
    assert home.activity.rows()[0].client == "probe"


def test_malformed_input_is_tolerated_and_not_logged(home, connect):
    connect()
    call = b'{"jsonrpc":"2.0","id":"x","method":"tools/call","params":'
    with StdioClient(home) as server:
        server.handshake()
        for line in (
            *(b"", b"SECRET", b"\xff\xfe", b"[]", b"{}", b"null", b"[" * 100_000, b'{"jsonrpc":"2.0","id":{}}'),
            *(
                call + params + b"}"
                for params in (b'"SECRET"', b'{"name":5}', b'{"name":"find_matter","arguments":[]}')
            ),
            call + b'{"name":"find_matter","arguments":{"query":"\\ud800"}}}',
            call + b'{"name":"read_document","arguments":{"document_id":1e999,"offset":' + b"9" * 400 + b"}}}",
        ):
            server.send(line)
        assert "14 open matters" in server.call("find_matter", query="")[0]
        assert server.finish() == (0, "")


def test_cancelled_call_withdraws_its_approval_request(home, connect, reviewer, list_write_requests):
    connect()
    with StdioClient(home) as server:
        server.handshake()
        number = server.begin("tools/call", {"name": "add_task", "arguments": {"description": "Never mind"}})
        reviewer.next()
        server.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": number}})
        assert reviewer.wait_for_final_statuses()[0].reason == "cancelled"
    assert not list_write_requests()


def test_prompts_are_served(home, connect):
    connect()
    with StdioClient(home) as server:
        server.handshake()
        assert len(server.ask("prompts/list")["result"]["prompts"]) == 4
        reply = server.ask("prompts/get", {"name": "catch_up", "arguments": {"matter": "{odd} name"}})
        assert "“{odd} name”" in reply["result"]["messages"][0]["content"]["text"]
        assert "error" in server.ask("prompts/get", {"name": "catch_up"})


def test_rules_apply_to_a_server_configured_from_the_environment(home, practice, list_write_requests):
    command = [
        sys.executable,
        "-m",
        "desktop",
        "serve",
        "--from-env",
        "--writes",
        "off",
        "--home",
        str(home.state_directory),
    ]
    token = practice.kosmos.token()
    with StdioClient(home, command=command, KOSMOS_URL=practice.kosmos.url + "/", KOSMOS_TOKEN=token) as server:
        server.handshake()
        assert "14 open matters" in server.call("find_matter", query="")[0]
        assert "switched off" in server.call("add_task", description="Not allowed")[0]
        set_paused(home, None, True)
        assert "paused" in server.call("find_matter", query="")[0]
    assert not list_write_requests()
    assert [row.outcome for row in home.activity.rows()] == ["denied", "denied", "allowed"]
    assert not find_files_containing(home.state_directory, token)
