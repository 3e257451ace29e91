"""Normalizing user-entered URLs to the origin that a token is bound to."""

import ipaddress
import re
from urllib.parse import urlsplit

from desktop.core.errors import InvalidInputError

MAX_ADDRESS_LENGTH = 8_000
DIRECT = "direct"  # the proxy setting that disables proxies, overriding the system settings

# Soft hyphen, zero-width characters, direction marks and the byte order mark.
INVISIBLE_CHARACTERS = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]")

_ENCLOSING_CHARACTERS = " \"'`“”„‘’«»<>()*"
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_LABEL = re.compile(r"(?!-)[a-z0-9_-]{1,63}(?<!-)")
# No top-level domain is longer. Without this limit a token would parse as a host name and be sent to DNS.
_MAX_TLD_LENGTH = 24
# Mail filters rewrite links to their own hosts, which must never receive a token.
_MAIL_FILTERS = (
    ".safelinks.protection.outlook.com",
    ".urldefense.com",
    ".urldefense.proofpoint.com",
    ".mimecast.com",
    ".mimecastprotect.com",
    ".linkprotect.cudasvc.com",
)
_ABSOLUTE_PATH = re.compile(r"/(?!/)|[a-z]:[\\/]|\\\\|file://", re.IGNORECASE)
_PROXY = re.compile(
    r"(?P<scheme>https?://)?(?P<server>(?:[\w.-]+|\[[0-9a-f:]+\])(?::(?P<port>[0-9]{1,5}))?)(?P<path>/(?!/)[^\s@]*)?",
    re.IGNORECASE,
)
_ADDRESS_HINT = "Open the service in your browser and copy the address from the address bar."


def parse_origin(text: str) -> str:
    """Return `https://host[:port]`; `http://` is preserved only for loopback. Errors never include `text`."""
    if len(text) > MAX_ADDRESS_LENGTH:
        raise InvalidInputError(f"That address is longer than {MAX_ADDRESS_LENGTH:,} characters.", _ADDRESS_HINT)
    text = (
        " ".join(INVISIBLE_CHARACTERS.sub("", text).split())
        .lstrip(_ENCLOSING_CHARACTERS)
        .rstrip(_ENCLOSING_CHARACTERS + ".,;:!?")
    )
    if not text:
        raise InvalidInputError("The address is missing.", _ADDRESS_HINT)
    try:
        parts = urlsplit(text if _SCHEME.match(text) else f"https://{text.removeprefix('//')}")
        if parts.scheme not in ("http", "https"):
            raise InvalidInputError("Only addresses that begin with https:// can be used.", _ADDRESS_HINT)
        if "@" in parts.netloc:
            raise InvalidInputError("That address has a user name or a password in it.", _ADDRESS_HINT)
        if not re.fullmatch(r"(\[[^\[\]]+\]|[^\[\]:]+)(:0*[1-9][0-9]{0,4})?", parts.netloc):
            raise ValueError
        host, port = _normalize_host(parts.hostname or ""), parts.port
    except ValueError:
        raise InvalidInputError("That is not a web address.", _ADDRESS_HINT) from None
    if f".{host}".endswith(_MAIL_FILTERS):
        raise InvalidInputError("That address was rewritten by an e-mail filter.", _ADDRESS_HINT)
    scheme = parts.scheme if is_loopback(f"//{host}") else "https"
    default_ports = {80 if name == "http" else 443 for name in (scheme, parts.scheme)}
    return f"{scheme}://{host}" if port is None or port in default_ports else f"{scheme}://{host}:{port}"


def is_loopback(origin: str) -> bool:
    """Return whether the host of `origin` is a loopback address, without a DNS lookup."""
    try:
        host = urlsplit(origin).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _normalize_host(name: str) -> str:
    if ":" in name and "%" not in name:
        return f"[{ipaddress.IPv6Address(name)}]"
    if not name.isascii():
        import idna  # imported late: its tables are large

        name = idna.encode(name, uts46=True).decode()
    name = name.removesuffix(".")
    if name in ("http", "https"):  # a scheme whose colon is missing
        raise ValueError
    labels = name.split(".")
    if re.fullmatch(r"[0-9]+|0x[0-9a-f]*", labels[-1]):
        return str(ipaddress.IPv4Address(name))  # rejects short and octal forms, on which resolvers disagree
    if len(name) > 253 or len(labels[-1]) > _MAX_TLD_LENGTH or not all(map(_LABEL.fullmatch, labels)):
        raise ValueError
    return name


def normalize_proxy_setting(text: str) -> str:
    """Return `direct`, a proxy as `http://host:port`, a PAC script's URL or absolute path, or "" for empty `text`."""
    text = INVISIBLE_CHARACTERS.sub("", text).strip().strip("\"'“”<>")
    if text.lower() in ("", DIRECT):
        return text.lower()
    if text.isprintable() and len(text) <= MAX_ADDRESS_LENGTH:
        if _ABSOLUTE_PATH.match(text):
            return text
        # The pattern excludes a user name and password, which would otherwise be stored in a file.
        match = _PROXY.fullmatch(text)
        if match and int(match["port"] or 0) <= 65_535 and not match["server"].lower().endswith((".pac", ".dat")):
            server = f"{match['scheme'] or 'http://'}{match['server']}".lower()
            return server if match["path"] in (None, "/") else server + match["path"]
    raise InvalidInputError(
        "That is not a proxy address.",
        "Give a proxy such as http://proxy.example.com:8080, a proxy script's address or full path, or “direct”, "
        "with no user name, password or other text.",
    )


def is_script(proxy: str) -> bool:
    """Return whether the normalized setting `proxy` is a PAC script, which unlike a proxy has a path."""
    return bool(_ABSOLUTE_PATH.match(proxy)) or "/" in proxy.partition("://")[2]
