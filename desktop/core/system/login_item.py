"""Starting the app at login: a Run value on Windows, a launch agent on macOS, an autostart entry on Linux."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from desktop.core.system.files import translate_save_errors, write_atomically
from desktop.core.system.program import BUNDLE_ID

RUN_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"


def build_launch_agent(name: str, command: list[str]) -> bytes:
    import plistlib

    return plistlib.dumps(
        {
            "Label": f"{BUNDLE_ID}.{name}",
            "ProgramArguments": command,
            "RunAtLoad": True,
            "ProcessType": "Interactive",
            "LimitLoadToSessionType": "Aqua",
            "AssociatedBundleIdentifiers": [BUNDLE_ID],  # Login Items then shows the app's name and icon
        }
    )


def build_autostart_entry(command: list[str]) -> bytes:
    quoted = " ".join('"' + re.sub(r'["`$\\]', r"\\\g<0>", argument).replace("%", "%%") + '"' for argument in command)
    line = quoted.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")  # desktop entry escapes apply too
    return os.fsencode(f"[Desktop Entry]\nType=Application\nName=Casekey\nIcon=casekey\nExec={line}\n")


def save_login_item(name: str, command: list[str] | None) -> None:
    """Create or update the login item `name`, or remove it if `command` is None."""
    with translate_save_errors("the start-at-login setting"):
        if sys.platform == "win32":
            import subprocess
            import winreg

            with winreg.CreateKey(winreg.HKEY_CURRENT_USER, RUN_KEY) as key:
                if command:
                    line = f'"{command[0]}" {subprocess.list2cmdline(command[1:])}'
                    winreg.SetValueEx(key, name, 0, winreg.REG_SZ, line)
                else:
                    with suppress(FileNotFoundError):
                        winreg.DeleteValue(key, name)
        elif sys.platform == "darwin":
            file = Path.home() / f"Library/LaunchAgents/{BUNDLE_ID}.{name}.plist"
            _save_file(file, build_launch_agent(name, command) if command else None)
        else:
            directory = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "autostart"
            _save_file(directory / f"{name.lower()}.desktop", build_autostart_entry(command) if command else None)


def _save_file(file: Path, content: bytes | None) -> None:
    if content is None:
        file.unlink(missing_ok=True)
    elif not file.exists() or file.read_bytes() != content:  # macOS notifies the user of every new launch agent
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content)
