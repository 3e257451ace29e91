"""Holds the overview, and reloads it when the policy or one of its source files changes."""

import threading
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher, QObject, Qt, QTimer, Signal

from desktop.facade.maintenance import read_policy
from desktop.facade.restart import apply_after_claude_exits
from desktop.facade.status import Overview, Status, convert_to_problem, list_status_files, read_overview
from desktop.facade.types import AppEnvironment, CasekeyError, Policy
from desktop.ui.background import ignore_result, run_in_background

DEBOUNCE_MS = 150  # one save causes several file system events
POLICY_POLL_MS = 3000


@dataclass(frozen=True)
class _Snapshot:
    overview: Overview | None  # None if no file has changed
    file_signatures: dict[Path, object]
    watched_paths: set[str]


class Monitor(QObject):
    changed = Signal()

    def __init__(self, home: AppEnvironment, parent: QObject) -> None:
        super().__init__(parent)
        self._home = home
        self.overview = Overview(Status("not-set-up", "Starting…"))
        self._file_signatures: dict[Path, object] | None = None
        self._is_reading = self._is_stale = self._is_forced = self._has_tried_pending = self._is_stopped = False
        self._cancel_wait: threading.Event | None = None
        self._pending_save_count = 0
        self.has_pending_save = False  # `overview` may not reflect the user's latest change
        self._debounce_timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._start_read)
        self._watcher = QFileSystemWatcher(self)
        self._watcher.directoryChanged.connect(self._schedule_read)
        self._watcher.fileChanged.connect(self._schedule_read)
        # Polled, because on Windows the policy is in the registry.
        self._policy_poll = QTimer(self, interval=POLICY_POLL_MS, timerType=Qt.TimerType.CoarseTimer)
        self._policy_poll.timeout.connect(self._check_policy)
        self._policy_poll.start()

    def reload_overview(self) -> None:
        self._is_forced = True
        self._start_read()

    def begin_save(self) -> None:
        """Record that a save has started. The caller must call `end_save` afterwards."""
        self._pending_save_count += 1
        self.has_pending_save = True

    def end_save(self) -> None:
        self._pending_save_count -= 1
        self.reload_overview()

    def stop(self) -> None:
        self._is_stopped = True
        self._policy_poll.stop()
        if self._cancel_wait:
            self._cancel_wait.set()

    def _check_policy(self) -> None:
        def reload_if_changed(policy: Policy) -> None:
            if policy != self.overview.policy:
                self.reload_overview()

        run_in_background(self, lambda: read_policy(self._home), reload_if_changed, ignore_result)

    def _schedule_read(self) -> None:
        if not self._debounce_timer.isActive():
            self._debounce_timer.start()

    def _start_read(self) -> None:
        self._is_stale = self._is_reading
        if not (self._is_reading or self._is_stopped):
            previous_signatures = None if self._is_forced else self._file_signatures
            self._is_reading, self._is_forced = True, False
            run_in_background(
                self,
                lambda: _read_if_changed(self._home, previous_signatures),
                self._apply_snapshot,
                self._on_read_error,
            )

    def _on_read_error(self, error: CasekeyError) -> None:
        status = Status("attention", "Needs attention", convert_to_problem(error))
        self._apply_snapshot(_Snapshot(Overview(status), {}, {str(self._home.state_directory)}))

    def _apply_snapshot(self, snapshot: _Snapshot) -> None:
        self._is_reading, self._file_signatures = False, snapshot.file_signatures
        if self._is_stopped:
            return
        watched_paths = {*self._watcher.files(), *self._watcher.directories()}
        if removed_paths := watched_paths - snapshot.watched_paths:
            self._watcher.removePaths(list(removed_paths))
        if (added_paths := snapshot.watched_paths - watched_paths) and len(
            self._watcher.addPaths(list(added_paths))
        ) < len(added_paths):
            self._schedule_read()  # they may have changed before the watch began
        self.has_pending_save = bool(self._pending_save_count) or self._is_forced
        if self._is_stale:
            self._start_read()
        if snapshot.overview:
            self.overview = snapshot.overview
            self._apply_pending_change()
            self.changed.emit()

    def _apply_pending_change(self) -> None:
        if not self.overview.status.pending:
            self._has_tried_pending = False
            if self._cancel_wait:
                self._cancel_wait.set()
        # A change that failed while Claude was closed is left to Repair, not retried indefinitely.
        elif not self._cancel_wait and (self.overview.waits_for_claude or not self._has_tried_pending):
            cancel_event = self._cancel_wait = threading.Event()
            self._has_tried_pending = True
            run_in_background(
                self,
                lambda: apply_after_claude_exits(self._home, cancel_event),
                self._on_wait_finished,
                self._on_wait_finished,
            )

    def _on_wait_finished(self, _: object) -> None:
        self._cancel_wait = None
        self.reload_overview()


def _read_if_changed(home: AppEnvironment, previous_signatures: dict[Path, object] | None) -> _Snapshot:
    files = list_status_files(home)
    signatures = {file: _get_file_signature(file) for file in files}
    # Also watch directories: a file that is replaced or does not exist yet cannot be watched.
    directories = {next(directory for directory in file.parents if _get_file_signature(directory)) for file in files}
    watched_paths = {str(path) for path in (*directories, *filter(signatures.get, files))}
    return _Snapshot(None if signatures == previous_signatures else read_overview(home), signatures, watched_paths)


def _get_file_signature(path: Path) -> object:
    try:
        stat_result = path.stat()
    except OSError:
        return None
    return stat_result.st_ino, stat_result.st_size, stat_result.st_mtime_ns
