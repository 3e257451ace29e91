"""The app's interface to the review list. An incoming change never opens a window."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from desktop.facade.types import AppEnvironment, CasekeyError
from desktop.ui.background import ErrorCallback, bind_to_ui_thread, ignore_result, run_in_background
from desktop.ui.monitor import Monitor

if TYPE_CHECKING:
    from desktop.facade.review import ReviewList, ReviewListener, Row
    from desktop.ui.review.window import ReviewWindow

RETRY_INTERVAL_MS = 2000
REFRESH_DELAY_MS = 80  # coalesces updates: a batch saves many rows per second
NOTIFICATION_INTERVAL_SECONDS = 60  # minimum interval while changes stay pending


class ReviewController(QObject):
    changed = Signal()
    notified = Signal(str, str)  # title and message, which contain no client data

    def __init__(self, home: AppEnvironment, monitor: Monitor) -> None:
        super().__init__(monitor)
        self._home, self._monitor = home, monitor
        self.rows: list[Row] = []
        self.window: ReviewWindow | None = None
        self._review_list: ReviewList | None = None
        self._listener: ReviewListener | None = None
        self._is_closed = False
        self._notified_at = 0.0
        self._refresh_timer = QTimer(self, singleShot=True, interval=REFRESH_DELAY_MS)
        self._refresh_timer.timeout.connect(self._refresh_rows)

    @property
    def waiting(self) -> int:
        return sum(row.progress.state == "waiting" for row in self.rows)

    @property
    def is_listening(self) -> bool:
        return self._listener is not None

    def open(self) -> None:
        from desktop.ui.review.window import ReviewWindow

        if self._review_list:
            self.window = self.window or ReviewWindow(self._review_list, self._get_connection_label)
            self._refresh_rows()
            self.window.show_and_activate(self.rows)

    def start_listening(self, on_error: ErrorCallback, holds_instance_lock: Callable[[], bool]) -> None:
        """Start the listener, retrying until it succeeds, as after a full disk.

        `on_error` gets only the first error.
        """
        on_change = partial(bind_to_ui_thread(self, self._schedule_refresh), None)

        def start_listener() -> tuple[ReviewList, ReviewListener]:
            from desktop.facade.review import start_review_listener

            return start_review_listener(self._home, on_change)

        def on_started(result: tuple[ReviewList, ReviewListener]) -> None:
            self._review_list, self._listener = result
            self._refresh_rows()

        def handle_error(error: CasekeyError) -> None:
            on_error(error)
            QTimer.singleShot(RETRY_INTERVAL_MS, self, retry_listening)

        def retry_listening() -> None:
            if self._is_closed:
                return
            if holds_instance_lock():  # otherwise this instance would take over the other's channel
                self.start_listening(ignore_result, holds_instance_lock)
            else:
                QTimer.singleShot(RETRY_INTERVAL_MS, self, retry_listening)

        run_in_background(self, start_listener, on_started, handle_error)

    def stop_listening(self) -> None:
        self._is_closed = True
        if self._listener:
            self._listener.close()
        if self.window:
            self.window.hide()

    def _get_connection_label(self, name: str) -> str:
        connection = self._monitor.overview.settings.connections.get(name)
        return connection.label if connection else name

    def _schedule_refresh(self, _: None) -> None:
        if not self._refresh_timer.isActive():
            self._refresh_timer.start()

    def _refresh_rows(self) -> None:
        rows = self._review_list.rows() if self._review_list else []
        if rows == self.rows or self._is_closed:
            return
        previous_progress, self.rows = {row.id: row.progress for row in self.rows}, rows
        if self.window and self.window.isVisible():
            self.window.show_rows(rows)
        self.changed.emit()
        if self.window and self.window.isActiveWindow():
            return
        updated_progress = [row.progress for row in rows if row.progress != previous_progress.get(row.id)]
        was_idle = all(progress.state != "waiting" for progress in previous_progress.values())
        if any(
            progress.state in ("not saved", "unknown") and progress.reason not in ("by click", "cancelled")
            for progress in updated_progress
        ):
            self.notified.emit("A change may not have been saved", "Open Casekey's review list to see why.")
        elif any(progress.state == "waiting" for progress in updated_progress) and (
            was_idle or time.monotonic() - self._notified_at > NOTIFICATION_INTERVAL_SECONDS
        ):
            self._notified_at = time.monotonic()
            self.notified.emit("Changes are waiting for your review", "Nothing is saved until you say so.")
