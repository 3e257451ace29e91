"""Discovery, sign-in, refresh and revocation."""

import pytest

from tests.contract.client import McpTransport


@pytest.fixture
def browser_client(target, request):
    if target.settings.bearer:
        pytest.skip("This test needs a sign-in through the browser, and KOSMOS_CONTRACT_BEARER is set.")
    return request.getfixturevalue("oauth_client")


def get_ping_status(http, tokens):
    return McpTransport(http, tokens["access_token"]).send_message("ping").status_code


def get_error(response):
    return response.status_code, response.json()["error"]


def test_discovery_starts_from_the_401(http):
    response = http.send_request("POST", "/mcp", json={})
    assert get_error(response) == (401, "unauthorized")
    assert f'resource_metadata="{http.url}/.well-known/oauth-protected-resource' in response.headers["www-authenticate"]
    for path in ("/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/mcp"):
        resource = http.send_request("GET", path).json()
        assert (resource["resource"], resource["authorization_servers"]) == (f"{http.url}/mcp", [http.url])
    server = http.send_request("GET", "/.well-known/oauth-authorization-server").json()
    assert (server["issuer"], server["code_challenge_methods_supported"]) == (http.url, ["S256"])
    endpoints = {"registration": "register", "authorization": "authorize", "token": "token", "revocation": "revoke"}
    for name, path in endpoints.items():
        assert server[f"{name}_endpoint"] == f"{http.url}/mcp/oauth/{path}"


def test_unknown_bearer_is_an_invalid_token(http):
    assert get_error(McpTransport(http, "kma_" + "x" * 43).send_message("ping")) == (401, "invalid_token")


def test_registration_creates_a_public_client(oauth_client):
    assert "client_secret" not in oauth_client.registration
    assert get_error(oauth_client.refresh_tokens({"refresh_token": "kmr_unknown"})) == (400, "invalid_grant")
    assert get_error(oauth_client.post_form("token", grant_type="password")) == (400, "unsupported_grant_type")
    assert oauth_client.post_form("revoke", token="unknown").status_code == 200
    unknown_client = oauth_client.post_form("token", client_id="unknown", grant_type="refresh_token", refresh_token="x")
    assert get_error(unknown_client) == (401, "invalid_client")


def test_refresh_rotates_tokens_and_revocation_ends_the_connection(http, mcp, browser_client):
    first = browser_client.issue_tokens()
    assert (first["token_type"], first["expires_in"]) == ("Bearer", 3600)
    second, repeated = (browser_client.refresh_tokens(first).raise_for_status().json() for _ in range(2))
    pairs = [first, second, repeated]
    assert len({tokens["refresh_token"] for tokens in pairs}) == 3
    assert [get_ping_status(http, tokens) for tokens in pairs] == [200, 200, 200]

    assert browser_client.post_form("revoke", token=second["refresh_token"]).status_code == 200
    assert [get_ping_status(http, tokens) for tokens in pairs] == [401, 401, 401]
    assert get_error(browser_client.refresh_tokens(repeated)) == (400, "invalid_grant")
    assert mcp.get_result("ping") == {}, "another connection of the same client must survive"


def test_late_reuse_of_a_refresh_token_revokes_the_connection(target, http, browser_client):
    first = browser_client.issue_tokens()
    second = browser_client.refresh_tokens(first).raise_for_status().json()
    with target.expire_refresh_reuse():
        assert get_error(browser_client.refresh_tokens(first)) == (400, "invalid_grant")
    assert get_ping_status(http, second) == 401
