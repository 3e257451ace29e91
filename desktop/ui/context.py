"""State shared by the tray, pages and dialogs. `Controller` implements the actions that open them."""

from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QDialog, QPushButton, QSystemTrayIcon, QWidget

from desktop.facade import control
from desktop.facade.profile import Profile
from desktop.facade.status import Overview, Problem
from desktop.facade.types import AppEnvironment, CasekeyError
from desktop.ui import formatting
from desktop.ui.background import PAUSE_EXECUTOR, SAVE_EXECUTOR, ErrorCallback, ignore_result, run_in_background
from desktop.ui.maintenance import Maintenance
from desktop.ui.monitor import Monitor
from desktop.ui.name_cache import NameCache
from desktop.ui.review.review import ReviewController
from desktop.ui.widgets import create_button

if TYPE_CHECKING:
    from desktop.facade.connection_test import DemoHost

RepairJob = Literal["repair", "restore", "undo", "quit-claude", "choose-file", "try-in-claude", "remove-old-entries"]


class AppContext(QObject):
    def __init__(self, home: AppEnvironment, profile: Profile) -> None:
        super().__init__()
        self.home, self.profile = home, profile
        self.monitor = Monitor(home, self)
        self.maintenance = Maintenance(home, self.monitor)
        self.review = ReviewController(home, self.monitor)
        self.name_cache = NameCache(home, self.monitor)
        self.demo_host: DemoHost | None = None  # created by the first demo call
        self.revocations: list[control.Revocation] = []  # hold their tokens in memory until the service rejects them
        self.dialogs: dict[str, Any] = {}
        self._window: QWidget | None = None

    @property
    def overview(self) -> Overview:
        return self.monitor.overview

    @property
    def has_tray(self) -> bool:
        return QSystemTrayIcon.isSystemTrayAvailable()

    @property
    def is_on_screen(self) -> bool:
        return bool(self.dialogs) or (self._window is not None and self._window.isVisible())

    def run_save[T](
        self,
        job: Callable[[], T],
        on_error: ErrorCallback,
        on_success: Callable[[T], object] = ignore_result,
        executor: Executor = SAVE_EXECUTOR,
    ) -> None:
        """Run the short write `job` on `executor`, in submission order, then reload the overview."""

        def finish_job(callback: Callable[..., object], result: object) -> None:
            self.monitor.end_save()
            callback(result)

        self.monitor.begin_save()
        run_in_background(self, job, partial(finish_job, on_success), partial(finish_job, on_error), executor)

    def set_paused(self, name: str | None, paused: bool) -> None:
        self.run_save(
            lambda: control.set_paused(self.home, name, paused), self.show_error_dialog, executor=PAUSE_EXECUTOR
        )

    def open_url(self, url: str, on_error: ErrorCallback) -> None:
        run_in_background(self, lambda: self.profile.browse(url), ignore_result, on_error)

    def show_dialog[D: QDialog](self, key: str, create_dialog: Callable[[], D]) -> D:
        """Raise the dialog stored under `key`, calling `create_dialog` if none is open."""
        if key not in self.dialogs:
            dialog = self.dialogs[key] = create_dialog()
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.finished.connect(lambda: self.dialogs.pop(key, None))
            dialog.finished.connect(self.monitor.reload_overview)
            if self._window and self._window.isVisible():
                dialog.setParent(self._window, dialog.windowFlags())
        open_dialog: D = self.dialogs[key]
        raise_window(open_dialog)
        return open_dialog

    def create_fix_button(self, problem: Problem, role: str = "primary") -> QPushButton:
        return create_button(formatting.FIX_LABELS[problem.action], lambda: self.run_fix(problem), role)

    @abstractmethod
    def open(self, page: str | None = None) -> None: ...

    @abstractmethod
    def add_connection(self) -> None: ...

    @abstractmethod
    def show_error_dialog(self, error: CasekeyError) -> None: ...

    @abstractmethod
    def replace_token(self, name: str) -> None: ...

    @abstractmethod
    def revoke(self, name: str) -> None: ...

    @abstractmethod
    def open_repair_dialog(self, job: RepairJob) -> QDialog: ...

    @abstractmethod
    def run_fix(self, problem: Problem) -> None: ...

    @abstractmethod
    def confirm_quit(self) -> None: ...


def raise_window(window: QWidget) -> None:
    window.setWindowState(window.windowState() & ~Qt.WindowState.WindowMinimized)
    window.show()
    window.raise_()
    window.activateWindow()
