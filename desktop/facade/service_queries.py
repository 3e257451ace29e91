"""Casekey's own requests to a service. All of them block, so the GUI calls them on a worker thread."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import Any

from desktop.core.errors import CasekeyError, InvalidInputError, ServiceConnectionError, ServiceError
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.secrets import read_connection_and_secret
from desktop.core.state.settings import Capabilities, Connection
from desktop.core.system.files import translate_save_errors, write_atomically
from desktop.services.registry import get_backend, get_service

TIMEOUT_SECONDS = 45


def probe_capabilities(home: AppEnvironment, connection: Connection, secret: str) -> Capabilities:
    """Probe the service, and raise unless it accepts `secret`. `connection` need not be stored."""
    return _run_query(home, connection, secret, get_backend(connection).probe)


def recheck_connection(home: AppEnvironment, name: str) -> Connection:
    """Probe with the stored token, and store the capabilities or error for the tray and the next tool list."""
    connection = home.settings.read().connection(name)
    home.require_allowed(connection.url)
    try:
        connection, secret = read_connection_and_secret(home, connection)
        capabilities = probe_capabilities(home, connection, secret)
    except ServiceConnectionError as error:
        home.settings.record_connection_error(connection, error)
        raise
    home.settings.record_abilities(connection, capabilities, fault=None)
    return home.settings.read().connection(name)


def find_matters(home: AppEnvironment, name: str, query: str = "") -> dict[int, str]:
    """Return open matters' names by id, ignoring walls, for the matter picker."""
    connection = home.settings.read().connection(name)
    return query_with_stored_token(home, connection, lambda client: get_backend(connection).matters(client, query))


def query_with_stored_token[T](home: AppEnvironment, connection: Connection, query: Callable[[Any], Awaitable[T]]) -> T:
    home.require_allowed(connection.url)
    return _run_query(home, *read_connection_and_secret(home, connection), query)


def download_api_docs(home: AppEnvironment, name: str, file: Path) -> None:
    connection = home.settings.read().connection(name)
    home.require_allowed(connection.url)
    if not (fetch := get_service(connection).fetch_api_docs):
        raise InvalidInputError(f"{connection.service} has no API docs to download.")
    content = run_with_timeout(connection.service, fetch(connection, home.get_network()))
    with translate_save_errors("the API docs"):
        write_atomically(file, content)


def run_with_timeout[T](service: str, awaitable: Awaitable[T]) -> T:
    import asyncio  # lazy import: not needed to open the setup window

    try:
        return asyncio.run(asyncio.wait_for(awaitable, TIMEOUT_SECONDS))
    except TimeoutError:
        raise ServiceError(f"{service} took too long to answer.", "Try again in a moment.") from None


def _run_query[T](home: AppEnvironment, connection: Connection, secret: str, query: Callable[[Any], Awaitable[T]]) -> T:
    async def open_and_query() -> T:
        async with aclosing(backend.open(home, connection, secret)) as client:
            return await query(client)

    home.require_allowed(connection.url)
    backend = get_backend(connection)
    try:
        return run_with_timeout(connection.service, open_and_query())
    except CasekeyError as error:
        raise backend.explain(error, connection, connection.rules) from None
