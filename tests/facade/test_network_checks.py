"""Doctor's network stages and the proxy login, tested through a real Squid."""

import asyncio
import io
import sys
from contextlib import aclosing
from types import SimpleNamespace

import pytest

from desktop.core.errors import CasekeyError, InvalidInputError, KeychainError
from desktop.core.network.http import HttpClient
from desktop.core.network.messages import Request
from desktop.core.network.proxy_rules import parse_windows_settings
from desktop.core.network.route import resolve_routes
from desktop.core.state.environment import AppEnvironment
from desktop.facade import preferences
from desktop.facade.network_checks import check_network_stages
from desktop.main import main
from tests.support.fake_network import FakeNetwork, run_web_server
from tests.support.leaks import find_files_containing
from tests.support.squid import HOST, PASSWORD, USER, Squid, find_unused_port

URL = f"https://{HOST}"


@pytest.fixture
def fake_network(home, tmp_path, monkeypatch):
    monkeypatch.setattr(
        type(home), "require_allowed", AppEnvironment.require_allowed
    )  # the sample's override allows only loopback
    with FakeNetwork(tmp_path, monkeypatch) as network:
        preferences.set_ca_file(home, network.ca_file)
        yield network


@pytest.fixture(scope="module")
def squid():
    with Squid() as proxy:
        yield proxy


@pytest.fixture(scope="module")
def authenticating_proxy():
    """A proxy that offers NTLM first and then Basic authentication, as most office proxies do."""
    with Squid("ntlm", "basic") as proxy:
        yield proxy


def check_stages(home, url):
    return dict(check_network_stages(home, SimpleNamespace(url=url, service="Kosmos")))


def describe_failure(home, url):
    """Return the failed stage and its error, or "nothing". Assert that a real request has the same result."""
    *passed_stages, (name, result) = check_stages(home, url).items()
    assert all(isinstance(message, str) for _, message in passed_stages)
    if name != "address" and "environment variables" not in str(result):
        assert asyncio.run(get_request_error(home, url)) == (str(result) if isinstance(result, CasekeyError) else "")
    return f"{name}: {result} {result.details}" if isinstance(result, CasekeyError) else "nothing"


async def get_request_error(home, url):
    async with aclosing(HttpClient("Kosmos", url, home.get_network())) as client:
        try:
            assert (await client.read(Request("GET", url))).status == 200
        except CasekeyError as error:
            return str(error)
    return ""


def test_direct_route_is_checked_by_stage_without_a_token(home, fake_network):
    url = fake_network.service()
    assert describe_failure(home, url).startswith("name: Kosmos cannot be reached. This network does not know the name")
    fake_network.known_names.add(HOST)
    assert (
        list(check_stages(home, url)) == ["proxy", "name", "network", "certificate"]
        and describe_failure(home, url) == "nothing"
    )
    assert fake_network.server.requests and not any(
        "Authorization" in headers for headers in fake_network.server.requests
    )
    assert describe_failure(home, f"{URL}:{find_unused_port()}").startswith(
        "network: Kosmos cannot be reached. Its server refuses"
    )
    with run_web_server() as http_server:
        assert "not with a secure connection" in describe_failure(home, f"{URL}:{http_server.server_port}")
        assert describe_failure(home, f"http://127.0.0.1:{http_server.server_port}") == "nothing"
    preferences.set_ca_file(home, None)
    assert describe_failure(home, url).startswith("certificate: This computer does not trust")


def test_an_address_that_policy_forbids_is_not_tried(home, fake_network, set_policy):
    fake_network.known_names.add(HOST)
    set_policy(allowed_addresses=["https://other.test"])
    assert describe_failure(home, fake_network.service()).startswith("address:") and not fake_network.server.requests


def test_proxied_failures_are_attributed_to_the_correct_stage(home, fake_network, squid):
    preferences.set_proxy(home, squid.url)
    url = fake_network.service()
    assert describe_failure(home, url) == "nothing" and squid.url in check_stages(home, url)["proxy"]
    assert describe_failure(home, f"{URL}:{find_unused_port()}").startswith(
        "network: Kosmos cannot be reached. The proxy answers"
    )
    assert "does not allow connections to Kosmos" in describe_failure(home, "https://other.firm.test")
    assert describe_failure(home, fake_network.service(fake_network.authority.issue_cert("other.test"))).startswith(
        "certificate:"
    )
    preferences.set_proxy(home, squid.url.replace("http:", "https:"))
    assert describe_failure(home, url).startswith("proxy: No secure connection")
    for unreachable_proxy in (f"127.0.0.1:{find_unused_port()}", "proxy.firm.test:8080"):
        preferences.set_proxy(home, unreachable_proxy)
        assert describe_failure(home, url).startswith(f"proxy: The proxy {unreachable_proxy} is not answering.")


def test_pac_fallback_is_used_and_missing_script_is_reported(home, fake_network, squid, set_policy):
    url = fake_network.service()
    script = fake_network.script(
        f'return "PROXY 127.0.0.1:{find_unused_port()}; PROXY {squid.url.removeprefix("http://")}"'
    )
    set_policy(proxy=script)
    assert describe_failure(home, url) == "nothing" and squid.url in check_stages(home, url)["proxy"]
    set_policy(proxy=f"{script}.gone")
    assert describe_failure(home, url).startswith("proxy: The proxy script in Casekey's settings could not be fetched")
    fake_network.known_names.add(HOST)
    assert describe_failure(home, url) == "nothing" and "could not be fetched" in check_stages(home, url)["proxy"]


def test_environment_only_proxy_fails_if_direct_route_fails(home, fake_network, squid, monkeypatch):
    url = fake_network.service()
    monkeypatch.setenv("HTTPS_PROXY", squid.url)
    failure = describe_failure(home, url)
    assert failure.startswith("proxy: The proxy is set only in your environment variables") and squid.url in failure
    fake_network.known_names.add(HOST)
    assert describe_failure(home, url) == "nothing"


@pytest.mark.parametrize("kind", ["ntlm", "negotiate"])
def test_windows_authentication_is_reported_with_or_without_a_password(home, fake_network, kind):
    with Squid(kind) as squid:
        preferences.set_proxy(home, squid.url)
        assert "wants Windows sign-in" in describe_failure(home, URL)
        preferences.set_proxy_login(home, USER, PASSWORD)
        assert "wants Windows sign-in" in describe_failure(home, URL)


def test_proxy_password_is_requested_stored_replaced_and_erased(home, fake_network, authenticating_proxy):
    url = fake_network.service()
    preferences.set_proxy(home, authenticating_proxy.url)
    assert "wants a user name and password" in describe_failure(home, url)
    preferences.set_proxy_login(home, USER, "CANARY wrong")
    old_network = home.get_network()
    assert (
        "does not accept your user name and password" in (failure := describe_failure(home, url))
        and "CANARY" not in failure
    )
    preferences.set_proxy_login(home, USER, PASSWORD)
    assert describe_failure(home, url) == "nothing" and old_network != home.get_network() == home.get_network()
    assert not any("Proxy-Authorization" in headers for headers in fake_network.server.requests)
    (keychain_file,) = find_files_containing(home.state_directory, "CANARY")  # the sample's keychain is a directory
    assert keychain_file.parent != home.state_directory
    preferences.erase_proxy_login(home)
    assert not find_files_containing(home.state_directory, "CANARY") and not home.settings.read().stray_secrets


def test_rejected_proxy_password_is_sent_only_once(home, fake_network, authenticating_proxy):
    url = fake_network.service()
    preferences.set_proxy(home, authenticating_proxy.url)
    preferences.set_proxy_login(home, "sam", "last month's")
    for _ in range(3):
        assert "does not accept your user name and password" in describe_failure(home, url)
    assert sum(line.endswith("407 sam") for line in authenticating_proxy.log()) == 1


def test_proxy_password_is_scoped_to_its_proxies(home, fake_network):
    preferences.set_proxy(home, fake_network.script('return "PROXY a:1; PROXY b:2; DIRECT"'))
    assert preferences.set_proxy_login(home, USER, PASSWORD) == ["http://a:1", "http://b:2"]
    fake_network.script('return "PROXY c:3; PROXY b:2; DIRECT"')
    assert [route.login for route in resolve_routes(URL, home.get_network())] == [None, (USER, PASSWORD), None]
    home.settings.set(proxy="http://a:2")
    assert resolve_routes(URL, home.get_network())[0].login is None
    preferences.set_proxy(home, "c:3")
    assert not find_files_containing(home.state_directory, "CANARY")


def test_keychain_is_read_only_when_a_proxy_is_used(home, fake_network, monkeypatch):
    def raise_keychain_locked(*_):
        raise KeychainError("Locked.")

    fake_network.system = parse_windows_settings("", "a:1", "*.firm.test")
    preferences.set_proxy_login(home, USER, PASSWORD)
    monkeypatch.setattr(type(home.get_keychain()), "get", raise_keychain_locked)
    assert resolve_routes(URL, home.get_network())[0].proxy == ""
    assert describe_failure(home, "https://elsewhere.test").startswith("proxy: Locked.")
    monkeypatch.setattr(type(home.get_keychain()), "put", raise_keychain_locked)
    with pytest.raises(KeychainError):
        preferences.set_proxy_login(home, USER, PASSWORD)
    assert not home.settings.read().proxy_login_id


@pytest.mark.parametrize(
    ("proxy", "user", "password", "expected_message"),
    [
        ("direct", "pat", "CANARY", "No proxy is in use"),
        ("a:1", "pat", "\n", "missing"),
        ("a:1", "pat:CANARY", "CANARY", "colon"),
        ("a:1", "pat", "CANARY" * 300, "too long"),
    ],
    ids=range(4),
)
def test_invalid_proxy_login_is_rejected(home, fake_network, proxy, user, password, expected_message):
    preferences.set_proxy(home, proxy)
    with pytest.raises(InvalidInputError, match=expected_message) as raised:
        preferences.set_proxy_login(home, user, password)
    assert "CANARY" not in str(raised.value) and not find_files_containing(home.state_directory, "CANARY")


def test_settings_command_reads_password_from_stdin(home, fake_network, authenticating_proxy, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{PASSWORD}\r\n".encode("utf-16")), "utf-8"))
    assert (
        main(
            ["settings", "--proxy", authenticating_proxy.url, "--proxy-user", USER, "--home", str(home.state_directory)]
        )
        == 0
    )
    output = capsys.readouterr().out
    assert "Proxy password: in the keychain" in output and "CANARY" not in output
    assert describe_failure(home, fake_network.service()) == "nothing"
    assert main(["settings", "--proxy-user", "", "--home", str(home.state_directory)]) == 0
    assert "Proxy password: none" in capsys.readouterr().out
