"""Application startup and shutdown."""

import gc
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from PySide6.QtCore import QSocketNotifier, Qt, QTimer
from PySide6.QtWidgets import QApplication

from desktop.facade.profile import Profile
from desktop.facade.types import AppEnvironment
from desktop.ui.instance import SingleInstance

LAUNCH_DELAY_MS = 3000


def run_app(home: AppEnvironment, profile: Profile, background: bool) -> int:
    app = QApplication(["Casekey"])
    instance = SingleInstance(home)
    if not instance.acquire_lock():
        if not background:
            instance.request_open_window()
        return 0
    gc.disable()  # imports allocate many objects and free almost none
    # Lazy imports, so that a second instance exits quickly.
    from desktop.facade.maintenance import log_app_error
    from desktop.ui import theme
    from desktop.ui.background import install_exception_hooks
    from desktop.ui.controller import Controller

    gc.freeze()
    gc.enable()
    app.setDesktopFileName("casekey")
    app.setQuitOnLastWindowClosed(False)
    theme.apply_style(app)
    controller = Controller(home, profile)
    install_exception_hooks(controller, controller.show_error_dialog, partial(log_app_error, home))
    instance.window_requested.connect(controller.open)
    instance.superseded.connect(app.exit)
    controller.finished.connect(app.exit)
    if sys.platform == "darwin":
        _reopen_when_activated(app, controller.open)
    try:
        with _exit_on_signals(app):
            controller.start(background, lambda: instance.is_held)
            return app.exec()
    finally:
        controller.stop()
        instance.release_lock()


def _reopen_when_activated(app: QApplication, open_window: Callable[[], object]) -> None:
    """Call `open_window` when the app is activated with no visible window.

    macOS starts no second process: it activates the first, as it also does once at launch.
    """

    def handle_change(state: Qt.ApplicationState) -> None:
        if state == Qt.ApplicationState.ApplicationActive and not any(
            widget.isVisible() for widget in app.topLevelWidgets()
        ):
            open_window()

    QTimer.singleShot(LAUNCH_DELAY_MS, app, lambda: app.applicationStateChanged.connect(handle_change))


@contextmanager
def _exit_on_signals(app: QApplication) -> Iterator[None]:
    """Exit `app` on SIGINT or SIGTERM.

    Python runs no signal handler while Qt waits for events, so a wakeup socket notifies Qt.
    """
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        signal.set_wakeup_fd(writer.fileno())
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: None)
        notifier = QSocketNotifier(reader.fileno(), QSocketNotifier.Type.Read, app)
        notifier.activated.connect(lambda: app.exit())
        try:
            yield
        finally:
            notifier.setEnabled(False)
            signal.set_wakeup_fd(-1)
