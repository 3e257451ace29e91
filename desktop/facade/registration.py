"""Synchronization of Claude's config file with the settings. Every change is planned first, to allow a preview."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from pathlib import Path

from desktop.core.claude.desktop import ApplyResult, ClaudeDesktop
from desktop.core.claude.entry import Entry, build_server_entry
from desktop.core.claude.errors import (  # noqa: F401
    AmbiguousInstallationError,
    ClaudeNotFoundError,
    InvalidConfigError,
    NameConflictError,
)
from desktop.core.claude.history import History
from desktop.core.claude.location import FILE_NAME, is_abandoned, locate
from desktop.core.claude.machine import Machine
from desktop.core.claude.plan import Plan, format_name_list
from desktop.core.claude.snippets import format_snippet
from desktop.core.errors import InvalidInputError
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.secrets import erase_orphaned_secrets
from desktop.core.state.settings import CorruptSettingsError


def copy_for_dry_run(home: AppEnvironment, claude_file: Path | None) -> AppEnvironment:
    """Return a copy that plans normally, but makes no backup and does not store `claude_file`."""
    config_file = claude_file and _validate_claude_file(claude_file)

    def create_claude() -> ClaudeDesktop:
        claude = home.get_claude_desktop()
        claude.selected_file, claude.creates_backups = config_file or claude.selected_file, False
        return claude

    dry_run_home = copy(home)
    dry_run_home.get_claude_desktop = create_claude  # type: ignore[method-assign]
    return dry_run_home


def build_desired_entries(home: AppEnvironment) -> dict[str, Entry]:
    return {name: build_server_entry(name, home.state_directory) for name in home.settings.read().connections}


def recover_settings(home: AppEnvironment) -> bool:
    """Recover corrupt settings. Connections are restored paused, because the backup may lack the last change."""
    try:
        home.settings.read()
    except CorruptSettingsError:
        for name in home.settings.recover(before_use=lambda name: home.set_paused(name, True)).connections:
            home.log_user_action(name, "pause", "settings recovered")
        return True
    return False


def prepare_repair(home: AppEnvironment) -> bool:
    """Repair Casekey's own state. Return True if the settings had to be recovered."""
    recovered = recover_settings(home)
    erase_orphaned_secrets(home)
    return recovered


def plan_repair(home: AppEnvironment, replace: Collection[str] = ()) -> Plan:
    """Plan the repair. Unmanaged entries named in `replace` may be overwritten."""
    return home.get_claude_desktop().plan(build_desired_entries(home), replace=replace)


def plan_in_real_claude(home: AppEnvironment) -> Plan:
    """Switch from the sample's scratch Claude config to the real one and plan a repair. Switch back on error."""
    home.use_real_claude(True)
    try:
        return plan_repair(home)
    except BaseException:
        home.use_real_claude(False)
        raise


def plan_restore(home: AppEnvironment) -> Plan:
    """Plan to restore the entries that Claude deleted, or to replace a corrupt file with the last valid one."""
    return home.get_claude_desktop().plan_restore(build_desired_entries(home))


def plan_undo(home: AppEnvironment) -> Plan:
    return home.get_claude_desktop().plan_undo(home.settings.read().connections)


def apply_plan(home: AppEnvironment, plan: Plan) -> ApplyResult:
    with _record_change_time(home):
        return home.get_claude_desktop().apply(plan)


@dataclass(frozen=True)
class LastChange:
    """The change to Claude's config file that an undo would revert."""

    what: str
    time: float | None  # None for a change made by version 0.1.0
    removed_labels: list[str]  # labels of the connections that an undo would remove


def get_last_change(home: AppEnvironment, undo_plan: Plan) -> LastChange:
    steps = {name: step for change in undo_plan.changes for name, step in change.steps.items()}
    names_by_verb = {
        "added": undo_plan.removed,
        "removed": [name for name in undo_plan.added if not steps[name]["before"]],
        "changed": [name for name in undo_plan.added if steps[name]["before"]],
    }
    description = " and ".join(f"{verb} {format_name_list(names)}" for verb, names in names_by_verb.items() if names)
    changed_at = None
    with suppress(OSError):
        changed_at = _get_timestamp_file(home).stat().st_mtime
    connections = home.settings.read().connections
    return LastChange(
        description, changed_at, [connections[name].label for name in undo_plan.removed if name in connections]
    )


@contextmanager
def _record_change_time(home: AppEnvironment) -> Iterator[None]:
    previous_undo = History(home.state_directory).record.undo
    yield
    if History(home.state_directory).record.undo != previous_undo:
        with suppress(OSError):  # the change has already been applied
            _get_timestamp_file(home).touch(0o600)


def _get_timestamp_file(home: AppEnvironment) -> Path:
    return home.state_directory / "claude-changed"


def dismiss_lost_servers(home: AppEnvironment) -> None:
    home.get_claude_desktop().dismiss_lost_servers()


def apply_pending_change(home: AppEnvironment) -> ApplyResult | None:
    """Apply the pending approved change, if there is one and Claude has exited."""
    claude = home.get_claude_desktop()
    if not claude.has_pending_change():
        return None
    with _record_change_time(home):
        return claude.apply_pending(build_desired_entries(home))


def build_host_snippet(home: AppEnvironment, name: str, host: str) -> str:
    return format_snippet(home.settings.read().connection(name).name, home.state_directory, host)


def find_claude_file(home: AppEnvironment) -> Path:
    return home.get_claude_desktop().locate().require_file()


def choose_claude_file(home: AppEnvironment, file: Path | None) -> None:
    """Store the path of Claude's config file. None restores automatic detection."""
    home.settings.set(claude_file=str(_validate_claude_file(file)) if file else "")


def _validate_claude_file(file: Path) -> Path:
    """A nonexistent `file` must be named `FILE_NAME`: a typo would create a file that Claude never reads."""
    located_file = None if is_abandoned(file.parent) else locate(Machine.from_host(), file).file
    if located_file is None or not (located_file.exists() or file.name == FILE_NAME):
        raise InvalidInputError("Claude does not read that file.", f"Choose its {FILE_NAME}.", str(file))
    return file.absolute()
