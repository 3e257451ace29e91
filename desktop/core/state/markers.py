"""Empty files whose modification time tells the user's other Casekey processes when something last happened."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from desktop import __version__
from desktop.core.system.files import ensure_private_directory


@dataclass(frozen=True)
class Markers:
    """Markers are advisory, so a file system error is ignored."""

    directory: Path

    def touch(self, name: str) -> None:
        with suppress(OSError):
            path = ensure_private_directory(self.directory) / name
            path.touch(0o600)
            os.utime(path, (time.time(),) * 2)  # the kernel's own timestamp can lag by a clock tick

    def remove(self, name: str) -> None:
        with suppress(OSError):
            (self.directory / name).unlink()

    def get_times(self) -> dict[str, float]:
        try:
            return {path.name: path.stat().st_mtime for path in self.directory.iterdir()}
        except OSError:
            return {}


def get_write_markers(state_directory: Path) -> Markers:
    """One marker for each matter that a server has written to, so that other servers drop their cached reads."""
    return Markers(state_directory / "recent-writes")


def get_layout_markers(state_directory: Path, connection_name: str) -> Markers:
    """One marker for each listing of the service that this version of Casekey failed to parse."""
    return Markers(state_directory / "unknown-layouts" / __version__ / connection_name)
