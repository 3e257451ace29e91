"""How each backend handles a network change, a rate limiter and an undecodable response."""

import asyncio
from contextlib import AsyncExitStack, aclosing

import pytest
from starlette.responses import HTMLResponse, JSONResponse, Response

from desktop.core.errors import InvalidInputError, ServiceConnectionError, WrongServiceError
from desktop.core.network import http, messages
from desktop.core.network.failures import OutcomeUnknownError, RateLimitedError
from desktop.core.network.messages import UnreadableResponseError, redact_token
from desktop.core.network.route import Network
from desktop.facade import connect as setup
from desktop.sample import nginx
from desktop.services.kosmos.api.client import KosmosClient
from desktop.services.kosmos.models import Matters
from desktop.services.kosmos.oauth.grant import get_access_token, sign_in
from desktop.services.mcp_client.client import RemoteServer
from tests.support.blackhole_relay import BlackholeRelay


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def client(practice):
    async with aclosing(KosmosClient(practice.kosmos.url, Network(), practice.kosmos.token())) as client:
        yield client


@pytest.fixture(params=["api", "mcp"])
async def write(request, practice, client):
    if request.param == "api":
        yield lambda: client.write("/case/api/tasks/", dict, {"description": "Call"})
        return
    kosmos = practice.kosmos
    secret = await asyncio.to_thread(sign_in, kosmos.url, Network(), kosmos.consent)
    async with aclosing(RemoteServer("Kosmos", kosmos.url + "/mcp", Network(), get_access_token(secret))) as server:
        await server.list_tools()
        yield lambda: server.call_tool("add_task", {"description": "Call"}, writing=True)


@pytest.mark.anyio
async def test_only_immediate_nginx_503_counts_as_rate_limited_write(write, intercept_requests, monkeypatch):
    with_version = nginx.error_page(503).body.replace(b"nginx", b"nginx/1.24.0 (Ubuntu)")
    for page, max_latency_seconds, error in [
        (nginx.error_page(503), 600, RateLimitedError),
        (HTMLResponse(with_version, 503), 600, RateLimitedError),
        (nginx.error_page(503), 0, OutcomeUnknownError),
        (nginx.error_page(502), 600, OutcomeUnknownError),
        (
            HTMLResponse("<h1>503 Service Temporarily Unavailable</h1> Ask the nginx team.", 503),
            600,
            OutcomeUnknownError,
        ),
        (JSONResponse({"error": "Busy"}, 503), 600, OutcomeUnknownError),
    ]:
        monkeypatch.setattr(messages, "MAX_LIMITER_LATENCY_SECONDS", max_latency_seconds)
        sent = []
        intercept_requests(lambda page=page, sent=sent: sent.append(1) or page)
        with pytest.raises(error):
            await write()
        assert len(sent) == 1


@pytest.mark.anyio
async def test_four_clients_sharing_rate_limit_all_succeed(practice, monkeypatch):
    """Runs at 10x speed. Each client starts with its full burst."""
    monkeypatch.setattr(http, "BACKOFF_DELAYS_SECONDS", [delay / 10 for delay in http.BACKOFF_DELAYS_SECONDS])
    monkeypatch.setattr(messages, "MAX_LIMITER_LATENCY_SECONDS", 600)
    kosmos = practice.kosmos
    kosmos.rate_limit = nginx.RateLimit(
        per_second=100, clock=lambda: ticks.pop() if ticks else loop.time() - start_time
    )
    loop = asyncio.get_running_loop()
    start_time, ticks = loop.time(), [0] * 56  # the first 56 requests are simultaneous on any machine
    async with AsyncExitStack() as stack:
        clients = [KosmosClient(kosmos.url, Network(), kosmos.token()) for _ in range(4)]
        for client in clients:
            stack.push_async_callback(client.aclose)
        responses = await asyncio.gather(*(client.read_raw("/case/api/matters/") for client in clients * 14))
    assert {status for status, _ in responses} == {200}
    assert kosmos.rate_limit.refused >= 35


@pytest.mark.anyio
@pytest.mark.parametrize("response", [Response(b'{"matters": [{"id"'), JSONResponse({"matters": 1}), Response(b"\xff")])
async def test_undecodable_response_is_not_a_connection_error(client, intercept_requests, response):
    intercept_requests(lambda: response)
    with pytest.raises(UnreadableResponseError) as failure:
        await client.read("/case/api/matters/", Matters)
    assert not isinstance(failure.value, ServiceConnectionError)


@pytest.mark.anyio
async def test_captive_portal_is_reported_as_wrong_service(client, intercept_requests):
    intercept_requests(lambda: HTMLResponse("<h1>Guest Wi-Fi</h1>"))
    with pytest.raises(WrongServiceError):
        await client.read("/case/api/matters/", Matters)


@pytest.mark.anyio
@pytest.mark.parametrize("token", ["two\nlines", "curly’quote", "space after "])
async def test_token_invalid_in_header_is_not_sent(practice, token):
    async with aclosing(KosmosClient(practice.kosmos.url, Network(), token)) as client:
        with pytest.raises(InvalidInputError):
            await client.write("/case/api/tasks/", dict, {})
    assert not practice.kosmos.requests


@pytest.mark.parametrize("echo", [rb"ab/cd+efgh", rb"ab\/cd+efgh", rb"\u0061b\u002Fcd\u002befgh"])
def test_token_is_redacted_in_any_json_escaping(echo):
    assert redact_token(b'"a %b z"' % echo, "ab/cd+efgh") == b'"a [token] z"'


@pytest.mark.parametrize("kind", ["kosmos", "obscura"])
def test_tool_calls_succeed_after_network_change(home, practice, open_dispatcher, monkeypatch, kind):
    service = getattr(practice, kind)
    token = service.token("partner") if kind == "kosmos" else service.issue_key()
    monkeypatch.setattr(http, "HEDGE_DELAY_SECONDS", 0.2)
    with BlackholeRelay(service.url) as relay:
        credential = setup.validate_token(home, kind, relay.url, token)
        setup.create_connection(home, credential, setup.preview_connection(home, credential, kind), "allow")
        call = open_dispatcher(kind)
        if kind == "obscura":
            call("obscura_list_folders")
            relay.forget()
            assert "Clients" in call("obscura_list_folders")
            return
        call("matter_brief", matter_id=1)
        relay.forget()
        assert "Alder" in call("find_matter", query="Alder")
        relay.forget()
        before = len(service.data.tasks)
        call("add_task", matter_id=1, description="Call the roofer")
        assert len(service.data.tasks) == before + 1
