"""Host properties as injectable values, so that every platform's logic can run on any platform."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from desktop.core.system.processes import find_processes


class Process(NamedTuple):
    pid: int
    executable: str
    parent: int = 0
    started_at: float = 0.0


@dataclass(frozen=True)
class Machine:
    platform: str  # as sys.platform
    root: Path  # holds /Applications, /etc and /usr; on Windows, the Windows folder
    user_home: Path
    app_data: Path  # Application Support, %APPDATA% or $XDG_CONFIG_HOME
    local_app_data: Path  # Windows only
    processes: Callable[[], list[Process]]
    read_registry_values: Callable[[str, str], list[object]]  # (key, name) to the values in HKLM and HKCU

    @classmethod
    def from_host(cls) -> Machine:
        user_home = Path.home()
        default_app_data = _get_default_app_data(user_home, sys.platform)
        variable = {"win32": "APPDATA", "linux": "XDG_CONFIG_HOME"}.get(sys.platform, "")
        return cls(
            platform=sys.platform,
            root=Path(os.environ.get("SYSTEMROOT", "C:/Windows") if sys.platform == "win32" else "/"),
            user_home=user_home,
            app_data=Path(os.environ.get(variable) or default_app_data),
            local_app_data=Path(os.environ.get("LOCALAPPDATA") or user_home / "AppData/Local"),
            processes=lambda: _find_claude_processes(user_home),
            read_registry_values=_read_registry_values,
        )

    @classmethod
    def from_directory(cls, directory: Path, platform: str = "linux") -> Machine:
        """Return a machine rooted at `directory`. Create its `data_directory` to simulate a Claude installation."""
        resolved_root = directory.resolve()
        return cls(
            platform=platform,
            root=directory,
            user_home=directory,
            app_data=_get_default_app_data(directory, platform),
            local_app_data=directory / "AppData/Local",
            processes=lambda: [
                process
                for process in _find_claude_processes(directory)
                if resolved_root in Path(process.executable).parents
            ],
            read_registry_values=lambda key, name: [],
        )

    @property
    def data_directory(self) -> Path:
        """The data directory of a standard Claude installation."""
        return self.app_data / "Claude"


def _get_default_app_data(user_home: Path, platform: str) -> Path:
    return user_home / {"darwin": "Library/Application Support", "win32": "AppData/Roaming"}.get(platform, ".config")


def _find_claude_processes(user_home: Path) -> list[Process]:
    """Exclude processes of other users or home directories, which read a different config file."""
    import psutil

    def is_candidate(process: psutil.Process) -> bool:
        if "claude" not in process.exe().lower():
            return False
        process_home = user_home
        with suppress(psutil.AccessDenied):
            process_home = Path(process.environ().get("HOME", user_home)) if sys.platform == "linux" else user_home
        return process_home.resolve().is_relative_to(user_home.resolve())

    return find_processes(
        is_candidate, lambda process: Process(process.pid, process.exe(), process.ppid(), process.create_time())
    )


def _read_registry_values(key: str, name: str) -> list[object]:
    values: list[object] = []
    if sys.platform == "win32":
        import winreg

        for hive in (winreg.HKEY_LOCAL_MACHINE, winreg.HKEY_CURRENT_USER):
            with suppress(OSError), winreg.OpenKey(hive, key) as handle:
                values.append(winreg.QueryValueEx(handle, name)[0])
    return values
