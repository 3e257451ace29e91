"""Computes plans by comparing Claude's config files with the desired entries. Read-only."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from desktop.core.claude import entry as entries
from desktop.core.claude.document import ConfigFile, encode_text, read_config_bytes
from desktop.core.claude.entry import Entry
from desktop.core.claude.errors import InvalidConfigError, NameConflictError
from desktop.core.claude.history import History, Intent
from desktop.core.claude.location import Location, is_abandoned
from desktop.core.claude.plan import FileChange, Plan, compute_entry_digest, format_name_list
from desktop.core.claude.redaction import ERASED_MARKER, erase_secrets, find_secrets

type Edits = Mapping[str, Entry | str | None]


@dataclass(frozen=True)
class Planner:
    state_directory: Path
    platform: str
    location: Location
    history: History

    def is_managed(self, entry: Entry) -> bool:
        return entries.is_managed(entry, self.state_directory, self.platform)

    def is_current(self, existing: Entry, expected: Entry) -> bool:
        return existing == expected or (
            self.is_managed(existing) and entries.has_same_command(existing, expected, self.platform)
        )

    def find_leftover_entries(self, document: ConfigFile, desired_names: Collection[str]) -> list[str]:
        return [
            name for name, entry in document.servers.items() if name not in desired_names and self.is_managed(entry)
        ]

    def read_other_files(self) -> list[tuple[ConfigFile, bytes | None]]:
        """Parse every candidate except the live file. Skip invalid files, which Claude cannot use either."""
        documents = []
        for file in self.location.candidates:
            if file != self.location.file:
                with suppress(InvalidConfigError):
                    raw_bytes = read_config_bytes(file)
                    documents.append((ConfigFile.parse(file, raw_bytes), raw_bytes))
        return documents

    def get_pending_intent(self) -> Intent:
        """Return the approved intent that is not yet applied. Each new plan extends it."""
        pending = self.history.record.pending
        if pending and not pending["undo"]:
            return create_empty_intent() | pending
        return create_empty_intent()

    def plan_changes(
        self,
        desired_entries: Mapping[str, Entry | None],
        intent: Intent,
        secrets: Collection[str] = (),
        is_previewed: bool = True,
    ) -> Plan:
        """Plan the changes that produce `desired_entries`. An entry whose value is None is left unchanged."""
        file = self.location.require_file() if any(desired_entries.values()) else self.location.file
        changes: list[FileChange] = []
        notes: list[str] = []
        if file:
            change, notes = self._plan_live_file(file, desired_entries, intent)
            changes.append(change)
        for document, raw_bytes in self.read_other_files():
            removed_names = [
                *self.find_leftover_entries(document, desired_entries),
                *self._find_displaced_entries(document, intent, incoming_names=()),
            ]
            changes.append(self._build_change(document, raw_bytes, dict.fromkeys(removed_names)))
        secrets = {
            *secrets,
            *(secret for change in changes for secret in find_secrets(change.old.text, intent["erase"])),
        }
        for index, change in enumerate(changes):
            redacted, stripped = _redact_change(change, secrets)
            if redacted is not change and (is_previewed or set(stripped.values()) <= set(intent["strip"])):
                scope_text = (
                    f"{format_name_list(stripped)}, which will stop working" if stripped else "the rest of the file"
                )
                notes.append(f"The token is also erased from {scope_text}.")
                intent["strip"] = list({*intent["strip"], *stripped.values()})
                changes[index] = redacted
        return self._build_plan(changes, intent, secrets, notes)

    def plan_undo(self, desired_names: Collection[str] | None = None) -> Plan:
        """Plan reverting each entry of the last change, unless it changed since or is managed and not desired."""
        intent = create_empty_intent(undo=True)
        pending = self.history.record.pending
        if pending and not pending["undo"]:
            return replace(self._build_plan([], intent, (), []), cancels_pending=True)
        changes: list[FileChange] = []
        notes: list[str] = []
        for path, steps in self.history.record.undo.items():
            file = self.location.require_file() if is_abandoned(Path(path).parent) else Path(path)
            if any(change.file == file for change in changes):
                continue
            raw_bytes = read_config_bytes(file)
            document = ConfigFile.parse(file, raw_bytes)
            edits: dict[str, str | None] = {}
            for name, step in steps.items():
                existing = document.servers.get(name)
                if compute_entry_digest(existing) != step["after"]:
                    notes.append(f"“{name}” has changed since, and stays as it is.")
                elif ERASED_MARKER in (step["before"] or ""):
                    notes.append(_format_unrestorable_note([name]))
                    if existing and self.is_managed(existing):
                        edits[name] = None
                else:
                    edits[name] = step["before"]
            change = self._build_change(document, raw_bytes, edits)
            if desired_names is not None and (
                revoked_names := set(self.find_leftover_entries(change.new, desired_names)) & set(edits)
            ):
                change = self._build_change(
                    document, raw_bytes, {name: edit for name, edit in edits.items() if name not in revoked_names}
                )
                notes.append(
                    f"Access through {format_name_list(sorted(revoked_names))} was revoked. "
                    "To have it back, connect again."
                )
            changes.append(change)
        return self._build_plan(changes, intent, (), notes)

    def _plan_live_file(
        self, file: Path, desired_entries: Mapping[str, Entry | None], intent: Intent
    ) -> tuple[FileChange, list[str]]:
        raw_bytes = read_config_bytes(file)
        try:
            document, is_invalid = ConfigFile.parse(file, raw_bytes), False
        except InvalidConfigError:
            backup = self.history.load_last_valid(file) if intent["restore"] else None
            if backup is None:
                raise
            document, is_invalid = backup, True
        unusable = [name for name, text in document.server_texts.items() if is_invalid and ERASED_MARKER in text]
        removed_names = [
            *self.find_leftover_entries(document, desired_entries),
            *self._find_displaced_entries(document, intent, desired_entries),
            *unusable,
        ]
        edits: dict[str, Entry | str | None] = dict.fromkeys(removed_names)
        if intent["restore"]:
            lost = self.history.load_lost_servers(file)
            used_names = {*document.servers, *desired_entries}
            edits |= {name: text for name, text in lost.items() if name not in used_names}
        for name, entry in desired_entries.items():
            existing = None if name in edits else document.servers.get(name)
            if entry is None or (existing is not None and self.is_current(existing, entry)):
                continue
            if existing is not None and not self.is_managed(existing):
                raise NameConflictError(name)
            edits[name] = (existing or {}) | entry  # variables that the user gave our entry stay
        change = self._build_change(document, raw_bytes, edits, rewrite=is_invalid or any(desired_entries.values()))
        if is_invalid:
            change = replace(change, old=ConfigFile.parse(file, None), replaces_broken=True)
        dropped = [name for name in unusable if name not in desired_entries]
        return change, [_format_unrestorable_note(dropped)] if dropped else []

    def _find_displaced_entries(
        self, document: ConfigFile, intent: Intent, incoming_names: Collection[str]
    ) -> list[str]:
        return [
            name
            for name, previewed_digest in intent["displace"].items()
            if compute_entry_digest(document.servers.get(name)) == previewed_digest
            and (name in incoming_names or name not in intent["for_room"])
        ]

    def _build_change(
        self, old: ConfigFile, raw_bytes: bytes | None, edits: Edits, rewrite: bool = False
    ) -> FileChange:
        """If `rewrite`, save even an unedited file as plain UTF-8: Claude resets a file that starts with a BOM."""
        stored_origin = self.history.record.origins.get(str(old.file))
        origin = stored_origin if old.servers else old.capture_origin(existed=raw_bytes is not None)
        new = old.apply_edits(edits, origin)
        after = encode_text(new.text) if edits or rewrite else raw_bytes
        if edits and not new.settings and origin and not origin["existed"]:
            after = None
        return FileChange(old, new, raw_bytes, after, origin)

    def _build_plan(
        self, changes: list[FileChange], intent: Intent, secrets: Collection[str], notes: list[str]
    ) -> Plan:
        return Plan(
            [change for change in changes if change.after != change.before],
            intent,
            lambda entry: entries.is_serve_entry(entry, self.state_directory, self.platform),
            secrets,
            list(dict.fromkeys(notes)),
        )


def create_empty_intent(undo: bool = False) -> Intent:
    return Intent(displace={}, for_room=[], erase=[], strip=[], restore=False, undo=undo)


def _redact_change(change: FileChange, secrets: Collection[str]) -> tuple[FileChange, dict[str, str]]:
    """Return the redacted change and, by name, the previous digest of each entry that contained a secret."""
    text = erase_secrets(change.new.text, secrets)
    if text == change.new.text:
        return change, {}
    redacted = ConfigFile.parse(change.file, encode_text(text))
    entries = change.new.servers.items()
    stripped = {
        name: str(compute_entry_digest(entry)) for name, entry in entries if entry != redacted.servers.get(name)
    }
    return replace(change, new=redacted, after=encode_text(text)), stripped


def _format_unrestorable_note(names: list[str]) -> str:
    return f"The earlier {format_name_list(names)} cannot be brought back, because Casekey keeps no copy of its token."
