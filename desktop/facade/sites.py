"""Detection, from a URL alone, of the service and of how it issues tokens."""

from contextlib import suppress
from dataclasses import dataclass

from desktop.core.errors import InvalidInputError, WrongServiceError
from desktop.core.network.address import parse_origin  # noqa: F401
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Connection
from desktop.facade.service_queries import run_with_timeout
from desktop.services.interface.service import Service, TokenRoute
from desktop.services.paste import MAX_PASTE_LENGTH, PastedConnection, parse_paste  # noqa: F401
from desktop.services.registry import SERVICES, get_service


@dataclass(frozen=True)
class Site:
    """One firm's installation of a service."""

    service: Service
    url: str
    route: TokenRoute
    key_page: str


def resolve_service_url(home: AppEnvironment, kind: str, url: str | None) -> str:
    if url := url or home.read_policy().addresses.get(kind):
        return url
    raise InvalidInputError(
        f"Casekey also needs the address of your {SERVICES[kind].label}.", "Copy it from your browser."
    )


def parse_mcp_path(address: str, kind: str) -> str:
    """Return the MCP server path in `address`, which was entered separately from its token, or ""."""
    with suppress(InvalidInputError):
        return parse_paste(address, kind).path
    return ""


def find_site(home: AppEnvironment, url: str, kind: str | None = None) -> Site:
    """Detect the service at `url` without a token. One that has no discovery is assumed if `kind` names it."""
    home.require_allowed(url)
    candidates = [SERVICES[kind]] if kind else list(SERVICES.values())
    last_error = WrongServiceError("Casekey does not recognise that address.")
    for service in candidates:
        if kind or service.discover:
            try:
                features = (
                    run_with_timeout(service.label, service.discover(url, home.get_network()))
                    if service.discover
                    else ()
                )
                return Site(service, url, service.get_token_route(frozenset(features)), url + service.token.page)
            except WrongServiceError as error:
                last_error = error
    undetectable_labels = " or ".join(service.label for service in candidates if not service.discover)
    hint = (
        f"{last_error.advice} If it is your {undetectable_labels}, paste your key in its place."
        if undetectable_labels
        else last_error.advice
    )
    raise WrongServiceError(last_error.title, hint.strip(), last_error.details)


def get_cached_site(connection: Connection) -> Site:
    """Return the site as of the last probe of `connection`."""
    service = get_service(connection)
    return Site(
        service,
        connection.url,
        service.get_token_route(connection.abilities.features),
        service.token.get_page_url(connection),
    )
