"""Removal of all of this user's Casekey data except the activity log."""

import dataclasses
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from desktop.core.errors import CasekeyError, try_step
from desktop.core.state.environment import AppEnvironment, get_default_state_directory
from desktop.core.state.fleet.sender import SENDER_NAME, get_sender_request_path
from desktop.core.state.secrets import erase_orphaned_secrets
from desktop.core.system.files import path_exists, translate_save_errors
from desktop.core.system.launch import start_detached
from desktop.core.system.processes import stop_other_instances
from desktop.core.system.program import get_console_command
from desktop.facade.control import Revocation, revoke_all
from desktop.facade.maintenance import remove_login_item
from desktop.facade.preferences import erase_proxy_login
from desktop.facade.registration import recover_settings
from desktop.facade.reporting import has_undelivered_data

REPORT_TIMEOUT_SECONDS = 10  # undelivered rows remain in the activity log


class ClaudeRunningError(CasekeyError):
    def __init__(self) -> None:
        super().__init__(
            "Claude is open, and would put Casekey's entries back. Nothing was changed.",
            "Quit Claude completely, then try again.",
        )


@dataclass
class UninstallResult:
    revocations: list[Revocation]
    problems: list[CasekeyError]
    is_directory_cleared: bool = False
    kept_activity: bool = False
    undelivered_log: Path | None = None  # the log's path, if its last rows were not delivered


def uninstall_user_data(home: AppEnvironment, force: bool = False) -> UninstallResult:
    """Run every removal step even if an earlier one fails. If `force` is True, proceed while Claude is running."""
    recover_settings(home)
    if not force and home.get_claude_desktop().is_running() and _has_entries(home):
        raise ClaudeRunningError
    result = UninstallResult(*revoke_all(home))
    run_step = partial(try_step, result.problems)
    stop_other_instances(home.state_directory, get_default_state_directory().name)
    # Retried, and reported only here: these steps also complete an earlier revocation's cleanup.
    if run_step(lambda: erase_orphaned_secrets(home)):
        run_step(lambda: erase_proxy_login(home))
    run_step(lambda: result.problems.extend(_remove_entries(home)))
    run_step(lambda: remove_login_item(home))
    result.undelivered_log = None if _send_last_report(home) else home.activity.path
    if remaining_connections := home.settings.read().connections:
        result.problems += [
            problem
            for revocation in result.revocations
            if revocation.connection.name in remaining_connections
            for problem in revocation.problems
        ]
    # After an error, the settings list the secrets to erase, and Claude's config may be repairable only from backups.
    # A custom state directory may contain the user's own files.
    if not result.problems and home.state_directory.name == get_default_state_directory().name:
        run_step(lambda: _clear_state_directory(home))
        result.is_directory_cleared = not result.problems
        result.kept_activity = home.activity.path.exists()
    return result


def _send_last_report(home: AppEnvironment) -> bool:
    """Deliver in a subprocess, which can be killed if the share hangs. Return False if anything is undelivered."""
    if not (any(home.get_report_destinations()) and home.activity.path.exists()):
        return True
    is_undelivered = True
    with suppress(CasekeyError, OSError):
        get_sender_request_path(home.state_directory).touch(0o600)
        start_detached([*get_console_command(), "serve", SENDER_NAME, "--home", str(home.state_directory)])
        deadline = time.monotonic() + REPORT_TIMEOUT_SECONDS
        while (is_undelivered := has_undelivered_data(home)) and time.monotonic() < deadline:
            time.sleep(0.1)
    stop_other_instances(home.state_directory, get_default_state_directory().name)
    return not is_undelivered


def _has_entries(home: AppEnvironment) -> bool:
    with suppress(CasekeyError):  # an unusable file is reported by `_remove_entries`
        return bool(home.get_claude_desktop().plan({}).changes)
    return False


def _remove_entries(home: AppEnvironment) -> list[CasekeyError]:
    """Write immediately even if Claude is running, because Casekey will be gone when it exits."""
    claude = home.get_claude_desktop()
    claude.machine = dataclasses.replace(claude.machine, processes=list)
    return list(claude.apply(claude.plan({})).failures.values())


def _clear_state_directory(home: AppEnvironment) -> None:
    home.activity.close()
    with translate_save_errors("the removal of its settings"):
        if not path_exists(home.state_directory):
            return
        preserved_paths = (
            [home.settings.keychains.folder] if home.settings.read_other_keychains() else []
        )  # other computers erase their secrets by these records
        for path in set(home.state_directory.iterdir()).difference(preserved_paths):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif not path.match("activity*.db*"):  # keeps SQLite's WAL and SHM files, and backups of a corrupt log
                path.unlink()
        if not any(home.state_directory.iterdir()):
            home.state_directory.rmdir()
