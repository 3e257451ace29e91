"""Applying a change across a restart of Claude, which reads its config once and overwrites edits while running."""

import threading
import time

from desktop.core.claude import process
from desktop.core.claude.desktop import ApplyResult
from desktop.core.errors import CasekeyError
from desktop.core.state.environment import AppEnvironment
from desktop.core.system.processes import is_alive
from desktop.facade.registration import apply_pending_change, build_desired_entries

POLL_SECONDS = 0.5
START_TIMEOUT_SECONDS = 30
CONFIG_WRITE_DELAY_SECONDS = 3  # Claude rewrites its config just after startup


def can_close_claude(home: AppEnvironment) -> bool:
    return home.get_claude_desktop().can_quit


def open_claude(home: AppEnvironment) -> None:
    home.get_claude_desktop().launch()


def apply_after_claude_exits(home: AppEnvironment, cancel: threading.Event, ask_to_quit: bool = False) -> ApplyResult:
    """Wait for Claude to exit, then apply the pending change. It stays pending if `cancel` is set."""
    machine = home.get_claude_desktop().machine
    if ask_to_quit:
        home.get_claude_desktop().request_quit()
    while processes := process.find_main_processes(machine):
        while is_alive(processes[0].pid):  # far cheaper than listing all processes, and the wait can last days
            if cancel.wait(POLL_SECONDS):
                return ApplyResult(pending=True)
    return apply_pending_change(home) or ApplyResult()


def relaunch_claude(home: AppEnvironment) -> None:
    """Start Claude, and raise if Casekey's entries are missing after its startup."""
    claude = home.get_claude_desktop()
    if not claude.is_running():
        claude.launch()
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while not claude.is_running():
        if time.monotonic() > deadline:
            raise CasekeyError("The change is made, but Claude did not open.", "Open it as you usually do.")
        time.sleep(POLL_SECONDS)
    time.sleep(CONFIG_WRITE_DELAY_SECONDS)
    if claude.detect_drift(build_desired_entries(home)).missing:
        raise CasekeyError("Claude lost its link to Casekey as it opened.", "Choose Repair in Casekey.")
