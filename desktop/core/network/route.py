"""Selecting the route to a service, direct or through a proxy, as the system browser would."""

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import unquote, urlsplit

from desktop.core.errors import InvalidInputError
from desktop.core.network.address import DIRECT, is_loopback, is_script, normalize_proxy_setting
from desktop.core.network.failures import ProxyRefusedError

type Login = tuple[str, str]  # a proxy's user name and password
ProxySource = Literal["Casekey's settings", "this computer's settings", "environment variables"]

_SOCKS = re.compile(r"socks\w*://", re.IGNORECASE)

# A proxy password is often the Windows password, and a few consecutive failures lock that account.
LOGIN_COOLDOWN_SECONDS = 600
_login_rejected_at: dict[tuple[Route, str], float] = {}


@dataclass(frozen=True)
class Network:
    proxy: str = ""  # a result of `normalize_proxy_setting`
    ca_file: str = ""
    login_id: str = ""  # changes with the password, so that the Networks compare unequal
    read_logins: Callable[[], Mapping[str, Login]] = field(default=dict, compare=False, repr=False)  # by proxy


@dataclass(frozen=True)
class Route:
    proxy: str = ""  # "" for a direct connection
    login: Login | None = field(default=None, repr=False)
    source: ProxySource = field(default="this computer's settings", compare=False)
    script_error: str = field(default="", compare=False)  # a user-facing sentence, if the PAC script failed
    is_login_withheld: bool = field(default=False, compare=False)  # because the proxy recently rejected it


def resolve_routes(url: str, network: Network, environment: Mapping[str, str] = os.environ) -> list[Route]:
    """Return the routes to `url` in priority order. May block: call it in a thread, once per set of new connections."""
    routes = _select_routes(url, network, environment)
    logins = network.read_logins() if any(route.proxy for route in routes) else {}
    return [
        _strip_rejected_login(replace(route, login=route.login or logins.get(route.proxy)), network) for route in routes
    ]


def record_rejected_login(route: Route, network: Network) -> None:
    """Withhold `route.login` in this process for LOGIN_COOLDOWN_SECONDS, or until `network.login_id` changes."""
    _login_rejected_at[route, network.login_id] = time.time()


def _strip_rejected_login(route: Route, network: Network) -> Route:
    if abs(time.time() - _login_rejected_at.get((route, network.login_id), 0)) < LOGIN_COOLDOWN_SECONDS:
        return replace(route, login=None, is_login_withheld=True)
    return route


def _select_routes(url: str, network: Network, environment: Mapping[str, str]) -> list[Route]:
    if network.proxy == DIRECT or not url.startswith("https:"):
        return [Route(source="Casekey's settings")]
    if network.proxy and not is_script(network.proxy):
        return [Route(network.proxy, source="Casekey's settings")]
    if is_loopback(url):
        return [Route()]

    # Imported late: a server's launch does not need them.
    from desktop.core.network import proxy_rules, proxy_script, system_proxy

    source: ProxySource
    if network.proxy:
        source, rules = "Casekey's settings", proxy_rules.ProxyRules(script=network.proxy)
    elif rules := system_proxy.read_system_rules():  # before variables, which Claude's servers may lack
        source = "this computer's settings"
    else:
        source, rules = "environment variables", proxy_rules.parse_proxy_variables(environment)
    proxies: Sequence[str] = rules.get_proxies(url)
    script_error = ""
    if rules.script:
        try:
            proxies = proxy_script.run_proxy_script(rules.script, url, network.ca_file)
        except proxy_script.ProxyScriptError as error:  # browsers fall back too, which is what works off site
            script_error = f"The proxy script in {source} {error}."
    return [
        replace(route, source=source, script_error=script_error)
        for route in _build_supported_routes(proxies or [""], source)
    ]


def _build_supported_routes(proxies: Sequence[str], source: ProxySource) -> list[Route]:
    routes = [_parse_route(proxy, source) for proxy in proxies if not _SOCKS.match(proxy)]
    if not routes:
        raise ProxyRefusedError(
            f"The proxy in {source} is a SOCKS proxy, which Casekey cannot use.",
            "Ask IT for an HTTP proxy, and enter it under Settings in Casekey.",
        )
    return list(dict.fromkeys(routes))


def _parse_route(proxy: str, source: ProxySource) -> Route:
    if not proxy:
        return Route()
    try:
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        address = normalize_proxy_setting(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}")
    except ValueError, InvalidInputError:
        raise ProxyRefusedError(
            f"The proxy in {source} is not an address that Casekey can use.",
            "Ask IT for the proxy's address, and enter it under Settings in Casekey.",
        ) from None
    return Route(address, (unquote(parts.username), unquote(parts.password or "")) if parts.username else None)
