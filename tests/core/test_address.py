import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from desktop.core.errors import InvalidInputError
from desktop.core.network.address import (
    MAX_ADDRESS_LENGTH,
    is_loopback,
    is_script,
    normalize_proxy_setting,
    parse_origin,
)

TOKEN = "Zq7xT0b9LmN4pR2sV6wY8aC1dE3fG5hJ0kQ_u-iOoPz"


@pytest.mark.parametrize(
    "text",
    [
        "kosmos.example.com",
        "HTTPS://KOSMOS.Example.COM/",
        "https://kosmos.example.com/matters/7/?tab=a@b#notes",
        "\ufeff https://kosmos.\u200bexample.com\u00a0\r\n",
        "“https://kosmos.example.com”,",
        "(<https://kosmos.example.com>).",
        "https://kosmos.example.com.:443",
        "http://kosmos.example.com:80",
        "http://kosmos.example.com:443",
        "//kosmos.example.com",
        "kosmos.example.com/login?next=https://other.example.com",
        "ｋｏｓｍｏｓ。example.com",
    ],
)
def test_equivalent_urls_normalize_to_one_origin(text):
    assert parse_origin(text) == "https://kosmos.example.com"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kosmos:8443", "https://kosmos:8443"),
        ("http://10.0.0.5:8000/x", "https://10.0.0.5:8000"),
        ("Straße.example", "https://xn--strae-oqa.example"),
        ("[2001:DB8:0::1]:443", "https://[2001:db8::1]"),
        ("http://[::1]:8000/", "http://[::1]:8000"),
        ("http://LOCALHOST:80", "http://localhost"),
        ("http://127.0.0.1:443", "http://127.0.0.1:443"),
        ("localhost:8000", "https://localhost:8000"),
        ("http://localhost.example.com", "https://localhost.example.com"),
        ("http://127.0.0.1.example.com", "https://127.0.0.1.example.com"),
    ],
)
def test_host_port_and_scheme_normalization(text, expected):
    assert parse_origin(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "missing"),
        (f"https://me:{TOKEN}@kosmos.example.com", "password"),
        ("https://a.example.com\\@b.example.com", "password"),
        ("ftp://kosmos.example.com", "https://"),
        ("https://eur01.safelinks.protection.outlook.com/?url=x", "e-mail filter"),
        ("a" * (MAX_ADDRESS_LENGTH + 1), "longer"),
        *[
            (invalid_text, "not a web address")
            for invalid_text in (
                *(TOKEN, f"https://{TOKEN}", f"a.example.com:{TOKEN}", "javascript:alert(1)", "https://"),
                *("two words", "a.example\n.com", "a..com", "-a.com", "a.com:0", "a.com:70000", "127.1"),
                *("0x7f.0.0.1", "2130706433", "[::1]x", "[fe80::1%eth0]", "https//a.com", "https:/a.com"),
            )
        ],
    ],
)
def test_rejection_names_cause_without_echoing_input(text, cause):
    with pytest.raises(InvalidInputError, match=cause) as caught:
        parse_origin(text)
    assert TOKEN.lower() not in f"{caught.value} {caught.value.details}".lower()


def test_loopback_detection():
    assert all(map(is_loopback, ["http://localhost:1", "https://127.0.0.2", "http://[::1]"]))
    assert not any(map(is_loopback, ["https://localhost.example.com", "https://10.0.0.1", "", "http://["]))


URL_FRAGMENTS = ["http://", "https://", "localhost", "[::1]", ":80", ":443", "a", "ü", "1", *"./:@[]-_ \\%#"]


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(URL_FRAGMENTS) | st.text(max_size=2), max_size=7).map("".join))
def test_normalization_is_idempotent_and_allows_http_only_for_loopback(text):
    try:
        result = parse_origin(text)
    except InvalidInputError:
        return
    assert parse_origin(result) == result
    assert result.isascii()
    assert result.startswith("https://") or is_loopback(result)


@pytest.mark.parametrize(
    ("text", "expected", "script"),
    [
        (" ", "", False),
        (" “Direct”\n", "direct", False),
        ("Proxy.Firm.test:8080/", "http://proxy.firm.test:8080", False),
        ("HTTPS://[FD00::1]:3128", "https://[fd00::1]:3128", False),
        ("\u200bhttp://WPAD.firm.test/Office/Proxy.pac?p=Ab", "http://wpad.firm.test/Office/Proxy.pac?p=Ab", True),
        ("wpad.firm.test/wpad.dat", "http://wpad.firm.test/wpad.dat", True),
        ('"C:\\Program Files\\IT\\proxy.pac"', "C:\\Program Files\\IT\\proxy.pac", True),
        ("\\\\files\\it\\proxy.pac", "\\\\files\\it\\proxy.pac", True),
        ("/etc/Proxy.pac", "/etc/Proxy.pac", True),
        ("file:///etc/proxy.pac", "file:///etc/proxy.pac", True),
    ],
)
def test_proxy_setting_normalizes_to_proxy_script_or_direct(text, expected, script):
    assert (
        normalize_proxy_setting(text) == normalize_proxy_setting(expected) == expected and is_script(expected) == script
    )


@pytest.mark.parametrize(
    "text", ["me:CANARY@proxy:1", "http://me:12/CANARY@proxy", "socks5://proxy:1", "proxy:99999", "proxy.pac", "/a\0b"]
)
def test_invalid_proxy_settings_are_rejected(text):
    with pytest.raises(InvalidInputError) as caught:
        normalize_proxy_setting(text)
    assert "CANARY" not in str(caught.value)
