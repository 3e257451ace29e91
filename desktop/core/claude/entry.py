"""Building and recognizing the `mcpServers` entry that starts Casekey's server."""

import ntpath
import os
import posixpath
import sys
from pathlib import Path, PureWindowsPath
from typing import Any

from desktop.core.claude.errors import UnstableLocationError
from desktop.core.system.program import get_console_command, is_in_temporary_location

type Entry = dict[str, Any]

_POSIX_VARIABLES = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER")
_WINDOWS_VARIABLES = (
    *("APPDATA", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATH", "PROCESSOR_ARCHITECTURE"),
    *("PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "USERNAME", "USERPROFILE"),
)


def build_server_entry(name: str, state_directory: Path) -> Entry:
    program, *arguments = get_console_command()
    if is_in_temporary_location(Path(program)):
        raise UnstableLocationError(program)
    return {"command": program, "args": [*arguments, "serve", name, "--home", str(state_directory.absolute())]}


def get_host_environment() -> dict[str, str]:
    """Return the reduced environment that Claude passes to its servers."""
    names = _WINDOWS_VARIABLES if sys.platform == "win32" else _POSIX_VARIABLES
    return {name: os.environ[name] for name in names if name in os.environ}


def is_serve_entry(entry: Entry, state_directory: Path, platform: str) -> bool:
    """Return whether `entry` runs `serve NAME --home <state_directory>`, with any executable."""
    match entry.get("args"):
        case [*_, "serve", str(), "--home", str(directory)]:
            return _normalize_path(directory, platform) == _normalize_path(str(state_directory.absolute()), platform)
    return False


def is_managed(entry: Entry, state_directory: Path, platform: str) -> bool:
    """Return whether `entry` serves `state_directory`, or runs Casekey without `--home`, as a manual entry does."""
    match entry.get("args", []):
        case [] | ["serve"]:
            is_bare = True
        case ["serve", str(name)]:
            is_bare = not name.startswith("-")
        case _:
            is_bare = False
    if is_bare:
        return PureWindowsPath(str(entry.get("command"))).name.lower() in ("casekey", "casekey.exe")
    return is_serve_entry(entry, state_directory, platform)


def has_same_command(actual: Entry, expected: Entry, platform: str) -> bool:
    def normalize_command(entry: Entry) -> list[str]:
        return [_normalize_path(str(argument), platform) for argument in (entry.get("command"), *entry.get("args", []))]

    return normalize_command(actual) == normalize_command(expected)


def _normalize_path(path: str, platform: str) -> str:
    return ntpath.normcase(ntpath.normpath(path)) if platform == "win32" else posixpath.normpath(path)
