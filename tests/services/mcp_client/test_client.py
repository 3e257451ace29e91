import asyncio
import gzip
import itertools
import json
import logging
import socket
import threading
import time
import traceback

import pytest
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response, StreamingResponse

from desktop.core.errors import (
    InvalidInputError,
    ServiceDisabledError,
    ServiceError,
    TokenRejectedError,
    UnreachableError,
    UntrustedCertificateError,
    WrongServiceError,
)
from desktop.core.network import connection as network
from desktop.core.network.failures import OutcomeUnknownError
from desktop.core.network.route import Network
from desktop.sample.practice import Practice
from desktop.services.mcp_client.client import RemoteServer, RemoteToolResult
from desktop.services.obscura.remote import ObscuraServer
from tests.services.mcp_client.faults import abort_connection, build_response, build_text_response, inject_faults

pytestmark = pytest.mark.anyio

JSON, SSE = "application/json", "text/event-stream"


@pytest.fixture
def obscura(practice):
    return practice.obscura


@pytest.fixture
def key(obscura):
    return obscura.issue_key()


@pytest.fixture
async def server(obscura, key):
    server = ObscuraServer(obscura.url, "", Network(), key)
    yield server
    await server.aclose()


async def can_list_folders(server, **options):
    tool_result = await server.call_tool("list_folders", {}, **options)
    return not tool_result.is_error and "Clients" in tool_result.text


def reset_connection(request, _):
    return abort_connection(request)


def build_streaming_fault(media_type, *, iter_chunks):
    """Return a fault that starts a response and continues it with the generator `iter_chunks(request)`."""

    def fault(request, _):
        async def iter_body():
            yield b'data: {"jsonrpc": "' if media_type == SSE else b'{"jsonrpc": "'
            async for chunk in iter_chunks(request):
                yield chunk

        return StreamingResponse(iter_body(), media_type=media_type)

    return fault


async def iter_endless_chunks(_):
    while True:
        yield b"x" * 500_000
        await asyncio.sleep(0)


async def iter_slow_chunks(_):
    while True:
        yield b"x"
        await asyncio.sleep(0.01)


async def iter_aborted_chunks(request):
    await asyncio.sleep(0.01)
    abort_connection(request)
    yield b""


@pytest.mark.parametrize("sse", [False, True])
@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
async def test_each_call_is_one_request_on_one_connection(server, obscura, sse, version):
    obscura.sse, obscura.protocol_versions = sse, [version]
    calls = inject_faults(obscura)
    assert not obscura.requests
    await server.list_tools()
    for _ in range(3):
        assert await can_list_folders(server)
    assert list(obscura.requests) == [("POST", "/api/v1/mcp")] * 6  # the handshake is two
    assert len({call.client.port for call in calls}) == 1
    assert {call.headers["mcp-protocol-version"] for call in calls} == {version}
    assert calls[0].headers["user-agent"].startswith("Casekey/")


async def test_stateless_server_needs_no_handshake(server, obscura):
    assert await can_list_folders(server)
    assert await can_list_folders(server, writing=True)
    assert len(obscura.requests) == 2


@pytest.mark.parametrize(
    "initialize_result",
    [
        {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "obscura"}},
        {"protocolVersion": "2025-06-18", "capabilities": None, "serverInfo": None},
        {"protocolVersion": "line\nbreak"},
    ],
)
async def test_incomplete_initialize_result_is_accepted(server, obscura, initialize_result):
    inject_faults(obscura, lambda _, message: build_response(message, initialize_result), method="initialize")
    assert len(await server.list_tools()) == 6


async def test_concurrent_first_calls_share_one_handshake_and_leak_no_task(server, obscura):
    handshakes = inject_faults(obscura, method="initialize")
    before = asyncio.all_tasks()
    assert all(await asyncio.gather(*(can_list_folders(server, writing=True) for _ in range(20))))
    assert len(handshakes) == 1
    await asyncio.sleep(0.05)
    assert asyncio.all_tasks() <= before


async def test_tools_are_listed_in_wire_format(server):
    tools = {tool["name"]: tool for tool in await server.list_tools()}
    assert len(tools) == 6
    assert tools["list_folders"]["inputSchema"]["properties"].keys() == {"parent_id"}
    assert tools["list_folders"]["annotations"] == {"readOnlyHint": True}


@pytest.mark.parametrize(
    "page",
    [
        {"tools": [], "nextCursor": "again"},
        {"tools": [{"name": "a"}] * 501},
        {"tools": [{"name": "a", "description": "x" * 2_000_000}]},
    ],
)
async def test_tool_list_is_bounded(server, obscura, page):
    inject_faults(obscura, *[lambda _, message: build_response(message, page)] * 100, method="tools/list")
    with pytest.raises(ServiceError, match="more tools"):
        await server.list_tools()


async def test_each_rejection_has_its_own_error_and_is_recoverable(server, obscura, key):
    obscura.enabled = False
    with pytest.raises(ServiceDisabledError, match="switched off"):
        await can_list_folders(server)
    obscura.enabled = True
    assert await can_list_folders(server)
    obscura.licensed = False
    with pytest.raises(ServiceDisabledError, match="not licensed or not permitted"):
        await can_list_folders(server, writing=True)
    obscura.licensed = True
    assert await can_list_folders(server)
    obscura.revoke_key(key)
    with pytest.raises(TokenRejectedError, match="does not accept this key"):
        await server.list_tools()
    assert set(obscura.requests) == {("POST", "/api/v1/mcp")}


async def test_a_rejected_sign_in_starts_no_oauth(practice):
    server = RemoteServer("Kosmos", practice.kosmos.url + "/mcp", Network(), "kma_stale")
    with pytest.raises(TokenRejectedError, match="does not accept"):
        await server.list_tools()
    await server.aclose()
    assert list(practice.kosmos.requests) == [("POST", "/mcp")]


@pytest.mark.parametrize("method", ["initialize", "tools/call"])
@pytest.mark.parametrize(
    "response",
    [
        HTMLResponse("<h1>Welcome</h1>"),
        HTMLResponse("<h1>Not found</h1>", 404),
        *(RedirectResponse("/api/v1/mcp?moved", status) for status in (302, 307, 308)),
    ],
)
async def test_web_pages_and_redirects_raise_wrong_service(server, obscura, response, method):
    requests = inject_faults(obscura, response, method=method)
    with pytest.raises(WrongServiceError):
        await (server.list_tools() if method == "initialize" else can_list_folders(server))
    assert len(requests) == 1
    assert await can_list_folders(server)


@pytest.mark.parametrize("status", [401, 403])
async def test_firewall_page_is_not_reported_as_a_key_or_licence_error(server, obscura, status):
    inject_faults(obscura, HTMLResponse("<h1>Blocked</h1> Rule: mcp.disabled", status))
    with pytest.raises(WrongServiceError, match="firewall") as failure:
        await can_list_folders(server, writing=True)
    assert not any(word in str(failure.value) for word in ("licen", " key"))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
async def test_fragmented_events_are_parsed_among_other_messages(server, obscura, line_end):
    def stream_single_bytes(_, message):
        foreign = build_text_response({"id": 999}, "another's").body.decode()
        expected = build_text_response(message, "§ 12").body.decode().replace(',"result"', ',\ndata: "result"')
        stream = f': hello\n\ndata: {{"method":"ping","id":{message["id"]}}}\n\ndata: {foreign}\n\ndata:{expected}\n\n'
        return StreamingResponse((bytes([byte]) for byte in stream.replace("\n", line_end).encode()), media_type=SSE)

    inject_faults(obscura, stream_single_bytes)
    assert (await server.call_tool("any", {})).text == "§ 12"


@pytest.mark.parametrize("status", [200, 400])
async def test_json_rpc_error_is_returned_as_an_error_result(server, obscura, status):
    error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32602, "message": "No such folder."}}
    inject_faults(obscura, JSONResponse(error, status))
    assert await server.call_tool("list_folders", {}, writing=True) == RemoteToolResult(
        "No such folder.", True, was_executed=False
    )


AMBIGUOUS_FAULTS = {
    "junk": Response(b"\xff{", media_type=JSON),
    "junk event": Response("data: {\n\n", media_type=SSE),
    "empty stream": Response(media_type=SSE),
    "no result": lambda _, message: build_response(message, {}),
    "wrong shape": lambda _, message: build_response(message, {"content": "words"}),
    "page": HTMLResponse("<h1>Saved</h1>"),
    "accepted": Response(status_code=202),
    "crash": HTMLResponse("<h1>Error</h1>", 500),
    "crash as JSON-RPC": JSONResponse({"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": ""}}, 500),
    "gateway": HTMLResponse("<h1>Time-out</h1>", 504),
}
TRANSIENT_FAULTS = {
    "reset": reset_connection,
    "cut JSON": build_streaming_fault(JSON, iter_chunks=iter_aborted_chunks),
    "cut events": build_streaming_fault(SSE, iter_chunks=iter_aborted_chunks),
    "unavailable": Response(status_code=503),
}


@pytest.mark.parametrize("name", AMBIGUOUS_FAULTS | TRANSIENT_FAULTS)
async def test_write_with_unknown_outcome_is_sent_once(server, obscura, name):
    calls = inject_faults(obscura, (AMBIGUOUS_FAULTS | TRANSIENT_FAULTS)[name])
    with pytest.raises(OutcomeUnknownError):
        await can_list_folders(server, writing=True)
    assert len(calls) == 1
    assert await can_list_folders(server, writing=True)


@pytest.mark.parametrize("name", AMBIGUOUS_FAULTS)
async def test_failed_read_does_not_affect_concurrent_reads(server, obscura, name):
    inject_faults(obscura, AMBIGUOUS_FAULTS[name])
    outcomes = await asyncio.gather(*(can_list_folders(server) for _ in range(5)), return_exceptions=True)
    [failure] = [outcome for outcome in outcomes if outcome is not True]
    assert isinstance(failure, ServiceError)
    assert not isinstance(failure, OutcomeUnknownError)


@pytest.mark.parametrize("name", TRANSIENT_FAULTS)
async def test_read_is_retried_after_a_transient_fault(server, obscura, name):
    calls = inject_faults(obscura, TRANSIENT_FAULTS[name])
    assert await can_list_folders(server)
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("fault", "writing", "message", "request_count"),
    [
        (reset_connection, False, "broke off", 2),
        (Response(status_code=429), False, "is too busy", 4),
        (Response(status_code=429, headers={"Retry-After": "3600"}), False, "is too busy", 1),
        (Response(status_code=429), True, "^Obscura is too busy, so nothing was saved", 1),
    ],
)
async def test_retries_are_bounded(server, obscura, fault, writing, message, request_count):
    calls = inject_faults(obscura, *[fault] * 10)
    with pytest.raises(ServiceError, match=message):
        await can_list_folders(server, writing=writing)
    assert len(calls) == request_count


@pytest.mark.parametrize("method", ["initialize", "notifications/initialized"])
async def test_failed_handshake_does_not_make_the_write_outcome_unknown(server, obscura, method):
    inject_faults(obscura, reset_connection, reset_connection, reset_connection, method=method)
    with pytest.raises(ServiceError, match=r"^Obscura broke off"):
        await can_list_folders(server, writing=True)
    assert await can_list_folders(server, writing=True)


async def test_write_reconnects_after_an_idle_connection_closes(server, obscura):
    calls = inject_faults(obscura)
    await can_list_folders(server, writing=True)
    transport = calls[0].receive.__self__.transport
    transport.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
    await asyncio.sleep(0.05)
    assert await can_list_folders(server, writing=True)
    assert len(calls) == 2


@pytest.mark.parametrize(("writing", "error"), [(False, ServiceError), (True, OutcomeUnknownError)])
@pytest.mark.parametrize(
    "fault",
    [
        lambda *_: asyncio.sleep(600),
        build_streaming_fault(JSON, iter_chunks=iter_slow_chunks),
        build_streaming_fault(SSE, iter_chunks=iter_slow_chunks),
    ],
)
async def test_slow_response_times_out(server, obscura, monkeypatch, fault, writing, error):
    await can_list_folders(server)
    inject_faults(obscura, fault)
    with monkeypatch.context() as patch:
        patch.setattr(network, "RESPONSE_TIMEOUT_SECONDS", 0.3)
        with pytest.raises(error, match="took too long"):
            await can_list_folders(server, writing=writing)
    obscura.intercept = None
    assert await can_list_folders(server)


@pytest.mark.parametrize(("close_delay_seconds", "drain_seconds", "connection_count"), [(0.02, 30, 1), (600, 0.01, 2)])
async def test_open_event_stream_is_drained_until_the_timeout(
    server, obscura, monkeypatch, close_delay_seconds, drain_seconds, connection_count
):
    monkeypatch.setattr(network, "DRAIN_TIMEOUT_SECONDS", drain_seconds)

    def delay_stream_close(_, message):
        async def iter_body():
            yield b"data: %b\n\n" % build_text_response(message, "here").body
            await asyncio.sleep(close_delay_seconds)

        return StreamingResponse(iter_body(), media_type=SSE)

    calls = inject_faults(obscura, delay_stream_close)
    assert (await server.call_tool("any", {})).text == "here"
    assert await can_list_folders(server)
    assert len({call.client.port for call in calls}) == connection_count


async def wait_until(condition):
    while not condition():
        await asyncio.sleep(0.005)


@pytest.mark.parametrize("method", ["initialize", "notifications/initialized", "tools/call"])
async def test_cancelling_frees_the_connection(server, obscura, method):
    round_count = 10  # more than the pool holds
    requests = inject_faults(obscura, *[lambda *_: asyncio.sleep(600)] * round_count, method=method)
    for count in range(1, round_count + 1):
        call = asyncio.create_task(can_list_folders(server, writing=method != "tools/call"))
        await wait_until(lambda count=count: len(requests) == count)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
    assert await can_list_folders(server)


async def test_closing_lets_a_write_finish(server, obscura):
    release_event = threading.Event()
    calls = inject_faults(obscura, lambda *_: wait_until(release_event.is_set))
    write = asyncio.create_task(can_list_folders(server, writing=True))
    await wait_until(lambda: calls)
    await server.aclose()
    release_event.set()
    assert await write
    await wait_until(calls[0].receive.__self__.transport.is_closing)


@pytest.mark.parametrize("sse", [False, True])
async def test_30_mb_text_is_received_intact(server, obscura, sse):
    text = "Exhibit é\n" * 3_000_000

    def send_long_text(_, message):
        response = build_text_response(message, text)
        return Response(b"data: %b\n\n" % response.body, media_type=SSE) if sse else response

    inject_faults(obscura, send_long_text)
    is_equal = (await server.call_tool("read_document", {})).text == text
    assert is_equal


@pytest.mark.parametrize("media_type", [JSON, SSE])
async def test_unbounded_response_is_rejected(server, obscura, media_type):
    inject_faults(obscura, build_streaming_fault(media_type, iter_chunks=iter_endless_chunks))
    with pytest.raises(ServiceError, match=f"more than {network.MAX_RESPONSE_BYTES // 1_000_000} MB"):
        await can_list_folders(server)
    assert await can_list_folders(server)


async def test_the_limit_counts_decompressed_bytes(server, obscura, monkeypatch):
    monkeypatch.setattr(network, "MAX_RESPONSE_BYTES", 100_000)

    def build_gzip_fault(length):
        return lambda _, message: Response(
            gzip.compress(build_text_response(message, "x" * length).body),
            headers={"Content-Encoding": "gzip"},
            media_type=JSON,
        )

    inject_faults(obscura, build_gzip_fault(90_000), build_gzip_fault(110_000))
    assert len((await server.call_tool("any", {})).text) == 90_000
    with pytest.raises(ServiceError, match="more than"):
        await server.call_tool("any", {})


async def test_echoed_token_is_redacted_and_content_is_not_logged(server, obscura, key, caplog):
    caplog.set_level(logging.DEBUG)
    echo = f"privileged {key}"
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in key).encode()
    error = {"jsonrpc": "2.0", "id": None, "error": {"code": 1, "message": echo}}
    faults = [
        lambda _, m: Response(build_text_response(m, echo).body.replace(key.encode(), escaped), media_type=JSON),
        lambda _, m: build_response(m, {"content": [], "structuredContent": {key: [echo]}}),
        JSONResponse(error),
        Response(json.dumps({"junk": echo}), media_type=JSON),
        Response(f"event: {echo}\ndata: 1\n\ndata: {echo}\n\n", media_type=SSE),
        *(Response(echo, status, {"Location": f"/{key}"}, echo) for status in (200, 307, 401, 403, 500)),
    ]
    await server.list_tools()
    inject_faults(obscura, *faults)
    outputs = []
    for _ in faults:
        try:
            outputs.append((await server.call_tool("any", {"words": "privileged"})).text)
        except ServiceError as failure:
            outputs.append(failure.details + "".join(traceback.format_exception(failure)))
    listing = {"tools": [{"name": "a", "description": echo}]}
    inject_faults(obscura, lambda _, m: build_response(m, listing), JSONResponse(error), method="tools/list")
    outputs.append(str(await server.list_tools()))
    with pytest.raises(ServiceError) as failure:
        await server.list_tools()
    outputs.append(failure.value.details)
    assert sum("privileged [token]" in text for text in outputs) == 5
    assert key not in "".join(outputs)
    assert key not in caplog.text
    assert "privileged" not in caplog.text


@pytest.mark.parametrize("value", [float("nan"), "\ud800"])
async def test_unserializable_arguments_are_not_sent(server, obscura, value):
    with pytest.raises(InvalidInputError):
        await server.call_tool("add", {"hours": value}, writing=True)
    assert not obscura.requests


async def test_a_stopped_service_is_unreachable_even_for_a_write():
    with Practice() as practice:
        server = RemoteServer("Obscura", practice.obscura.url + "/api/v1/mcp", Network(), practice.obscura.issue_key())
        await can_list_folders(server)
    await asyncio.sleep(0.05)
    with pytest.raises(UnreachableError):
        await can_list_folders(server, writing=True)
    await server.aclose()


async def test_private_certificate_requires_its_ca(certificate, trusting_network):
    with Practice(certificate=certificate) as practice:
        obscura = practice.obscura
        default_client = RemoteServer("Obscura", obscura.url + "/api/v1/mcp", Network(), obscura.issue_key())
        with pytest.raises(UntrustedCertificateError):
            await can_list_folders(default_client)
        assert not obscura.requests
        trusting_client = RemoteServer("Obscura", obscura.url + "/api/v1/mcp", trusting_network, obscura.issue_key())
        calls = inject_faults(obscura)
        assert await can_list_folders(trusting_client)
        assert await can_list_folders(trusting_client)
        assert calls[0].client == calls[1].client
        await asyncio.gather(default_client.aclose(), trusting_client.aclose())


async def test_deferred_response_is_resumed_without_resending(server, obscura):
    await can_list_folders(server)
    sent = []

    async def intercept_request(request):
        if request.method == "POST":
            sent.append(await request.json())
            return Response("id: 7\nretry: 1\ndata:\n\n", media_type=SSE)
        assert request.headers["last-event-id"] == "7"
        return Response(b"data: %b\n\n" % build_text_response(sent[0], "saved").body, media_type=SSE)

    obscura.intercept = intercept_request
    assert await server.call_tool("add", {}, writing=True) == RemoteToolResult("saved", False)
    assert len(sent) == 1


@pytest.mark.parametrize("sse", [False, True])
async def test_a_call_cancelled_at_any_step_ends_as_cancelled(server, obscura, sse):
    obscura.sse = sse
    await can_list_folders(server)
    for steps in itertools.count():
        call = asyncio.create_task(can_list_folders(server))
        for _ in range(steps):
            await asyncio.sleep(0)
            time.sleep(0.0002)  # lets the service answer within a few turns of the loop
        if not call.cancel():
            break
        with pytest.raises(asyncio.CancelledError):
            await call
        assert await can_list_folders(server)
    assert call.result()
