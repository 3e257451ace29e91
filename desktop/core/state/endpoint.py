"""State of the local HTTP endpoint that the app and its server share: address, port and keys."""

import hashlib
import hmac
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from desktop.core.errors import AccessDeniedError, CasekeyError
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Connection, EndpointKey
from desktop.core.system.files import hold_file_lock, translate_save_errors

HOST = "127.0.0.1"
PATH = "/api/v1/mcp"
EXIT_ON_EOF_VARIABLE = "CASEKEY_ENDS_WITH_INPUT"  # set for a process whose stdin the app holds open

type Keys = tuple[EndpointKey, ...]


def get_endpoint_url(home: AppEnvironment, connection: Connection) -> str | None:
    """Return None if the endpoint is disabled or forbidden by policy."""
    is_enabled = connection.endpoint_port and home.read_policy().local_endpoint
    return f"http://{HOST}:{connection.endpoint_port}{PATH}" if is_enabled else None


def require_permitted(home: AppEnvironment) -> None:
    policy = home.read_policy()
    policy.require()
    if not policy.local_endpoint:
        raise AccessDeniedError(
            f"The local endpoint has been switched off by {policy.organization}.", "Ask them if you need it."
        )


@contextmanager
def bind_listener(home: AppEnvironment, connection_name: str, port: int) -> Iterator[socket.socket]:
    """Bind `port`, and hold a file lock that tells other processes that Casekey owns the port."""
    try:
        bound_socket = socket.create_server((HOST, port))
    except OSError as error:
        if is_served(home, connection_name, port):
            raise CasekeyError("This local endpoint is already running.") from None
        raise build_port_in_use_error(port) from error
    # asyncio switches Nagle's delay off only on sockets that name their protocol.
    # https://github.com/python/cpython/issues/148783
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, bound_socket.detach())
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # on Windows no accepted socket does; they inherit
    with listener, hold_file_lock(_get_lock_path(home, connection_name, port)):
        yield listener


def is_served(home: AppEnvironment, connection_name: str, port: int) -> bool:
    from filelock import FileLock, Timeout  # imported late: it loads asyncio

    with translate_save_errors("the local endpoint's lock"):
        try:
            with FileLock(_get_lock_path(home, connection_name, port), blocking=False):
                return False
        except Timeout:
            return True


def _get_lock_path(home: AppEnvironment, connection_name: str, port: int) -> Path:
    return home.state_directory / f"{connection_name}.{port}.lock"


def build_port_in_use_error(port: int) -> CasekeyError:
    return CasekeyError(
        f"The local endpoint cannot start: another program is using port {port}.",
        "Close that program, or switch the endpoint off and on to get a new address.",
    )


def find_key(connection: Connection, secret: str) -> EndpointKey | None:
    digest = hash_key(secret).encode()
    return next((key for key in connection.endpoint_keys if hmac.compare_digest(key.sha256.encode(), digest)), None)


def record_key_use(home: AppEnvironment, connection_name: str, used_key: EndpointKey) -> None:
    def set_last_used(keys: Keys) -> Keys:
        return tuple(replace(key, last_used=time.time()) if key.sha256 == used_key.sha256 else key for key in keys)

    update_keys(home, connection_name, set_last_used)


def update_keys(home: AppEnvironment, connection_name: str, edit: Callable[[Keys], Keys]) -> None:
    home.settings.update_connection(
        connection_name, lambda current: replace(current, endpoint_keys=edit(current.endpoint_keys))
    )


def hash_key(secret: str) -> str:
    """A key is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()
