"""Route selection. The Windows and macOS values follow those systems' formats but were not captured from them."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from desktop.core.network import proxy_script, system_proxy
from desktop.core.network.failures import ProxyRefusedError
from desktop.core.network.proxy_rules import parse_macos_settings, parse_windows_settings
from desktop.core.network.route import Network, resolve_routes
from tests.support.fake_network import FakeNetwork, run_web_server
from tests.support.squid import find_unused_port, require_program

URL = "https://kosmos.firm.test"
PROXY_A, PROXY_B = "http://a:1", "http://b:2"


@pytest.fixture
def fake_network(tmp_path, monkeypatch):
    with FakeNetwork(tmp_path, monkeypatch) as network:
        yield network


def resolve_proxies(url=URL, setting="", **variables):
    return [route.proxy for route in resolve_routes(url, Network(setting), variables)]


@pytest.mark.parametrize(
    ("bypass_rules", "url", "direct"),
    [
        ("*.firm.test;<local>", URL, True),
        ("*.firm.test;<local>", "https://kosmos:8443", True),
        ("*.firm.test;<local>", "https://kosmos.otherfirm.test", False),
        ("*.firm.test;<local>", "https://kosmos.firm.test.example", False),
        ("<local>", "https://10.0.0.5", False),
        ("<local>", "https://[fd00::5]", False),
        ("<-loopback>; KOSMOS.* ;", URL, True),
        ("10.*;192.168.*", "https://10.0.0.5", True),
        ("10.*", "https://110.0.0.5", False),
        ("firm.test", URL, False),
        (".firm.test", URL, True),
        ("https://kosmos.firm.test/", URL, True),
        ("http://kosmos.firm.test", URL, False),
        ("*.firm.test:443", URL, True),
        ("*.firm.test:8443", URL, False),
        ("[fd00::5]", "https://[fd00::5]", True),
        ("[;(;/;:;10.0.0.0/99", URL, False),
    ],
)
def test_windows_bypass_rules(fake_network, bypass_rules, url, direct):
    fake_network.system = parse_windows_settings("", "a:1", bypass_rules)
    assert resolve_proxies(url) == ["" if direct else PROXY_A]


@pytest.mark.parametrize(
    ("servers", "expected"),
    [
        ("http=a:1;https=a:1;socks=a:2", [PROXY_A]),
        ("http=a:1;https=b:2;ftp=c:3", [PROXY_B]),
        ("http=a:1 HTTPS=http://b:2/", [PROXY_B]),
        ("http=a:1", [""]),
        ("a:1;b:2", [PROXY_A, PROXY_B]),
        ("", [""]),
    ],
)
def test_windows_proxy_list_is_selected_by_scheme(fake_network, servers, expected):
    fake_network.system = parse_windows_settings("", servers, "")
    assert resolve_proxies() == expected


def test_unusable_proxy_is_reported_without_password(fake_network):
    with pytest.raises(ProxyRefusedError, match="environment variables is not an address") as caught:
        resolve_proxies(HTTPS_PROXY="http://me:CANARY@[a:1")
    assert "CANARY" not in f"{caught.value}{caught.value.details}"
    fake_network.system = parse_windows_settings("", "socks=a:2", "*.firm.test")
    assert resolve_proxies() == [""]
    with pytest.raises(ProxyRefusedError, match="SOCKS"):
        resolve_proxies("https://elsewhere.test")


def test_macos_settings(fake_network):
    values = {"HTTPSEnable": 1, "HTTPSProxy": "a", "HTTPSPort": 1, "SOCKSEnable": 1, "SOCKSProxy": "b", "SOCKSPort": 2}
    values |= {"ExceptionsList": ["*.local", "169.254/16"], "ExcludeSimpleHostnames": 1, "FTPPassive": 1}
    values |= {
        "ProxyAutoConfigEnable": 0,
        "ProxyAutoConfigURLString": Path(fake_network.script('return "PROXY b:2"')).as_uri(),
    }
    fake_network.system = parse_macos_settings(values)
    hosts = ("kosmos.firm.test", "kosmos.local", "169.254.3.4", "169.253.3.4", "kosmos")
    assert [resolve_proxies(f"https://{host}") for host in hosts] == [[PROXY_A], [""], [""], [PROXY_A], [""]]
    fake_network.system = parse_macos_settings(values | {"HTTPSEnable": 0, "SOCKSEnable": 0})
    assert resolve_proxies() == [""]
    fake_network.system = parse_macos_settings(values | {"ProxyAutoConfigEnable": 1})
    assert resolve_proxies() == [PROXY_B]


@pytest.mark.skipif(sys.platform != "linux", reason="GNOME")
def test_gnome_settings_are_read_from_dconf_database(tmp_path, monkeypatch):
    for name in ("XDG_CONFIG_HOME", "GSETTINGS_BACKEND", "DCONF_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    (directory := tmp_path / ".config/dconf/keys").mkdir(parents=True)

    def set_proxy_mode(mode):
        (directory / "proxy").write_text(
            f"[system/proxy]\nmode='{mode}'\nignore-hosts=['firm.test', '10.0.0.0/8']\n"
            "autoconfig-url='http://wpad.firm.test/a.pac'\n[system/proxy/https]\nhost='a'\nport=1\n",
            encoding="utf-8",
        )
        subprocess.run([require_program("dconf"), "compile", directory.parent / "user", directory], check=True)

    set_proxy_mode("manual")
    assert [resolve_proxies(url) for url in (URL, "https://10.1.1.1", "https://elsewhere.test")] == [
        [""],
        [""],
        [PROXY_A],
    ]
    set_proxy_mode("auto")
    assert system_proxy.read_system_rules().script == "http://wpad.firm.test/a.pac"
    set_proxy_mode("none")
    assert not system_proxy.read_system_rules()


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"HTTPS_PROXY": "a:1", "ALL_PROXY": "socks5://b:2"}, PROXY_A),
        ({"https_proxy": PROXY_A, "HTTPS_PROXY": PROXY_B}, PROXY_A),
        ({"ALL_PROXY": PROXY_A}, PROXY_A),
        ({"HTTP_PROXY": PROXY_A}, ""),
        ({"NO_PROXY": "localhost,fd00::/8"}, ""),
        ({"HTTPS_PROXY": PROXY_A, "NO_PROXY": "localhost,fd00::/8"}, PROXY_A),
        ({"HTTPS_PROXY": PROXY_A, "NO_PROXY": "localhost, firm.test"}, ""),
        ({"HTTPS_PROXY": PROXY_A, "NO_PROXY": "irm.test"}, PROXY_A),
        ({"HTTPS_PROXY": PROXY_A, "no_proxy": "*"}, ""),
    ],
)
def test_proxy_environment_variables(fake_network, variables, expected):
    assert resolve_proxies(**variables) == [expected]


def test_password_in_variable_is_stripped_from_proxy_url(fake_network):
    (route,) = resolve_routes(URL, Network(), {"HTTPS_PROXY": "http://pat:CANARY%40@a:1"})
    assert (route.proxy, route.login) == (PROXY_A, ("pat", "CANARY@")) and "CANARY" not in repr(route)


def test_precedence_is_setting_then_system_then_variables(fake_network):
    fake_network.system = parse_windows_settings("", "a:1", "")
    assert resolve_proxies(HTTPS_PROXY=PROXY_B) == [PROXY_A]
    assert resolve_proxies(setting=PROXY_B) == [PROXY_B]
    assert resolve_proxies(setting="direct", HTTPS_PROXY=PROXY_B) == [""]
    assert (
        resolve_proxies("https://127.0.0.1:8443") == resolve_proxies("http://localhost:8000", setting=PROXY_B) == [""]
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_pac_script_returns_fallback_list(fake_network, encoding):
    body = """if (isPlainHostName(host) || shExpMatch(url, "*/secret*")) return "DIRECT";
        if (dnsDomainIs(host, ".firm.test")) return "PROXY a:1; SOCKS5 s:9;  https b:2;DIRECT;";"""
    assert resolve_proxies(f"{URL}/secret", fake_network.script(body, encoding)) == [PROXY_A, "https://b:2", ""]


def test_pac_script_is_fetched_directly_and_overrides_static_proxy(fake_network, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{find_unused_port()}")
    source = b'function FindProxyForURL(u, h) { return isInNet(h, "10.0.0.0", "255.0.0.0") ? "DIRECT" : "PROXY b:2" }'
    with run_web_server(source) as server:
        fake_network.system = parse_windows_settings(f"http://127.0.0.1:{server.server_port}/", "a:1", "")
        assert (resolve_proxies("https://10.1.2.3"), resolve_proxies("https://11.1.2.3")) == ([""], [PROXY_B])
    (route,) = resolve_routes(URL, Network(), {})
    assert route.proxy == PROXY_A and "could not be fetched" in route.script_error


def test_pac_script_over_https_requires_trusted_certificate(fake_network):
    source = b'function FindProxyForURL(u, h) { return "PROXY b:2" }'
    with run_web_server(source, fake_network.authority.issue_cert("127.0.0.1")) as server:
        script = f"https://127.0.0.1:{server.server_port}/proxy.pac"
        assert resolve_routes(URL, Network(script, str(fake_network.ca_file)))[0].proxy == PROXY_B
        assert "certificate" in resolve_routes(URL, Network(script))[0].script_error.lower()  # varies by platform


def test_pac_my_ip_address_is_source_address_for_script_server(fake_network):
    with run_web_server(b'function FindProxyForURL(u, h) { return "PROXY " + myIpAddress() + ":1" }') as server:
        assert resolve_proxies(setting=f"http://127.0.0.1:{server.server_port}/a.pac") == ["http://127.0.0.1:1"]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("if (", "has a mistake"),
        ("return missing(host)", "has a mistake"),
        ("return FindProxyForURL(url, host) + 1", "has a mistake"),
        ("", "gave no answer"),
        ('alert("hello"); return "nonsense"', "gave no answer"),
        (" " * proxy_script.MAX_SCRIPT_BYTES, "larger than 1 MB"),
    ],
    ids=range(6),
)
def test_invalid_pac_script_falls_back_to_direct_with_reason(fake_network, body, problem):
    (route,) = resolve_routes(URL, Network(fake_network.script(body)))
    assert route.proxy == "" and problem in route.script_error


def test_pac_evaluation_and_fetch_time_out(fake_network, monkeypatch):
    monkeypatch.setattr(proxy_script, "RUN_TIMEOUT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        for script in (
            fake_network.script("while (true) {}"),
            f"http://127.0.0.1:{unresponsive_server.getsockname()[1]}/a.pac",
        ):
            (route,) = resolve_routes(URL, Network(script))
            assert route.proxy == "" and "did not finish" in route.script_error
