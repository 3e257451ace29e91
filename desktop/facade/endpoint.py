"""The local HTTP endpoint: its on/off setting, API keys and server processes."""

import hashlib
import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from secrets import token_urlsafe

from msgspec.structs import replace

from desktop.core.errors import AccessDeniedError, CasekeyError, InvalidInputError, StateError
from desktop.core.state import endpoint
from desktop.core.state.endpoint import get_endpoint_url  # noqa: F401
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import EndpointKey, Settings
from desktop.core.system.launch import get_external_environment
from desktop.core.system.program import get_console_command

PORTS = range(20_000, 32_000)  # below the ephemeral port ranges
MAX_KEY_NAME_LENGTH = 60
RESTART_SECONDS = 30


def set_endpoint(home: AppEnvironment, name: str, enabled: bool) -> None:
    def update_port(settings: Settings) -> Settings:
        connection = settings.connection(name)
        port = (connection.endpoint_port or _choose_port(home, name, settings)) if enabled else None
        return settings.with_connection(replace(connection, endpoint_port=port))

    if enabled:
        endpoint.require_permitted(home)
    was_enabled = home.settings.read().connection(name).endpoint_port is not None
    home.settings.update_settings(update_port)
    if enabled != was_enabled:
        home.log_user_action(name, "rules", f"local endpoint {'on' if enabled else 'off'}")


def _choose_port(home: AppEnvironment, name: str, settings: Settings) -> int:
    """Search from an offset derived from the state directory and `name`, so that re-enabling yields the same port."""
    start_index = int.from_bytes(hashlib.sha256(os.fsencode(home.state_directory.resolve() / name)).digest()) % len(
        PORTS
    )
    reserved_ports = {connection.endpoint_port for connection in settings.connections.values()}
    for offset in range(100):
        port = PORTS[(start_index + offset) % len(PORTS)]
        if port not in reserved_ports and (_is_port_free(port) or endpoint.is_served(home, name, port)):
            return port
    raise CasekeyError("Casekey found no free port for the local endpoint.", "Ask IT whether a firewall prevents it.")


def _is_port_free(port: int) -> bool:
    try:
        socket.create_server((endpoint.HOST, port)).close()
    except OSError:
        return False
    return True


def issue_key(home: AppEnvironment, name: str, key_name: str, read_only: bool) -> str:
    """Return the new key. Only its hash is stored, so it cannot be displayed again."""
    endpoint.require_permitted(home)
    key_name = _normalize_key_name(key_name)
    if not (0 < len(key_name) <= MAX_KEY_NAME_LENGTH and key_name.isprintable()):
        raise InvalidInputError(
            f"A key needs a name of 1 to {MAX_KEY_NAME_LENGTH} ordinary characters.",
            "Name it after the program that will use it.",
        )
    secret = f"ck_{token_urlsafe(32)}"

    def append_key(keys: endpoint.Keys) -> endpoint.Keys:
        if any(_has_key_name(key, key_name) for key in keys):
            raise InvalidInputError(
                "There is already a key of that name.", "Choose another name, or revoke that key first."
            )
        return (*keys, EndpointKey(key_name, endpoint.hash_key(secret), read_only, time.time()))

    endpoint.update_keys(home, name, append_key)
    home.log_user_action(name, "key", f"issued {key_name}{' (read-only)' if read_only else ''}")
    return secret


def revoke_key(home: AppEnvironment, name: str, key_name: str) -> None:
    keys = home.settings.read().connection(name).endpoint_keys
    revoked_key = next((key for key in keys if _has_key_name(key, key_name)), None)
    if revoked_key is None:
        key_names = ", ".join(key.name for key in keys)
        raise InvalidInputError(
            "There is no key of that name.", f"The keys are: {key_names}." if key_names else "There are none."
        )
    endpoint.update_keys(
        home, name, lambda current_keys: tuple(key for key in current_keys if key.sha256 != revoked_key.sha256)
    )
    home.log_user_action(name, "key", f"revoked {revoked_key.name}")


def _normalize_key_name(key_name: str) -> str:
    return " ".join(key_name.split())


def _has_key_name(key: EndpointKey, key_name: str) -> bool:
    return key.name.casefold() == _normalize_key_name(key_name).casefold()


@dataclass
class _ChildProcess:
    process: subprocess.Popen[bytes]
    port: int
    started_at: float


class EndpointProcesses:
    """Supervises one process per enabled endpoint. Not thread-safe."""

    def __init__(self, home: AppEnvironment) -> None:
        self._home = home
        self._children: dict[str, _ChildProcess] = {}

    def sync(self) -> dict[str, CasekeyError]:
        """Start and stop processes to match the settings and the policy. Return errors by connection name."""
        desired_ports = self._get_desired_ports()
        for name in [name for name, child in self._children.items() if desired_ports.get(name) != child.port]:
            self._kill_process(name)
        errors = {}
        for name, port in desired_ports.items():
            try:
                self._ensure_running(name, port)
            except CasekeyError as error:
                errors[name] = error
        return errors

    def stop(self) -> None:
        for name in list(self._children):
            self._kill_process(name)

    def _get_desired_ports(self) -> dict[str, int]:
        try:
            endpoint.require_permitted(self._home)
            connections = self._home.settings.read().connections
        except AccessDeniedError, StateError:  # the status reports these errors
            return {}
        return {name: connection.endpoint_port for name, connection in connections.items() if connection.endpoint_port}

    def _ensure_running(self, name: str, port: int) -> None:
        if child := self._children.get(name):
            if child.process.poll() is None:
                return
            if time.monotonic() - child.started_at < RESTART_SECONDS:
                raise CasekeyError(
                    "The local endpoint stopped unexpectedly.",
                    f"Casekey will start it again. To see the cause, run “casekey serve {name} --http”.",
                    f"Exit code {child.process.returncode}",
                )
            self._kill_process(name)
        if _is_port_free(port):
            self._children[name] = _ChildProcess(self._start_process(name), port, time.monotonic())
        elif not endpoint.is_served(self._home, name, port):  # it may have been started manually
            raise endpoint.build_port_in_use_error(port)

    def _start_process(self, name: str) -> subprocess.Popen[bytes]:
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW
        try:
            return subprocess.Popen(
                [*get_console_command(), "serve", name, "--http", "--home", str(self._home.state_directory)],
                stdin=subprocess.PIPE,  # the OS closes the pipe however the app exits
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**get_external_environment(), endpoint.EXIT_ON_EOF_VARIABLE: "1"},
                creationflags=flags,
            )
        except OSError as error:
            raise CasekeyError("The local endpoint could not start.", "Install Casekey again.", str(error)) from error

    def _kill_process(self, name: str) -> None:
        with self._children.pop(name).process as process:  # __exit__ closes stdin and waits
            process.kill()
