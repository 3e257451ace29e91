"""macOS's Local Network permission, without which a connection to the LAN fails with EHOSTUNREACH.

Claude's servers do not inherit its permission: https://github.com/anthropics/claude-code/issues/55169
"""

import errno
import platform
import socket
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

MIN_MACOS_VERSION = 15

PERMISSION_HINT = (
    "In System Settings, open Privacy & Security, then Local Network, and turn on Casekey and Claude. Then quit "
    "Claude and open it again: Casekey's window can be allowed while the part that Claude starts is not."
)


def is_possible_denial(error: BaseException, url: str) -> bool:
    """Return whether `error` may be a permission denial. A powered-off LAN host can cause the same error."""
    return _is_host_unreachable(error) and needs_permission(url)


def needs_permission(url: str) -> bool:
    """Return whether `url` is on an attached Wi-Fi or Ethernet subnet, not behind a router or VPN. May block."""
    if int(platform.mac_ver()[0].partition(".")[0] or 0) < MIN_MACOS_VERSION:
        return False
    try:
        address_infos = socket.getaddrinfo(urlsplit(url).hostname, None)
    except OSError:
        return False
    networks = _list_local_networks()
    return any(ip_address(address_info[4][0]) in network for address_info in address_infos for network in networks)


def _is_host_unreachable(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):  # one exception per resolved address
        return any(map(_is_host_unreachable, error.exceptions))
    if isinstance(error, OSError) and error.errno == errno.EHOSTUNREACH:
        return True
    return error is not None and _is_host_unreachable(error.__cause__ or error.__context__)


def _list_local_networks() -> list[IPv4Network | IPv6Network]:
    """Return the subnets of broadcast-capable interfaces, which Apple's technote TN3179 defines as local networks."""
    import psutil

    return [
        ip_network((address.address.partition("%")[0], int(ip_address(address.netmask)).bit_count()), strict=False)
        for addresses in psutil.net_if_addrs().values()
        if any(address.broadcast for address in addresses)
        for address in addresses
        if address.netmask and address.family in (socket.AF_INET, socket.AF_INET6)
    ]
