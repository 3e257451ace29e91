"""Simulates macOS: its version, its network interfaces and the error with which it denies a connection."""

import asyncio
import errno
import platform
import socket
from contextlib import aclosing
from types import SimpleNamespace

import psutil
import pytest

from desktop.core.errors import UnreachableError
from desktop.core.network import local_network
from desktop.core.network.http import HttpClient
from desktop.core.network.messages import Request
from desktop.core.network.route import Network
from desktop.facade.doctor import run_doctor_checks

URL = "http://127.0.0.1:9"


def create_interface_address(text, netmask, broadcast=None):
    family = socket.AF_INET6 if ":" in text else socket.AF_INET
    return SimpleNamespace(family=family, address=text, netmask=netmask, broadcast=broadcast)


@pytest.fixture
def simulate_macos(monkeypatch):
    """The Wi-Fi interface is on the loopback subnet, where the test servers are."""

    def simulate_macos(version="15.1", wifi="127.0.0.2"):
        interfaces = {
            "lo0": [create_interface_address("127.0.0.1", "255.0.0.0")],
            "en0": [
                create_interface_address(wifi, "255.255.255.0", "yes"),
                create_interface_address("fd00::5%en0", "ffff:ffff:ffff:ffff::"),
            ],
            "utun3": [create_interface_address("10.8.0.2", "255.255.0.0")],
        }
        monkeypatch.setattr(platform, "mac_ver", lambda: (version, ("", "", ""), "arm64"))
        monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)

    return simulate_macos


@pytest.fixture
def fail_connections(monkeypatch):
    def fail_connections(code=errno.EHOSTUNREACH):
        def raise_error(*_):
            raise OSError(code, "refused")

        async def connect_async(*_):
            raise_error()

        monkeypatch.setattr(socket, "create_connection", lambda *_, **__: raise_error())
        monkeypatch.setattr(type(loop := asyncio.new_event_loop()), "sock_connect", connect_async)
        loop.close()

    return fail_connections


def get_error_message(url=URL, proxy="direct"):
    async def send_request():
        async with aclosing(HttpClient("Kosmos", url, Network(proxy))) as client:
            await client.read(Request("GET", url))

    with pytest.raises(UnreachableError) as raised:
        asyncio.run(send_request())
    return str(raised.value)


@pytest.mark.parametrize(
    ("version", "wifi", "code", "is_named"),
    [
        ("15.1", "127.0.0.2", errno.EHOSTUNREACH, True),
        ("26.0", "127.0.0.2", errno.EHOSTUNREACH, True),
        ("14.7", "127.0.0.2", errno.EHOSTUNREACH, False),
        ("", "127.0.0.2", errno.EHOSTUNREACH, False),
        ("15.1", "192.168.1.20", errno.EHOSTUNREACH, False),
        ("15.1", "127.0.0.2", errno.ENETUNREACH, False),
    ],
)
def test_error_mentions_permission_only_if_it_can_be_the_cause(
    simulate_macos, fail_connections, version, wifi, code, is_named
):
    simulate_macos(version, wifi)
    fail_connections(code)
    message = get_error_message()
    assert ("Local Network" in message, "VPN" in message) == (is_named, not is_named)


def test_local_proxy_requires_permission(simulate_macos, fail_connections):
    simulate_macos()
    fail_connections()
    assert "Local Network" in get_error_message("https://kosmos.invalid", proxy=URL)


@pytest.mark.parametrize(
    ("host", "needs"), [("192.168.1.9", True), ("[fd00::9]", True), ("192.168.2.9", False), ("10.8.0.9", False)]
)
def test_only_attached_subnets_require_permission(simulate_macos, host, needs):
    simulate_macos(wifi="192.168.1.20")
    assert local_network.needs_permission(f"https://{host}") == needs


def test_real_interfaces_are_readable(monkeypatch):
    monkeypatch.setattr(platform, "mac_ver", lambda: ("15.1", ("", "", ""), "arm64"))
    assert not local_network.needs_permission("https://203.0.113.9")


def test_doctor_reports_permission_as_note_or_failure(home, connect, simulate_macos, fail_connections):
    def find_permission_checks():
        checks = list(run_doctor_checks(home))
        return [(check.name, check.result) for check in checks if "Local Network" in f"{check.message} {check.problem}"]

    connect()
    simulate_macos(wifi="192.168.1.20")
    assert find_permission_checks() == []
    simulate_macos()
    assert find_permission_checks() == [("Kosmos: Local Network permission", "note")]
    fail_connections()
    assert find_permission_checks() == [("Kosmos: network", "failed")]
