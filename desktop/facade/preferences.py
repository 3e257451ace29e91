"""Network settings shared by all connections: proxy, proxy login and CA file."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from desktop.core.errors import CasekeyError, InvalidInputError
from desktop.core.network.address import normalize_proxy_setting
from desktop.core.network.route import Network, resolve_routes
from desktop.core.network.tls import create_tls_context
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.keychain import MAX_SECRET_LENGTH
from desktop.core.state.network_settings import encode_login_secret, format_login_item_name
from desktop.core.state.secrets import erase_orphaned_secrets, link_own_record
from desktop.core.state.settings import Settings

_PLACEHOLDER_URL = "https://casekey.invalid"  # used only to resolve the default proxy; never contacted


def read_settings(home: AppEnvironment) -> Settings:
    return home.settings.read()


def set_proxy(home: AppEnvironment, text: str) -> None:
    """Set the proxy, or use the system proxy if `text` is empty. A change erases the stored proxy login."""
    proxy, old_proxy = normalize_proxy_setting(text), home.settings.read().proxy
    home.settings.set(proxy=proxy)
    if proxy != old_proxy and not home.read_policy().proxy:
        erase_proxy_login(home)


def set_proxy_login(home: AppEnvironment, user: str, password: str) -> list[str]:
    """Store the login in the keychain, scoped to the proxies now in use. Return those proxies."""
    user, password = user.strip(), password.strip("\r\n")
    if not user or not password:
        raise InvalidInputError("The proxy's user name or password is missing.", "Enter both.")
    if ":" in user:
        raise InvalidInputError(
            "A proxy's user name cannot have a colon in it.", "Enter the name and the password apart."
        )
    if not (proxies := _list_active_proxies(home)):
        raise InvalidInputError(
            "No proxy is in use, so there is none to give a password to.", "Save the proxy's address first."
        )
    secret, login_id = encode_login_secret(proxies, (user, password)), os.urandom(6).hex()
    if len(secret) > MAX_SECRET_LENGTH:
        raise InvalidInputError("That user name and password are too long for the keychain.", "Check what you pasted.")
    link_own_record(home)
    _set_login_id(home, login_id)  # first, so that a crash leaves no orphaned password
    try:
        home.get_keychain().put(format_login_item_name(login_id), secret)
    except CasekeyError:
        _set_login_id(home, "")
        raise
    with suppress(CasekeyError):  # the old item stays queued for erasure, and Doctor reports it
        erase_orphaned_secrets(home)
    return proxies


def erase_proxy_login(home: AppEnvironment) -> None:
    if home.settings.read_other_keychains():
        link_own_record(home)
    if home.settings.read().proxy_login_id:
        _set_login_id(home, "")
        erase_orphaned_secrets(home)


def _set_login_id(home: AppEnvironment, login_id: str) -> None:
    def update_settings(settings: Settings) -> Settings:
        old_items = {format_login_item_name(settings.proxy_login_id)} if settings.proxy_login_id else set()
        return replace(settings, proxy_login_id=login_id, stray_secrets=settings.stray_secrets | old_items)

    home.settings.update_settings(update_settings)


def _list_active_proxies(home: AppEnvironment) -> list[str]:
    active_network = home.get_network()
    network = Network(active_network.proxy, active_network.ca_file)
    urls = {connection.url for connection in home.settings.read().connections.values()} | set(
        home.read_policy().addresses.values()
    )
    return sorted(
        {route.proxy for url in {*urls, _PLACEHOLDER_URL} for route in resolve_routes(url, network) if route.proxy}
    )


def set_ca_file(home: AppEnvironment, file: Path | None) -> None:
    path = str(file.absolute()) if file else ""
    create_tls_context(path)
    home.settings.set(ca_file=path)
