"""The effective proxy, proxy credentials and CA file."""

import json

from desktop.core.access.policy import Policy
from desktop.core.network.route import Login, Network
from desktop.core.state.keychain import Keychain
from desktop.core.state.settings import Settings


def build_network(settings: Settings, policy: Policy, keychain: Keychain) -> Network:
    """The keychain is not accessed until a proxy is used."""

    def read_logins() -> dict[str, Login]:
        if not (secret := settings.proxy_login_id and keychain.get(format_login_item_name(settings.proxy_login_id))):
            return {}
        proxies, user, password = json.loads(secret)
        return dict.fromkeys(proxies, (user, password))

    proxy, ca_file = policy.proxy or settings.proxy, policy.ca_file or settings.ca_file
    return Network(proxy, ca_file, settings.proxy_login_id, read_logins)


def format_login_item_name(login_id: str) -> str:
    return f"Casekey proxy {login_id}"


def encode_login_secret(proxies: list[str], login: Login) -> str:
    """`proxies` is stored with the password, so that editing the settings cannot send it to another proxy."""
    return json.dumps([proxies, *login])
