"""Obscura served at a non-default path."""

import asyncio
from contextlib import aclosing

import pytest
from starlette.responses import JSONResponse, RedirectResponse

from desktop.core.errors import WrongServiceError
from desktop.core.network.route import Network
from desktop.core.state.settings import Capabilities, Connection
from desktop.services.obscura.api_docs import fetch_api_docs
from desktop.services.obscura.backend import ObscuraBackend
from tests.services.mcp_client.faults import inject_faults

BACKEND = ObscuraBackend()


def build_connection(obscura, path):
    return Connection("obscura", "obscura", obscura.url, abilities=Capabilities(path=path))


def run_with_client(home, obscura, path, operation=BACKEND.probe):
    async def run_operation():
        async with aclosing(BACKEND.open(home, build_connection(obscura, path), obscura.issue_key())) as client:
            return await operation(client)

    return asyncio.run(run_operation())


@pytest.mark.parametrize(
    ("base_path", "final_slash", "initial_path", "expected_path"),
    [
        ("", False, "", ""),
        ("", True, "", "/api/v1/mcp/"),
        ("/dms", False, "/dms/api/v1/mcp", "/dms/api/v1/mcp"),
        ("/dms", True, "/dms/api/v1/mcp", "/dms/api/v1/mcp/"),
        ("/dms", True, "/dms/", "/dms/api/v1/mcp/"),
    ],
)
def test_probe_discovers_the_endpoint_path(home, practice, base_path, final_slash, initial_path, expected_path):
    obscura = practice.obscura
    obscura.serve_at(base_path, final_slash)
    assert run_with_client(home, obscura, initial_path).path == expected_path
    assert (
        "Clients"
        in run_with_client(home, obscura, expected_path, lambda client: client.call_tool("list_folders", {})).text
    )
    assert b"openapi" in asyncio.run(fetch_api_docs(build_connection(obscura, expected_path), Network()))
    assert all(path.startswith(base_path) for _, path in obscura.requests)


@pytest.mark.parametrize("location", ["{other}/api/v1/mcp/", "//{host}/api/v1/mcp/", "/login/", "/api/v1/mcp/?a"])
def test_no_other_redirect_is_followed(home, practice, location):
    other_url = practice.kosmos.url
    redirect = RedirectResponse(location.format(other=other_url, host=other_url.removeprefix("http://")), 307)
    inject_faults(practice.obscura, redirect, method="initialize")
    with pytest.raises(WrongServiceError):
        run_with_client(home, practice.obscura, "")
    assert len(practice.obscura.requests) == 1
    assert not practice.kosmos.requests


def test_tool_call_follows_no_redirect(home, practice):
    practice.obscura.serve_at(final_slash=True)
    with pytest.raises(WrongServiceError):
        run_with_client(home, practice.obscura, "", lambda client: client.call_tool("list_folders", {}))
    assert len(practice.obscura.requests) == 1


def test_unrelated_json_raises_wrong_service(home, practice):
    inject_faults(practice.obscura, JSONResponse({"status": "ok"}), method="initialize")
    with pytest.raises(WrongServiceError, match="not as Obscura"):
        run_with_client(home, practice.obscura, "")
