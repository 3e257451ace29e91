"""Tokens, the probes that identify a generation, permissions, and responses that are not the API's JSON."""

import pytest

from tests.contract.client import JsonTransport

MISSING_ID = 2_000_000_000
TOKEN_PROBE = "/search/api/?q=0&scope=matters"


def is_json(response):
    return response.headers.get("content-type") == "application/json"


def test_health_check_needs_no_token(http):
    assert http.send_request("GET", "/health/live/").json() == {"status": "ok"}


def test_token_probe_distinguishes_valid_and_invalid_tokens(http, api):
    assert {"total", "text"} <= api.send_request("GET", TOKEN_PROBE).json().keys()
    for headers in ({}, {"X-Kosmos-Token": "x" * 43}):
        response = http.send_request("GET", TOKEN_PROBE, headers=headers)
        assert (response.status_code, list(response.json())) == (401, ["error"])
        assert "www-authenticate" not in response.headers


@pytest.mark.parametrize(
    ("path", "status_with_token", "status_without_token"),
    [
        ("/notes/api/matters/?q=zzzz", 404, 404),
        ("/case/api/matters/?q=zzzz", 200, 401),
        ("/mcp", 405, 405),
        ("/case/api/events/", 405, 401),
        ("/matters/api/?q=zzzz", 200, 401),
        ("/events/api/?start=2000-01-01&end=2000-01-01", 200, 401),
    ],
)
def test_generation_probes(http, api, path, status_with_token, status_without_token):
    responses = [api.send_request("GET", path), http.send_request("GET", path)]
    assert [response.status_code for response in responses] == [status_with_token, status_without_token]
    assert all(is_json(response) == (response.status_code in (200, 401)) for response in responses)


def test_token_identifies_its_user(api):
    user = api.get_json("/matters/api/", q="zzzz")["user"]
    assert user["name"]
    assert "@" in user["email"]


def test_each_credential_works_on_one_transport_only(http, api, mcp):
    assert api.send_request("POST", "/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "ping"}).status_code == 401
    for path in ("/case/api/matters/", "/matters/api/", "/events/api/"):
        assert http.send_request("GET", path, headers=mcp.headers).status_code == 401


def test_missing_slash_redirects_and_missing_route_is_not_json(api):
    redirect = api.send_request("GET", "/case/api/matters?q=a")
    assert (redirect.status_code, redirect.headers["location"]) == (301, "/case/api/matters/?q=a")
    response = api.send_request("GET", "/case/api/documents/-1/")
    assert (response.status_code, is_json(response)) == (404, False)


def test_pending_matter_is_indistinguishable_from_a_missing_one(transport, prerequisites):
    pending, missing = (
        transport.call_tool("read_matter", matter_id=matter_id, section="overview")
        for matter_id in (prerequisites.pending_matter["id"], MISSING_ID)
    )
    assert (pending, pending.error_status) == (missing, 404)


@pytest.mark.parametrize(
    ("tool", "key"), [("read_document", "document_id"), ("read_invoice", "invoice_id"), ("complete_task", "task_id")]
)
def test_missing_record_gives_404(transport, tool, key):
    assert transport.get_error_status(tool, **{key: MISSING_ID}) == 404


def test_financial_permission_guards_three_sections_and_invoices(http, prerequisites):
    restricted = JsonTransport(http, prerequisites.get_restricted_token())
    matter_id, invoice = prerequisites.find_match("an invoice", "ledger", r"\[inv:(\d+)\]")
    statuses = {
        section: restricted.get_error_status("read_matter", matter_id=matter_id, section=section)
        for section in ("rates", "ledger", "trust", "activity", "settlement")
    }
    assert statuses == {"rates": 403, "ledger": 403, "trust": 403, "activity": None, "settlement": None}
    assert restricted.get_error_status("read_invoice", invoice_id=invoice[1]) == 403
