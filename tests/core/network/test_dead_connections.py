"""Pooled connections that stop responding while new ones work. Tests count requests and do not measure time."""

import asyncio
import socket
import threading
import time
from contextlib import aclosing, closing, suppress
from urllib.parse import urlsplit

import pytest
import trustme
from starlette.responses import Response, StreamingResponse

from desktop.core.errors import UnreachableError
from desktop.core.network import connection, http
from desktop.core.network.http import HttpClient
from desktop.core.network.messages import Request
from desktop.core.network.route import Network, Route
from desktop.sample import nginx
from desktop.sample.practice import Practice
from tests.support.blackhole_relay import BlackholeRelay

pytestmark = pytest.mark.anyio

LONG_TIMEOUT_SECONDS = 600


@pytest.fixture
def anyio_backend():
    return "asyncio"


class RelayedService:
    """An https service behind a relay that can silently drop its connections."""

    def __init__(self, service, relay, network):
        self.relay, self.received_methods, self.queued_handlers = relay, [], []
        self.client = HttpClient("Sample", relay.url, network)
        service.intercept = self._handle_request

    async def _handle_request(self, request):
        self.received_methods.append(request.method)
        return (await self.queued_handlers.pop(0)() if self.queued_handlers else None) or Response("here")

    async def read(self):
        return (await self.client.read(Request("GET", self.relay.url))).content

    async def write(self):
        return (await self.client.write(Request("POST", self.relay.url, content=b"1"))).content

    async def open_connections(self, count):
        self.queued_handlers = [lambda: wait_until(lambda: len(self.received_methods) >= count)] * count
        await asyncio.gather(*(self.read() for _ in range(count)))
        assert self.relay.connections == count
        self.received_methods.clear()


async def wait_until(condition):
    while not condition():
        await asyncio.sleep(0.005)


@pytest.fixture
async def relayed(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "HEDGE_DELAY_SECONDS", LONG_TIMEOUT_SECONDS)
    monkeypatch.setattr(connection, "READ_TIMEOUT_SECONDS", LONG_TIMEOUT_SECONDS)
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Practice(certificate=tmp_path / "server.pem") as practice, BlackholeRelay(practice.kosmos.url) as relay:
        relayed = RelayedService(practice.kosmos, relay, Network(ca_file=str(tmp_path / "ca.pem")))
        async with aclosing(relayed.client):
            yield relayed


def set_hedge_delay(monkeypatch, seconds):
    monkeypatch.setattr(http, "HEDGE_DELAY_SECONDS", seconds)


def test_hedge_delay_plus_failover_timeout_is_under_five_seconds():
    assert http.HEDGE_DELAY_SECONDS + http.FAILOVER_TIMEOUT_SECONDS < 5


async def test_reads_reuse_connection_without_background_tasks(relayed):
    before = asyncio.all_tasks()
    for _ in range(3):
        assert await relayed.read() == b"here"
    assert relayed.relay.connections == 1
    assert asyncio.all_tasks() == before


async def test_unanswered_read_expires_all_pooled_connections(relayed, monkeypatch):
    await relayed.open_connections(6)
    relayed.relay.forget()
    set_hedge_delay(monkeypatch, 0.05)
    assert await relayed.read() == b"here"
    set_hedge_delay(monkeypatch, LONG_TIMEOUT_SECONDS)  # so reusing another dead connection would hang
    assert await asyncio.gather(*(relayed.read() for _ in range(6))) == [b"here"] * 6
    assert len(relayed.received_methods) == 7


async def test_concurrent_reads_above_pool_size_recover_from_dead_connections(relayed, monkeypatch):
    await relayed.open_connections(http.MAX_CONNECTION_COUNT)
    relayed.relay.forget()
    set_hedge_delay(monkeypatch, 0.05)
    assert await asyncio.gather(*(relayed.read() for _ in range(20))) == [b"here"] * 20


async def test_write_after_network_change_is_sent_once(relayed):
    await relayed.open_connections(3)
    relayed.relay.forget()
    assert await relayed.write() == b"here"
    assert relayed.received_methods == ["POST"]


async def test_network_change_between_writes_causes_no_unknown_outcome(relayed, monkeypatch):
    monkeypatch.setattr(http, "ROUTE_CACHE_TTL_SECONDS", LONG_TIMEOUT_SECONDS)
    await relayed.write()
    relayed.relay.forget()
    assert await relayed.write() == b"here"
    assert relayed.received_methods == ["POST", "POST"]


@pytest.mark.parametrize(
    ("operation", "sleep_seconds"),
    [(RelayedService.write, 5), (RelayedService.read, 300), (RelayedService.read, 3600), (RelayedService.read, -3600)],
)
async def test_connection_age_includes_system_sleep(relayed, monkeypatch, operation, sleep_seconds):
    await operation(relayed)
    relayed.relay.forget()
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + sleep_seconds)
    assert await operation(relayed) == b"here"
    assert len(relayed.received_methods) == 2


@pytest.mark.parametrize("operation", [RelayedService.read, RelayedService.write])
async def test_unreachable_network_sends_nothing(relayed, monkeypatch, operation):
    await relayed.read()
    relayed.relay.forget()
    relayed.relay.stop_listening()
    set_hedge_delay(monkeypatch, 0.05)
    monkeypatch.setattr(http, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(UnreachableError):
        await operation(relayed)
    assert relayed.received_methods == ["GET"]


async def test_only_first_of_consecutive_slow_reads_is_hedged(relayed, monkeypatch):
    await relayed.open_connections(1)
    set_hedge_delay(monkeypatch, 0.05)
    relayed.queued_handlers = [
        lambda: wait_until(lambda: len(relayed.received_methods) == 2),
        lambda: asyncio.sleep(LONG_TIMEOUT_SECONDS),
    ]
    relayed.queued_handlers += [lambda: asyncio.sleep(0.15)] * 3
    for _ in range(4):
        assert await relayed.read() == b"here"
    assert len(relayed.received_methods) == 5


async def test_slow_read_succeeds_when_hedged_request_is_rate_limited(relayed, monkeypatch):
    await relayed.open_connections(1)
    set_hedge_delay(monkeypatch, 0.05)
    monkeypatch.setattr(http, "BACKOFF_DELAYS_SECONDS", (LONG_TIMEOUT_SECONDS,))

    async def respond_slowly():
        await wait_until(lambda: len(relayed.received_methods) == 2)
        await asyncio.sleep(0.1)

    relayed.queued_handlers = [respond_slowly, lambda: asyncio.sleep(0, nginx.error_page(503))]
    assert await relayed.read() == b"here"


async def test_read_is_not_hedged_after_response_starts(relayed, monkeypatch):
    await relayed.open_connections(1)
    set_hedge_delay(monkeypatch, 1)
    pooled_connection = relayed.client._idle_connections[0]

    async def stream_body():
        yield b"he"
        await asyncio.sleep(1.2)
        yield b"re"

    relayed.queued_handlers = [lambda: asyncio.sleep(0, StreamingResponse(stream_body()))]
    assert await relayed.read() == b"here"
    assert relayed.client._idle_connections == [pooled_connection]


async def test_routes_are_resolved_again_in_worker_thread_and_tried_in_order(relayed, monkeypatch):
    lookups = []
    with socket.create_server(("127.0.0.1", 0)) as closed:
        unreachable_route = Route(f"http://127.0.0.1:{closed.getsockname()[1]}")
    route_lists = [[Route()], [unreachable_route, Route()]]

    def resolve_fake_routes(url, network):
        lookups.append(threading.current_thread())
        return route_lists.pop(0)

    monkeypatch.setattr(http, "resolve_routes", resolve_fake_routes)
    monkeypatch.setattr(http, "ROUTE_CACHE_TTL_SECONDS", LONG_TIMEOUT_SECONDS)
    await relayed.open_connections(3)
    relayed.relay.forget()
    set_hedge_delay(monkeypatch, 0.05)
    assert await relayed.read() == b"here"
    assert len(lookups) == 2
    assert threading.current_thread() not in lookups


async def test_write_fails_over_when_proxy_closes_before_tunnel(relayed, monkeypatch):
    proxy_requests = []

    async def close_connection(reader, writer):
        proxy_requests.append(await reader.readuntil(b"\r\n\r\n"))
        writer.close()

    async with await asyncio.start_server(close_connection, "127.0.0.1") as proxy:
        route = Route(f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}", ("sam", "invented"))
        monkeypatch.setattr(http, "resolve_routes", lambda *_: [route, Route()])
        assert await relayed.write() == b"here"
    assert proxy_requests[0].startswith(b"CONNECT")
    assert b"Proxy-Authorization: Basic c2FtOmludmVudGVk" in proxy_requests[0]
    assert relayed.received_methods == ["POST"]


async def test_proxy_tunnel_is_reused_and_replaced_like_direct_connection(relayed, monkeypatch):
    tunnels = []

    async def forward_bytes(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def handle_tunnel(reader, writer):
        tunnels.append(asyncio.current_task())
        await reader.readuntil(b"\r\n\r\n")
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", urlsplit(relayed.relay.url).port)
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(forward_bytes(reader, upstream_writer), forward_bytes(upstream_reader, writer))

    async with await asyncio.start_server(handle_tunnel, "127.0.0.1") as proxy:
        route = Route(f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        monkeypatch.setattr(http, "resolve_routes", lambda *_: [route])
        assert [await relayed.read(), await relayed.read()] == [b"here"] * 2
        assert len(tunnels) == 1
        relayed.relay.forget()
        set_hedge_delay(monkeypatch, 0.05)
        assert await relayed.read() == b"here"
        relayed.relay.forget()
        assert await relayed.write() == b"here"
        await relayed.client.aclose()
        await asyncio.gather(*tunnels)
    assert (len(tunnels), relayed.received_methods) == (3, ["GET", "GET", "GET", "POST"])


async def test_stalled_read_is_retried_once_without_stall_timeout(relayed, monkeypatch):
    monkeypatch.setattr(http, "STALL_TIMEOUT_SECONDS", 0.05)

    async def stream_body(seconds):
        yield b"he"
        await asyncio.sleep(seconds)
        yield b"re"

    relayed.queued_handlers = [
        lambda delay=delay: asyncio.sleep(0, StreamingResponse(stream_body(delay)))
        for delay in (LONG_TIMEOUT_SECONDS, 0.2, 0.2)
    ]
    assert await relayed.read() == b"here"
    assert await relayed.write() == b"here"
    assert relayed.received_methods == ["GET", "GET", "POST"]


async def test_write_reuses_routes_confirmed_by_recent_read(relayed, monkeypatch):
    lookups, real_time = [], time.time
    monkeypatch.setattr(http, "resolve_routes", lambda url, _: lookups.append(url) or [Route()])
    monkeypatch.setattr(http, "ROUTE_CACHE_TTL_SECONDS", 60)
    await relayed.read()
    monkeypatch.setattr(time, "time", lambda: real_time() + 100)
    await relayed.read()
    await relayed.write()
    assert len(lookups) == 1
    monkeypatch.setattr(time, "time", lambda: real_time() + 200)
    await relayed.write()
    assert len(lookups) == 2
