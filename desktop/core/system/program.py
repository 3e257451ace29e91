"""The location and launch commands of this program."""

import os
import sys
from pathlib import Path

BUNDLE_ID = "app.casekey"


def get_console_command() -> list[str]:
    """Return the command that starts Casekey's console executable."""
    if not getattr(sys, "frozen", False):
        return [sys.executable, "-P", "-m", "desktop"]  # -P: never import from the working directory
    if sys.platform == "darwin":
        return [sys.executable]  # the keychain trusts only the executable that saved the token
    return [str(Path(sys.executable).with_name("casekey.exe" if sys.platform == "win32" else "casekey"))]


def get_app_command() -> list[str]:
    """Return the command that starts the app without a console window."""
    program, *arguments = get_console_command()
    if sys.platform == "win32":
        program = str(Path(program).with_name("casekey-app.exe" if getattr(sys, "frozen", False) else "pythonw.exe"))
    return [program, *arguments]


def is_in_temporary_location(program: Path) -> bool:
    directories = program.parent.parts
    on_disk_image = directories[1:2] == ("Volumes",) and not os.access(program.parent, os.W_OK)
    return (
        on_disk_image
        or any(directory == "AppTranslocation" or directory.startswith(".mount_") for directory in directories)
        or (getattr(sys, "frozen", False) and "Downloads" in directories)
    )
