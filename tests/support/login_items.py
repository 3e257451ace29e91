"""Read Casekey's login items from the platform's autostart location."""

import sys
from pathlib import Path

from desktop.core.system import login_item


def read_login_items(user_directory=None):
    if sys.platform == "win32":
        import winreg

        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, login_item.RUN_KEY) as key:
            values = [winreg.EnumValue(key, index) for index in range(winreg.QueryInfoKey(key)[1])]
        return [command for name, command, _ in values if name.startswith("Casekey")]
    relative_directory = "Library/LaunchAgents" if sys.platform == "darwin" else ".config/autostart"
    return [
        file.read_text(encoding="utf-8")
        for file in ((user_directory or Path.home()) / relative_directory).glob("*casekey*")
    ]
