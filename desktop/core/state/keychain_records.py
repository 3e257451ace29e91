"""An index of each keychain's items, stored in one record file per keychain. It contains no token.

A roaming profile or a shared home directory exposes the state directory to computers with different keychains. Each
computer writes only its own keychain's record, so the last one to sign out overwrites nothing. A record is named after
the computer that created it. Another computer with the same keychain, or the same computer after a rename, is linked to
that record.
"""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from desktop.core.state.network_settings import format_login_item_name
from desktop.core.state.settings import Capabilities, Connection, ConnectionErrorRecord, Settings
from desktop.core.system.account import get_computer_id
from desktop.core.system.files import ensure_private_directory, retry_on_sharing_violation, write_atomically

MAX_COMPUTER_COUNT = 100  # least recently used are evicted: a virtual desktop pool can assign a new one daily


def format_item_name(url: str, secret_id: str) -> str:
    """The name includes `url`, so that editing the address in the settings makes the token unreachable."""
    return f"Casekey {url} {secret_id}"


class TokenMetadata(Struct, frozen=True):
    """The connection fields that belong to its token. `url` is needed to name the keychain item for erasure."""

    url: str
    secret_id: str
    connected_at: float
    signed_in: bool
    abilities: Capabilities
    fault: ConnectionErrorRecord | None


_TOKEN_FIELDS = TokenMetadata.__struct_fields__[1:]


class KeychainRecord(Struct, frozen=True):
    tokens: dict[str, TokenMetadata] = {}  # by the connection's `setup_id`
    stray_secrets: frozenset[str] = frozenset()
    proxy_login_id: str = ""

    def items(self) -> list[str]:
        """Return the keychain item names, those in use first."""
        tokens = [format_item_name(token.url, token.secret_id) for token in self.tokens.values()]
        return [
            *tokens,
            *([format_login_item_name(self.proxy_login_id)] if self.proxy_login_id else []),
            *self.stray_secrets,
        ]


def get_connection_items(connection: Connection | None) -> set[str]:
    return {format_item_name(connection.url, connection.secret_id)} if connection and connection.secret_id else set()


def remove_connection(settings: Settings, name: str) -> Settings:
    """Remove the connection `name`, queue its secret for erasure, and retain its limits."""
    if name not in settings.connections:
        return settings
    orphaned_secrets = settings.stray_secrets | get_connection_items(settings.connections[name])
    return replace(settings.without_connection(name), stray_secrets=orphaned_secrets)


def extract_record(settings: Settings) -> KeychainRecord:
    tokens = {
        connection.setup_id: msgspec.convert(connection, TokenMetadata, from_attributes=True)
        for connection in settings.connections.values()
        if connection.setup_id and connection.secret_id
    }
    return KeychainRecord(tokens, settings.stray_secrets, settings.proxy_login_id)


def apply_record(shared_settings: Settings, record: KeychainRecord) -> Settings:
    """Merge this computer's `record` into `shared_settings`. A token without a connection becomes orphaned."""
    unused_tokens, connections = dict(record.tokens), dict(shared_settings.connections)
    for name, connection in shared_settings.connections.items():
        if token := unused_tokens.pop(connection.setup_id, None):
            connections[name] = replace(connection, **{field: getattr(token, field) for field in _TOKEN_FIELDS})
    return replace(
        shared_settings,
        connections=connections,
        stray_secrets=shared_settings.stray_secrets | record.stray_secrets | set(KeychainRecord(unused_tokens).items()),
        proxy_login_id=record.proxy_login_id or shared_settings.proxy_login_id,
    )


def strip_record(settings: Settings, **overrides: object) -> Settings:
    """Return the settings that all computers share. `abilities` stays, so that one with no token can list tools."""

    def strip_connection(connection: Connection) -> Connection:
        return replace(connection, secret_id="", fault=None, **overrides) if connection.setup_id else connection

    connections = {name: strip_connection(connection) for name, connection in settings.connections.items()}
    return replace(settings, connections=connections, stray_secrets=frozenset(), proxy_login_id="")


class KeychainRecords:
    """Reads and writes the record files. Methods raise OSError."""

    def __init__(self, state_directory: Path) -> None:
        self.folder = state_directory / "keychains"
        self._computer_id = get_computer_id()
        self._get_path = cache(
            lambda name, suffix: self.folder / f"{name}.{suffix}"
        )  # used several times per tool call
        self._link_path: Path = self._get_path(self._computer_id, "link")
        self._parsed = b"", KeychainRecord()

    def get_own_record_name(self) -> str:
        if self.is_linked():
            with suppress(FileNotFoundError):
                if (name := retry_on_sharing_violation(self._link_path.read_bytes)).isalnum():
                    return name.decode()
        return self._computer_id

    def is_linked(self) -> bool:
        return os.access(self._link_path, os.F_OK)

    def get_own_paths(self) -> list[Path]:
        return [self._link_path, self._get_copy_paths(self.get_own_record_name())[0]]

    def link_to(self, name: str | None) -> None:
        """Link this computer to the record `name`, or with None to the record named after this computer."""
        if name in (None, self._computer_id):
            retry_on_sharing_violation(lambda: self._link_path.unlink(missing_ok=True))
        elif name and name != self.get_own_record_name():
            ensure_private_directory(self.folder)
            write_atomically(self._link_path, name.encode())
            self._evict_least_recently_used()

    def read(self, name: str) -> KeychainRecord:
        for path in self._get_copy_paths(name):
            with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                content, parsed = retry_on_sharing_violation(path.read_bytes), self._parsed
                if not content or content != parsed[0]:
                    parsed = self._parsed = content, msgspec.json.decode(content, type=KeychainRecord)
                return parsed[1]
        return KeychainRecord()

    def save(self, name: str, record: KeychainRecord) -> None:
        ensure_private_directory(self.folder)
        for path in self._get_copy_paths(name):
            write_atomically(path, msgspec.json.encode(record, order="deterministic"))
        self._evict_least_recently_used()

    def read_other_records(self) -> dict[str, KeychainRecord]:
        """Return the non-empty records of other keychains, most recently used first."""
        own_record_name = self.get_own_record_name()
        records = {
            path.stem: self.read(path.stem)
            for path in self._list_newest_first("*.json")
            if path.stem != own_record_name
        }
        return {name: record for name, record in records.items() if record.items()}

    def mark_revoked(self, setup_id: str) -> None:
        """Uses a marker file, so that a stale copy of the settings cannot restore the connection."""
        ensure_private_directory(self.folder)
        self._get_path(setup_id, "revoked").touch(0o600)

    def is_revoked(self, setup_id: str) -> bool:
        return os.access(self._get_path(setup_id, "revoked"), os.F_OK)

    def record_absent_items(self, items: set[str]) -> None:
        """Record that this computer's keychain was searched for `items` and contains none of them."""
        if items:
            ensure_private_directory(self.folder)
            write_atomically(self._get_path(self._computer_id, "absent"), _hash_items(items))
            self._evict_least_recently_used()

    def is_known_absent(self, items: set[str]) -> bool:
        with suppress(OSError):
            return self._get_path(self._computer_id, "absent").read_bytes() == _hash_items(items)
        return False

    def _get_copy_paths(self, name: str) -> tuple[Path, Path]:
        return self._get_path(name, "json"), self._get_path(name, "spare")

    def _list_newest_first(self, pattern: str) -> list[Path]:
        modified_times = {}
        for path in self.folder.glob(pattern):
            with suppress(FileNotFoundError):
                modified_times[path] = path.stat().st_mtime
        return sorted(modified_times, key=modified_times.__getitem__, reverse=True)

    def _evict_least_recently_used(self) -> None:
        own_names = (self._computer_id, self.get_own_record_name())
        with suppress(OSError):  # the next save tries again
            for pattern in ("*.json", "*.spare", "*.link", "*.absent"):
                for path in self._list_newest_first(pattern)[MAX_COMPUTER_COUNT:]:
                    if path.stem not in own_names:
                        path.unlink()


def _hash_items(items: set[str]) -> bytes:
    return hashlib.sha256(msgspec.json.encode(sorted(items))).digest()
