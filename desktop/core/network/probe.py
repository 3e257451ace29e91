"""Probing a proxy directly, without a token, to diagnose a failed route."""

import http.client
import ssl
from contextlib import closing
from urllib.parse import urlsplit

PROBE_TIMEOUT_SECONDS = 2  # short, since the probe follows a failure while the caller is still waiting


def fetch_auth_schemes(url: str, proxy: str, context: ssl.SSLContext) -> set[str]:
    """Return the authentication schemes that `proxy` offers, in lower case; httpx drops them. Sends no password."""
    service = urlsplit(url)
    with closing(_create_connection(proxy, context)) as connection:
        try:
            connection.request("CONNECT", service.netloc if service.port else f"{service.netloc}:443")
            with connection.getresponse() as response:
                challenges = ",".join(response.headers.get_all("Proxy-Authenticate", []))
        except OSError, http.client.HTTPException:
            return set()
    return {challenge.strip().partition(" ")[0].lower() for challenge in challenges.split(",")}


def probe_proxy(proxy: str, context: ssl.SSLContext) -> OSError | None:
    """Return the error from connecting to `proxy` itself, or None."""
    with closing(_create_connection(proxy, context)) as connection:
        try:
            connection.connect()
        except OSError as error:
            return error
    return None


def _create_connection(proxy: str, context: ssl.SSLContext) -> http.client.HTTPConnection:
    parts = urlsplit(proxy)
    if parts.scheme == "https":
        return http.client.HTTPSConnection(parts.netloc, timeout=PROBE_TIMEOUT_SECONDS, context=context)
    return http.client.HTTPConnection(parts.netloc, timeout=PROBE_TIMEOUT_SECONDS)
