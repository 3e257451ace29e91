"""The system tray icon and its menu."""

import sys
from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu, QSystemTrayIcon

from desktop.facade.status import Status
from desktop.facade.types import get_credential
from desktop.ui import formatting, theme
from desktop.ui.context import AppContext
from desktop.ui.review.badge import add_badge
from desktop.ui.widgets import escape_mnemonics


class Tray(QSystemTrayIcon):
    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        self._app = app
        self._displayed_status: Status | None = None
        self._has_shown_hint = False
        self.menu = QMenu()
        self.menu.aboutToShow.connect(app.monitor.reload_overview)
        self.setContextMenu(self.menu)
        self.activated.connect(self._on_activated)
        self._is_review_notification = False  # describes the latest notification
        self._badge_count = 0
        self.messageClicked.connect(lambda: app.review.open() if self._is_review_notification else app.open("home"))
        app.review.notified.connect(partial(self._show_notification, is_review_notification=True))
        app.review.changed.connect(self._update_status)
        app.monitor.changed.connect(self._update_status)

    def show_tray_hint_once(self) -> None:
        if not self._has_shown_hint:
            self._has_shown_hint = True
            self._show_notification("Casekey is still running", f"Its icon is {formatting.TRAY_LOCATION}.")

    def _show_notification(self, title: str, text: str, is_review_notification: bool = False) -> None:
        self._is_review_notification = is_review_notification
        self.showMessage(title, text, self.icon())

    def _on_activated(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        # On macOS a click opens the menu.
        if reason == QSystemTrayIcon.ActivationReason.Trigger and sys.platform != "darwin":
            if self._app.review.waiting:
                self._app.review.open()
            else:
                self._app.open()

    def _update_status(self) -> None:
        status, previous_status = self._app.overview.status, self._displayed_status
        self._displayed_status = status
        waiting_count = self._app.review.waiting
        if previous_status is None or previous_status.state != status.state or waiting_count != self._badge_count:
            self._badge_count = waiting_count
            icon = add_badge(theme.create_state_icon(status.state), waiting_count)
            icon.setIsMask(sys.platform == "darwin" and not waiting_count)
            self.setIcon(icon)
        headline = f"{formatting.format_count(waiting_count, 'change')} to review" if waiting_count else status.headline
        self.setToolTip(f"{self._app.profile.title}: {headline}")
        self._fill_menu(status)
        if (
            status.problem
            and status.problem != (previous_status and previous_status.problem)
            and not self._app.is_on_screen
        ):
            self._show_notification("Casekey needs attention", "Open Casekey to see what to do.")

    def _fill_menu(self, status: Status) -> None:
        app, problem = self._app, status.problem
        items: list[tuple[str, Callable[[], object] | None]] = [(status.headline, None)]
        if problem:
            items += [(problem.title, None), (formatting.FIX_LABELS[problem.action], partial(app.run_fix, problem))]
        elif status.connections:
            items.append(
                (
                    formatting.format_last_used(
                        max(connection_status.last_used or 0 for connection_status in status.connections)
                    ),
                    None,
                )
            )
        if app.review.rows:
            count = formatting.format_count(app.review.waiting, "change")
            items += [("", None), (f"Review {count}…" if app.review.waiting else "Recent changes…", app.review.open)]
        items += [("", None), (f"Open {app.profile.title}" if status.connections or problem else "Set up…", app.open)]
        if any(connection_status.state != "paused" for connection_status in status.connections):
            items.append(("Pause access", partial(app.set_paused, None, True)))
        if any(connection_status.state == "paused" for connection_status in status.connections):
            items.append(("Resume access", partial(app.set_paused, None, False)))
        for connection_status in status.connections:
            connection = app.overview.settings.connections.get(connection_status.name)
            renew_label = formatting.FIX_LABELS[get_credential(connection).renewal if connection else "replace-token"]
            label_prefix = f"{connection_status.label}: " if len(status.connections) > 1 else ""
            items += [
                ("", None),
                (f"{label_prefix}{renew_label}", partial(app.replace_token, connection_status.name)),
                (f"{label_prefix}Revoke access…", partial(app.revoke, connection_status.name)),
            ]
        self._set_items([*items, ("", None), ("Quit", app.confirm_quit)])

    def _set_items(self, items: list[tuple[str, Callable[[], object] | None]]) -> None:
        """Update the menu's actions in place, so that an open menu keeps its selection."""
        for surplus_action in self.menu.actions()[len(items) :]:
            self.menu.removeAction(surplus_action)
            surplus_action.deleteLater()
        for index in range(len(self.menu.actions()), len(items)):
            self.menu.addAction("").triggered.connect(lambda _=False, index=index: self._trigger_item(index))
        self._items = items
        for action, (text, callback) in zip(self.menu.actions(), items, strict=True):
            action.setSeparator(not text)
            action.setText(escape_mnemonics(formatting.truncate_text(text, 70)))
            action.setEnabled(callback is not None)

    def _trigger_item(self, index: int) -> None:
        if callback := self._items[index][1]:
            callback()
