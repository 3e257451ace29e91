"""Interoperability with third-party MCP clients: the official TypeScript client and the MCP Inspector."""

import json
import os
import subprocess
from contextlib import contextmanager

import pytest

from desktop.facade.control import revoke_connection
from desktop.facade.endpoint import revoke_key
from desktop.services.registry import get_tools
from tests.support.node_tools import NODE_PROJECT_DIRECTORY, ensure_node_packages, run_local_endpoint

INSPECTOR = NODE_PROJECT_DIRECTORY / "node_modules/@modelcontextprotocol/inspector/clients/launcher/build/index.js"
READS = {
    "kosmos": ("read_matter", {"matter_id": 1, "section": "overview"}, "Alder v. Birch Properties"),
    "obscura": ("obscura_read_document", {"document_id": 2}, "Quayside Mutual policy"),
}


@pytest.fixture(params=READS)
def name(request, connect):
    ensure_node_packages()
    return connect(request.param)


@pytest.fixture
def tool_names(home, name):
    connection = home.settings.read().connection(name)
    tools = get_tools(connection)
    names = [tool.name for tool in tools] + (["change_status"] if any(tool.writes for tool in tools) else [])
    return [connection.prefix + name for name in names]


@contextmanager
def start_typescript_client(entry, directory):
    command = ["node", NODE_PROJECT_DIRECTORY / "client.mjs", json.dumps(entry)]
    with subprocess.Popen(
        command, cwd=directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as node:

        def call(tool, arguments):
            print(json.dumps({"name": tool, "arguments": arguments}), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield json.loads(node.stdout.readline()), call
        node.communicate()
    assert node.returncode == 0


def test_the_typescript_client_reads_through_the_written_entry_until_revoked(
    home, practice, claude_file, name, tool_names, tmp_path
):
    tool, arguments, expected = READS[name]
    entry = json.loads(claude_file.read_bytes())["mcpServers"][name]
    with start_typescript_client(entry, tmp_path) as (handshake, call):
        assert handshake["server"]["name"] == name
        assert [listed_tool["name"] for listed_tool in handshake["tools"]] == tool_names
        assert expected in call(tool, arguments)["content"][0]["text"]

        revoke_connection(home, name)
        getattr(practice, name).requests.clear()
        refused = call(tool, arguments)
    assert refused["isError"] and "revoked" in refused["content"][0]["text"]
    assert not getattr(practice, name).requests
    calls = [(row.client, row.outcome) for row in home.activity.rows() if row.action == tool.removeprefix("obscura_")]
    assert calls == [("typescript-client", "denied"), ("typescript-client", "allowed")]


def test_the_typescript_client_reads_through_the_endpoint_until_its_key_is_revoked(home, name, tool_names, tmp_path):
    tool, arguments, expected = READS[name]
    with run_local_endpoint(home, name) as entry, start_typescript_client(entry, tmp_path) as (handshake, call):
        assert [listed_tool["name"] for listed_tool in handshake["tools"]] == tool_names
        assert expected in call(tool, arguments)["content"][0]["text"]
        revoke_key(home, name, "Agent")
        assert call(tool, arguments) == {"failed": 401}


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_inspector_passes_in_strict_mode_and_reads(claude_file, name, tool_names, tmp_path, era):
    def run_inspector(*options):
        entry = ["--config", claude_file, "--server", name, "--protocol-era", era]
        environment = {**os.environ, "HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
        environment["MCP_INSPECTOR_SECRET_STORE"] = "memory"  # not the real keychain
        command = ["node", INSPECTOR, "--cli", *entry, *options]
        completed = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")
        remarks = [
            line for line in completed.stderr.splitlines() if "secret" not in line.lower()
        ]  # but for its own store
        assert (completed.returncode, remarks) == (0, [])
        return json.loads(completed.stdout)

    assert [
        listed_tool["name"] for listed_tool in run_inspector("--method", "tools/list", "--strict")["tools"]
    ] == tool_names
    tool, arguments, expected = READS[name]
    pairs = [f"{argument}={value}" for argument, value in arguments.items()]
    assert (
        expected
        in run_inspector("--method", "tools/call", "--tool-name", tool, "--tool-arg", *pairs)["content"][0]["text"]
    )
