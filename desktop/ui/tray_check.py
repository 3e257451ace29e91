"""The self-test's tray check, which briefly shows the app's real icon."""

import time

from PySide6.QtCore import QTimer, qVersion
from PySide6.QtWidgets import QApplication

from desktop.facade.profile import Profile
from desktop.facade.self_test.outcome import SEND_REPORT_HINT, CheckSkippedError
from desktop.facade.types import AppEnvironment, CasekeyError
from desktop.ui import theme
from desktop.ui.controller import Controller

GEOMETRY_TIMEOUT_SECONDS = 3
POLL_INTERVAL_MS = 500


def check_tray(home: AppEnvironment) -> str:
    app = QApplication(["Casekey"])
    details = f"Qt {qVersion()} on {app.platformName()}"
    if app.platformName() in ("offscreen", "minimal"):
        raise CheckSkippedError(
            "Qt is set to draw on no screen.", "Run this on the desktop, without QT_QPA_PLATFORM.", details
        )
    theme.apply_style(app)
    controller = Controller(home, Profile())
    try:
        if not controller.has_tray:
            hint = "Casekey keeps its window open instead. On GNOME, ask IT for the AppIndicator extension."
            raise CasekeyError("This desktop has no tray for Casekey's icon.", hint, details)
        tray = controller.tray
        controller.monitor.changed.emit()  # makes the tray create its icon and menu
        image = tray.icon().pixmap(32).toImage()
        if not any(image.pixelColor(x, y).alpha() for x in range(image.width()) for y in range(image.height())):
            raise CasekeyError(
                "Casekey's icon could not be drawn.", f"Install Casekey again. {SEND_REPORT_HINT}", details
            )
        tray.show()
        deadline, has_geometry = time.monotonic() + GEOMETRY_TIMEOUT_SECONDS, False
        while not has_geometry and time.monotonic() < deadline:
            QTimer.singleShot(POLL_INTERVAL_MS, app, app.exit)
            app.exec()
            has_geometry = not tray.geometry().isEmpty()
    finally:
        controller.stop()
    geometry_text = "gave it a place" if has_geometry else "does not say whether it showed it"
    return f"The icon was drawn and handed to the tray, which {geometry_text} ({details})."
