"""The main window: a navigation list on the left, and the selected page on the right."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import (
    QCloseEvent,
    QColor,
    QDragEnterEvent,
    QDropEvent,
    QGuiApplication,
    QHideEvent,
    QKeySequence,
    QShortcut,
)
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QStackedWidget, QWidget

from desktop.ui import formatting, theme
from desktop.ui.context import AppContext
from desktop.ui.reminders import RevocationReminders
from desktop.ui.widgets import (
    Label,
    SvgIcon,
    create_button,
    create_column,
    create_frame,
    create_row,
    set_role,
    update_tab_order,
)

if TYPE_CHECKING:
    from desktop.ui.flows.set_up import SetupFlow

PAGES = {
    "home": "Home",
    "access": "Access",
    "activity": "Activity",
    "doctor": "Doctor",
    "settings": "Settings",
    "admin": "Admin",
}
_PAGES_REQUIRING_CONNECTION = ("access",)


class Window(QWidget):
    closed_to_tray = Signal()

    def __init__(self, app: AppContext) -> None:
        super().__init__()
        self._app = app
        self._pages: dict[str, QWidget] = {}
        self.setup_flow: SetupFlow | None = None
        self._is_unconfigured = False
        self._stack = QStackedWidget()
        self.navigation = set_role(QListWidget(), "navigation")
        self.navigation.setAccessibleName("Pages")
        self.navigation.setIconSize(QSize(20, 20))
        self.navigation.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._items = {name: QListWidgetItem(title, self.navigation) for name, title in PAGES.items()}
        self._state_icon, self._state_label = SvgIcon("not-set-up", 20), Label()
        brand = create_row(SvgIcon("casekey", 32), Label("Casekey", "heading"), spacing=10, margin=8, stretch_index=1)
        self._state_row = create_frame(
            create_row(self._state_icon, self._state_label, spacing=7, margin=11, stretch_index=1)
        )
        self._help_button = create_button(" Help", self._show_help, "help")
        self._help_button.setAccessibleName("Help")
        self._help_button.setAutoDefault(False)
        self._help_button.setIconSize(QSize(20, 20))
        sidebar = create_frame(
            create_column(
                brand,
                self.navigation,
                create_column(self._state_row, self._help_button, spacing=0),
                spacing=12,
                margin=10,
            ),
            "sidebar",
        )
        sidebar.setFixedWidth(self.fontMetrics().horizontalAdvance(formatting.STATE_LABELS["attention"]) + 84)
        banner, self._reminders = Label(app.profile.banner, "banner"), RevocationReminders(app)
        self._reminders_frame = create_frame(create_column(self._reminders))
        set_role(self, "paper").setLayout(
            create_row(sidebar, create_column(banner, self._reminders_frame, self._stack, spacing=0), spacing=0)
        )
        banner.setVisible(bool(app.profile.banner))
        self.setWindowTitle(app.profile.title)
        self.setAcceptDrops(True)
        available_size = self.screen().availableSize() - QSize(8, 40)  # minus the title bar
        self.setMinimumSize(QSize(780, 480).boundedTo(available_size))
        self.resize(QSize(940, 660).boundedTo(available_size))
        QShortcut(QKeySequence(QKeySequence.StandardKey.Close), self, self.close)
        QShortcut(QKeySequence("Ctrl+Q"), self, app.confirm_quit)
        QShortcut(QKeySequence("F1"), self, self._show_help)
        self._draw_icons()
        self.navigation.setCurrentRow(0)
        self.navigation.currentRowChanged.connect(app.name_cache.clear_cache_if_stale)
        self.navigation.currentRowChanged.connect(self._show_page)
        app.monitor.changed.connect(self._update_status)
        self._update_status()

    @property
    def page(self) -> QWidget | None:
        return self._stack.currentWidget()

    def select_page(self, page: str) -> None:
        self.navigation.setCurrentItem(self._items[page])

    def run_checks(self, copy_when_done: bool) -> None:
        from desktop.ui.pages.doctor import DoctorPage

        if isinstance(self.page, DoctorPage):
            self.page.run_checks(copy_when_done)

    def begin_set_up(self) -> SetupFlow:
        """Show the setup flow instead of the Home page until the flow finishes."""
        from desktop.ui.flows.set_up import SetupFlow  # lazy import: not needed once a connection exists

        is_new = self.setup_flow is None
        if self.setup_flow is None:
            self.setup_flow = SetupFlow(self._app)
            self.setup_flow.embed_as_page()
            self.setup_flow.finished.connect(self._on_setup_finished)
            self._stack.addWidget(self.setup_flow)
        self.select_page("home")
        self._stack.setCurrentWidget(self.setup_flow)
        update_tab_order(self)
        if is_new:
            self.setup_flow.restore_focus()
        return self.setup_flow

    def end_set_up(self) -> None:
        if self.setup_flow:
            with QSignalBlocker(self.setup_flow):  # otherwise `finished` starts a new setup flow
                self.setup_flow.done(0)

    def _on_setup_finished(self) -> None:
        if finished_flow := self.setup_flow:
            self.setup_flow = None
            self._stack.removeWidget(finished_flow)
            finished_flow.deleteLater()
        self._show_page()
        self.navigation.setFocus()

    def _update_status(self) -> None:
        status = self._app.overview.status
        was_unconfigured, self._is_unconfigured = self._is_unconfigured, status.state == "not-set-up"
        if was_unconfigured and not self._is_unconfigured and self.setup_flow and self.setup_flow.is_pristine:
            self.setup_flow.accept()  # setup was completed on the command line
        self._state_icon.set_icon(theme.STATE_ICON_NAMES[status.state])
        self._state_label.setText(formatting.STATE_LABELS[status.state])
        for name in _PAGES_REQUIRING_CONNECTION:
            if not status.connections and self._items[name] is self.navigation.currentItem():
                self.select_page("home")
            self._items[name].setHidden(not status.connections)
        self._show_page()

    def _show_page(self) -> None:
        name = list(PAGES)[self.navigation.currentRow()]
        self._state_row.setVisible(name != "home")  # the Home page shows the state itself
        self._reminders_frame.setVisible(name == "home")
        if name == "home" and (self.setup_flow or self._app.overview.status.state == "not-set-up"):
            self.begin_set_up()
            return
        if name not in self._pages:
            self._pages[name] = self._create_page(name)
            self._stack.addWidget(self._pages[name])
        self._stack.setCurrentWidget(self._pages[name])
        update_tab_order(self)

    def _show_help(self) -> None:
        from desktop.ui.flows.help import HelpDialog

        page = "set-up" if self.page is self.setup_flow else list(PAGES)[self.navigation.currentRow()]
        self._app.show_dialog(f"help {page}", lambda: HelpDialog(self._app, page))

    def _create_page(self, name: str) -> QWidget:
        if name == "home":
            from desktop.ui.pages.home import HomePage  # lazy import: not needed on the first run

            return HomePage(self._app)
        from desktop.ui.pages import access, activity, admin, doctor, settings  # lazy imports: not needed at startup

        pages: dict[str, Callable[[AppContext], QWidget]] = {
            "access": access.AccessPage,
            "activity": activity.ActivityPage,
            "admin": admin.AdminPage,
            "doctor": doctor.DoctorPage,
            "settings": settings.SettingsPage,
        }
        return pages[name](self._app)

    def _draw_icons(self) -> None:
        color, sizes = QColor(theme.SIDEBAR_TEXT_COLOR), (20, round(20 * max(2, self.devicePixelRatioF())))
        for name, item in self._items.items():
            item.setIcon(theme.create_icon(name, color, sizes))
        self._help_button.setIcon(theme.create_icon("help", color, sizes))

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self._app.monitor.reload_overview()
            self._reminders.poll_revocations()
        super().changeEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self._app.name_cache.clear_cache()

    def closeEvent(self, event: QCloseEvent) -> None:
        application = QGuiApplication.instance()
        if isinstance(application, QGuiApplication) and application.isSavingSession():
            return  # never block a logout
        if self._app.has_tray and self._app.overview.needs_app:
            self.closed_to_tray.emit()
        else:
            event.ignore()
            self._app.confirm_quit()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        file = next(url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile())
        self.begin_set_up().load_companion_file(Path(file))
