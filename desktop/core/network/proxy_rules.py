"""A common representation of proxy settings, and parsers for each platform's format."""

import ipaddress
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

SIMPLE_HOST_RULE = "<local>"  # the bypass rule for every host name without a dot


@dataclass(frozen=True)
class ProxyRules:
    """Rules for https only, since Casekey uses plain http only for loopback."""

    script: str = ""
    proxies: tuple[str, ...] = field(default=(), repr=False)  # in priority order; may include a password
    bypass_rules: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.script or self.proxies)

    def get_proxies(self, url: str) -> tuple[str, ...]:
        """Return the static proxies for `url`, ignoring `script`."""
        parts = urlsplit(url)
        is_bypassed = any(
            _matches_bypass_rule(rule.lower(), parts.hostname or "", parts.port or 443) for rule in self.bypass_rules
        )
        return () if is_bypassed else self.proxies


def parse_windows_settings(script: str, servers: str, bypass_rules: str) -> ProxyRules:
    """Parse AutoConfigURL, ProxyServer (`a:1`, or `http=a:1;https=b:2;socks=c:3`) and ProxyOverride."""
    by_scheme: dict[str, list[str]] = {}
    for entry in _split_entries(servers):
        scheme, _, server = entry.lower().rpartition("=")
        by_scheme.setdefault(scheme, []).append(f"socks://{server}" if scheme == "socks" else server)
    proxies = by_scheme.get("https") or by_scheme.get("") or by_scheme.get("socks", [])
    return ProxyRules(script, tuple(proxies), _split_entries(bypass_rules))


def parse_macos_settings(values: Mapping[str, Any]) -> ProxyRules:
    """Parse the keys that `scutil --proxy` prints."""
    proxies = [
        _format_proxy_url(scheme, values[f"{key}Proxy"], values.get(f"{key}Port"))
        for key, scheme in (("HTTPS", "http"), ("SOCKS", "socks"))
        if values.get(f"{key}Enable") and values.get(f"{key}Proxy")
    ]
    bypass_rules = _split_entries(" ".join(values.get("ExceptionsList", [])))
    return ProxyRules(
        values.get("ProxyAutoConfigURLString", "") if values.get("ProxyAutoConfigEnable") else "",
        tuple(proxies),
        (*bypass_rules, SIMPLE_HOST_RULE) if values.get("ExcludeSimpleHostnames") else bypass_rules,
    )


def parse_gnome_settings(output: str) -> ProxyRules:
    """Parse the output of `gsettings list-recursively org.gnome.system.proxy`."""
    rows = re.findall(r"^org\.gnome\.system\.proxy\.?(\S*) (\S+) (.*)$", output, re.MULTILINE)
    values = {f"{group} {key}".strip(): value.strip("'") for group, key, value in rows}
    if values.get("mode") == "auto":
        return ProxyRules(script=values.get("autoconfig-url", ""))
    if values.get("mode") != "manual":
        return ProxyRules()
    proxies = [  # GNOME's http proxy also applies to https, unless an https proxy is set
        _format_proxy_url(scheme, values[f"{group} host"], values[f"{group} port"])
        for group, scheme in (("https", "http"), ("http", "http"), ("socks", "socks"))
        if values.get(f"{group} host") and values.get(f"{group} port", "0") != "0"
    ]
    return ProxyRules("", tuple(proxies[:1]), _with_subdomains(re.findall(r"'([^']+)'", values["ignore-hosts"])))


def parse_proxy_variables(environment: Mapping[str, str]) -> ProxyRules:
    def get_variable(name: str) -> str:
        return (environment.get(name) or environment.get(name.upper(), "")).strip()

    proxies = filter(None, (get_variable("https_proxy"), get_variable("all_proxy")))
    return ProxyRules("", tuple(proxies)[:1], _with_subdomains(_split_entries(get_variable("no_proxy"))))


def _format_proxy_url(scheme: str, host: str, port: object) -> str:
    host = host.rpartition("://")[2].strip("/ ")  # users enter full URLs in the host field
    return f"{scheme}://{host}:{port}" if port else f"{scheme}://{host}"


def _split_entries(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^;,\s]+", text))


def _with_subdomains(names: Iterable[str]) -> tuple[str, ...]:
    """In NO_PROXY and GNOME, `firm.test`, `.firm.test` and `*.firm.test` all match the domain and its subdomains."""
    domains = [name.removeprefix("*.").removeprefix(".") for name in names]
    return (*domains, *(f"*.{domain}" for domain in domains))


def _matches_bypass_rule(bypass_rule: str, host: str, port: int) -> bool:
    if bypass_rule == SIMPLE_HOST_RULE:
        return "." not in host and ":" not in host
    bypass_rule = bypass_rule.removeprefix("https://").removeprefix("*://").removesuffix("/")
    if port_match := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", bypass_rule):
        if int(port_match[2]) != port:
            return False
        bypass_rule = port_match[1]
    bypass_rule = bypass_rule.replace("[", "").replace("]", "")
    if short_cidr := re.fullmatch(r"([0-9.]+)(/[0-9]+)", bypass_rule):  # macOS writes 169.254/16
        bypass_rule = short_cidr[1] + ".0" * (3 - short_cidr[1].count(".")) + short_cidr[2]
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(bypass_rule, strict=False)
    return fnmatchcase(host, f"*{bypass_rule}" if bypass_rule.startswith(".") else bypass_rule)
