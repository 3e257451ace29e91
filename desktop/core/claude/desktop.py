"""The only interface through which Casekey reads and edits Claude Desktop's config: plan, preview, apply."""

import dataclasses
import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from desktop.core.claude import location, policy, process
from desktop.core.claude.document import ConfigFile, encode_text, read_config_bytes
from desktop.core.claude.entry import Entry
from desktop.core.claude.errors import InvalidConfigError, NameConflictError, StalePreviewError
from desktop.core.claude.history import History
from desktop.core.claude.location import Location
from desktop.core.claude.machine import Machine
from desktop.core.claude.plan import FileChange, Plan, compute_entry_digest
from desktop.core.claude.planner import Planner, create_empty_intent
from desktop.core.claude.redaction import MIN_SECRET_LENGTH, compute_fingerprint, find_secrets
from desktop.core.errors import CasekeyError, StateError
from desktop.core.system.files import remove_temporary_files, translate_save_errors, write_atomically
from desktop.core.system.launch import start_detached


@dataclass(frozen=True)
class ApplyResult:
    pending: bool = False  # Claude is running, so the change is deferred until `apply_pending`
    failures: dict[Path, CasekeyError] = field(default_factory=dict)


@dataclass(frozen=True)
class Drift:
    """Differences between Claude's config and the desired entries. Truthy if there is any."""

    missing: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    leftover: list[str] = field(default_factory=list)
    lost_servers: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.missing or self.outdated or self.leftover or self.lost_servers)


class ClaudeDesktop:
    def __init__(
        self, state_directory: Path, selected_file: Path | None = None, machine: Machine | None = None
    ) -> None:
        self.state_directory = state_directory
        self.selected_file = selected_file
        self.machine = machine or Machine.from_host()
        self.creates_backups = True  # whether reads create backups; False for a dry run

    def locate(self) -> Location:
        return location.locate(self.machine, self.selected_file)

    def read_entries(self) -> dict[str, Any]:
        """Return the live file's `mcpServers`, or {} if there is no live file."""
        config_location = self.locate()
        if not config_location.live:
            return {}
        file = config_location.require_file()
        return ConfigFile.parse(file, read_config_bytes(file)).servers

    def plan(
        self,
        desired_entries: dict[str, Entry],
        *,
        replace: Collection[str] = (),
        remove: Collection[str] = (),
        secrets: Collection[str] = (),
    ) -> Plan:
        """Foreign entries in `replace` or `remove` may be removed. `secrets` are erased from the file and backups."""
        planner = self._create_planner()
        secrets = [secret for secret in secrets if len(secret) >= MIN_SECRET_LENGTH]
        intent = planner.get_pending_intent()
        intent["erase"] = list(dict.fromkeys([*intent["erase"], *map(compute_fingerprint, secrets)]))
        try:
            servers = self.read_entries() if replace or remove else {}
            previewed_digests = {name: compute_entry_digest(servers.get(name)) for name in (*replace, *remove)}
            intent["displace"] = intent["displace"] | {
                name: digest for name, digest in previewed_digests.items() if digest
            }
            unrelated_names = [
                name for name in replace if not find_secrets(json.dumps(servers.get(name)), intent["erase"])
            ]
            intent["for_room"] = [
                name for name in intent["for_room"] if name not in previewed_digests
            ] + unrelated_names
            return planner.plan_changes(desired_entries, intent, secrets)
        except InvalidConfigError as error:
            self._back_up_invalid_file(error.file, intent["erase"])
            raise

    def plan_removal(self, keep: Collection[str]) -> Plan:
        """Plan only the removal of managed entries not in `keep`, so that a conflict on the others cannot block it."""
        if not keep:
            return self.plan({})
        planner = self._create_planner()
        plan = planner.plan_changes(dict.fromkeys(keep), create_empty_intent())
        return dataclasses.replace(plan, intent=planner.get_pending_intent(), covers_pending=False)

    def plan_undo(self, desired_names: Collection[str] | None = None) -> Plan:
        return self._create_planner().plan_undo(desired_names)

    def plan_restore(self, desired_entries: dict[str, Entry]) -> Plan:
        """Like `plan`, but also restore lost servers, or the last valid backup if the file is invalid."""
        planner = self._create_planner()
        with suppress(InvalidConfigError):
            self._read_live_config(planner, planner.location.require_file())
        intent = planner.get_pending_intent()
        intent["restore"] = True
        return planner.plan_changes(desired_entries, intent)

    def apply(self, plan: Plan) -> ApplyResult:
        planner = self._create_planner()
        with planner.history.open_transaction():
            return self._apply_plan(planner, plan)

    def has_pending_change(self) -> bool:
        return History(self.state_directory).record.pending is not None

    def apply_pending(self, desired_entries: dict[str, Entry]) -> ApplyResult | None:
        """Replan and apply the pending change. It stays pending if planning or writing fails."""
        if not self.has_pending_change():
            return None
        if self.is_running():
            return ApplyResult(pending=True)
        planner = self._create_planner()
        with planner.history.open_transaction():
            pending = planner.history.record.pending
            if pending is None:  # another Casekey process has applied it
                return None
            if pending["undo"]:
                return self._apply_plan(planner, planner.plan_undo(desired_entries))
            intent = planner.get_pending_intent()
            applicable_entries: dict[str, Entry | None] = dict(desired_entries)
            conflicts: dict[Path, CasekeyError] = {}
            while True:
                try:
                    result = self._apply_plan(
                        planner, planner.plan_changes(applicable_entries, intent, is_previewed=False)
                    )
                    return ApplyResult(result.pending, conflicts | result.failures)
                except NameConflictError as error:  # not the entry that the user approved for replacement
                    applicable_entries[error.name] = None
                    conflicts[planner.location.require_file()] = error

    def detect_drift(self, desired_entries: dict[str, Entry]) -> Drift:
        """Compare the files with `desired_entries`. Raise as `plan` does if the live file is unusable."""
        planner = self._create_planner()
        file = planner.location.require_file() if desired_entries else planner.location.file
        leftover_names = [
            name
            for other_document, _ in planner.read_other_files()
            for name in planner.find_leftover_entries(other_document, desired_entries)
        ]
        if file is None:
            return Drift(leftover=list(dict.fromkeys(leftover_names)))
        document, raw_bytes = self._read_live_config(planner, file)
        servers = document.servers
        managed_names = [
            name
            for name in desired_entries
            if name in servers and (servers[name] == desired_entries[name] or planner.is_managed(servers[name]))
        ]
        is_plain_utf8 = raw_bytes == encode_text(document.text)
        return Drift(
            missing=[name for name in desired_entries if name not in managed_names],
            outdated=[
                name
                for name in managed_names
                if not (is_plain_utf8 and planner.is_current(servers[name], desired_entries[name]))
            ],
            leftover=list(dict.fromkeys([*planner.find_leftover_entries(document, desired_entries), *leftover_names])),
            lost_servers=[
                name
                for name in planner.history.load_lost_servers(file)
                if name not in desired_entries and name not in servers
            ],
        )

    def list_warnings(self, ignoring: Collection[str] = ()) -> list[str]:
        """Return a warning for each entry without a command, except the names in `ignoring`."""
        return [
            f"The server “{name}” has no command{', only a web address' if 'url' in entry else ''}. "
            "Claude Desktop skips such a server, and some versions drop all servers because of it."
            for name, entry in self.read_entries().items()
            if name not in ignoring and not isinstance(entry.get("command"), str)
        ]

    def dismiss_lost_servers(self) -> None:
        """Record that the user declined to restore the lost servers."""
        history = History(self.state_directory)
        with history.open_transaction():
            history.record.lost = {}
            history.save()

    def is_running(self) -> bool:
        return bool(process.find_main_processes(self.machine))

    @property
    def can_quit(self) -> bool:
        return self.machine.platform != "win32"

    def request_quit(self) -> None:
        process.request_quit(self.machine)

    def launch(self) -> None:
        start_detached(process.build_launch_command(self.machine, str(self.locate().file)))

    def get_start_time(self) -> float | None:
        return min(
            (main_process.started_at for main_process in process.find_main_processes(self.machine)), default=None
        )

    def is_local_mcp_disabled(self) -> bool:
        return policy.is_local_mcp_disabled(self.machine)

    def _create_planner(self) -> Planner:
        history = History(self.state_directory)
        previous_files = map(Path, history.record.seen)  # a previously selected file may still have a managed entry
        return Planner(
            self.state_directory, self.machine.platform, self.locate().with_candidates(previous_files), history
        )

    def _read_live_config(self, planner: Planner, file: Path) -> tuple[ConfigFile, bytes | None]:
        """Read `file` and back it up, valid or not. A full disk does not fail the read."""
        raw_bytes = read_config_bytes(file)
        try:
            document = ConfigFile.parse(file, raw_bytes)
        except InvalidConfigError:
            self._back_up_invalid_file(file)
            raise
        if planner.history.has_seen(file, raw_bytes):
            return document, raw_bytes
        if not self.creates_backups:
            planner.history.record_lost_servers(document, planner.is_managed)
        else:
            with suppress(StateError), planner.history.open_transaction():
                if (
                    read_config_bytes(file) == raw_bytes
                ):  # another Casekey process may have written before the lock was acquired
                    planner.history.back_up_if_changed(document, raw_bytes, planner.is_managed)
        return document, raw_bytes

    def _back_up_invalid_file(self, file: Path, fingerprints: Collection[str] = ()) -> None:
        if not self.creates_backups:
            return
        history = History(self.state_directory)
        with suppress(StateError, InvalidConfigError), history.open_transaction():
            history.erase_tokens(fingerprints)
            history.save_invalid_backup(read_config_bytes(file) or b"")

    def _apply_plan(self, planner: Planner, plan: Plan) -> ApplyResult:
        history, record = planner.history, planner.history.record
        is_deferred = bool(plan.changes) and self.is_running()
        if not is_deferred:
            for change in plan.changes:
                _require_unchanged(change)
        history.erase_tokens(plan.intent["erase"])
        for change in plan.changes:
            if change.replaces_broken:
                history.save_invalid_backup(change.before or b"")
            else:
                history.back_up_if_changed(change.old, change.before, planner.is_managed)
        if is_deferred:
            record.pending = plan.intent
            history.save()
            return ApplyResult(pending=True)
        failures = _write_changes(planner, plan) if plan.changes else {}
        if plan.covers_pending and not failures:
            record.pending = None
        if not plan.changes:
            history.save()
        return ApplyResult(failures=failures)


def _write_changes(planner: Planner, plan: Plan) -> dict[Path, CasekeyError]:
    history = planner.history
    record, previous_undo = history.record, history.record.undo
    # Saved before writing: after a kill, undo must not treat an older change as the latest.
    record.origins |= {str(change.file): change.origin for change in plan.changes if change.origin}
    if not plan.intent["undo"]:
        history.set_undo_steps(
            {str(change.file): change.steps for change in plan.changes if not change.replaces_broken}
        )
    history.save()
    failures: dict[Path, CasekeyError] = {}
    for change in plan.changes:
        try:
            _write_change(change)
        except CasekeyError as error:
            failures[change.file] = error
            continue
        if plan.intent["undo"]:  # undoing a restore must leave the servers restorable
            history.mark_servers_lost(
                change.file, [name for name, entry in change.old.servers.items() if not planner.is_managed(entry)]
            )
        with suppress(OSError):  # the write succeeded; the next read of the file backs it up
            history.save_valid_backup(change.new, change.after)
    if len(failures) == len(plan.changes):
        record.undo = previous_undo
    elif plan.intent["undo"] and not failures:
        record.undo = {}
    return failures


def _write_change(change: FileChange) -> None:
    with translate_save_errors("Claude’s settings"):
        remove_temporary_files(change.file)
        _require_unchanged(change)
        if change.after is None:
            change.file.resolve().unlink()
        else:
            write_atomically(change.file, change.after)


def _require_unchanged(change: FileChange) -> None:
    if read_config_bytes(change.file) != change.before:
        raise StalePreviewError(change.file)
