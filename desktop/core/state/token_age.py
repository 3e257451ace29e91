"""Tracks the age of each pasted token. Entering the same token again, even after a revoke, does not reset it."""

import hashlib
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Connection
from desktop.core.system.account import find_non_root_owner
from desktop.core.system.files import retry_on_sharing_violation, write_atomically

FILE_NAME = "token-ages.json"


@dataclass(frozen=True)
class TokenAge:
    since: float  # when Casekey first saw the token
    days: int
    is_overdue: bool  # under the policy's `max_token_days`


class _TokenEntry(Struct, frozen=True):
    since: float
    mark: str = ""  # truncated hash: identifies the token, but is too short to reveal it


def token_age(home: AppEnvironment, connection: Connection) -> TokenAge | None:
    """Return None for an OAuth connection, which refreshes itself, or with no token. Uses no keychain; never raises."""
    if connection.signed_in or connection.lacks_token:
        return None
    entry = _read_entries(home.state_directory / FILE_NAME).get(connection.secret_id)
    since = entry.since if entry else connection.connected_at or _save_entry(home, connection, "")
    days = max(0, int((time.time() - since) // 86_400))
    return TokenAge(since, days, home.read_policy().is_overdue(days))


def record_token(home: AppEnvironment, connection: Connection, token: str) -> None:
    """Record a hash of `token`, so that it is recognized if it is entered again. Never raises."""
    entry = _read_entries(home.state_directory / FILE_NAME).get(connection.secret_id)
    if not (connection.signed_in or connection.lacks_token or (entry and entry.mark)):
        _save_entry(home, connection, hashlib.sha256(f"{connection.url} {token}".encode()).hexdigest()[:8])


def _save_entry(home: AppEnvironment, connection: Connection, token_hash: str) -> float:
    """A connection stored by 0.1.0 has no `connected_at`, so its age starts now."""
    path, since = home.state_directory / FILE_NAME, connection.connected_at or time.time()
    entries = _read_entries(path)
    current_entry = entries.get(connection.secret_id, _TokenEntry(since))
    since = min(
        [current_entry.since, *(entry.since for entry in entries.values() if token_hash and entry.mark == token_hash)]
    )
    with suppress(OSError):  # no lock: an entry lost in a race is recorded again at the token's next use
        if not find_non_root_owner(home.state_directory):
            write_atomically(
                path,
                msgspec.json.encode(
                    entries | {connection.secret_id: _TokenEntry(since, token_hash or current_entry.mark)}
                ),
            )
    return since


def _read_entries(path: Path) -> dict[str, _TokenEntry]:
    """Return the entries by `secret_id`."""
    try:
        return msgspec.json.decode(retry_on_sharing_violation(path.read_bytes), type=dict[str, _TokenEntry])
    except OSError, ValueError, msgspec.DecodeError:
        return {}
