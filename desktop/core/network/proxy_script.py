"""Evaluating a proxy script (PAC) in a subprocess, since a non-terminating script would block this process."""

import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

RUN_ARGUMENT = "--run-proxy-script"  # makes the frozen program call `main`
FETCH_TIMEOUT_SECONDS = 2  # off site the script is often unreachable, and every new connection waits this long
RUN_TIMEOUT_SECONDS = 8
MAX_SCRIPT_BYTES = 1_048_576  # Chrome's limit

_SCHEMES = {"PROXY": "http", "HTTP": "http", "HTTPS": "https", "SOCKS": "socks", "SOCKS4": "socks", "SOCKS5": "socks"}


class ProxyScriptError(Exception):
    """The message completes the sentence "The proxy script …"."""


def run_proxy_script(script: str, url: str, ca_file: str) -> list[str]:
    """Return the proxies that `script` selects for `url`, in priority order, with "" for DIRECT."""
    import subprocess

    arguments = [RUN_ARGUMENT] if hasattr(sys, "frozen") else ["-P", "-m", __name__]
    try:
        completed = subprocess.run(
            [sys.executable, *arguments],
            input=json.dumps([script, url, ca_file, RUN_TIMEOUT_SECONDS]).encode(),
            capture_output=True,
            timeout=RUN_TIMEOUT_SECONDS,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        pac_result, error_message = json.loads(completed.stdout)
    except subprocess.TimeoutExpired:
        raise ProxyScriptError("did not finish") from None
    except OSError, ValueError:
        raise ProxyScriptError("could not be run") from None
    if error_message:
        raise ProxyScriptError(error_message)
    proxies = []
    for kind, *server in filter(None, map(str.split, pac_result.split(";"))):
        if kind.upper() == "DIRECT":
            proxies.append("")
        elif kind.upper() in _SCHEMES and server:
            proxies.append(f"{_SCHEMES[kind.upper()]}://{server[0]}")
    if not proxies:
        raise ProxyScriptError("gave no answer for this address")
    return proxies


def main() -> None:
    import faulthandler

    script, url, ca_file, timeout_seconds = json.loads(sys.stdin.buffer.read())
    # Exits this process even if the parent has died, and does not depend on the interpreter to do so.
    faulthandler.dump_traceback_later(timeout_seconds + 1, exit=True)
    try:
        result = _evaluate_script(_fetch_script(script, ca_file), script, url), ""
    except ProxyScriptError as error:
        result = "", str(error)
    os.write(1, json.dumps(result).encode())


def _fetch_script(script: str, ca_file: str) -> str:
    import urllib.request

    from desktop.core.network.tls import create_tls_context

    try:
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=create_tls_context(ca_file))
        )
        with opener.open(script if "://" in script else Path(script).as_uri(), timeout=FETCH_TIMEOUT_SECONDS) as source:
            raw_bytes: bytes = source.read(MAX_SCRIPT_BYTES + 1)
    except Exception as error:  # for any cause, a browser continues without the script
        reason = getattr(error, "reason", type(error).__name__)
        raise ProxyScriptError(f"could not be fetched ({getattr(reason, 'verify_message', reason)})") from None
    if len(raw_bytes) > MAX_SCRIPT_BYTES:
        raise ProxyScriptError("is larger than 1 MB")
    return raw_bytes.decode(json.detect_encoding(raw_bytes), errors="replace")


def _evaluate_script(source: str, script: str, url: str) -> str:
    import pacparser

    parts = urlsplit(url)
    pacparser.init()
    try:
        if "myIpAddress" in source and (address := _get_source_address(script, url)):
            pacparser.setmyip(address)
        pacparser.parse_pac_string(source)
        return str(pacparser.find_proxy(f"{parts.scheme}://{parts.netloc}/", parts.hostname))  # browsers hide the path
    except Exception:  # pacparser's exception class is private
        raise ProxyScriptError("has a mistake in it") from None


def _get_source_address(*urls: str) -> str:
    """Return the local address that routes to the first routable host in `urls`. pacparser often gives 127.0.1.1."""
    for host in filter(None, (urlsplit(url).hostname for url in urls)):
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
            udp_socket.connect((host, 443))  # only selects the network interface: no packet is sent
            return str(udp_socket.getsockname()[0])
    return ""


if __name__ == "__main__":
    main()
