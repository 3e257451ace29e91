"""The running app: opens the window and the dialogs, importing each on first use."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer, Signal

from desktop.facade.control import set_paused
from desktop.facade.profile import Profile
from desktop.facade.status import Problem
from desktop.facade.types import AppEnvironment, CasekeyError
from desktop.ui.context import AppContext, RepairJob, raise_window
from desktop.ui.flows.flow import Flow
from desktop.ui.formatting import format_count
from desktop.ui.tray import Tray
from desktop.ui.widgets import Label, create_button

if TYPE_CHECKING:
    from desktop.ui.window import Window

FIRST_PAINT_DELAY_MS = 50  # lets the window paint before background tasks start
TRAY_TIMEOUT_MS = 10_000  # at login, the system tray may start after the app


class Controller(AppContext):
    finished = Signal()
    _window: Window | None

    def __init__(self, home: AppEnvironment, profile: Profile) -> None:
        super().__init__(home, profile)
        self.tray = Tray(self)

    @cached_property
    def window(self) -> Window:
        from desktop.ui.window import Window

        self._window = Window(self)
        self._window.closed_to_tray.connect(self.tray.show_tray_hint_once)
        return self._window

    def start(self, background: bool, holds_instance_lock: Callable[[], bool] = lambda: True) -> None:
        def on_first_overview() -> None:
            self.monitor.changed.disconnect(on_first_overview)
            QTimer.singleShot(FIRST_PAINT_DELAY_MS, self, start_background_tasks)
            if background:
                QTimer.singleShot(TRAY_TIMEOUT_MS, self, lambda: None if self.has_tray else self.open())
            else:
                self.open()

        def start_background_tasks() -> None:
            self.tray.show()
            self.maintenance.start()
            self.review.start_listening(self.show_error_dialog, holds_instance_lock)

        self.monitor.changed.connect(on_first_overview)
        self.monitor.reload_overview()

    def stop(self) -> None:
        self.monitor.stop()
        self.tray.hide()
        for dialog in list(self.dialogs.values()):
            dialog.done(0)
        if self._window:
            self._window.end_set_up()
            self._window.hide()
        self.review.stop_listening()
        if self.demo_host:
            self.demo_host.close()
        self.maintenance.stop()

    def open(self, page: str | None = None) -> None:
        if page:
            self.window.select_page(page)
        raise_window(self.window)

    def add_connection(self) -> None:
        self.window.begin_set_up()

    def show_error_dialog(self, error: CasekeyError) -> None:
        def create_dialog() -> Flow:
            dialog = Flow(self)
            dialog.show_step("That did not work", buttons=[create_button("Close", dialog.reject, "primary")])
            return dialog

        self.show_dialog("complaint", create_dialog).messages.show_error(error)

    def replace_token(self, name: str) -> None:
        from desktop.ui.flows.replace import ReplaceTokenFlow

        if connection := self.overview.settings.connections.get(name):
            self.show_dialog(f"replace {name}", lambda: ReplaceTokenFlow(self, connection))

    def revoke(self, name: str) -> None:
        from desktop.ui.flows.revoke import RevokeFlow

        if connection := self.overview.settings.connections.get(name):
            self.show_dialog(f"revoke {name}", lambda: RevokeFlow(self, connection))

    def open_repair_dialog(self, job: RepairJob) -> Flow:
        from desktop.ui.flows.repair import RepairFlow

        return self.show_dialog(job, lambda: RepairFlow(self, job))

    def run_fix(self, problem: Problem) -> None:
        match problem.action:
            case "set-up":
                self.open("home")
            case "resume":
                self.set_paused(problem.connection, False)
            case "replace-token" | "sign-in":
                self.replace_token(problem.connection or "")
            case "network-settings":
                self.open("settings")
            case "get-update":
                self.open_url(self.overview.policy.update_address, self.show_error_dialog)
            case "check-again" | "ask-it":
                self.open("doctor")
                self.window.run_checks(copy_when_done=problem.action == "ask-it")
            case "repair" | "restore" | "quit-claude" | "choose-file" | "remove-old-entries":
                self.open_repair_dialog(problem.action)

    def confirm_quit(self) -> None:
        if self.overview.needs_app or self.review.waiting:
            self.show_dialog("quit", self._create_quit_dialog)
        else:
            self.finished.emit()

    def _create_quit_dialog(self) -> Flow:
        def pause_and_quit() -> None:
            dialog.run_with_progress(
                "Pausing…", lambda: set_paused(self.home, None, True), lambda _: self.finished.emit()
            )

        dialog = Flow(self)
        buttons = [create_button("Cancel", dialog.reject), create_button("Quit", self.finished.emit, "primary")]
        if self.profile.quit_warning:
            lines = [self.profile.quit_warning]
        elif not self.overview.status.connections:
            lines = []
        elif self.overview.status.is_paused:
            lines = ["Access stays paused until you open Casekey and resume it."]
        else:
            buttons.insert(1, create_button("Pause access and quit", pause_and_quit))
            lines = [
                "Claude keeps its access and can still read while Casekey is closed.",
                "Approvals stop: a change that needs your approval is refused until you open Casekey again.",
            ]
        if self.review.waiting:
            lines.append(
                f"{format_count(self.review.waiting, 'change')} still waiting for your review will not be saved."
            )
        if (problem := self.overview.status.problem) and problem.action == "remove-old-entries":
            lines.append(f"{problem.title} Pausing does not stop that.")
        if any(connection.endpoint_port for connection in self.overview.settings.connections.values()):
            lines.append("The local endpoint stops too.")
        if self.overview.status.pending:
            lines.append("The change that is waiting for Claude to close is made only while Casekey is open.")
        dialog.show_step("Quit Casekey?", *map(Label, lines), buttons=buttons)
        return dialog
