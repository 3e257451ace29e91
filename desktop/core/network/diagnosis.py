"""Mapping a connection error to a user-facing error that identifies the failing component."""

import re
import socket
import ssl
from urllib.parse import urlsplit

from desktop.core.errors import ServiceError, UnreachableError, UntrustedCertificateError
from desktop.core.network import local_network, probe
from desktop.core.network.connection import probe_route
from desktop.core.network.failures import NameResolutionError, ProxyRefusedError
from desktop.core.network.route import Network, Route, record_rejected_login
from desktop.core.network.tls import create_tls_context, load_ca_file

# Verification error codes of OpenSSL, Windows and macOS.
_VALIDITY_PERIOD_CODES = {9, 10, 0x800B0101, -67818, -67819}
_HOST_MISMATCH_CODES = {62, 64, 0x800B010F, -67602}
_UNKNOWN_CA_CODES = {2, 18, 19, 20, 21, 0x800B0109, 0x800B010A, -67843}
_OPENSSL_CODES = range(100)

_VPN_HINT = "If you are away from the office, connect to the VPN."


def diagnose_connection_error(
    error: BaseException, service: str, url: str, route: Route, network: Network
) -> ServiceError:
    """Diagnose an `error` raised before sending. May block. Omits the library's message, which can quote a server."""
    if local_network.is_possible_denial(error, route.proxy or url):
        return UnreachableError(
            f"{service} cannot be reached: macOS may be keeping Casekey off the local network.",
            f"{local_network.PERMISSION_HINT} If that does not help, tell IT.",
            f"{urlsplit(route.proxy or url).netloc}: no route to host",
        )
    if route.proxy and (failure := _diagnose_proxy_error(error, service, url, route, network)):
        return failure
    if verification_error := _find_cause(error, ssl.SSLCertVerificationError):
        return _diagnose_certificate_error(verification_error, service, url, route, network)
    failure = _diagnose_network_error(error, service, url, route)
    if route.script_error:
        hint = f"{service} cannot be reached without it. {_VPN_HINT} Otherwise tell IT."
        return ProxyRefusedError(route.script_error, hint, failure.details)
    return failure


def _find_cause[E: BaseException](error: BaseException | None, error_type: type[E]) -> E | None:
    while error:
        if isinstance(error, error_type):
            return error
        first_of_group = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = first_of_group or error.__cause__ or error.__context__
    return None


def _diagnose_network_error(error: BaseException, service: str, url: str, route: Route) -> ServiceError:
    parts = urlsplit(url)
    title, details = f"{service} cannot be reached.", f"{parts.netloc}: {type(error).__name__}"
    if _find_cause(error, socket.gaierror):
        hint = f"This network does not know the name {parts.hostname}. Check the address. {_VPN_HINT}"
        return NameResolutionError(title, hint, details)
    if _find_cause(error, ConnectionRefusedError):
        hint = f"Its server refuses connections, so it may be switched off. Check the address. {_VPN_HINT}"
        return UnreachableError(title, hint, f"{parts.netloc}: connection refused")
    if (tls_error := _find_cause(error, ssl.SSLError)) and getattr(tls_error, "reason", None):
        hint = "Something answers there, but not with a secure connection. Check the address, then tell IT."
        return UnreachableError(title, hint, f"{parts.netloc}: {tls_error.reason}")
    if route.proxy:
        return _build_upstream_error(service, f"{route.proxy} to {details}")
    return UnreachableError(title, f"Check the address. {_VPN_HINT}", details)


def _build_upstream_error(service: str, details: str) -> UnreachableError:
    return UnreachableError(
        f"{service} cannot be reached.",
        f"The proxy answers, but did not get through to it. Check the address, then ask IT whether {service} is "
        "running and whether it should go through the proxy.",
        details,
    )


def _diagnose_proxy_error(
    error: BaseException, service: str, url: str, route: Route, network: Network
) -> ServiceError | None:
    proxy_host, details = urlsplit(route.proxy).netloc, f"{route.proxy}, from {route.source}"
    context = create_tls_context(network.ca_file)
    if type(error).__name__ == "ProxyError" and (status := re.match(r"[0-9]{3}", str(error))):  # httpx's or httpx2's
        details = f"HTTP {status[0]} from {details}"
        if status[0] == "407":
            if route.login:
                record_rejected_login(route, network)
            return _build_proxy_auth_error(
                proxy_host, route, probe.fetch_auth_schemes(url, route.proxy, context), details
            )
        if status[0].startswith("5"):
            return _build_upstream_error(service, details)
        hint = f"Ask IT to allow {urlsplit(url).netloc} on the proxy."
        return ProxyRefusedError(f"The proxy {proxy_host} does not allow connections to {service}.", hint, details)
    if failure := probe.probe_proxy(route.proxy, context):
        details = f"{details}: {type(failure).__name__}"
        if isinstance(failure, ssl.SSLError):
            hint = "Ask IT whether its address should begin with http://, or whether it needs a certificate file."
            return ProxyRefusedError(f"No secure connection could be made to the proxy {proxy_host}.", hint, details)
        hint = f"{_VPN_HINT} Otherwise ask IT to check the proxy in {route.source}."
        return ProxyRefusedError(f"The proxy {proxy_host} is not answering.", hint, details)
    if type(error).__name__ == "RemoteProtocolError":
        hint = f"Ask IT to check the proxy and its port in {route.source}."
        return ProxyRefusedError(f"{proxy_host} answers, but not as a proxy.", hint, details)
    return None


def _build_proxy_auth_error(
    proxy_host: str, route: Route, offered_schemes: set[str], details: str
) -> ProxyRefusedError:
    if "basic" not in offered_schemes and (
        unsupported_schemes := offered_schemes & {"ntlm", "negotiate", "kerberos", "digest"}
    ):
        scheme_label = "Digest sign-in" if unsupported_schemes == {"digest"} else "Windows sign-in (NTLM or Kerberos)"
        return ProxyRefusedError(
            f"The proxy {proxy_host} wants {scheme_label}, which Casekey cannot give.",
            "Ask IT to let this address through without sign-in, to allow a user name and password (Basic), or to "
            "install a local proxy that signs in for you, such as Px.",
            f"{details}; it offers {', '.join(sorted(unsupported_schemes))}",
        )
    if route.login or route.is_login_withheld:
        hint = "Your password may have changed. Enter it again under Settings in Casekey."
        return ProxyRefusedError(f"The proxy {proxy_host} does not accept your user name and password.", hint, details)
    hint = "Enter them under Settings in Casekey. If you already have, enter this proxy's address there too."
    return ProxyRefusedError(f"The proxy {proxy_host} wants a user name and password.", hint, details)


def _diagnose_certificate_error(
    verification_error: ssl.SSLCertVerificationError, service: str, url: str, route: Route, network: Network
) -> UntrustedCertificateError:
    code, details = (
        getattr(verification_error, "verify_code", 0),
        verification_error.args[-1],
    )  # on Windows `str` gives a tuple
    subject = f"The security certificate of {service}"
    if network.ca_file and code in _UNKNOWN_CA_CODES and code not in _OPENSSL_CODES:
        # Windows and macOS can reject a chain without consulting `ca_file`, so verify against that file alone.
        ca_only_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        load_ca_file(ca_only_context, network.ca_file)
        if not (failure := probe_route(url, route, ca_only_context)):
            return UntrustedCertificateError(
                f"{subject} matches the firm's file, but this computer does not accept that file as an authority.",
                "Ask IT for the certificate of the authority that issued it or, if the server signed its own, to add "
                "it to this computer's trusted certificates.",
                details,
            )
        if ca_only_error := _find_cause(failure, ssl.SSLCertVerificationError):
            code, details = ca_only_error.verify_code, str(ca_only_error)
    if code in _VALIDITY_PERIOD_CODES:
        title = f"{subject} has expired, or is not valid yet."
        hint = "Check this computer's date. If it is right, ask IT to renew the certificate."
    elif code in _HOST_MISMATCH_CODES:
        title = f"{subject} is for another name than {urlsplit(url).hostname}."
        hint = "Use the address that your browser shows. If this network asks you to sign in on a page, do that first."
    elif code not in _UNKNOWN_CA_CODES:
        title, hint = f"{subject} is not one that this computer accepts.", "Send IT the details."
    elif network.ca_file:
        title = f"{subject} comes from an authority that neither this computer nor the firm's file knows."
        hint = "Ask IT whether the file under Settings in Casekey is the right one, and holds the whole chain."
    else:
        title = f"This computer does not trust the security certificate of {service}."
        hint = "Ask IT for the firm's certificate file, and add it under Settings in Casekey."
    return UntrustedCertificateError(title, hint, details)
