"""Loads and saves the settings: one shared JSON file and this keychain's record, reread on every access."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from desktop.core.access.rules import Rules
from desktop.core.errors import ServiceConnectionError, StateError, TokenRejectedError
from desktop.core.state.keychain_records import (
    KeychainRecord,
    KeychainRecords,
    apply_record,
    extract_record,
    remove_connection,
    strip_record,
)
from desktop.core.state.settings import (
    FORMAT_VERSION,
    Capabilities,
    Connection,
    ConnectionErrorRecord,
    CorruptSettingsError,
    Settings,
)
from desktop.core.system.account import find_non_root_owner
from desktop.core.system.files import (
    hold_file_lock,
    path_exists,
    retry_on_sharing_violation,
    translate_save_errors,
    write_atomically,
)


class _Header(Struct):
    format: int


class SettingsFile:
    def __init__(self, state_directory: Path) -> None:
        self.path = state_directory / "settings.json"
        self._backup_path = state_directory / "settings.spare.json"
        self._lock_path = state_directory / "settings.lock"
        self._parsed: tuple[bytes, Settings] | None = None
        self.keychains = KeychainRecords(state_directory)

    def read(self) -> Settings:
        """The file content is read on every call, because modification times can miss a change."""
        with self._translate_read_errors():
            return self._build_local_settings(
                self._read_shared(), self.keychains.read(self.keychains.get_own_record_name())
            )

    def read_other_keychains(self) -> dict[str, KeychainRecord]:
        with self._translate_read_errors():
            return self.keychains.read_other_records()

    @contextmanager
    def _translate_read_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StateError(
                f"Casekey cannot read its settings: {error.strerror}.",
                "Ask IT to check that you may open this file.",
                str(error.filename or self.path),
            ) from error

    def _read_shared(self) -> Settings:
        try:
            content = retry_on_sharing_violation(self.path.read_bytes)
        except FileNotFoundError:
            if path_exists(self._backup_path):
                raise _build_corruption_error("The file is missing.") from None
            return Settings()
        parsed = self._parsed
        if parsed is None or parsed[0] != content:
            parsed = self._parsed = content, _parse_settings(content)
        return parsed[1]

    def _build_local_settings(self, shared: Settings, record: KeychainRecord) -> Settings:
        revoked = [
            name for name, connection in shared.connections.items() if self.keychains.is_revoked(connection.setup_id)
        ]
        return reduce(remove_connection, revoked, apply_record(shared, record))

    def update_settings(self, edit: Callable[[Settings], Settings]) -> Settings:
        """Save the shared file last and only if shared settings changed: concurrent computers overwrite each other."""
        with translate_save_errors("its settings"), hold_file_lock(self._lock_path):
            with self._translate_read_errors():
                shared, name = self._read_shared(), self.keychains.get_own_record_name()
                record = self.keychains.read(name)
            if (
                find_non_root_owner(self.path) and self._is_in_older_format()
            ):  # the owner could not read a root-owned record
                raise StateError("These settings belong to another account.", "Run this as that user, without sudo.")
            before = self._build_local_settings(shared, record)
            after = edit(before)
            for setup_id in _get_setup_ids(before) - _get_setup_ids(after):
                self.keychains.mark_revoked(setup_id)
            if extract_record(after) != record:
                if extract_record(shared).items() and not record.items():  # format 1 does not identify the keychain
                    self.keychains.link_to(name := os.urandom(6).hex())
                self.keychains.save(name, extract_record(after))
            if self._is_in_older_format() or _extract_shared_settings(after) != _extract_shared_settings(shared):
                content = msgspec.json.format(msgspec.json.encode(strip_record(after), order="deterministic"))
                write_atomically(self.path, content)
                write_atomically(self._backup_path, content)
            return after

    def migrate_format(self) -> None:
        """Rewrite an older file in the current format, so that a running older server stops applying outdated rules."""
        with suppress(StateError), self._translate_read_errors():  # the next use of the settings reports the error
            self._read_shared()
            if self._is_in_older_format():
                self.update_settings(lambda settings: settings)

    def _is_in_older_format(self) -> bool:
        return self._parsed is not None and msgspec.json.decode(self._parsed[0], type=_Header).format < FORMAT_VERSION

    def set(self, **values: object) -> Settings:
        return self.update_settings(lambda settings: replace(settings, **values))

    def update_connection(self, name: str, edit: Callable[[Connection], Connection]) -> Connection:
        settings = self.update_settings(lambda current: current.with_connection(edit(current.connection(name))))
        return settings.connections[name]

    def update_if_token_unchanged(self, connection: Connection, **values: object) -> None:
        """Store `values` on `connection`, unless its token has since been replaced or revoked."""

        def apply_values(settings: Settings) -> Settings:
            current = settings.connections.get(connection.name)
            is_token_unchanged = current is not None and current.has_same_token(connection)
            return settings.with_connection(replace(current, **values)) if current and is_token_unchanged else settings

        self.update_settings(apply_values)

    def record_abilities(self, connection: Connection, abilities: Capabilities, **values: object) -> None:
        """Store a probe result. If the probe could not identify the user, the stored user is kept."""
        stored = self.read().connections.get(connection.name, connection)
        self.update_if_token_unchanged(connection, abilities=abilities.inherit_user(stored.abilities), **values)

    def record_connection_error(self, connection: Connection, error: ServiceConnectionError | None) -> None:
        """Store `error` for the tray to display, or clear the stored error if it is None."""
        error_record = (
            ConnectionErrorRecord(error.title, error.advice, isinstance(error, TokenRejectedError), error.details)
            if error
            else None
        )
        if error_record != connection.fault:
            with suppress(StateError):  # the caller already has a more relevant error, or a result
                self.update_if_token_unchanged(connection, fault=error_record)

    def recover(self, before_use: Callable[[str], None]) -> Settings:
        """Quarantine a corrupt file and restore the backup, or the defaults if the backup is corrupt too."""
        with translate_save_errors("its settings"), hold_file_lock(self._lock_path):
            try:
                content = self._backup_path.read_bytes()
                for name in _parse_settings(content).connections:
                    before_use(name)
            except FileNotFoundError, CorruptSettingsError:
                content = msgspec.json.encode(Settings())
            if path_exists(self.path):
                self.path.replace(self.path.with_suffix(".damaged.json"))
            write_atomically(self.path, content)
            return self.read()


def _get_setup_ids(settings: Settings) -> set[str]:
    return {connection.setup_id for connection in settings.connections.values() if connection.setup_id}


def _extract_shared_settings(settings: Settings) -> Settings:
    return strip_record(settings, connected_at=0, signed_in=False, abilities=Capabilities())


def _build_corruption_error(details: str) -> CorruptSettingsError:
    return CorruptSettingsError(
        "Casekey's settings are damaged, so Claude has no access.",
        "Choose Repair in Casekey, or run “casekey repair”.",
        details,
    )


def _parse_settings(content: bytes) -> Settings:
    newer_format_error = StateError(
        "These settings were saved by a newer Casekey.", "Install the latest version of Casekey, then restart Claude."
    )
    try:
        stored_format = msgspec.json.decode(content, type=_Header).format
        if stored_format > FORMAT_VERSION:
            raise newer_format_error
        stored = msgspec.json.decode(content)
        settings = _migrate_format_1(stored) if stored_format == 1 else msgspec.convert(stored, Settings)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _build_corruption_error(str(error)) from None
    # A rule that this version does not know would be ignored now, and erased by its next save.
    if stored_format == FORMAT_VERSION and _has_unknown_keys(stored, msgspec.to_builtins(settings)):
        raise newer_format_error
    return settings


def _has_unknown_keys(stored: object, decoded: Any) -> bool:
    if isinstance(stored, dict):
        return any(key not in decoded or _has_unknown_keys(value, decoded[key]) for key, value in stored.items())
    # The lengths differ when a stored list with duplicates was decoded as a set.
    return isinstance(stored, list) and any(map(_has_unknown_keys, stored, decoded, strict=False))


def _migrate_format_1(stored: dict[str, Any]) -> Settings:
    """Format 1 stored rules per connection. Connections that share an address get the strictest of their rules."""
    settings = msgspec.convert(stored, Settings)
    former_rules = msgspec.convert(stored.get("former_rules", {}), dict[str, Rules])
    connections = settings.connections.values()
    settings = replace(
        settings,
        format=FORMAT_VERSION,
        revoked=tuple(Connection("", "", url, rules=rules) for url, rules in former_rules.items()),
    )
    for connection in connections:
        rules = reduce(
            Rules.merge_strictest,
            [other.rules for other in connections if other.matches_address(connection.kind, connection.url)],
        )
        settings = settings.with_connection(
            replace(connection, service=connection.kind.title(), rules=rules, setup_id=connection.secret_id)
        )
    return settings
