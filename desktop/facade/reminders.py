"""Reminders of tokens that were revoked locally but may still be valid at the service. Each is an empty marker file."""

import hashlib
from contextlib import suppress
from pathlib import Path

from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Connection
from desktop.core.system.files import translate_save_errors
from desktop.services.registry import SERVICES, get_credential


def create_reminder(home: AppEnvironment, connection: Connection) -> None:
    with suppress(OSError):  # must not fail a revocation
        _get_marker_file(home, connection).touch(0o600)


def dismiss_reminder(home: AppEnvironment, connection: Connection) -> None:
    with translate_save_errors("the reminder"):
        _get_marker_file(home, connection).unlink(missing_ok=True)


def list_reminders(home: AppEnvironment) -> list[Connection]:
    """Return the marked connections. If a service has one token per user, reconnecting supersedes the reminder."""
    settings = home.settings.read()

    def is_superseded(revoked: Connection) -> bool:
        credential = get_credential(revoked)
        active_credentials = [
            get_credential(connection) for connection in settings.connections.values() if connection.url == revoked.url
        ]
        return credential in active_credentials and not (credential.end or credential.left_after_replace)

    marked_connections = [
        connection
        for connection in settings.revoked
        if connection.kind in SERVICES and _get_marker_file(home, connection).exists()
    ]
    return [connection for connection in marked_connections if not is_superseded(connection)]


def _get_marker_file(home: AppEnvironment, connection: Connection) -> Path:
    return (
        home.state_directory
        / f"{hashlib.sha256(f'{connection.name} {connection.url}'.encode()).hexdigest()[:12]}.reminder"
    )
