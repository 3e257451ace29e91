"""Doctor's checks of each stage of a network connection to a service. No token is sent."""

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

from desktop.core.errors import CasekeyError, KeychainError, UntrustedCertificateError
from desktop.core.network import local_network
from desktop.core.network.failures import NameResolutionError, ProxyRefusedError
from desktop.core.network.route import Network, Route, resolve_routes
from desktop.core.network.tls import create_tls_context
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Connection

type StageResult = tuple[str, str | CasekeyError]


def check_network_stages(home: AppEnvironment, connection: Connection) -> Iterator[StageResult]:
    """Yield each stage's name with a success message or an error. Stop after the first error."""
    network, url = home.get_network(), connection.url
    try:
        home.require_allowed(url)
    except CasekeyError as error:
        yield "address", error
        return
    try:
        create_tls_context(network.ca_file if url.startswith("https:") else "")
        routes = resolve_routes(url, network)
    except CasekeyError as error:  # raised before connecting, so the other stages are untested
        yield _get_failed_stage(error), error
        return
    route, failure = _find_working_route(routes, connection, network)
    if not failure and route.proxy and route.source == "environment variables":
        failure = _check_without_proxy_variables(route, connection, network)
    for stage, message in _describe_stages(route, url):
        if failure and stage == _get_failed_stage(failure):
            yield stage, failure
            return
        yield stage, message


def get_local_network_notice(home: AppEnvironment, connection: Connection) -> str:
    """Doctor has the app's or the terminal's Local Network permission, so its success says nothing about Claude's."""
    with suppress(CasekeyError):  # reported by `check_network_stages`
        if local_network.needs_permission(
            resolve_routes(connection.url, home.get_network())[0].proxy or connection.url
        ):
            hint = local_network.PERMISSION_HINT
            return f"This cannot be tried for Claude. If Claude cannot reach {connection.service}: {hint}"
    return ""


def _find_working_route(
    routes: list[Route], connection: Connection, network: Network
) -> tuple[Route, CasekeyError | None]:
    """Return the first working route and None, or else the primary route and its error."""
    from desktop.core.network import diagnosis  # lazy imports: they load httpx
    from desktop.core.network.connection import probe_route

    url, errors = connection.url, []
    for route in routes:
        if not (error := probe_route(url, route, create_tls_context(network.ca_file if "https:" in url else ""))):
            return route, None
        errors.append(error)
    return routes[0], diagnosis.diagnose_connection_error(errors[0], connection.service, url, routes[0], network)


def _check_without_proxy_variables(route: Route, connection: Connection, network: Network) -> CasekeyError | None:
    _, failure = _find_working_route(resolve_routes(connection.url, network, environment={}), connection, network)
    if not failure:
        return None
    return ProxyRefusedError(
        "The proxy is set only in your environment variables, which Claude does not pass on to Casekey.",
        f"Enter {route.proxy} as the proxy under Settings in Casekey.",
        f"Without the proxy: {failure.title} {failure.details}",
    )


def _get_failed_stage(error: CasekeyError) -> str:
    if isinstance(error, ProxyRefusedError | KeychainError):
        return "proxy"
    if isinstance(error, NameResolutionError):
        return "name"
    return "certificate" if isinstance(error, UntrustedCertificateError) else "network"


def _describe_stages(route: Route, url: str) -> Iterator[tuple[str, str]]:
    proxy_message = f"Through {route.proxy}, from {route.source}." if route.proxy else "None is used for this address."
    yield "proxy", f"{route.script_error} {proxy_message}".strip()
    if not route.proxy:  # a proxy resolves the host name itself
        yield "name", f"{urlsplit(url).hostname} is known on this network."
    yield "network", f"{url} answers."
    yield "certificate", "It is trusted." if url.startswith("https:") else "None is needed here."
