"""Claude's process: identified by executable path and asked to quit, never killed."""

import os
import re
import signal
from contextlib import suppress

from desktop.core.claude import location
from desktop.core.claude.errors import ClaudeNotFoundError
from desktop.core.claude.machine import Machine, Process
from desktop.core.errors import CasekeyError
from desktop.core.system.launch import start_detached

BUNDLE_ID = "com.anthropic.claudefordesktop"

# Claude Code has the same executable name, and Claude Desktop bundles a copy of it.
_EXECUTABLE_PATTERNS = {
    "darwin": r"/Claude[^/]*\.app/Contents/MacOS/Claude$",
    "win32": r"(?i)/(WindowsApps/(AnthropicPBC\.)?Claude_[^/]+/app|AnthropicClaude/app-[^/]+)/claude\.exe$",
    "linux": r"/claude-desktop(-unofficial)?/(claude-desktop(-unofficial)?|node_modules/.*/electron)$",
}


def find_main_processes(machine: Machine) -> list[Process]:
    """Return Claude's main processes, excluding the helpers that they spawn from the same executable."""
    pattern = re.compile(_EXECUTABLE_PATTERNS.get(machine.platform, _EXECUTABLE_PATTERNS["linux"]))
    paths = {process: process.executable.replace("\\", "/") for process in machine.processes()}
    matches = [process for process, path in paths.items() if pattern.search(path) and "/claude-code/" not in path]
    pids = {process.pid for process in matches}
    return [process for process in matches if process.parent not in pids]


def request_quit(machine: Machine) -> None:
    processes = find_main_processes(machine)
    if not processes:
        return
    if machine.platform == "win32":  # closing the window only hides it, and a kill can leave it unable to start
        raise CasekeyError(
            "Casekey cannot close Claude on Windows.",
            "Right-click the Claude icon near the clock and choose Quit.",
        )
    if machine.platform == "darwin":
        script = f'tell application id "{BUNDLE_ID}" to quit'
        start_detached([str(machine.root / "usr/bin/osascript"), "-e", script])
        return
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGTERM)


def build_launch_command(machine: Machine, live_file: str) -> list[str]:
    if machine.platform == "darwin":
        return [str(machine.root / "usr/bin/open"), "-b", BUNDLE_ID]
    if families := [package.name for package in location.find_packages(machine)]:
        family = next((name for name in families if name.lower() in live_file.lower()), families[0])
        return [str(machine.root / "explorer.exe"), f"shell:AppsFolder\\{family}!Claude"]
    if executables := location.find_executables(machine):
        return [str(executables[0])]
    raise ClaudeNotFoundError("Casekey could not open Claude Desktop.", "Open it as you usually do.")
