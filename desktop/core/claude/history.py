"""Persistent state for Claude's config file: backups, lost servers, the last change and the pending change."""

import json
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypedDict

from desktop.core.claude.document import SERVERS_KEY, ConfigFile, Origin, decode_text, encode_text, read_config_bytes
from desktop.core.claude.entry import Entry
from desktop.core.claude.errors import InvalidConfigError
from desktop.core.claude.redaction import ERASED_MARKER, compute_digest, redact_for_storage
from desktop.core.system.files import (
    ensure_private_directory,
    hold_file_lock,
    remove_temporary_files,
    translate_save_errors,
    write_atomically,
)

MAX_BACKUP_COUNTS = {"good": 20, "broken": 5}
MAX_FINGERPRINT_COUNT = 20


class Intent(TypedDict):
    """What the user approved, in a form that stays valid after Claude rewrites the file."""

    displace: dict[str, str]  # foreign entries that may be removed: name to digest at preview time
    for_room: list[str]  # the `displace` names that are removed only if a managed entry replaces them
    erase: list[str]  # fingerprints of tokens to erase from the file
    strip: list[str]  # digests of retained entries from which the preview erased such a token
    restore: bool
    undo: bool


class EntryChange(TypedDict):
    """The change to one entry."""

    before: str | None  # the old entry's JSON text
    after: str | None  # the new entry's digest


@dataclass
class HistoryRecord:
    """Mappings are keyed by the path of Claude's config file."""

    pending: Intent | None = None
    undo: dict[str, dict[str, EntryChange]] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)
    seen: dict[str, str] = field(default_factory=dict)  # the file's digest at its last backup
    good: dict[str, str] = field(default_factory=dict)  # the name of its newest valid backup
    lost: dict[str, dict[str, str]] = field(default_factory=dict)  # lost server name to backup name
    fingerprints: list[str] = field(default_factory=list)  # of tokens that no backup may contain


class History:
    """A snapshot of the record. Mutate it only inside `open_transaction`; call `save` for state that must persist."""

    def __init__(self, state_directory: Path) -> None:
        self._record_file = state_directory / "claude-history" / "record.json"
        self._backup_directory = state_directory / "claude-history" / "backups"
        self.record = self._load_record()

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        with (
            translate_save_errors("its backup of Claude’s settings"),
            hold_file_lock(self._record_file.with_suffix(".lock")),
        ):
            self.record = self._load_record()
            yield
            with suppress(OSError):  # an applied change must not be reported as failed
                self.save()
                self._prune_backups()

    def save(self) -> None:
        if self.record != self._load_record():
            write_atomically(self._record_file, json.dumps(asdict(self.record), indent=1).encode())

    def has_seen(self, file: Path, raw_bytes: bytes | None) -> bool:
        return self.record.seen.get(str(file)) == compute_digest(raw_bytes or b"")

    def load_last_valid(self, file: Path) -> ConfigFile | None:
        name = self.record.good.get(str(file))
        return self._load_backup(file, name) if name else None

    def load_lost_servers(self, file: Path) -> dict[str, str]:
        """Return, by name, the JSON text of each lost server from which no token was erased."""
        lost = self.record.lost.get(str(file), {})
        backups = {name: self._load_backup(file, name) for name in set(lost.values())}
        texts = {
            name: backup.server_texts.get(name)
            for name, backup_name in lost.items()
            if (backup := backups[backup_name])
        }
        return {name: text for name, text in texts.items() if text and ERASED_MARKER not in text}

    def back_up_if_changed(
        self, document: ConfigFile, raw_bytes: bytes | None, is_managed: Callable[[Entry], bool]
    ) -> None:
        """Back up `document` if another program has changed the file since its last backup."""
        if not self.has_seen(document.file, raw_bytes):
            self.record_lost_servers(document, is_managed)
            self.save_valid_backup(document, raw_bytes)

    def record_lost_servers(self, document: ConfigFile, is_managed: Callable[[Entry], bool]) -> None:
        """Update `record.lost` in memory, distinguishing a config reset from a deliberate removal."""
        key = str(document.file)
        if previous := self.load_last_valid(document.file):
            lost = self.record.lost.setdefault(key, {})
            foreign_names = [name for name, entry in previous.servers.items() if not is_managed(entry)]
            had_managed_entry = len(foreign_names) < len(previous.servers)
            if previous.servers.keys() & document.servers.keys():
                for name in foreign_names:  # the earlier read may have raced with an editor's save
                    lost.pop(name, None)
            elif had_managed_entry or SERVERS_KEY not in document.settings:
                lost |= dict.fromkeys(foreign_names, self.record.good[key])

    def mark_servers_lost(self, file: Path, names: Collection[str]) -> None:
        """Mark `names`, which the newest backup contains, as lost again."""
        key = str(file)
        if key in self.record.good:
            self.record.lost.setdefault(key, {}).update(dict.fromkeys(names, self.record.good[key]))

    def save_valid_backup(self, document: ConfigFile, raw_bytes: bytes | None) -> None:
        key = str(document.file)
        lost = self.record.lost.get(key, {})
        self.record.lost[key] = {name: backup for name, backup in lost.items() if name not in document.servers}
        if raw_bytes and document.settings:
            content = self._encode_redacted(document.text)
            previous = self.load_last_valid(document.file)
            # Claude saves its preferences many times a day; those saves must not evict other backups.
            if not previous or previous.servers != ConfigFile.parse(document.file, content).servers:
                self.record.good[key] = f"{self._generate_backup_prefix()}-good.json"
            write_atomically(ensure_private_directory(self._backup_directory) / self.record.good[key], content)
        self.record.seen[key] = compute_digest(raw_bytes or b"")

    def save_invalid_backup(self, raw_bytes: bytes) -> None:
        content = self._encode_redacted(
            decode_text(raw_bytes, "backslashreplace").replace("\0", "")
        )  # NULs: appended UTF-16
        if all(backup.read_bytes() != content for backup in self._backup_directory.glob("*-broken.json")):
            write_atomically(
                ensure_private_directory(self._backup_directory) / f"{self._generate_backup_prefix()}-broken.json",
                content,
            )

    def erase_tokens(self, fingerprints: Collection[str]) -> None:
        """Erase the tokens with these `fingerprints` from existing and future backups and undo steps."""
        if not fingerprints:
            return
        other_fingerprints = [
            fingerprint for fingerprint in self.record.fingerprints if fingerprint not in fingerprints
        ]
        self.record.fingerprints = [*other_fingerprints, *fingerprints][-MAX_FINGERPRINT_COUNT:]
        for backup in self._backup_directory.glob("*.json"):
            content = backup.read_bytes()
            if (redacted := self._encode_redacted(decode_text(content, "backslashreplace"))) != content:
                write_atomically(backup, redacted)
        self.set_undo_steps(self.record.undo)

    def set_undo_steps(self, undo: dict[str, dict[str, EntryChange]]) -> None:
        for step in (step for steps in undo.values() for step in steps.values()):
            step["before"] = step["before"] and redact_for_storage(step["before"], self.record.fingerprints)
        self.record.undo = undo

    def _encode_redacted(self, text: str) -> bytes:
        return encode_text(redact_for_storage(text, self.record.fingerprints))

    def _generate_backup_prefix(self) -> str:
        """Return a file name prefix that sorts after all existing ones, even if the clock was set back."""
        serials = (backup.name.partition("-")[0] for backup in self._backup_directory.glob("*.json"))
        serial = max((int(number) for number in serials if number.isdecimal()), default=0) + 1
        return f"{serial:06}-{time.strftime('%Y-%m-%d')}"

    def _load_backup(self, file: Path, name: str) -> ConfigFile | None:
        with suppress(InvalidConfigError):
            if raw_bytes := read_config_bytes(self._backup_directory / name):
                return ConfigFile.parse(file, raw_bytes)
        return None

    def _load_record(self) -> HistoryRecord:
        try:
            return HistoryRecord(**json.loads(self._record_file.read_bytes()))
        except OSError, ValueError, TypeError:
            return (
                HistoryRecord()
            )  # with an empty record Casekey overwrites nothing, and drift reports the remaining work

    def _prune_backups(self) -> None:
        referenced_names = {
            *self.record.good.values(),
            *(backup_name for lost in self.record.lost.values() for backup_name in lost.values()),
        }
        for kind, max_count in MAX_BACKUP_COUNTS.items():
            for backup in sorted(self._backup_directory.glob(f"*-{kind}.json"))[:-max_count]:
                if backup.name not in referenced_names:
                    backup.unlink()
        remove_temporary_files(self._backup_directory / "*")
        remove_temporary_files(self._record_file)
