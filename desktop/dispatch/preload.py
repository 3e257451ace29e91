"""Loading what the first call needs while the server is idle."""

import gc
import importlib
import ssl
import sys
from contextlib import suppress

from desktop.core.network.route import Network
from desktop.core.network.tls import get_shared_tls_context

_NETWORK_MODULES = ["httpx", "httpcore", "desktop.core.network.system_proxy", "desktop.core.network.proxy_script"]
_KEYCHAIN_MODULES = {
    "win32": ["keyring.backends.Windows"],
    "darwin": ["keyring.backends.macOS"],
    "linux": ["keyring.backends.SecretService", "cryptography.hazmat.backends.openssl"],
}


def preload_for_calls(url: str, network: Network, uses_keychain: bool) -> None:
    """Importing the keychain's library sends it no request, so the user sees no prompt."""
    for module in _NETWORK_MODULES + (_KEYCHAIN_MODULES.get(sys.platform, []) if uses_keychain else []):
        importlib.import_module(module)
    tls = get_shared_tls_context(url, network.ca_file).wrap_bio(
        ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="none"
    )
    with suppress(ssl.SSLWantReadError):
        tls.do_handshake()  # in memory: OpenSSL loads its algorithms at the first one
    gc.freeze()  # otherwise the first call would trigger a collection that traverses all of these objects
