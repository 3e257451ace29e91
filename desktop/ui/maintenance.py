"""Keeps the login item and the local endpoints synchronized with the settings."""

import threading
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from desktop.facade.maintenance import log_app_error, prepare_session
from desktop.facade.types import AppEnvironment, CasekeyError
from desktop.ui.background import SAVE_EXECUTOR, ignore_result, run_in_background
from desktop.ui.monitor import Monitor

if TYPE_CHECKING:
    from desktop.facade.endpoint import EndpointProcesses


class Maintenance(QObject):
    """A failed task is logged, and retried at the next start or settings change. Doctor reports the cause."""

    endpoints_changed = Signal()

    def __init__(self, home: AppEnvironment, monitor: Monitor) -> None:
        super().__init__(monitor)
        self._home, self._monitor = home, monitor
        self._endpoints_lock = threading.Lock()
        self._is_stopped = False
        self._endpoints: EndpointProcesses | None = None
        self.endpoint_failures: dict[str, CasekeyError] = {}

    def start(self) -> None:
        self._monitor.changed.connect(self._on_settings_changed)
        run_in_background(self, lambda: prepare_session(self._home), ignore_result, self._log_failure, SAVE_EXECUTOR)
        self._on_settings_changed()

    def sync_endpoints(self) -> None:
        from desktop.facade.endpoint import EndpointProcesses

        def sync_processes() -> dict[str, CasekeyError]:
            with self._endpoints_lock:
                return {} if self._is_stopped else endpoints.sync()

        endpoints = self._endpoints = self._endpoints or EndpointProcesses(self._home)
        run_in_background(self, sync_processes, self._on_synced, self._log_failure)

    def stop(self) -> None:
        with self._endpoints_lock:
            self._is_stopped = True
            if self._endpoints:
                self._endpoints.stop()

    def _on_settings_changed(self) -> None:
        if self._endpoints or any(
            connection.endpoint_port for connection in self._monitor.overview.settings.connections.values()
        ):
            self.sync_endpoints()

    def _log_failure(self, error: CasekeyError) -> None:
        run_in_background(self, lambda: log_app_error(self._home, error), ignore_result, ignore_result)

    def _on_synced(self, failures: dict[str, CasekeyError]) -> None:
        self.endpoint_failures = failures
        self.endpoints_changed.emit()
