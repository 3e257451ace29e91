"""macOS: moving the app to Applications, since a path on a disk image or in Downloads is not stable for Claude."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from desktop.core.errors import CasekeyError
from desktop.core.system.launch import start_detached
from desktop.core.system.program import is_in_temporary_location

_MOVE_LABEL = "Move to Applications"
_MOVE_PROMPT = (
    "Claude can use Casekey only from your Applications folder. Move it there now, replacing any earlier Casekey?"
)
_DIALOG_SCRIPT = """on run given
activate
display dialog (item 1 of given) with title "Casekey" buttons (rest of given) default button (last item of given)
return button returned of result
end run"""
# Waits for this process to exit; otherwise macOS would only activate the running instance.
_OPEN_AFTER_EXIT = 'while kill -0 "$1" 2>/dev/null; do sleep 0.2; done; exec open "$2"'


def offer_move() -> bool:
    """Return True if the app was copied to Applications. The copy launches after this process exits."""
    if not should_offer_move() or _show_dialog(_MOVE_PROMPT, "Not Now", _MOVE_LABEL) != _MOVE_LABEL:
        return False
    directory = Path("/Applications") if os.access("/Applications", os.W_OK) else Path.home() / "Applications"
    try:
        installed = copy_app(Path(sys.executable).parents[2], directory)
        # macOS translocates a quarantined copy again unless Finder made it.
        subprocess.run(["xattr", "-dr", "com.apple.quarantine", installed], capture_output=True)
        start_detached(["/bin/sh", "-c", _OPEN_AFTER_EXIT, "-", str(os.getpid()), str(installed)])
    except CasekeyError as error:
        _show_dialog(str(error), "OK")
        return False
    return True


def should_offer_move() -> bool:
    return sys.platform == "darwin" and getattr(sys, "frozen", False) and is_in_temporary_location(Path(sys.executable))


def copy_app(app: Path, directory: Path) -> Path:
    """Copy `app` into `directory`. An existing installation is replaced only after the copy is complete."""
    target = directory / "Casekey.app"
    try:
        directory.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(
            dir=directory, prefix=".casekey-", ignore_cleanup_errors=True
        ) as temporary_directory:
            new, old = Path(temporary_directory, "new"), Path(temporary_directory, "old")
            subprocess.run(["ditto", app, new], check=True, capture_output=True)  # preserves symlinks and signatures
            if target.exists():
                target.rename(old)
            try:
                new.rename(target)
            except OSError:
                if old.exists():
                    old.rename(target)
                raise
    except (OSError, subprocess.CalledProcessError) as error:
        raise CasekeyError(
            "Casekey could not move itself to Applications.", "Drag it there in Finder, then open it.", str(error)
        ) from error
    return target


def _show_dialog(text: str, *buttons: str) -> str:
    """Show a native dialog, since the app has no window yet, and return the clicked button's label."""
    command = ["osascript", "-e", _DIALOG_SCRIPT, text, *buttons]
    return subprocess.run(command, capture_output=True, encoding="utf-8").stdout.strip()
