"""One app per state directory. A second launch creates a request file, which makes the first show its window."""

import sys
from contextlib import suppress

from PySide6.QtCore import QFileSystemWatcher, QLockFile, QObject, QTimer, Signal

from desktop.facade.types import AppEnvironment

RETRY_INTERVAL_MS = 500
STALE_LOCK_MS = 1000


class SingleInstance(QObject):
    window_requested = Signal()
    superseded = Signal()  # another instance took the lock while the directory was unwritable for this one

    def __init__(self, home: AppEnvironment) -> None:
        super().__init__()
        self._home = home
        self._request_file = home.state_directory / "open-window"
        self._lock = QLockFile(str(home.state_directory / "app.lock"))
        # An empty lock file, or another host's, names no local process, so it expires only by age.
        # The OS-level file lock prevents Qt from removing a lock file that a running instance holds.
        self._lock.setStaleLockTime(STALE_LOCK_MS)

    @property
    def is_held(self) -> bool:
        return self._lock.isLocked()

    def acquire_lock(self) -> bool:
        """Return False if another instance holds the lock.

        With an unwritable directory, return True, so that the app opens and reports the error.
        """
        with suppress(OSError):
            self._home.create_state_directory()
        if self._lock.tryLock(0):
            self._consume_request()
            QFileSystemWatcher([str(self._home.state_directory)], self).directoryChanged.connect(self._consume_request)
        elif self._lock.error() == QLockFile.LockError.LockFailedError:
            return False
        else:
            QTimer.singleShot(RETRY_INTERVAL_MS, self, self._retry_lock)
        return True

    def _retry_lock(self) -> None:
        if not self.acquire_lock():
            self.superseded.emit()

    def request_open_window(self) -> None:
        if sys.platform == "win32":
            import ctypes

            ctypes.windll.user32.AllowSetForegroundWindow(-1)  # otherwise its window only flashes in the taskbar
        with suppress(OSError):
            self._request_file.touch(0o600)

    def release_lock(self) -> None:
        self._lock.unlock()

    def _consume_request(self) -> None:
        with suppress(OSError):
            self._request_file.unlink()
            self.window_requested.emit()
